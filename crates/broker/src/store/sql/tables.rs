//! The three tables: finding or making them, and the pieces that statements on them share.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::{Database, Datum, database::Failure};
use crate::{
    backoff,
    error::{Error, Result},
    record::{FORMAT_VERSION, fresh_token},
    store::{Cell, CounterId, Guard, Token},
};

pub(super) struct Tables {
    pub database: Database,
    prefix: String,
    /// Set once the tables are known to exist.
    identity: OnceCell<Token>,
}

impl Tables {
    pub fn new(database: Database, prefix: &str) -> Tables {
        Tables { database, prefix: prefix.to_owned(), identity: OnceCell::new() }
    }

    pub fn prefix(&self) -> Datum {
        self.prefix.as_str().into()
    }

    pub async fn identity(&self) -> Result<Token> {
        self.identity.get_or_try_init(|| Box::pin(self.prepare())).await.copied()
    }

    pub async fn select(&self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.identity().await?;
        self.database.select(statement, arguments).await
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

    /// Finds the tables, or makes them. Processes that start together get in each other's way
    /// here (SQLite does not wait to switch a new file to WAL), so a clash is tried again.
    async fn prepare(&self) -> Result<Token> {
        let mut failures = 0;
        loop {
            match self.find_or_make_tables().await {
                Ok(Some(identity)) => return Ok(identity),
                Err(Failure::Other(error)) if !is_clash(&error) => return Err(error),
                Err(failure) if failures >= 10 => return Err(self.database.error(failure)),
                Ok(None) if failures >= 10 => return Err(self.database.error(Failure::Duplicate)),
                Ok(None) => {}
                Err(_) => tokio::time::sleep(backoff(failures)).await,
            }
            failures += 1;
        }
    }

    async fn find_or_make_tables(&self) -> Result<Option<Token>, Failure> {
        let (database, dialect) = (&self.database, self.database.dialect);
        let select = "SELECT version, token FROM idlease_store";
        match database.alone(dialect.begin_read, select, &[]).await.as_deref() {
            Ok([row, ..]) if row[0].integer() > Some(FORMAT_VERSION.into()) => {
                let newer =
                    format!("the tables in {} have a newer format; upgrade idlease", database.url);
                return Err(Error::Unreadable(newer).into());
            }
            Ok([row, ..]) => return Ok(row[1].integer()),
            Err(Failure::Other(error)) => return Err(error.clone().into()),
            Ok([]) => {}
            Err(_) => {
                let mut transaction = database.begin(dialect.begin_write).await?;
                for table in dialect.tables() {
                    transaction.execute(&table).await?;
                }
                transaction.commit().await?;
            }
        }
        let insert = "INSERT INTO idlease_store (id, version, token, changes) VALUES (1, ?, ?, 0)";
        let values = [i64::from(FORMAT_VERSION).into(), fresh_token().into()];
        match database.alone(dialect.begin_write, insert, &values).await {
            Ok(_) | Err(Failure::Duplicate) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

/// Whether two processes got in each other's way while making the file or its tables.
fn is_clash(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("database is locked") || text.contains("already exists")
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
