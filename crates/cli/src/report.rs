//! What the command shows, as text or as JSON.

use std::io::{Result, Write};

use clap::Args;
use idlease_client::{Definition, Diagnosis, Number, Status, options_of};
use serde::Serialize;

#[derive(Args)]
pub struct Style {
    /// Print JSON, with IDs as strings
    #[arg(long, help_heading = None)]
    pub json: bool,
}

impl Style {
    pub fn list(&self, out: &mut impl Write, definitions: &[Definition]) -> Result<()> {
        if self.json {
            return json(out, definitions);
        }
        definitions.iter().try_for_each(|each| writeln!(out, "{}{}", each.name, options_of(each)))
    }

    pub fn status(&self, out: &mut impl Write, store: &str, status: &Status) -> Result<()> {
        if self.json {
            return json(out, status);
        }
        let Status { definition, max, left, .. } = status;
        let fullest = if status.partitions.is_some() { "fullest" } else { "partition" };
        let pending = status.pending.as_ref().map(|pending| {
            let [format, zone] = [&pending.format, &pending.timezone]
                .map(|text| text.as_deref().unwrap_or_default());
            format!("that begins with {}; until then it prints {format} in {zone}", pending.begins)
        });
        let ledger = if status.has_ledger { ", with a ledger" } else { "" };
        table(
            out,
            [
                ("sequence", Some(format!("{}{}", definition.name, options_of(definition)))),
                ("pending", pending),
                ("store", Some(format!("{store}{ledger}"))),
                ("period", status.period.map(|period| period.to_string())),
                ("partitions", status.partitions.map(|count| count.to_string())),
                (fullest, status.partition.clone()),
                (
                    "counter",
                    Some(status.counter.map_or("unused".to_owned(), |value| value.to_string())),
                ),
                ("ceiling", status.ceiling.map(|ceiling| ceiling.to_string())),
                ("used", Some(format!("{:.2}%; {left} left up to {max}", status.used * 100.0))),
                ("stopped", status.needs_floor.map(|cause| format!("needs a floor: {cause}"))),
            ],
        )
    }

    pub fn number(&self, out: &mut impl Write, number: &Number) -> Result<()> {
        let fields = [
            ("number", Some(number.to_string())),
            ("partition", number.partition().map(str::to_owned)),
            ("period", number.period().map(|period| period.to_string())),
            ("serial", Some(number.serial().to_string())),
        ];
        if self.json {
            json(out, &std::collections::BTreeMap::from(fields))
        } else {
            table(out, fields)
        }
    }

    pub fn diagnosis(&self, out: &mut impl Write, diagnosis: &Diagnosis) -> Result<()> {
        if self.json {
            return json(out, diagnosis);
        }
        let (store, setup) = (diagnosis.store.clone(), diagnosis.deployment.to_string());
        table(
            out,
            [("store", Some(store)), ("ledger", diagnosis.ledger.clone()), ("setup", Some(setup))],
        )?;
        writeln!(out)?;
        table(
            out,
            diagnosis.faults.iter().map(|(fault, outcome)| (*fault, Some(outcome.to_string()))),
        )?;
        diagnosis.warnings.iter().try_for_each(|warning| writeln!(out, "\nWarning: {warning}."))?;
        match diagnosis.advice {
            Some(advice) => writeln!(out, "\nTo improve it, {advice} (--ledger URL)."),
            None if !(diagnosis.warnings.is_empty() && diagnosis.problems.is_empty()) => Ok(()),
            None => {
                writeln!(out, "\nNothing to improve: IDs are as safe as the database's commits.")
            }
        }
    }
}

pub fn json(out: &mut impl Write, value: &(impl Serialize + ?Sized)) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// Two aligned columns, without the rows that have no value.
pub fn table<'a>(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> Result<()> {
    let rows: Vec<_> =
        rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect();
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    rows.iter().try_for_each(|(label, value)| writeln!(out, "{label:width$}  {value}"))
}
