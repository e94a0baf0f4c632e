//! Connections to one database, and transactions that end in time, whatever it does.
//!
//! A connection is used again only after a clean commit or rollback. Any other is dropped, which
//! rolls its transaction back; sqlx's pool would first wait on it, for ever if the peer is silent.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use super::{
    connection::{Datum, Options},
    dialect::Dialect,
    failure::Failure,
    file::WatchedFile,
    session::Session,
    transaction::{Access, Statements, Transaction},
};
use crate::{
    backoff,
    error::{Error, Result},
    store::{Address, batcher, fork_gate::Pass, redact},
};

/// How long a connection, a statement or a lock may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// A SQL database, connected when it is first used.
pub struct Database {
    pub(super) url: String,
    pub(super) dialect: &'static Dialect,
    /// The file, if this is SQLite.
    pub(super) file: Option<WatchedFile>,
    options: Options,
    idle: Mutex<Vec<Session>>,
    /// One permit for each connection that may be in use.
    turns: Semaphore,
}

impl Database {
    /// The database at a `sqlite:`, `postgres://` or `mysql://` URL.
    pub fn new(url: &str) -> Result<Database> {
        let (mut address, url) = (Address::parse(url)?, redact(url));
        let dialect = Dialect::of(&address);
        let mut file = None;
        if let Address::Sqlite(path) = &mut address {
            *path = file.insert(WatchedFile::new(path, &url)?).path().to_owned();
        }
        Ok(Database {
            url,
            dialect,
            file,
            options: Options::new(address)?,
            idle: Mutex::default(),
            turns: Semaphore::new(dialect.connections),
        })
    }

    /// Runs one `SELECT` with `?` placeholders, whose columns are 64-bit integers or text.
    #[cfg(feature = "import")]
    pub async fn select(&self, statement: &str, arguments: &[Datum]) -> Result<Vec<Vec<Datum>>> {
        self.alone(Access::ReadAnyCopy, statement, arguments).await.map_err(Failure::into_error)
    }

    /// Runs one statement in a transaction of its own: PgBouncer may otherwise prepare it on one
    /// server connection, and run it on another.
    pub(super) async fn alone(
        &self,
        access: Access,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>, Failure> {
        retry_conflicts(|| async {
            let mut transaction = self.begin(access).await?;
            let rows = transaction.rows(statement, arguments).await?;
            transaction.commit().await?;
            Ok(rows)
        })
        .await
    }

    pub(super) async fn begin(&self, access: Access) -> Result<Transaction<'_>, Failure> {
        let turn = timeout(batcher::PATIENCE, self.turns.acquire()).await;
        let permit = turn.map_err(|_| batcher::stayed_busy(&self.url))?.ok();
        let turn = (permit, self.pass().await);
        self.check_file()?;
        let begin = access.begin(self.dialect);
        let idle = self.idle.lock().pop();
        if let Some(mut session) = idle {
            if self.bounded(session.connection.execute(&begin)).await.is_ok() {
                return Ok(Transaction::new(self, session, access, turn));
            }
            // What ended this connection has most likely ended the others too.
            self.idle.lock().clear();
        }
        let mut session = self.connect().await?;
        match self.bounded(session.connection.execute(&begin)).await {
            Ok(()) => Ok(Transaction::new(self, session, access, turn)),
            // PostgreSQL refuses to begin a transaction that may write.
            Err(Failure::Withheld(_)) => {
                let cause = "this server is a standby that has not been promoted";
                Err(Error::unavailable(&self.url, cause).into())
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.turns.available_permits() < self.dialect.connections
    }

    /// Holds off `fork`, if this is SQLite.
    async fn pass(&self) -> Option<Pass> {
        self.file.as_ref()?;
        Some(Pass::get().await)
    }

    async fn connect(&self) -> Result<Session, Failure> {
        let missing = || Failure::Missing(Error::setup(&self.url, "the file does not exist"));
        let watched = match &self.file {
            Some(file) => Some((file, file.check()?.ok_or_else(missing)?)),
            None => None,
        };
        let connection = self.bounded(self.options.connect()).await;
        // The server has no connection left. Asking again at once would only keep it busy.
        if matches!(connection, Err(Failure::Conflict(_))) && self.file.is_none() {
            sleep(backoff(5)).await;
        }
        let connection = connection.map_err(|failure| match failure {
            Failure::Withheld(error) => Failure::Other(error),
            failure => failure,
        })?;
        if let Some((file, before)) = watched {
            file.note_opened(before)?;
        }
        Session::start(self, connection).await
    }

    /// Makes an empty SQLite file, if this is SQLite and there is none.
    pub(super) async fn make_file(&self) -> Result<(), Failure> {
        if self.file.as_ref().map(WatchedFile::check).transpose()? == Some(None) {
            let connection = self.bounded(self.options.making_file().connect()).await?;
            self.bounded(connection.close()).await?;
        }
        Ok(())
    }

    /// Fails if the SQLite file that was opened is no longer at its path.
    pub(super) fn check_file(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.check().map(drop))
    }

    /// Keeps a connection that is in no transaction, for the next one.
    pub(super) fn keep(&self, session: Session) {
        self.idle.lock().push(session);
    }

    pub(super) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        let _pass = self.pass().await;
        for session in idle {
            let _ = self.bounded(session.connection.close()).await;
        }
    }

    /// Waits for the driver for at most [`TIMEOUT`].
    pub(super) async fn bounded<T>(
        &self,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, Failure> {
        let failure = match timeout(TIMEOUT, Box::pin(work)).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(error)) => Failure::of(&error, &self.url),
            Err(_) => Error::unavailable(&self.url, format!("no answer in {TIMEOUT:?}")).into(),
        };
        // A file that is gone explains more than whatever SQLite made of it.
        self.check_file()?;
        Err(failure)
    }
}

/// Runs a transaction again after each conflict, for up to [`TIMEOUT`].
pub(super) async fn retry_conflicts<T, Attempt: Future<Output = Result<T, Failure>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T, Failure> {
    let (deadline, mut conflicts) = (Instant::now() + TIMEOUT, 0);
    loop {
        match attempt().await {
            Err(Failure::Conflict(_)) if Instant::now() < deadline => {}
            outcome => return outcome,
        }
        // Pauses stay short: against a busy client on another node, only many tries get through.
        sleep(backoff(conflicts.min(2))).await;
        conflicts += 1;
    }
}
