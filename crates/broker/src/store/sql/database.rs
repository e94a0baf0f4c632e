//! Transactions that end in time, whatever the database does.
//!
//! A connection is used again only after a clean commit. Any other is dropped, which rolls its
//! transaction back; sqlx's pool would first wait on it, for ever if the peer has gone silent.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    connection::{Connection, Datum, Options},
    dialect::Dialect,
};
use crate::{
    error::{Error, Result},
    store::{Address, redact},
};

/// How long a connection, a statement or a lock may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Statements with more are batches of many sizes, which would crowd the server's prepared ones.
const FEW_ARGUMENTS: usize = 5;

/// A SQL database, connected when it is first used.
pub struct Database {
    pub(super) url: String,
    pub(super) dialect: &'static Dialect,
    options: Options,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
}

/// Why a statement failed.
pub(super) enum Failure {
    /// Another transaction inserted the same key first.
    Duplicate,
    /// The tables have yet to be made.
    NoTable(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}

impl Database {
    /// The database at a `sqlite:`, `postgres://` or `mysql://` URL.
    pub fn new(url: &str) -> Result<Database> {
        let address = Address::parse(url)?;
        let dialect = Dialect::of(&address);
        Ok(Database {
            url: redact(url),
            dialect,
            options: Options::new(address)?,
            idle: Mutex::default(),
            turns: Semaphore::new(dialect.connections),
        })
    }

    /// Runs one `SELECT` with `?` placeholders, whose columns are 64-bit integers or text.
    pub async fn select(&self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.alone(self.dialect.begin_read, statement, arguments).await.map_err(|f| self.error(f))
    }

    /// Runs one statement in a transaction of its own: PgBouncer may otherwise prepare it on one
    /// server connection, and run it on another.
    pub(super) async fn alone(
        &self,
        begin: &str,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>, Failure> {
        let mut transaction = self.begin(begin).await?;
        let rows = transaction.rows(statement, arguments).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    pub(super) async fn begin(&self, begin: &str) -> Result<Transaction<'_>, Failure> {
        let busy = |_| Error::unavailable(&self.url, "all connections stayed busy");
        let turn = timeout(TIMEOUT, self.turns.acquire()).await.map_err(busy)?.ok();
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle {
            if self.bounded(connection.execute(begin)).await.is_ok() {
                return Ok(Transaction { database: self, connection, _turn: turn });
            }
            // What ended this connection has most likely ended the others too.
            self.idle.lock().clear();
        }
        let mut connection = self.bounded(self.options.connect()).await?;
        self.bounded(connection.execute(begin)).await?;
        Ok(Transaction { database: self, connection, _turn: turn })
    }

    pub(super) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            let _ = self.bounded(connection.close()).await;
        }
    }

    pub(super) fn error(&self, failure: Failure) -> Error {
        match failure {
            Failure::Duplicate => Error::unavailable(&self.url, "another client wrote first"),
            Failure::NoTable(error) | Failure::Other(error) => error,
        }
    }

    async fn bounded<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T, Failure> {
        let late = |_| Error::unavailable(&self.url, format!("no answer in {TIMEOUT:?}"));
        timeout(TIMEOUT, Box::pin(work)).await.map_err(late)?.map_err(|error| self.classify(&error))
    }

    fn classify(&self, error: &sqlx::Error) -> Failure {
        let refusal = error.as_database_error();
        let code = refusal.and_then(|refusal| refusal.code()).unwrap_or_default();
        let cause = refusal.map_or_else(|| error.to_string(), |r| r.message().to_owned());
        // SQLSTATE classes for a login, a database or a grant that is wrong; SQLite's codes for a
        // file that is forbidden, cannot be opened, or is no database.
        let lasting = (code.len() == 5 && ["28", "3D", "3F", "42"].contains(&&code[..2]))
            || ["3", "8", "14", "26"].contains(&&*code)
            || matches!(error, sqlx::Error::Configuration(_) | sqlx::Error::Tls(_));
        if refusal.is_some_and(|refusal| refusal.is_unique_violation()) {
            Failure::Duplicate
        } else if self.dialect.no_table.contains(&&*code) {
            Failure::NoTable(Error::setup(&self.url, cause))
        } else if lasting {
            Error::setup(&self.url, cause).into()
        } else {
            Error::unavailable(&self.url, cause).into()
        }
    }
}

/// An open transaction. Dropping it rolls it back.
pub(super) struct Transaction<'a> {
    database: &'a Database,
    connection: Connection,
    _turn: Option<SemaphorePermit<'a>>,
}

impl Transaction<'_> {
    pub async fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>, Failure> {
        let dialect = self.database.dialect;
        let statement = dialect.placeholders(statement);
        let keep = !dialect.numbered && arguments.len() <= FEW_ARGUMENTS;
        self.database.bounded(self.connection.rows(&statement, arguments, keep)).await
    }

    pub async fn execute(&mut self, statement: &str) -> Result<(), Failure> {
        self.database.bounded(self.connection.execute(statement)).await
    }

    pub async fn commit(mut self) -> Result<(), Failure> {
        self.execute(self.database.dialect.commit).await?;
        self.database.idle.lock().push(self.connection);
        Ok(())
    }
}
