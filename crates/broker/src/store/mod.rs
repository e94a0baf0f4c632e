//! Where counters live. Stores stay dumb: they compare and write, and decide nothing.
//!
//! Each call is atomic, and every write is conditional, so a late or repeated one does nothing.

mod address;
mod batcher;
pub mod fork_gate;
mod lease;
#[cfg(feature = "test-util")]
mod memory;
pub mod redis;
mod request;
#[cfg(feature = "sql")]
pub mod sql;

use std::{fmt, sync::Arc};

pub use address::{Address, redact};
use async_trait::async_trait;
pub use lease::{LeaseReply, LeaseRequest, Leased, Opening, Proof, Taker};
#[cfg(feature = "test-util")]
pub use memory::{Contents, MemoryStore};
pub use request::{Change, CounterWrite, Registry, Value, Write};

use crate::{
    Millis, Period,
    error::{Error, Result},
};
pub use crate::{
    guard::Guard,
    lineage::{AppendOnlyFile, Distrust, Lineage, Server, Timeline},
    record::Record,
    token::{FloorEpoch, LedgerId, PrimaryEpoch, Revision, RunId},
};

/// Names one counter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterId {
    /// The sequence's name.
    pub sequence: Arc<str>,
    /// The partition, if the sequence has them.
    pub partition: Option<Arc<str>>,
    /// The period, or [`Period::NONE`].
    pub period: Period,
}

impl CounterId {
    /// The counter of a sequence with neither partitions nor periods.
    pub fn of(sequence: &str) -> CounterId {
        CounterId { sequence: sequence.into(), partition: None, period: Period::NONE }
    }

    /// What tells this counter from the others of its sequence, as stored: `202012/intranet`.
    pub(crate) fn label(&self) -> String {
        [&self.period.digits(), "/", self.partition.as_deref().unwrap_or_default()].concat()
    }

    pub(crate) fn from_label(sequence: &str, label: &str) -> Result<CounterId> {
        let unreadable = || Error::Unreadable(format!("{label:?} does not name a counter"));
        let (period, partition) = label.split_once('/').ok_or_else(unreadable)?;
        Ok(CounterId {
            sequence: sequence.into(),
            partition: (!partition.is_empty()).then(|| partition.into()),
            period: Period::from_digits(period)?,
        })
    }
}

impl fmt::Display for CounterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sequence \"{}\"", self.sequence)?;
        match (&self.partition, self.period) {
            (None, Period::NONE) => Ok(()),
            (None, period) => write!(f, " (period {period})"),
            (Some(partition), Period::NONE) => write!(f, " (partition {partition:?})"),
            (Some(partition), period) => write!(f, " (partition {partition:?}, period {period})"),
        }
    }
}

/// A counter as stored. Redis can lose either half without the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    /// The last value leased.
    pub value: Option<i64>,
    /// How far it may be leased.
    pub guard: Option<Guard>,
}

/// A sequence's record and one of its counters, read at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The store's clock.
    pub now: Millis,
    /// What Redis says of itself; `None` for a store that never forgets a commit.
    pub server: Option<Server>,
    /// What a SQL database says of its history, if it shows any.
    pub timeline: Option<Timeline>,
    /// The record, if there is one.
    pub record: Option<Record>,
    /// Whether the place where this counter's guard belongs exists, so that absence means new.
    pub registered: bool,
    /// The counter.
    pub cell: Cell,
}

/// All counters of a sequence.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// The counters that have a guard.
    pub cells: Vec<(CounterId, Cell)>,
    /// Whether the registry of partitions is complete.
    pub whole: bool,
}

/// The store's answer to a client's regular check.
#[derive(Clone, Debug)]
pub struct Pulse {
    /// The store's clock.
    pub now: Millis,
    /// Differs from the last pulse's if the lineage has changed, or anything was announced.
    pub mark: String,
}

/// A place where counters live.
#[async_trait]
pub trait Store: Send + Sync {
    /// The store's URL, with passwords hidden.
    fn url(&self) -> &str;

    /// Reads a sequence's record and one of its counters.
    async fn read(&self, counter: &CounterId) -> Result<Snapshot>;

    /// Advances a counter. Leases that wait at the same moment share a round trip.
    async fn lease(&self, request: LeaseRequest) -> Result<LeaseReply>;

    /// Applies a write, or returns `false` if any of its conditions fails.
    async fn write(&self, write: &Write) -> Result<bool>;

    /// The revision for a write that creates a record, or `None` if one exists. A store that can
    /// lose records picks a new one after each loss, so that a late creation does nothing.
    async fn claim(&self, sequence: &str) -> Result<Option<Revision>>;

    /// Reads all counters of a sequence, though not at one moment.
    async fn scan(&self, sequence: &str, partitioned: bool) -> Result<Scan>;

    /// The next `count` partitions after that of `after`, in its period and in the store's own
    /// order. There are fewer only at the end.
    async fn page(&self, after: &CounterId, count: usize) -> Result<Vec<(CounterId, Cell)>> {
        let cells = self.scan(&after.sequence, true).await?.cells.into_iter();
        let is_later = |id: &CounterId| id.period == after.period && id.partition > after.partition;
        Ok(cells.filter(|(id, _)| is_later(id)).take(count).collect())
    }

    /// The names of all sequences, and perhaps of some that are gone.
    async fn names(&self) -> Result<Vec<String>>;

    /// One cheap call, however many sequences there are.
    async fn pulse(&self) -> Result<Pulse>;

    /// Changes the mark of every client's next pulse.
    async fn announce(&self) -> Result<()>;

    /// Fails if the store would now refuse a lease of this sequence, being full or read-only. It
    /// changes nothing.
    async fn check_writable(&self, _sequence: &str) -> Result<()> {
        Ok(())
    }

    /// Whether a transaction is under way, or a connection for one.
    fn is_busy(&self) -> bool {
        false
    }

    /// Returns once what was written to a sequence before the call is on disk.
    async fn sync(&self, _sequence: &str) -> Result<()> {
        Ok(())
    }

    /// Whether the store's file and tables exist. Only [`Store::make`] makes them.
    async fn exists(&self) -> Result<bool> {
        Ok(true)
    }

    /// Makes the file and the tables, where they are missing.
    async fn make(&self) -> Result<()> {
        Ok(())
    }

    /// The text that the broker keeps about the whole store under this prefix, if there is any.
    async fn header(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Replaces the header, or returns `false` if it is no longer `old`.
    async fn put_header(&self, _old: Option<&str>, _new: &str) -> Result<bool> {
        Ok(false)
    }

    /// Makes [`Store::names`] whole again, if it is kept apart from the records. It may be slow.
    async fn mend_names(&self) -> Result<()> {
        Ok(())
    }

    /// The other prefixes that are in use in the same SQL database.
    async fn other_prefixes(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Names for where a SQL store lies. A copy shares none of them with its original, while a
    /// store that is restored in place, or reached by another route, keeps at least one.
    async fn place(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What tells this store from any other, if it can serve as a ledger.
    async fn identity(&self) -> Result<LedgerId> {
        Err(Error::setup(self.url(), "a ledger must be a SQL database"))
    }

    /// Whether this is Redis, or a model of it.
    fn is_redis(&self) -> bool {
        self.as_redis().is_some()
    }

    /// The way to send other commands, if this store is Redis.
    fn as_redis(&self) -> Option<&redis::Router> {
        None
    }

    /// The way into an application's transactions, if this store is a SQL database.
    #[cfg(feature = "sql")]
    fn as_sql(&self) -> Option<&sql::SqlStore> {
        None
    }

    /// Lets go of files and connections.
    async fn close(&self) {}
}
