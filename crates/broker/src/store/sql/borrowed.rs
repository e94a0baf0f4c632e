//! Statements in an application's own transaction.
//!
//! They lock one counter's row, and never the record's, so that one open transaction holds up no
//! other partition. A lease does not touch the guard, so no write may lower such a counter. Whoever
//! needs its final value first rewrites its guard, and so waits for the transaction; see
//! `Broker::fence`.

use super::{
    Datum, SqlStore,
    changes::Changes,
    connection::Lent,
    dialect::Kind,
    failure::Failure,
    image::{Reply, Request},
    reads::Reads,
    timeline,
    transaction::Statements,
};
use crate::{
    Error, Millis, Result,
    store::{CounterId, Record, Snapshot, Store, Write},
};

/// A `sqlx::Transaction` on PostgreSQL, MySQL or SQLite.
pub trait SqlTransaction: Send {
    /// Its connection.
    fn lend(&mut self) -> Lent<'_>;
}

/// An application's transaction, and the store that it should be on.
pub(crate) struct Borrowed<'a> {
    store: &'a SqlStore,
    connection: Lent<'a>,
}

/// Asks for a counter's next value.
pub(crate) struct Advance<'a> {
    pub counter: &'a CounterId,
    /// The record that the guard must be sound under.
    pub record: &'a Record,
    pub lineage: Option<&'a str>,
    /// The values that the counter may have before.
    pub from: std::ops::RangeInclusive<i64>,
}

const ROW: &str = "prefix = ? AND name = ? AND label = ?";

impl SqlStore {
    pub(crate) fn borrow<'a>(
        &'a self,
        transaction: &'a mut dyn SqlTransaction,
    ) -> Result<Borrowed<'a>> {
        let borrowed = Borrowed { store: self, connection: transaction.lend() };
        if borrowed.connection.kind() != self.tables.database.dialect.kind {
            return Err(borrowed.elsewhere());
        }
        Ok(borrowed)
    }

    /// Whether one transaction that writes keeps all others from it, our own too.
    pub(crate) fn has_one_writer(&self) -> bool {
        self.tables.database.dialect.kind == Kind::Sqlite
    }

    /// Whether an update of a missing row would keep our own connection from inserting it.
    pub(crate) fn locks_gaps(&self) -> bool {
        self.tables.database.dialect.kind == Kind::MySql
    }

    /// Asks our own connection where the tables lie, to compare a transaction's answer with.
    pub(crate) async fn learn_place(&self) -> Result<()> {
        let select = || async {
            let rows = self.tables.select(self.tables.database.dialect.place, &[]).await?;
            rows.into_iter().flatten().next().ok_or_else(|| self.tables.no_store())
        };
        match self.tables.found().await? {
            found if found.timeline.is_some() => Ok(()),
            found => found.place.get_or_try_init(select).await.map(drop),
        }
    }
}

