//! The oracle: every text that an application has printed.

use std::collections::{BTreeMap, HashSet};

use idlease_client::{Number, Period};

/// One ID or number, as its user sees it.
#[derive(Debug)]
pub struct Print {
    /// Followed by a tab and the partition, unless the format prints that.
    text: String,
    partition: Option<&'static str>,
    period: Period,
    serial: i64,
}

/// The partitions that processes use.
pub const PARTITIONS: [&str; 2] = ["a", "b"];

/// One of the ways to spell a partition.
pub fn spelling(partition: &str) -> String {
    if fastrand::bool() { partition.to_uppercase() } else { partition.to_owned() }
}

impl Print {
    pub fn of_id(partition: Option<&'static str>, id: i64) -> Print {
        let text = format!("{id}\t{}", partition.unwrap_or_default());
        Print { text, partition, period: Period::NONE, serial: id }
    }

    pub fn of_number(number: &Number) -> Print {
        let prints_partition = number.format().contains("{partition}");
        let partition = number.partition().map(str::to_lowercase);
        let partition = PARTITIONS.into_iter().find(|&each| partition.as_deref() == Some(each));
        let unprinted = partition.filter(|_| !prints_partition).unwrap_or_default();
        let (period, serial) = (number.period().unwrap_or_default(), number.serial());
        Print {
            text: format!("{number}\t{unprinted}").replace("A-", "a-").replace("B-", "b-"),
            partition,
            period,
            serial,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Printed {
    texts: HashSet<String>,
    highest: BTreeMap<(Period, Option<&'static str>), i64>,
    repeat: Option<String>,
    fall: Option<String>,
}

impl Printed {
    pub fn add(&mut self, print: Print) {
        let highest = self.highest.entry((print.period, print.partition)).or_insert(print.serial);
        *highest = print.serial.max(*highest);
        if let Some(text) = self.texts.replace(print.text) {
            self.repeat.get_or_insert(format!("printed twice: {text:?}"));
        }
    }

    /// Adds what one handle gave, which must lie above the `last` that it gave before.
    pub fn add_rising(&mut self, last: &mut Option<(Period, i64)>, prints: Vec<Print>) {
        for print in prints {
            let place = Some((print.period, print.serial));
            if *last >= place {
                self.fall.get_or_insert(format!("IDs fell from {last:?} to {print:?}"));
            }
            *last = place;
            self.add(print);
        }
    }

    /// What `SELECT max(serial)` would say of one counter.
    pub fn highest(&self, partition: Option<&str>, period: Period) -> Option<i64> {
        let mut all = self.highest.iter();
        all.find(|(counter, _)| **counter == (period, partition)).map(|(_, &serial)| serial)
    }

    pub fn highest_of_all(&self) -> Option<i64> {
        self.highest.values().copied().max()
    }

    /// What `SELECT partition, number` would print.
    pub fn column(&self) -> String {
        let line = |text: &String| match text.split_once('\t') {
            Some((number, "")) => format!("{number}\n"),
            Some((number, partition)) => format!("{partition}\t{number}\n"),
            None => unreachable!("every text has a tab"),
        };
        self.texts.iter().map(line).collect()
    }

    pub fn check(&self) -> Result<(), String> {
        self.repeat.clone().or(self.fall.clone()).map_or(Ok(()), Err)
    }
}
