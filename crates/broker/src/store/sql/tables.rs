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
    /// The dialect's `fingerprint` of the last transaction that was found to be on this database,
    /// and the lineage that it had.
    pub verified: parking_lot::Mutex<Option<(Datum, Option<String>)>>,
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
        Ok(Found { identity, timeline, place: OnceCell::new(), verified: Default::default() })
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

    /// A query that gives these rows, of which there is at least one.
    pub fn values<const COLUMNS: usize>(
        &self,
        rows: &[[Datum; COLUMNS]],
        arguments: &mut Vec<Datum>,
    ) -> String {
        if self.database.dialect.kind != Kind::Postgres || rows.len() == 1 {
            arguments.extend_from_slice(rows.as_flattened());
            return format!("VALUES {}", vec![placeholders(COLUMNS); rows.len()].join(", "));
        }
        // PostgreSQL would spend most of its time on parsing so many placeholders. So each column is
        // one text with a line for each row. No name and no JSON of ours holds a line break.
        let column = |at: usize| {
            let mut lines = String::new();
            for row in rows {
                match &row[at] {
                    Datum::Text(text) => lines.push_str(text),
                    Datum::Integer(integer) => lines.extend(integer.map(|value| value.to_string())),
                }
                lines.push('\n');
            }
            lines.pop();
            arguments.push(Datum::Text(lines));
            let kind = if rows[0][at].text().is_some() { "TEXT" } else { "BIGINT" };
            format!("CAST(string_to_array(?, chr(10), '') AS {kind}[])")
        };
        format!("SELECT * FROM unnest({})", Vec::from_iter((0..COLUMNS).map(column)).join(", "))
    }

    fn among<const COLUMNS: usize>(
        &self,
        columns: [&str; COLUMNS],
        keys: BTreeSet<[Datum; COLUMNS]>,
        arguments: &mut Vec<Datum>,
    ) -> String {
        if self.database.dialect.joins_keys && keys.len() > 1 {
            let keys = self.values(&Vec::from_iter(keys), arguments);
            return format!("({}) IN ({keys})", columns.join(", "));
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
pub(super) fn ascii_json(json: String) -> Datum {
    if json.is_ascii() {
        return Datum::Text(json);
    }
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

fn placeholders(count: usize) -> String {
    format!("({})", vec!["?"; count].join(", "))
}
