//! The subcommands that work on sequences.

use std::io::Write;

use clap::{Args, Subcommand};
use idlease_client::{Alteration, Client, Definition, Unit};

use crate::{failure::Failure, next::Next, report};

#[derive(Subcommand)]
pub enum Command {
    /// Create a sequence, on your word that it is new
    Create {
        #[command(flatten)]
        definition: DefinitionArgs,
        /// Continue a series above this ID or printed number
        #[arg(long, value_name = "ID", allow_negative_numbers = true)]
        above: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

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

    /// Resume a sequence that needs a floor
    ///
    /// Waits a few seconds for running clients to report, then skips past the floor and all
    /// reports. It never lowers a counter. The definition's options matter only if the record was
    /// lost and no running client has it.
    Recover {
        #[command(flatten)]
        definition: DefinitionArgs,
        /// The highest ID or printed number in use, or 0 if none is
        #[arg(long, value_name = "ID", allow_negative_numbers = true, help_heading = None)]
        above: String,
        /// The partition that it is for [default: the one that it prints, or else all]
        #[arg(long, help_heading = None)]
        partition: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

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
#[command(next_help_heading = "Definition")]
pub struct DefinitionArgs {
    /// The sequence's name
    #[arg(help_heading = None)]
    name: String,

    /// The first ID, or the first serial of each period
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    start: i64,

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

impl DefinitionArgs {
    pub fn definition(self) -> Definition {
        let mut definition =
            Definition::new(self.name).start(self.start).stride(self.stride, self.offset);
        definition.max = self.max.unwrap_or(definition.max);
        (definition.format, definition.timezone) = (self.format, self.timezone);
        (definition.partitioned, definition.strict) = (self.partitioned, self.strict);
        definition.reset = self.reset;
        definition
    }
}

impl Command {
    pub async fn run(self, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        let store = client.store_url();
        match self {
            Command::Create { definition, above, style } => {
                let definition = above.into_iter().fold(definition.definition(), Definition::above);
                let name = definition.name.clone();
                client.create_new(definition).await?;
                match style.json {
                    true => style.status(out, store, &client.show(&name, None).await?)?,
                    false => writeln!(out, "created \"{name}\" in {store}")?,
                }
            }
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
            Command::Recover { definition, above, partition, style } => {
                let definition = definition.definition();
                let (name, options) = (definition.name.clone(), definition.options());
                crate::pool::refuse_to_remake(client, &definition).await?;
                if client.recover(definition, partition.as_deref(), above).await? && !style.json {
                    writeln!(
                        out,
                        "no record of \"{name}\" was left; made it anew as `{name}{options}`"
                    )?;
                }
                let status = client.show(&name, partition.as_deref()).await?;
                style.status(out, store, &status)?;
            }
            Command::Parse { name, number, style } => {
                style.number(out, &client.definition(&name).await?.parse(&number)?)?;
            }
            Command::Doctor(style) => style.diagnosis(out, &client.doctor().await?)?,
        }
        Ok(())
    }
}
