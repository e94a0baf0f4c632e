//! Whether a server can have forgotten anything since a record was stamped with its lineage.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Names one unbroken history of one server. The fields are described for Redis;
/// [`Timeline::lineage`] fills them for PostgreSQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lineage {
    /// `master_replid`: new after every restart and promotion, but also after harmless events.
    pub replication: String,
    /// `run_id`: new after a restart only.
    #[serde(rename = "run")]
    pub process: String,
    /// Grows whenever the process follows another primary, and is 0 if it never has.
    pub followed: u64,
    /// Hint: how many commands the process has run that can put old keys back, such as `RESTORE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reloads: Option<u64>,
}

/// What a Redis primary says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// Its present lineage.
    pub lineage: Lineage,
    /// Whether it remembers an earlier replication history (`master_replid2`).
    pub inherited: bool,
    /// What its append-only file is worth.
    pub file: AppendOnlyFile,
    /// Whether another server could take its place: a replica, Sentinel or Cluster.
    pub replaceable: bool,
}

/// What a Redis's append-only file is worth after a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppendOnlyFile {
    /// There is none.
    Off,
    /// There is one, but it cannot be relied on.
    Untrusted(Distrust),
    /// It holds every write that was waited for.
    Trusted {
        /// The earlier processes that wrote this very file, with spaces between them. `*` stands
        /// for all that ran before any client kept this list. A process that had followed a
        /// primary or reloaded keys is `process@followed+reloads`, and ends the list.
        writers: Arc<str>,
        /// Whether a write takes a second to reach the disk (`appendfsync everysec`).
        is_slow: bool,
    },
}

/// Why an append-only file cannot be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distrust {
    /// Redis does not sync it to disk.
    NeverSynced,
    /// A client is not allowed to see how it is synced.
    UnknownPolicy,
    /// It was switched on after Redis had started.
    SwitchedOn,
    /// A replica has attached, now or earlier.
    Replica,
}

impl Server {
    /// The text that a lease or a write carries as its `lineage`, and that must not have changed.
    pub fn condition(&self) -> String {
        match self.lineage.reloads {
            None | Some(0) => self.lineage.replication.clone(),
            Some(reloads) => format!("{}+{reloads}", self.lineage.replication),
        }
    }

    /// Whether nothing can have been lost since `earlier` was read. A backup, a first replica and
    /// an expiring backlog change the replication ID and lose nothing. A failback to the same
    /// process looks alike, but the process has then followed another primary.
    pub(crate) fn continues(&self, earlier: &Lineage) -> bool {
        let now = &self.lineage;
        let has_stayed_primary =
            now.process == earlier.process && now.followed == earlier.followed && !self.inherited;
        (now.replication == earlier.replication || has_stayed_primary)
            && earlier.reloads.is_none_or(|then| now.reloads <= Some(then))
    }

    /// Whether all that it holds came from the append-only file that `earlier` was writing.
    pub(crate) fn restarted_from_file_of(&self, earlier: &Lineage) -> bool {
        let AppendOnlyFile::Trusted { writers, .. } = &self.file else { return false };
        let now = &self.lineage;
        let Lineage { process, followed, reloads, .. } = earlier;
        let since_upset = format!("{process}@{followed}+{}", reloads.unwrap_or(0));
        (now.followed, now.reloads.unwrap_or(0)) == (0, 0)
            && now.process != earlier.process
            && writers.split(' ').any(|writer| ["*", process, &since_upset].contains(&writer))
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

const SYNCHRONOUS: &str = "synchronous";

impl Timeline {
    /// The text that a lease or a write carries as its `lineage`, and that must not have changed.
    pub fn condition(&self) -> String {
        let commits = if self.is_synchronous { SYNCHRONOUS } else { "local" };
        format!("{} {} {commits}", self.tables, self.number)
    }

    /// The timeline in the form that a record has room for.
    pub fn lineage(&self) -> Lineage {
        let (replication, process) = (self.condition(), self.tables.clone());
        Lineage { replication, process, followed: self.number, reloads: None }
    }

    /// Whether nothing can have been lost since `earlier` was read: the timeline is the same, or
    /// a standby was promoted for which every commit had waited.
    pub(crate) fn continues(&self, earlier: &Lineage) -> bool {
        let was_promoted = self.number > earlier.followed && self.was_standby;
        self.tables == earlier.process
            && (self.number == earlier.followed
                || (was_promoted && earlier.replication.ends_with(SYNCHRONOUS)))
    }
}
