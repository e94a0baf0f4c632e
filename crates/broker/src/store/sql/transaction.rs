//! One transaction, from its first statement to a commit that is known to have succeeded.

use std::time::Duration;

use tokio::{sync::SemaphorePermit, time::Instant};

use super::{
    Database, Datum,
    database::TIMEOUT,
    dialect::{Dialect, Kind},
    failure::Failure,
    session::Session,
};
use crate::Error;

/// Statements with more are batches of many sizes, which would crowd the server's prepared ones.
const FEW_ARGUMENTS: usize = 5;

/// PostgreSQL reports success if someone cancels a commit's wait for its synchronous standby. The
/// driver hides the warning that comes with that, so a commit that took this long is not relied on.
const SLOW_COMMIT: Duration = Duration::from_secs(1);
const WAITS_FOR_STANDBY: &str =
    "SELECT CAST(1 AS BIGINT) WHERE current_setting('synchronous_standby_names') <> ''";

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Reading, even on a standby that may lag.
    #[cfg(feature = "import")]
    ReadAnyCopy,
    /// Reading the latest commits.
    Read,
    /// Writing, durably.
    Write,
    /// The same, but waiting only a second for a locked row.
    WriteInHaste,
}

impl Access {
    /// The statements that begin such a transaction.
    pub fn begin(self, dialect: &Dialect) -> String {
        match self {
            #[cfg(feature = "import")]
            Access::ReadAnyCopy => "BEGIN".to_owned(),
            Access::Read => dialect.begin_read.to_owned(),
            Access::Write => dialect.begin_write.to_owned(),
            Access::WriteInHaste => [dialect.begin_write, dialect.hurry].concat(),
        }
    }

    fn writes(self) -> bool {
        matches!(self, Access::Write | Access::WriteInHaste)
    }
}

/// A transaction that runs statements: our own, or one that an application lends.
pub(super) trait Statements: Send {
    /// Runs one statement with `?` placeholders.
    fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
    ) -> impl Future<Output = Result<Vec<Vec<Datum>>, Failure>> + Send;
}

/// What a transaction holds while it runs.
type Turn<'a> = (Option<SemaphorePermit<'a>>, Option<crate::store::fork_gate::Pass>);

/// An open transaction. Dropping it rolls it back, and so does a statement that fails.
pub(super) struct Transaction<'a> {
    database: &'a Database,
    /// `None` once a statement has failed.
    session: Option<Session>,
    access: Access,
    _turn: Turn<'a>,
}

impl<'a> Transaction<'a> {
    pub fn new(
        database: &'a Database,
        session: Session,
        access: Access,
        turn: Turn<'a>,
    ) -> Transaction<'a> {
        Transaction { database, session: Some(session), access, _turn: turn }
    }

    /// Whether other servers take writes too, unhindered by this transaction's locks.
    pub fn has_peers(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.has_peers)
    }

    pub async fn execute(&mut self, statement: &str) -> Result<(), Failure> {
        let mut session = self.take_session();
        let outcome = self.database.bounded(session.connection.execute(statement)).await;
        self.settle(session, outcome).await
    }

    pub async fn commit(mut self) -> Result<(), Failure> {
        // Sent alone: if another statement follows in the same request, Galera can roll the
        // transaction back and still report success.
        let began = Instant::now();
        self.execute("COMMIT").await?;
        if self.access.writes()
            && self.database.dialect.kind == Kind::Postgres
            && began.elapsed() > SLOW_COMMIT
            && self.has_synchronous_standby().await.map_err(Failure::into_error)?
        {
            let cause = "a commit waited long for its standby, and may not have reached it";
            return Err(Error::unavailable(&self.database.url, cause).into());
        }
        let (database, mut session) = (self.database, self.take_session());
        if self.access.writes() && database.dialect.kind == Kind::Sqlite {
            // The commit has happened, so no failure here may pass for a conflict.
            let copied = session.checkpoint(database, Instant::now() + TIMEOUT).await;
            copied.map_err(Failure::into_error)?;
        }
        database.check_file()?;
        self.release(session).await;
        Ok(())
    }

    /// It asks in a new transaction on this connection, since PgBouncer needs one.
    async fn has_synchronous_standby(&mut self) -> Result<bool, Failure> {
        self.execute("BEGIN").await?;
        let rows = self.rows(WAITS_FOR_STANDBY, &[]).await?;
        self.execute("COMMIT").await.map(|()| !rows.is_empty())
    }

    /// Unlike dropping it, this keeps the connection.
    pub async fn roll_back(mut self) -> Result<(), Failure> {
        self.execute("ROLLBACK").await?;
        let session = self.take_session();
        self.release(session).await;
        Ok(())
    }

    fn take_session(&mut self) -> Session {
        self.session.take().expect("no statement follows one that failed")
    }

    /// Goes on after a success. Conflicts are routine, so their connection is saved for the retry.
    async fn settle<T>(
        &mut self,
        mut session: Session,
        outcome: Result<T, Failure>,
    ) -> Result<T, Failure> {
        if outcome.is_ok() {
            self.session = Some(session);
        } else if matches!(outcome, Err(Failure::Conflict(_)))
            && self.database.bounded(session.connection.execute("ROLLBACK")).await.is_ok()
        {
            self.release(session).await;
        }
        outcome
    }

    /// Hands back the connection of a transaction that has ended, unless it cannot be reset.
    async fn release(&self, mut session: Session) {
        let reset = self.database.dialect.after_write.filter(|_| self.access.writes());
        if let Some(reset) = reset
            && self.database.bounded(session.connection.execute(reset)).await.is_err()
        {
            return;
        }
        self.database.keep(session);
    }
}

impl Statements for Transaction<'_> {
    async fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
    ) -> Result<Vec<Vec<Datum>>, Failure> {
        let (database, mut session) = (self.database, self.take_session());
        let statement = database.dialect.placeholders(statement);
        // PgBouncer cannot follow a named statement from one transaction to the next.
        let keep = database.dialect.kind != Kind::Postgres && arguments.len() <= FEW_ARGUMENTS;
        let mut connection = session.connection.lend();
        let outcome = database.bounded(connection.rows(&statement, arguments, keep)).await;
        self.settle(session, outcome).await
    }
}