impl Borrowed<'_> {
    /// Takes the next value, and returns it with the store's time. Returns `None`, and changes
    /// nothing, if a condition fails.
    ///
    /// A statement runs on even if its call is cancelled. So the one that may wait for another
    /// transaction only locks the row, and the one that advances the counter never waits.
    pub async fn advance(&mut self, request: &Advance<'_>) -> Result<Option<(i64, Millis)>> {
        let (tables, record) = (&self.store.tables, request.record);
        let (dialect, stride) = (tables.database.dialect, record.definition.stride);
        let (era, life) = (record.floor_epoch.0, record.primary_epoch.0);
        let guard = format!(r#"%"era":{era},"life":{life},%"grant":null%"#);
        let key = tables.key(request.counter);
        let mut arguments = key.to_vec();
        let (least, most) = request.from.clone().into_inner();
        arguments.extend([least.into(), most.into(), Datum::Text(guard)]);
        let mut rows =
            format!("idlease_counters WHERE {ROW} AND counter BETWEEN ? AND ? AND guard LIKE ?");
        // On MySQL, reading the record would lock it, or show it as the transaction first saw it.
        if dialect.kind != Kind::MySql {
            rows +=
                " AND (SELECT revision FROM idlease_sequences WHERE prefix = ? AND name = ?) = ?";
            arguments.extend([key[0].clone(), key[1].clone(), record.revision.0.into()]);
        }
        let columns = format!("{}, {}", dialect.now, dialect.fingerprint);
        let add = |sign| format!("UPDATE idlease_counters SET counter = counter {sign} {stride}");

        let mut taken = Vec::new();
        if dialect.kind == Kind::Postgres {
            let free = format!("SELECT ctid FROM {rows} FOR NO KEY UPDATE SKIP LOCKED");
            let update = format!("{} WHERE ctid = ({free}) RETURNING counter, {columns}", add('+'));
            taken = self.select(&update, &arguments).await?;
        }
        if taken.is_empty() {
            self.become_writer().await?;
            let lock = format!("SELECT counter + {stride}, {columns} FROM {rows}{}", dialect.lock);
            taken = self.select(&lock, &arguments).await?;
            if !taken.is_empty() {
                self.select(&format!("{} WHERE {ROW}", add('+')), &key).await?;
            }
        }
        let Some([value, now, fingerprint]) = taken.first().map(Vec::as_slice) else {
            return Ok(None);
        };

        let (verified, lineage) = (&tables.found().await?.verified, request.lineage);
        let seen = Some((fingerprint.clone(), lineage.map(str::to_owned)));
        if *verified.lock() != seen {
            if let Err(error) = self.check_database(lineage).await {
                self.select(&format!("{} WHERE {ROW}", add('-')), &key).await?;
                return Err(error);
            }
            *verified.lock() = seen;
        }
        Ok(value.integer().zip(now.integer()))
    }

    /// SQLite waits for its turn to write only in a transaction that has not yet read.
    pub async fn become_writer(&mut self) -> Result<()> {
        if self.store.has_one_writer() {
            self.select("UPDATE idlease_store SET changes = changes WHERE false", &[]).await?;
        }
        Ok(())
    }

    /// Fails unless the transaction is on the store's own database, and not on a copy of it.
    pub async fn check_database(&mut self, lineage: Option<&str>) -> Result<()> {
        let tables = &self.store.tables;
        let found = tables.found().await?;
        let place = found.timeline.as_deref().unwrap_or(tables.database.dialect.place);
        let rows = self.select(&format!("SELECT token, ({place}) FROM idlease_store"), &[]).await?;
        match rows.first() {
            Some(row) if row[0].integer() == Some(found.identity.0) => {
                self.check_place(&row[1], lineage).await
            }
            _ => Err(self.elsewhere()),
        }
    }

    async fn check_place(&self, place: &Datum, lineage: Option<&str>) -> Result<()> {
        let Some(lineage) = lineage else {
            let own = self.store.tables.found().await?.place.get();
            return if own == Some(place) { Ok(()) } else { Err(self.elsewhere()) };
        };
        let timeline = timeline::parse(place.text())?;
        if lineage.split(' ').next() != Some(&timeline.tables) {
            return Err(self.elsewhere());
        }
        if timeline.condition() != lineage {
            return Err(Error::unavailable(self.store.url(), "it has just changed its primary"));
        }
        Ok(())
    }

    pub async fn read(&mut self, counter: &CounterId) -> Result<Snapshot> {
        let (reads, counters) = (Reads(self.store.tables.clone()), std::slice::from_ref(counter));
        let (select, arguments) = reads.statement(counters).await?;
        let rows = self.select(&select, &arguments).await?;
        Ok(reads.snapshots(counters, &rows).await?.remove(0))
    }

    pub async fn write(&mut self, write: Write) -> Result<bool> {
        let (changes, requests) =
            (Changes(self.store.tables.clone()), [Request::Write(write.into())]);
        let replies = async {
            let mut image = changes.read(self, &requests).await?;
            changes.apply(self, &mut image, &requests).await
        };
        Ok(replies.await.map_err(|failure| self.error(failure))?[0] == Reply::Written)
    }

    async fn select(&mut self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.rows(statement, arguments).await.map_err(|failure| self.error(failure))
    }

    fn error(&self, failure: Failure) -> Error {
        match failure {
            Failure::Missing(_) => self.elsewhere(),
            failure => failure.into_error(),
        }
    }

    fn elsewhere(&self) -> Error {
        let store = self.store.url();
        Error::Invalid(format!(
            "the transaction is on another database than {store}, or lacks its schema"
        ))
    }
}

/// There is no time-out: the wait for a row is as long as the application lets its transactions be.
impl Statements for Borrowed<'_> {
    async fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>, Failure> {
        let statement = self.store.tables.database.dialect.placeholders(statement);
        let rows = self.connection.rows(&statement, arguments, true).await;
        rows.map_err(|error| match error.as_database_error() {
            // The transaction is read-only, or has failed already.
            Some(refusal) if refusal.code().is_some_and(|code| code.starts_with("25")) => {
                Error::Invalid(format!(
                    "the transaction cannot take a number: {}",
                    refusal.message()
                ))
                .into()
            }
            _ => Failure::of(&error, self.store.url()),
        })
    }
}
