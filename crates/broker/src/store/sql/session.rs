//! An open connection, with what has to be done on it before and after transactions.

use std::{collections::HashMap, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Database, connection::Connection, dialect::Kind, failure::Failure};
use crate::error::Error;

const MYSQL_SETTINGS: &str = "SHOW VARIABLES WHERE Variable_name IN \
    ('log_bin', 'binlog_format', 'wsrep_on', 'group_replication_single_primary_mode')";

const CHECKPOINT_PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Session {
    pub connection: Connection,
    /// Whether other servers take writes too, as in a Galera cluster. Locks do not reach them.
    pub has_peers: bool,
    has_tried_to_leave_wal: bool,
}

impl Session {
    pub async fn start(database: &Database, connection: Connection) -> Result<Session, Failure> {
        let mut session = Session { connection, has_peers: false, has_tried_to_leave_wal: false };
        if database.dialect.kind == Kind::MySql {
            database.bounded(session.set_up_mysql()).await?;
        }
        Ok(session)
    }

    async fn set_up_mysql(&mut self) -> sqlx::Result<()> {
        let rows = self.connection.lend().rows(MYSQL_SETTINGS, &[], false).await?;
        let settings: HashMap<_, _> =
            rows.iter().filter_map(|row| Some((row[0].text()?, row[1].text()?))).collect();
        let is = |name, value| settings.get(name) == Some(&value);
        let is_galera = is("wsrep_on", "ON");
        self.has_peers = is_galera || is("group_replication_single_primary_mode", "OFF");

        // Outside strict mode, a value that does not fit is cut short or spoilt without an error.
        let mut statements =
            vec!["SET SESSION sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"];
        // At the default level, locking a missing row locks the gap around it, and two clients
        // that insert into one gap deadlock. A server that logs statements allows no other level.
        if !(is("log_bin", "ON") && is("binlog_format", "STATEMENT")) {
            statements.push("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
        }
        // A transaction then begins only once this node has applied what the others committed.
        if is_galera {
            statements.push("SET SESSION wsrep_sync_wait = 1");
        }
        self.connection.execute(&statements.join("; ")).await
    }

    /// Makes sure that SQLite's last commit is in the database file itself.
    ///
    /// With a rollback journal it is there already. But release 0.1.0 puts the file in WAL mode,
    /// where commits go to a second file, and that mode can only be left by the file's last user.
    pub async fn checkpoint(
        &mut self,
        database: &Database,
        deadline: Instant,
    ) -> Result<(), Failure> {
        loop {
            let mut connection = self.connection.lend();
            let checkpoint = connection.rows("PRAGMA wal_checkpoint(FULL)", &[], false);
            let rows = database.bounded(checkpoint).await?;
            let column = |index: usize| rows.first().and_then(|row| row.get(index)?.integer());
            match (column(0), column(1)) {
                // Not blocked, and there is no log.
                (Some(0), Some(-1)) => return Ok(()),
                (Some(0), _) => break,
                _ if Instant::now() < deadline => sleep(CHECKPOINT_PAUSE).await,
                _ => {
                    let cause = "another process keeps a commit from being copied into the file";
                    return Err(Error::unavailable(&database.url, cause).into());
                }
            }
        }
        if !std::mem::replace(&mut self.has_tried_to_leave_wal, true) {
            match database.bounded(self.connection.execute("PRAGMA journal_mode = DELETE")).await {
                Ok(()) | Err(Failure::Conflict(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}
