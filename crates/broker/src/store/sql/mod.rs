//! SQLite, PostgreSQL and MySQL as one store, or as a ledger.
//!
//! Every change locks the rows that it depends on, and is committed before it is reported.

mod borrowed;
mod changes;
mod connection;
mod database;
mod dialect;
mod failure;
mod file;
mod header;
mod image;
mod reads;
mod schema;
mod session;
mod tables;
mod timeline;
mod transaction;

use std::sync::Arc;

use async_trait::async_trait;
pub use borrowed::SqlTransaction;
pub(crate) use borrowed::{Advance, Borrowed};
pub(crate) use connection::Datum;
pub(crate) use database::Database;
use tokio::time::{Instant, sleep};

use self::{
    changes::Changes,
    database::{TIMEOUT, retry_conflicts},
    failure::Failure,
    image::{ABSENT, Reply, Request},
    reads::Reads,
    tables::{Tables, cell},
    transaction::Access,
};
use super::{
    Cell, CounterId, LeaseReply, LeaseRequest, LedgerId, Pulse, Revision, Scan, Snapshot, Store,
    Write, batcher::Batcher,
};
use crate::{Result, backoff, token};

/// How many counters one statement of a scan reads, so that other work gets its turn.
const SCANNED_AT_ONCE: usize = 1000;

/// A SQL database as a [`Store`].
pub struct SqlStore {
    tables: Arc<Tables>,
    reads: Arc<Batcher<Reads>>,
    changes: Arc<Batcher<Changes>>,
}

impl SqlStore {
    pub(crate) fn new(database: Database, prefix: &str) -> SqlStore {
        let connections = database.dialect.connections;
        let tables = Arc::new(Tables::new(database, prefix));
        SqlStore {
            reads: Batcher::new(Reads(tables.clone()), connections),
            changes: Batcher::new(Changes(tables.clone()), connections),
            tables,
        }
    }

    /// Up to `count` counters whose labels follow `after`, and begin with `start`.
    async fn cells(
        &self,
        sequence: &str,
        (start, after): (&str, &str),
        count: usize,
    ) -> Result<Vec<(CounterId, Cell)>> {
        // With `LIKE`, MariaDB would leave out labels that go on with a character above U+FFFF.
        let length = start.len();
        let select = format!(
            "SELECT label, counter, guard FROM idlease_counters WHERE prefix = ? AND name = ? \
             AND label > ? AND substr(label, 1, {length}) = ? ORDER BY label LIMIT {count}"
        );
        let arguments = [self.tables.prefix(), sequence.into(), after.into(), start.into()];
        let rows = self.tables.select(&select, &arguments).await?;
        let cells = rows.iter().map(|row| {
            let counter = CounterId::from_label(sequence, row[0].text().unwrap_or_default())?;
            Ok((counter, cell(sequence, &row[1..])?))
        });
        cells.collect()
    }
}

#[async_trait]
impl Store for SqlStore {
    fn url(&self) -> &str {
        &self.tables.database.url
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        self.reads.call(counter.clone()).await
    }

    async fn lease(&self, request: LeaseRequest) -> Result<LeaseReply> {
        let reply = self.changes.call(Request::Lease(request.into())).await?;
        Ok(if let Reply::Lease(reply) = reply { reply } else { LeaseReply::Refused })
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.changes.call(Request::Write(write.clone().into())).await {
                Err(error)
                    if write.may_be_locked && error.is_retryable() && Instant::now() < deadline => {
                }
                reply => return Ok(reply? == Reply::Written),
            }
            sleep(backoff(1)).await;
        }
    }

    async fn claim(&self, sequence: &str) -> Result<Option<Revision>> {
        Ok(self.read(&CounterId::of(sequence)).await?.record.is_none().then_some(ABSENT))
    }

    async fn scan(&self, sequence: &str, _partitioned: bool) -> Result<Scan> {
        let mut cells: Vec<(CounterId, Cell)> = Vec::new();
        loop {
            let after = cells.last().map(|(id, _)| id.label()).unwrap_or_default();
            let page = self.cells(sequence, ("", &after), SCANNED_AT_ONCE).await?;
            let is_last = page.len() < SCANNED_AT_ONCE;
            cells.extend(page);
            if is_last {
                return Ok(Scan { cells, whole: true });
            }
        }
    }

    async fn page(&self, after: &CounterId, count: usize) -> Result<Vec<(CounterId, Cell)>> {
        let period = CounterId { partition: None, ..after.clone() }.label();
        self.cells(&after.sequence, (&period, &after.label()), count).await
    }

    async fn names(&self) -> Result<Vec<String>> {
        let select = "SELECT name FROM idlease_sequences WHERE prefix = ?";
        let rows = self.tables.select(select, &[self.tables.prefix()]).await?;
        Ok(rows.iter().filter_map(|row| row[0].text()).map(str::to_owned).collect())
    }

    async fn other_prefixes(&self) -> Result<Vec<String>> {
        header::other_prefixes(&self.tables).await
    }

    async fn pulse(&self) -> Result<Pulse> {
        let timeline = self.tables.found().await?.timeline.as_deref();
        let (now, history) = (self.tables.database.dialect.now, timeline.unwrap_or("''"));
        let select = format!("SELECT {now}, changes, {history} FROM idlease_store");
        let rows = self.tables.select(&select, &[]).await?;
        let row = rows.first().ok_or_else(|| self.tables.no_store())?;
        let [now, changes] = [0, 1].map(|column| row[column].integer().unwrap_or_default());
        let mark = match timeline {
            Some(_) => format!("{changes} {}", timeline::parse(row[2].text())?.condition()),
            None => changes.to_string(),
        };
        Ok(Pulse { now, mark })
    }

    async fn announce(&self) -> Result<()> {
        let update = "UPDATE idlease_store SET changes = ?";
        self.tables.alone(Access::Write, update, &[token::random().into()]).await.map(drop)
    }

    async fn check_writable(&self, _sequence: &str) -> Result<()> {
        self.tables.found().await?;
        let try_to_write = || async {
            let mut transaction = self.tables.database.begin(Access::Write).await?;
            // SQLite writes nothing unless the value changes.
            transaction.execute("UPDATE idlease_store SET changes = -1 - changes").await?;
            transaction.roll_back().await
        };
        retry_conflicts(try_to_write).await.map_err(|failure| self.tables.error(failure))
    }

    fn is_busy(&self) -> bool {
        self.tables.database.is_busy()
    }

    async fn exists(&self) -> Result<bool> {
        schema::exists(&self.tables.database).await.map_err(Failure::into_error)
    }

    async fn make(&self) -> Result<()> {
        schema::make(&self.tables.database).await.map_err(Failure::into_error)
    }

    async fn header(&self) -> Result<Option<String>> {
        header::read(&self.tables).await
    }

    async fn put_header(&self, old: Option<&str>, new: &str) -> Result<bool> {
        header::replace(&self.tables, old, new).await
    }

    async fn place(&self) -> Result<Vec<String>> {
        self.tables.found().await?;
        if let Some(file) = &self.tables.database.file {
            return file.names();
        }
        let rows = self.tables.select(self.tables.database.dialect.place, &[]).await?;
        let name = rows.first().and_then(|row| row[0].text());
        Ok(vec![name.ok_or_else(|| self.tables.no_store())?.to_owned()])
    }

    async fn identity(&self) -> Result<LedgerId> {
        Ok(self.tables.found().await?.identity)
    }

    fn as_sql(&self) -> Option<&SqlStore> {
        Some(self)
    }

    async fn close(&self) {
        self.tables.database.close().await;
    }
}
