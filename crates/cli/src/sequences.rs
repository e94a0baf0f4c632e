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

    /// Raise a sequence's maximum, or widen its serial
    #[command(group(clap::ArgGroup::new("change").required(true)))]
    Alter {
        name: String,
        /// The new largest ID or serial
        #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true)]
        max: Option<i64>,
        /// The new width of the serial, from the next period on
        #[arg(long, value_name = "DIGITS", group = "change")]
        width: Option<u8>,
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
        #[command(flatten)]
        style: report::Style,
    },

    /// Say what each fault will do to this deployment, and what would improve it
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

    /// Text with {seq} or {seq:WIDTH}, and any of {partition} {yyyy} {yy} {MM} {dd} {HH} {mm} {ss}
    #[arg(long, allow_hyphen_values = true)]
    format: Option<String>,

    /// The IANA zone of a dated format, such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,

    /// Restart the serial each year, month, day, hour, minute, second, or never [default: the
    /// finest unit printed]
    #[arg(long, value_name = "UNIT")]
    reset: Option<Unit>,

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
        definition.reset = self.reset;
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
            Command::Alter { name, max, width, style } => {
                if let Some(alteration) = max.map(Alteration::Max).or(width.map(Alteration::Width))
                {
                    let _ = client.alter(&name, alteration).await?;
                }
                style.status(out, store, &client.show(&name, None).await?)?;
            }
            Command::Delete { name } => {
                client.delete(&name).await?;
                writeln!(out, "deleted \"{name}\" from {store}")?;
            }
            Command::Parse { name, number, style } => {
                style.number(out, &client.definition(&name).await?.parse(&number)?)?;
            }
            Command::Doctor(style) => style.diagnosis(out, &client.doctor().await?)?,
        }
        Ok(())
    }
}
