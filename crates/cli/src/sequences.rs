//! The subcommands that work on sequences.

use std::io::Write;

use clap::{Args, Subcommand};
use idlease_client::{Alteration, Client, Definition, Unit};

use crate::{failure::Failure, next::Next, report, store::StoreArgs};

#[derive(Subcommand)]
pub enum Command {
    /// Print the next IDs or numbers, one a line
    Next(Next),

    /// List the sequences
    List(report::Style),

    /// Show a sequence, and how full it is
    Show {
        name: String,
        /// One partition, in place of the fullest
        #[arg(long)]
        partition: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

    /// Print the next number of a strict sequence, and take nothing
    Peek {
        name: String,
        /// The partition of a partitioned sequence
        #[arg(long)]
        partition: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

    /// Change a sequence's maximum, width, format or time zone
    ///
    /// All but the maximum take effect from the next period, or at once if the serial never
    /// restarts. A change that could repeat a number is refused.
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
    Alter {
        name: String,
        /// The new largest ID or serial; no lower than what was leased
        #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true)]
        max: Option<i64>,
        /// The new width of the serial
        #[arg(long, value_name = "DIGITS", group = "change")]
        width: Option<u8>,
        /// The new format; the serial restarts as often as before
        #[arg(long, group = "change", allow_hyphen_values = true)]
        format: Option<String>,
        /// The new IANA zone
        #[arg(long, value_name = "ZONE", group = "change")]
        timezone: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

    /// Delete a sequence; its IDs do not return if it is created again
    Delete { name: String },

    /// Read a number back into its partition, period and serial
    Parse {
        name: String,
        #[arg(allow_hyphen_values = true)]
        number: String,
        /// Its partition, if it is scrambled and does not print that
        #[arg(long)]
        partition: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

    /// Say what is wrong now, and what each fault will do to this deployment
    ///
    /// If a sequence cannot lease, it exits with the code of the first problem.
    Doctor(report::Style),
}

#[derive(Args)]
pub struct Create {
    /// The sequence's name
    name: String,
    /// Continue a series above this ID or printed number
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    above: Option<String>,
    #[command(flatten)]
    style: report::Style,
    #[command(flatten)]
    options: DefinitionOptions,
}

impl Create {
    pub fn run(self, store: &StoreArgs, out: &mut impl Write) -> Result<(), Failure> {
        let Create { name, above, style, options } = self;
        let definition = above.into_iter().fold(options.named(&name), Definition::above);
        let (url, status) = store.with_broker(async |broker| {
            broker.create_new(&definition).await?;
            let status = if style.json { Some(broker.show(&name, None).await?) } else { None };
            Ok((broker.store().url().to_owned(), status))
        })?;
        Ok(match status {
            Some(status) => style.status(out, &url, &status),
            None => writeln!(out, "created \"{name}\" in {url}"),
        }?)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Definition")]
pub struct DefinitionOptions {
    /// The first ID, or the first serial of each period [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    start: Option<i64>,

    /// The largest ID or serial [default: 2^63-1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max: Option<i64>,

    /// Text with {seq} or {seq:WIDTH}, which may end in :hex, :base32, :base36 or :base62, and any of
    /// {partition} {check} {check:luhn} {yyyy} {yy} {FY} {FY2} {FYE} {FYE2} {Q} {MM} {MMM}
    /// {MMM:upper} {GGGG} {GG} {ww} {DDD} {dd} {HH} {mm} {ss}
    #[arg(long, allow_hyphen_values = true)]
    format: Option<String>,

    /// The IANA zone of a dated format, such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,

    /// Restart the serial each year, quarter, month, week, day, hour, minute, second, or never [default: the
    /// finest unit printed]
    #[arg(long, value_name = "UNIT")]
    reset: Option<Unit>,

    /// The day on which years and their quarters begin [default: 01-01]
    #[arg(long, value_name = "MM-DD")]
    year_starts: Option<String>,

    /// Keep each period open for `next --date` this long after it ends, such as 45d
    #[arg(long, value_name = "DAYS", allow_hyphen_values = true)]
    backdate: Option<String>,

    /// Print serials in an order that looks random, so that they hide how many there are
    #[arg(long)]
    scrambled: bool,

    /// Keep a counter for each partition
    #[arg(long)]
    partitioned: bool,

    /// Keep partitions apart that differ only in letter case or Unicode form
    #[arg(long)]
    exact_partitions: bool,

    /// Make IDs rise across all processes, at a round trip for each call
    #[arg(long)]
    strict: bool,

    /// Hand out only every Nth ID, so that sites with separate stores never collide
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    stride: i64,

    /// What this site's IDs leave when divided by the stride
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    offset: i64,
}

impl DefinitionOptions {
    pub fn named(self, name: &str) -> Definition {
        let definition = Definition::new(name).stride(self.stride, self.offset);
        let mut definition = self.start.into_iter().fold(definition, Definition::start);
        definition.max = self.max.unwrap_or(definition.max);
        (definition.format, definition.timezone) = (self.format, self.timezone);
        (definition.partitioned, definition.strict) = (self.partitioned, self.strict);
        (definition.reset, definition.scrambled) = (self.reset, self.scrambled);
        (definition.year_starts, definition.backdate) = (self.year_starts, self.backdate);
        if self.exact_partitions { definition.fold_partitions(false) } else { definition }
    }
}

impl Command {
    pub async fn run(self, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        let store = client.store_url();
        match self {
            Command::Next(next) => next.run(client, out).await?,
            Command::List(style) => style.list(out, &client.list().await?)?,
            Command::Show { name, partition, style } => {
                style.status(out, store, &client.show(&name, partition.as_deref()).await?)?;
            }
            Command::Peek { name, partition, style } => {
                let number = client.peek(&name, partition.as_deref()).await?;
                if style.json { style.number(out, &number) } else { writeln!(out, "{number}") }?;
            }
            Command::Alter { name, max, width, format, timezone, style } => {
                let alteration = Alteration::from_settings(max, width, format, timezone)?;
                let _ = client.alter(&name, alteration).await?;
                style.status(out, store, &client.show(&name, None).await?)?;
            }
            Command::Delete { name } => {
                client.delete(&name).await?;
                writeln!(out, "deleted \"{name}\" from {store}")?;
            }
            Command::Parse { name, number, partition, style } => {
                let definition = client.definition(&name).await?;
                let number = match &partition {
                    Some(partition) => definition.parse_for(partition, &number),
                    None => definition.parse(&number),
                };
                style.number(out, &number?)?;
            }
            Command::Doctor(style) => {
                let diagnosis = idlease_pool::doctor(client).await?;
                style.diagnosis(out, &diagnosis)?;
                if !diagnosis.problems.is_empty() {
                    return Err(Failure::Problems(diagnosis.problems));
                }
            }
        }
        Ok(())
    }
}
