//! SQLite, PostgreSQL and MySQL as one store, or as a ledger.
//!
//! Every change locks its sequence's row first, and is committed before it is reported.

mod connection;
mod database;
mod dialect;

use async_trait::async_trait;
pub use connection::Datum;
pub use database::Database;
use database::{Failure, Transaction};
use tokio::sync::OnceCell;

use super::{
    Cell, CounterId, Guard, LeaseRequest, Leased, Pulse, Record, Scan, Snapshot, Store, Token,
    Write,
};
use crate::{
    backoff,
    error::{Error, Result},
    record::{FORMAT_VERSION, fresh_token},
};

/// The revision of a record that does not exist.
const ABSENT: Token = 0;

const THIS_SEQUENCE: &str = "prefix = ? AND name = ?";
const THIS_COUNTER: &str = "prefix = ? AND name = ? AND label = ?";

pub(crate) struct SqlStore {
    database: Database,
    prefix: String,
    /// Set once the tables are known to exist.
    identity: OnceCell<Token>,
}

impl SqlStore {
    pub fn new(database: Database, prefix: &str) -> SqlStore {
        SqlStore { database, prefix: prefix.to_owned(), identity: OnceCell::new() }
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
                    format!("the tables in {} have a newer format; upgrade idlease", self.url());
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

    async fn select(&self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.identity().await?;
        self.database.select(statement, arguments).await
    }

    /// Runs `change` with the sequence's row locked, if the record has this revision.
    async fn locked<T>(
        &self,
        sequence: &str,
        revision: Token,
        change: impl AsyncFnOnce(&mut Transaction<'_>) -> Result<Option<T>, Failure>,
    ) -> Result<Option<T>> {
        self.identity().await?;
        let dialect = self.database.dialect;
        let outcome = async {
            let mut transaction = self.database.begin(dialect.begin_write).await?;
            // Creation is guarded by the primary key; locking a gap would only invite deadlocks.
            let matches = revision == ABSENT || {
                let lock = dialect.lock;
                let select =
                    format!("SELECT revision FROM idlease_sequences WHERE {THIS_SEQUENCE}{lock}");
                let rows = transaction.rows(&select, &self.key(sequence)).await?;
                rows.first().and_then(|row| row[0].integer()) == Some(revision)
            };
            let outcome = if matches { change(&mut transaction).await? } else { None };
            transaction.commit().await?;
            Ok(outcome)
        };
        match outcome.await {
            Err(Failure::Duplicate) => Ok(None),
            outcome => outcome.map_err(|failure| self.database.error(failure)),
        }
    }

    fn key(&self, sequence: &str) -> [Datum; 2] {
        [self.prefix.as_str().into(), sequence.into()]
    }

    fn counter_key(&self, counter: &CounterId) -> [Datum; 3] {
        let [prefix, name] = self.key(&counter.sequence);
        [prefix, name, Datum::Text(counter.label())]
    }

    async fn get(&self, within: &mut Transaction<'_>, id: &CounterId) -> Result<Cell, Failure> {
        let select = format!("SELECT counter, guard FROM idlease_counters WHERE {THIS_COUNTER}");
        let rows = within.rows(&select, &self.counter_key(id)).await?;
        Ok(rows.first().map_or(Ok(Cell::default()), |row| cell(&id.sequence, row))?)
    }

    async fn put(
        &self,
        within: &mut Transaction<'_>,
        id: &CounterId,
        old: &Cell,
        new: &Cell,
    ) -> Result<(), Failure> {
        let mut arguments = self.counter_key(id).to_vec();
        if let Some(guard) = &new.guard {
            arguments.splice(..0, [Datum::Integer(new.value), Datum::Text(guard.encode())]);
        }
        let statement = match (&old.guard, &new.guard) {
            (_, None) => format!("DELETE FROM idlease_counters WHERE {THIS_COUNTER}"),
            (Some(_), _) => {
                format!("UPDATE idlease_counters SET counter = ?, guard = ? WHERE {THIS_COUNTER}")
            }
            (None, _) => "INSERT INTO idlease_counters (counter, guard, prefix, name, label) \
                          VALUES (?, ?, ?, ?, ?)"
                .to_owned(),
        };
        within.rows(&statement, &arguments).await.map(drop)
    }
}

/// Whether two processes got in each other's way while making the file or its tables.
fn is_clash(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("database is locked") || text.contains("already exists")
}

/// Reads the columns `counter, guard`.
fn cell(sequence: &str, columns: &[Datum]) -> Result<Cell> {
    let guard = columns[1].text().map(|text| Guard::decode(sequence, text)).transpose()?;
    Ok(Cell { value: columns[0].integer(), guard })
}

#[async_trait]
impl Store for SqlStore {
    fn url(&self) -> &str {
        &self.database.url
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        let select = format!(
            "SELECT {}, s.record, c.counter, c.guard FROM (SELECT 1 AS one) AS always \
             LEFT JOIN idlease_sequences s ON s.prefix = ? AND s.name = ? \
             LEFT JOIN idlease_counters c ON c.prefix = s.prefix AND c.name = s.name AND c.label = ?",
            self.database.dialect.now
        );
        let rows = self.select(&select, &self.counter_key(counter)).await?;
        let (row, name) = (&rows[0], &counter.sequence);
        Ok(Snapshot {
            now: row[0].integer().unwrap_or_default(),
            server: None,
            record: row[1].text().map(|text| Record::decode(name, text)).transpose()?,
            registered: true,
            cell: cell(name, &row[2..])?,
        })
    }

    async fn lease(&self, request: &LeaseRequest) -> Result<Option<Leased>> {
        let counter = &request.counter;
        self.locked(&counter.sequence, request.revision, async |transaction| {
            let old = self.get(transaction, counter).await?;
            let Some(leased) = request.grant(&old) else { return Ok(None) };
            let new = Cell { value: Some(leased.through), ..old.clone() };
            self.put(transaction, counter, &old, &new).await?;
            Ok(Some(leased))
        })
        .await
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let written = self.locked(&write.sequence, write.revision, async |transaction| {
            let mut changes = Vec::new();
            for each in &write.counters {
                let old = self.get(transaction, &each.counter).await?;
                let Some(new) = each.change.apply(&old) else { return Ok(None) };
                changes.push((&each.counter, old, new));
            }
            if let Some(record) = &write.record {
                let statement = match write.revision {
                    ABSENT => "INSERT INTO idlease_sequences (revision, record, prefix, name) \
                               VALUES (?, ?, ?, ?)"
                        .to_owned(),
                    _ => format!(
                        "UPDATE idlease_sequences SET revision = ?, record = ? WHERE {THIS_SEQUENCE}"
                    ),
                };
                let values = [record.revision.into(), Datum::Text(record.encode())];
                transaction.rows(&statement, &[values, self.key(&write.sequence)].concat()).await?;
            }
            for (counter, old, new) in changes {
                self.put(transaction, counter, &old, &new).await?;
            }
            Ok(Some(()))
        });
        Ok(written.await?.is_some())
    }

    async fn claim(&self, sequence: &str) -> Result<Option<Token>> {
        let select = format!("SELECT revision FROM idlease_sequences WHERE {THIS_SEQUENCE}");
        Ok(self.select(&select, &self.key(sequence)).await?.is_empty().then_some(ABSENT))
    }

    async fn scan(&self, sequence: &str, _partitioned: bool) -> Result<Scan> {
        let select =
            format!("SELECT label, counter, guard FROM idlease_counters WHERE {THIS_SEQUENCE}");
        let rows = self.select(&select, &self.key(sequence)).await?;
        let cells = rows.iter().map(|row| {
            let counter = CounterId::from_label(sequence, row[0].text().unwrap_or_default())?;
            Ok((counter, cell(sequence, &row[1..])?))
        });
        Ok(Scan { cells: cells.collect::<Result<_>>()?, whole: true })
    }

    async fn names(&self) -> Result<Vec<String>> {
        let select = "SELECT name FROM idlease_sequences WHERE prefix = ?";
        let rows = self.select(select, &[self.prefix.as_str().into()]).await?;
        Ok(rows.iter().filter_map(|row| row[0].text()).map(str::to_owned).collect())
    }

    async fn pulse(&self) -> Result<Pulse> {
        let select =
            format!("SELECT {}, max(changes) FROM idlease_store", self.database.dialect.now);
        let rows = self.select(&select, &[]).await?;
        let [now, mark] = [0, 1].map(|column| rows[0][column].integer().unwrap_or_default());
        Ok(Pulse { now, mark: mark.to_string() })
    }

    async fn announce(&self) -> Result<()> {
        self.identity().await?;
        let (database, update) = (&self.database, "UPDATE idlease_store SET changes = ?");
        let done =
            database.alone(database.dialect.begin_write, update, &[fresh_token().into()]).await;
        done.map(drop).map_err(|failure| database.error(failure))
    }

    async fn identity(&self) -> Result<Token> {
        self.identity.get_or_try_init(|| self.prepare()).await.copied()
    }

    async fn close(&self) {
        self.database.close().await;
    }
}
