//! Attaching, starving and promoting replicas.

use crate::redis::{ADMIN, Redis};
use crate::wait::wait_for;

impl Redis {
    /// Becomes a replica of `primary`, and waits until it is in sync.
    pub fn replicate(&self, primary: &Redis) {
        self.stop_lagging();
        self.follow(primary);
        self.wait_in_sync(primary);
    }

    /// Waits until this replica has every write that `primary` took before the call.
    pub fn wait_in_sync(&self, primary: &Redis) {
        let mut target = None;
        let logs = || self.log_tail() + &primary.log_tail();
        wait_for("the replica is in sync", logs, || self.has_caught_up(primary, &mut target));
    }

    /// Cuts this replica's link and keeps it cut. It still answers, and can still be promoted.
    pub fn lag(&self) {
        // Every attempt to reconnect now fails to authenticate.
        self.insist(&["CONFIG", "SET", "masterauth", "wrong"]);
        self.insist(&["CLIENT", "KILL", "TYPE", "master"]);
    }

    /// Lets the link come back, within about a second.
    pub fn stop_lagging(&self) {
        self.insist(&["CONFIG", "SET", "masterauth", ADMIN]);
    }

    /// Makes this replica a primary. Its old primary is not told.
    pub fn promote(&self) {
        self.insist(&["REPLICAOF", "NO", "ONE"]);
        self.stop_lagging();
    }

    /// Waits until this primary, which has no replica, drops its backlog. That gives it a new
    /// replication ID, and makes it forget the one before.
    pub fn expire_backlog(&self) {
        self.set("repl-backlog-ttl", "1");
        let expired = || (self.info("repl_backlog_active") == "0").then_some(());
        wait_for("the backlog expires", || self.log_tail(), expired);
    }

    /// Becomes a replica of `primary`, unless it is one already, and does not wait.
    pub fn follow(&self, primary: &Redis) {
        self.insist(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.try_info("replication").is_some_and(|info| info["role"] == "master")
    }

    /// One poll. `target` keeps the primary's history and offset from the first poll that found
    /// the link up, so that a primary under load can be caught.
    pub(crate) fn has_caught_up(
        &self,
        primary: &Redis,
        target: &mut Option<(String, u64)>,
    ) -> Option<()> {
        let (ours, theirs) = (self.try_info("replication")?, primary.try_info("replication")?);
        let history = &theirs["master_replid"];
        if ours.get("master_link_status")? != "up" || ours["master_replid"] != *history {
            return None;
        }
        // A replica can have loaded its data before the primary counts it as online.
        let online = format!("port={},state=online", self.port());
        theirs.values().any(|replica| replica.contains(&online)).then_some(())?;
        target.take_if(|(earlier, _)| earlier != history);
        let latest = theirs["master_repl_offset"].parse().ok()?;
        let (_, offset) = target.get_or_insert((history.clone(), latest));
        (ours["master_repl_offset"].parse::<u64>().ok()? >= *offset).then_some(())
    }
}
