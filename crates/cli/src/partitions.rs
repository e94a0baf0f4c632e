//! `idlease partition`.

use std::io::{BufWriter, Write};

use clap::Subcommand;
use idlease_client::{Client, MAX_PAGE, Partition};

use crate::{failure::Failure, report};

#[derive(Subcommand)]
pub enum Command {
    /// List the partitions that were used in this period, each with its counter after a tab
    List {
        /// The sequence's name
        name: String,
        /// Print one page of this many, in place of all
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Begin after this partition, which is the last of the page before
        #[arg(long, value_name = "PARTITION", allow_hyphen_values = true)]
        after: Option<String>,
        #[command(flatten)]
        style: report::Style,
    },

    /// Make one partition continue above a number; no counter is ever lowered
    Set {
        /// The sequence's name
        name: String,
        partition: String,
        /// An ID, a printed number, or a bare serial of this period
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        above: String,
        #[command(flatten)]
        style: report::Style,
    },

    /// Take a partition off the list; its numbers do not return if it is used again
    Delete {
        /// The sequence's name
        name: String,
        partition: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        match self {
            Command::List { name, limit, after, style } => {
                let size = limit.unwrap_or(MAX_PAGE);
                let mut page = client.list_partitions(&name, after.as_deref(), size).await?;
                let mut out = BufWriter::new(out);
                loop {
                    if !style.json {
                        page.partitions.drain(..).try_for_each(|each| line(&mut out, &each))?;
                    }
                    let Some(after) = page.next.take_if(|_| limit.is_none()) else { break };
                    let more = client.list_partitions(&name, Some(&after), size).await?;
                    page.partitions.extend(more.partitions);
                    page.next = more.next;
                }
                if style.json {
                    report::json(&mut out, &page)?;
                }
                out.flush()?;
            }
            Command::Set { name, partition, above, style } => {
                client.set_partition(&name, &partition, above).await?;
                let status = client.show(&name, Some(&partition)).await?;
                style.status(out, client.store_url(), &status)?;
            }
            Command::Delete { name, partition } => {
                if !client.delete_partition(&name, &partition).await? {
                    return Err(Failure::NoPartition { name, partition });
                }
                writeln!(out, "deleted the partition {partition:?} of \"{name}\"")?;
            }
        }
        Ok(())
    }
}

fn line(out: &mut impl Write, Partition { name, counter, .. }: &Partition) -> std::io::Result<()> {
    match counter {
        Some(counter) => writeln!(out, "{name}\t{counter}"),
        None => writeln!(out, "{name}\tunused"),
    }
}
