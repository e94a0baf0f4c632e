//! SQLite, PostgreSQL and MySQL as one store, or as a ledger.
//!
//! Every change locks its sequence's row first, and is committed before it is reported.

mod changes;
mod connection;
mod database;
mod dialect;
mod reads;
mod tables;

use std::sync::Arc;

use async_trait::async_trait;
pub use connection::Datum;
pub use database::Database;

use self::{
    changes::{ABSENT, Changes, Reply, Request},
    reads::Reads,
    tables::{Tables, cell},
};
use super::{
    CounterId, LeaseRequest, Leased, Pulse, Scan, Snapshot, Store, Token, Write, batcher::Batcher,
};
use crate::{Result, record::fresh_token};

pub(crate) struct SqlStore {
    tables: Arc<Tables>,
    reads: Arc<Batcher<Reads>>,
    changes: Arc<Batcher<Changes>>,
}

impl SqlStore {
    pub fn new(database: Database, prefix: &str) -> SqlStore {
        let connections = database.dialect.connections;
        let tables = Arc::new(Tables::new(database, prefix));
        SqlStore {
            reads: Batcher::new(Reads(tables.clone()), connections),
            changes: Batcher::new(Changes(tables.clone()), connections),
            tables,
        }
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

    async fn lease(&self, request: &LeaseRequest) -> Result<Option<Leased>> {
        let reply = self.changes.call(Request::Lease(request.clone())).await?;
        Ok(if let Reply::Leased(leased) = reply { Some(leased) } else { None })
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        Ok(self.changes.call(Request::Write(write.clone().into())).await? == Reply::Written)
    }

    async fn claim(&self, sequence: &str) -> Result<Option<Token>> {
        Ok(self.read(&CounterId::of(sequence)).await?.record.is_none().then_some(ABSENT))
    }

    async fn scan(&self, sequence: &str, _partitioned: bool) -> Result<Scan> {
        let select =
            "SELECT label, counter, guard FROM idlease_counters WHERE prefix = ? AND name = ?";
        let rows = self.tables.select(select, &[self.tables.prefix(), sequence.into()]).await?;
        let cells = rows.iter().map(|row| {
            let counter = CounterId::from_label(sequence, row[0].text().unwrap_or_default())?;
            Ok((counter, cell(sequence, &row[1..])?))
        });
        Ok(Scan { cells: cells.collect::<Result<_>>()?, whole: true })
    }

    async fn names(&self) -> Result<Vec<String>> {
        let select = "SELECT name FROM idlease_sequences WHERE prefix = ?";
        let rows = self.tables.select(select, &[self.tables.prefix()]).await?;
        Ok(rows.iter().filter_map(|row| row[0].text()).map(str::to_owned).collect())
    }

    async fn pulse(&self) -> Result<Pulse> {
        let select =
            format!("SELECT {}, max(changes) FROM idlease_store", self.tables.database.dialect.now);
        let rows = self.tables.select(&select, &[]).await?;
        let [now, mark] = [0, 1].map(|column| rows[0][column].integer().unwrap_or_default());
        Ok(Pulse { now, mark: mark.to_string() })
    }

    async fn announce(&self) -> Result<()> {
        self.identity().await?;
        let (database, update) = (&self.tables.database, "UPDATE idlease_store SET changes = ?");
        let done =
            database.alone(database.dialect.begin_write, update, &[fresh_token().into()]).await;
        done.map(drop).map_err(|failure| database.error(failure))
    }

    async fn identity(&self) -> Result<Token> {
        self.tables.identity().await
    }

    async fn close(&self) {
        self.tables.database.close().await;
    }
}
