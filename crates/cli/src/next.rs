//! `idlease next`.

use std::io::Write;

use clap::Args;
use idlease_broker::Rules;
use idlease_client::{Client, Definition, Error, jiff::civil::Date, parse_date};

use crate::{failure::Failure, sequences::DefinitionOptions};

/// Numbers printed in one write: few enough to stay in the processor's cache.
const CHUNK: u64 = 20_000;

#[derive(Args)]
pub struct Next {
    /// The sequence's name
    name: String,

    #[command(flatten)]
    options: DefinitionOptions,

    /// How many; all lie in one period
    #[arg(short = 'n', long, default_value_t = 1, allow_negative_numbers = true, help_heading = None)]
    count: u64,

    /// The partition of a partitioned sequence
    #[arg(long, help_heading = None)]
    partition: Option<String>,

    /// Number a document of this date, in that date's period
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_date, help_heading = None)]
    date: Option<Date>,

    /// Create the sequence, with the options below, if the store can show that it is new
    #[arg(long, help_heading = None)]
    create: bool,

    /// Print a JSON array of strings
    #[arg(long, help_heading = None)]
    json: bool,
}

impl Next {
    pub async fn run(self, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        let (definition, name) = (self.options.named(&self.name), self.name);
        if self.create {
            if self.partition.is_some() {
                Rules::new(&definition)?.check_partition(self.partition.as_deref())?;
            }
            client.ensure(definition).await?;
        } else if definition != Definition::new(&name) || definition.folds_partitions().is_some() {
            let options = idlease_client::options_of(&definition);
            return Err(Error::Invalid(format!("the options{options} need --create")).into());
        }
        let mut numbers = client.numbers(&name).await?;
        match &self.partition {
            Some(partition) => numbers = numbers.partition(partition).await?,
            None if numbers.definition().partitioned => {
                return Err(Error::Invalid(format!("sequence \"{name}\" needs --partition")).into());
            }
            None => {}
        }

        let mut batch = match self.date {
            Some(date) => numbers.take_on(date, self.count).await?,
            None => numbers.take(self.count).await?,
        };
        if self.json {
            let mut out = std::io::BufWriter::new(out);
            let mut serializer = serde_json::Serializer::new(&mut out);
            serde::Serializer::collect_seq(&mut serializer, batch.map(|number| number.to_string()))
                .map_err(std::io::Error::from)?;
            writeln!(out)?;
            return Ok(out.flush()?);
        }
        let mut text = Vec::new();
        while batch.write_to(&mut text, b"\n", CHUNK) > 0 {
            out.write_all(&text)?;
            text.clear();
        }
        Ok(())
    }
}
