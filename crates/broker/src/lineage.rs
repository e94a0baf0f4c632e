//! Whether a Redis primary can have forgotten anything since a record was stamped.

use serde::{Deserialize, Serialize};

/// Names one unbroken life of one Redis primary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// `master_replid`: new after every restart and promotion, but also after harmless events.
    /// It is the one field that each lease checks.
    pub replication: String,
    /// `run_id`: new after a restart only.
    pub run: String,
    /// Grows whenever the process follows another primary, and is 0 if it never has.
    pub followed: u64,
}

/// What a Redis primary says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// Its present lineage.
    pub lineage: Lineage,
    /// Whether it remembers an earlier replication history (`master_replid2`).
    pub inherited: bool,
    /// Whether it has an append-only file that it syncs to disk.
    pub append_only: bool,
    /// Whether another server could take its place: a replica, Sentinel or Cluster.
    pub replaceable: bool,
    /// Whether it keeps a replication backlog, for a replica that may come back.
    pub backlog: bool,
}

impl Server {
    /// Whether this is still the life in which `earlier` was read. A backup, a first replica and
    /// an expiring backlog change the replication ID and lose nothing; a failback to the same
    /// process looks alike, but for what the process has received meanwhile.
    pub(crate) fn continues(&self, earlier: &Lineage) -> bool {
        let now = &self.lineage;
        now.replication == earlier.replication
            || (now.run == earlier.run && now.followed == earlier.followed && !self.inherited)
    }

    /// Whether everything it holds came from its own append-only file.
    pub(crate) fn loaded_own_file(&self) -> bool {
        self.append_only && self.lineage.followed == 0
    }
}

/// What PostgreSQL says of its own history. A restored dump or a promoted replica changes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeline {
    /// Names the cluster, the database and the tables. A restored dump has other ones.
    pub tables: String,
    /// The timeline's number, which grows with each promotion and each recovery from an archive.
    pub number: u64,
    /// Whether each commit waits for a standby.
    pub is_synchronous: bool,
    /// Whether this server was a streaming standby before it became the primary.
    pub was_standby: bool,
}

impl Timeline {
    /// The text that a lease or a write carries as its `lineage`, and that must not have changed.
    pub fn condition(&self) -> String {
        let commits = if self.is_synchronous { "synchronous" } else { "local" };
        format!("{} {} {commits}", self.tables, self.number)
    }
}
