//! What is stored: a record for each sequence, and a guard beside each counter.
//!
//! Random tokens tie them together. A counter can be leased from only while its guard carries its
//! record's *era* and *life*. Doubt about what the store remembers starts a new era, in which each
//! counter needs a floor. Any new lineage starts a new life, in which each skips ahead.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
};

use serde::{Deserialize, Serialize};

use crate::{
    Definition, Millis, Period,
    error::{Error, Result},
    lineage::Lineage,
};

/// The version of the stored format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// A random positive name for a state. Zero names none.
pub type Token = i64;

pub(crate) fn fresh_token() -> Token {
    (RandomState::new().hash_one(()) >> 1).max(1) as Token
}

/// Everything the store knows of a sequence, apart from its counters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(crate) version: u32,
    /// New with every write, so that leases and writes can depend on it.
    pub revision: Token,
    pub(crate) definition: Definition,
    /// The definition as it was created, if it was altered since.
    pub(crate) original: Option<Box<Definition>>,
    pub(crate) state: State,
    /// Fixed at creation, and shared with the ledger's copy.
    pub(crate) birth: Token,
    pub(crate) era: Token,
    pub(crate) life: Token,
    /// The lineage in which the record was last found sound. A SQL store has none.
    pub(crate) lineage: Option<Lineage>,
    pub(crate) disk: Disk,
    /// Why this era began, unless it is the first.
    pub(crate) doubt: Option<Doubt>,
    pub(crate) floor: Option<StoredFloor>,
    pub(crate) ledger: Option<LedgerLink>,
    /// Dates before this one are never printed again.
    pub(crate) open_from: Period,
    /// Counters of periods before this one have been removed.
    pub(crate) swept: Period,
    /// What a layer above keeps with the sequence, as safely as its definition.
    pub(crate) annex: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Live,
    /// Closed to leases, but the counters have yet to be summed up in the floor.
    Deleting,
    Deleted,
}

/// What the append-only file is worth to a sequence without a ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Disk {
    /// Ceilings are not waited for, so a restart needs a floor.
    Ignored,
    /// Every ceiling in use is on disk, and no replica exists: a restart heals.
    Trusted,
    /// A replica came, so a restart needs a floor. The file may still say `Trusted`, so ceilings
    /// are still waited for.
    Replicated,
}

/// Why the store cannot show which IDs are in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
// A whole word, as every part of `Error` must be.
#[repr(u64)]
pub enum Cause {
    /// Redis restarted, a replica was promoted, or the slot moved.
    NewLineage,
    /// A record or a counter is missing.
    KeysLost,
    /// The store or the ledger is behind what a client has seen.
    Rollback,
    /// There was no record, and the store cannot show that there never was one.
    Unproven,
    /// The sequence continues a series that was kept elsewhere.
    Adopted,
}

impl Cause {
    /// The variant's name in snake case, for metric labels.
    pub fn code(self) -> &'static str {
        match self {
            Cause::NewLineage => "new_lineage",
            Cause::KeysLost => "keys_lost",
            Cause::Rollback => "rollback",
            Cause::Unproven => "unproven",
            Cause::Adopted => "adopted",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cause::NewLineage => "Redis restarted or failed over, and may have forgotten leases",
            Cause::KeysLost => "its keys were flushed, deleted or evicted",
            Cause::Rollback => "the store or its ledger has gone back to an older state",
            Cause::Unproven => "Redis had no record of it, and cannot tell new from lost",
            Cause::Adopted => "it continues a series that was kept elsewhere",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub cause: Cause,
    /// The last period that can have been used before the doubt arose.
    pub through: Period,
    /// When running clients will have had time to report; `None` until they have been told.
    pub reports_due: Option<Millis>,
    /// Whether the record's floor answers this doubt for every counter.
    pub vouched: bool,
}

/// A bound below which no counter lies, for all partitions and all periods up to `through`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFloor {
    pub above: i64,
    pub through: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LedgerLink {
    pub identity: Token,
    /// The revision of the ledger's record that this one copies; `None` while the counters are
    /// still being moved there.
    pub mirrors: Option<Token>,
}

impl Record {
    pub(crate) fn new(definition: Definition) -> Record {
        Record {
            version: FORMAT_VERSION,
            revision: 0,
            definition,
            original: None,
            state: State::Live,
            birth: fresh_token(),
            era: fresh_token(),
            life: fresh_token(),
            lineage: None,
            disk: Disk::Ignored,
            doubt: None,
            floor: None,
            ledger: None,
            open_from: Period::NONE,
            swept: Period::NONE,
            annex: None,
        }
    }

    /// Merges `floor` into the record's. One that ends before the period `current` has lapsed.
    pub(crate) fn raise_floor(&mut self, floor: StoredFloor, current: Period) {
        self.floor = Some(match self.floor.filter(|old| old.through >= current) {
            Some(_) if floor.through < current => return,
            Some(old) => StoredFloor {
                above: old.above.max(floor.above),
                through: old.through.max(floor.through),
            },
            None => floor,
        });
    }

    /// The record as stored.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a record has only string keys")
    }

    /// Reads a stored record, refusing one of a newer format.
    pub fn decode(name: &str, text: &str) -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error| Error::Unreadable(format!("the record of \"{name}\": {error}"));
        let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
        if version > FORMAT_VERSION {
            return Err(Error::Unreadable(format!(
                "the record of \"{name}\" has format {version}, and this release reads up to \
                 {FORMAT_VERSION}; upgrade idlease"
            )));
        }
        serde_json::from_str(text).map_err(damaged)
    }
}

/// What says how far a counter may be leased. Its record's version covers its format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    /// New with every write of the guard, which a lease is not.
    pub revision: Token,
    /// Names one unbroken run of the counter. Leases and grants depend on it.
    pub token: Token,
    /// No lease may take the counter above this.
    pub ceiling: i64,
    pub(crate) era: Token,
    pub(crate) life: Token,
    /// The counter's value when this run began.
    pub(crate) base: i64,
    /// The highest ceiling that may be in use: one on its way to disk, or one that was reported.
    pub(crate) promised: i64,
    /// In a ledger: the range that Redis may sub-lease.
    pub(crate) grant: Option<Grant>,
}

/// The range above `after`, up to `through`, which only the run named `owner` may hand out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub owner: Token,
    pub after: i64,
    pub through: i64,
}

impl Guard {
    /// The guard as stored.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a guard has only string keys")
    }

    /// Reads a stored guard.
    pub fn decode(name: &str, text: &str) -> Result<Guard> {
        serde_json::from_str(text)
            .map_err(|error| Error::Unreadable(format!("a counter of \"{name}\": {error}")))
    }
}
