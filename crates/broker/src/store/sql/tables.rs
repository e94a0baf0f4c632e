//! One prefix's share of the three tables, and the pieces that statements on them have in common.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::{
    Database, Datum, dialect::Kind, failure::Failure, schema, timeline, transaction::Access,
};
use crate::{
    error::{Error, Result},
    store::{Cell, CounterId, Guard, LedgerId},
};

pub(super) struct Tables {
    pub database: Database,
    prefix: String,
    found: OnceCell<Found>,
}

/// What is learnt once, when the tables are first found.
pub(super) struct Found {
    /// What tells this store from any other.
    pub identity: LedgerId,
    /// The SQL expression for the database's timeline, if it shows one.
    pub timeline: Option<String>,
    /// What the dialect's `place` selects on our own connections, once that was needed.
    pub place: OnceCell<Datum>,
}

impl Tables {
    pub fn new(database: Database, prefix: &str) -> Tables {
        Tables { database, prefix: prefix.to_owned(), found: OnceCell::new() }
    }

    pub fn prefix(&self) -> Datum {
        self.prefix.as_str().into()
    }

    /// Fails if the store does not exist, and looks again at the next call.
    pub async fn found(&self) -> Result<&Found> {
        let found = self.found.get_or_try_init(|| Box::pin(self.find())).await;
        found.map_err(|failure| self.error(failure))
    }

    async fn find(&self) -> Result<Found, Failure> {
        let identity = schema::identity(&self.database).await?.ok_or_else(|| self.no_store())?;
        let timeline = match self.database.dialect.kind {
            Kind::Postgres => Some(timeline::expression(&self.database).await?),
            Kind::Sqlite | Kind::MySql => None,
        };
        Ok(Found { identity, timeline, place: OnceCell::new() })
    }

    pub async fn select(&self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.alone(Access::Read, statement, arguments).await
    }

    /// Runs one statement on the tables, in a transaction of its own.
    pub async fn alone(
        &self,
        access: Access,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>> {
        self.found().await?;
        self.database
            .alone(access, statement, arguments)
            .await
            .map_err(|failure| self.error(failure))
    }

    pub fn error(&self, failure: Failure) -> Error {
        match failure {
            Failure::Missing(_) => self.no_store(),
            failure => failure.into_error(),
        }
    }

    pub fn no_store(&self) -> Error {
        Error::setup(&self.database.url, "it holds no idlease store")
    }

    /// A condition that these sequences' rows meet. It adds its values to `arguments`.
    pub fn sequences<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        arguments: &mut Vec<Datum>,
    ) -> String {
        let keys = names.map(|name| [self.prefix(), name.into()]);
        self.among(["prefix", "name"], keys.collect(), arguments)
    }

    /// The same for counters. Other counters of their sequences may meet it too.
    pub fn counters<'a>(
        &self,
        counters: impl Iterator<Item = &'a CounterId>,
        arguments: &mut Vec<Datum>,
    ) -> String {
        let keys = counters.map(|counter| self.key(counter));
        self.among(["prefix", "name", "label"], keys.collect(), arguments)
    }

    pub fn key(&self, counter: &CounterId) -> [Datum; 3] {
        [self.prefix(), (&*counter.sequence).into(), Datum::Text(counter.label())]
    }

    fn among<const COLUMNS: usize>(
        &self,
        columns: [&str; COLUMNS],
        keys: BTreeSet<[Datum; COLUMNS]>,
        arguments: &mut Vec<Datum>,
    ) -> String {
        if self.database.dialect.joins_keys && keys.len() > 1 {
            let keys = Vec::from_iter(keys);
            arguments.extend_from_slice(keys.as_flattened());
            return format!("({}) IN ({})", columns.join(", "), tuples(&keys));
        }
        let list = |(at, column)| {
            let values: BTreeSet<&Datum> = keys.iter().map(|key| &key[at]).collect();
            arguments.extend(values.iter().copied().cloned());
            format!("{column} IN {}", placeholders(values.len()))
        };
        Vec::from_iter((0..COLUMNS).zip(columns).map(list)).join(" AND ")
    }
}

/// The same JSON in ASCII alone, which a column of any character set can hold. JSON has other
/// characters only inside strings, where an escape means the same to every reader.
pub(super) fn ascii_json(json: &str) -> Datum {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    Datum::Text(ascii)
}

/// Reads the columns `counter, guard`.
pub(super) fn cell(sequence: &str, columns: &[Datum]) -> Result<Cell> {
    let guard = columns[1].text().map(|text| Guard::decode(sequence, text)).transpose()?;
    Ok(Cell { value: columns[0].integer(), guard })
}

/// `VALUES (?, ?), (?, ?)` for these rows.
pub(super) fn tuples<const COLUMNS: usize>(rows: &[[Datum; COLUMNS]]) -> String {
    format!("VALUES {}", vec![placeholders(COLUMNS); rows.len()].join(", "))
}

fn placeholders(count: usize) -> String {
    format!("({})", vec!["?"; count].join(", "))
}
