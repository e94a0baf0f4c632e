//! A PostgreSQL standby that streams from its primary, lags on demand, and can be promoted.

use crate::port::Port;
use crate::postgres::{Postgres, log_in};
use crate::program::{output, scratch_dir, unprivileged};
use crate::proxy::Proxy;
use crate::wait::wait_for;

/// Whether a primary's commits wait for its standby.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// They do not, so a promotion can lose some.
    Asynchronous,
    /// They do: `synchronous_standby_names` is `*`.
    Synchronous,
}

/// A running standby. It dereferences to its server, which answers reads.
pub struct Standby {
    server: Postgres,
    /// Carries the stream from the primary.
    link: Proxy,
}

impl std::ops::Deref for Standby {
    type Target = Postgres;

    fn deref(&self) -> &Postgres {
        &self.server
    }
}

impl std::ops::DerefMut for Standby {
    fn deref_mut(&mut self) -> &mut Postgres {
        &mut self.server
    }
}

impl Postgres {
    /// Copies this server with `pg_basebackup`, and waits until the copy streams from it.
    pub fn standby(&self, commits: Commits) -> Standby {
        let (dir, link) = (scratch_dir(), Proxy::to(self.port()));
        let mut copy = unprivileged("pg_basebackup", dir.path());
        log_in(&mut copy, link.port());
        output(copy.args([
            "--pgdata=data",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
        ]));
        let standby = Standby { server: Postgres::run(dir, Port::reserve()), link };
        standby.wait_for_answer("SELECT status FROM pg_stat_wal_receiver", "streaming");
        if commits == Commits::Synchronous {
            self.set("synchronous_standby_names", "*");
            let waited_for = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'";
            self.wait_for_answer(waited_for, "1");
        }
        standby
    }

    /// Changes a setting with `ALTER SYSTEM`, and waits until new sessions show `value`.
    pub fn set(&self, setting: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {setting} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        self.wait_for_answer(&format!("SHOW {setting}"), value);
    }

    fn wait_for_answer(&self, query: &str, answer: &str) {
        wait_for(
            &format!("`{query}` gives `{answer}`"),
            || self.process.log_tail(),
            || (self.sql(query) == answer).then_some(()),
        );
    }
}

impl Standby {
    /// Keeps all that the primary writes from now on away from this standby. Synchronous commits
    /// hang meanwhile.
    pub fn lag(&self) {
        self.link.hold_replies();
    }

    /// Ends a lag, and waits until this standby has replayed all that `primary` has committed.
    pub fn catch_up(&self, primary: &Postgres) {
        self.link.release();
        let goal = primary.sql("SELECT pg_current_wal_flush_lsn()");
        self.wait_for_answer(&format!("SELECT pg_last_wal_replay_lsn() >= '{goal}'"), "t");
    }

    /// Makes this server a primary. What a lag held back is lost. The old primary is left alone.
    pub fn promote(self) -> Postgres {
        drop(self.link);
        assert_eq!(self.server.sql("SELECT pg_promote()"), "t");
        self.server
    }
}
