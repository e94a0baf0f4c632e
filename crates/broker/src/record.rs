//! The record that is stored for each sequence.
//!
//! A record carries the lowest format version that it needs, so clients of format 1 share every
//! sequence that uses nothing newer. Fields marked *hint* do not raise the version: those clients
//! drop them, and a hint that is missing counts as unknown.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Cause, Definition, Millis, Period, Rules, Unit,
    error::{Error, Result},
    format::scramble::Key,
    lineage::Lineage,
    token::{FloorEpoch, LedgerId, PrimaryEpoch, Revision, SequenceId},
};

/// The newest stored format that this release reads.
pub const FORMAT_VERSION: u32 = 2;

/// Everything the store knows of a sequence, apart from its counters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub(crate) version: u32,
    /// New with every write, so that leases and writes can depend on it.
    pub revision: Revision,
    pub(crate) definition: Definition,
    /// The definition as it was created, if it was altered since.
    pub(crate) original: Option<Box<Definition>>,
    pub(crate) state: State,
    #[serde(rename = "birth")]
    pub(crate) id: SequenceId,
    #[serde(rename = "era")]
    pub(crate) floor_epoch: FloorEpoch,
    #[serde(rename = "life")]
    pub(crate) primary_epoch: PrimaryEpoch,
    /// The lineage in which the record was last found sound, if the store shows one.
    pub(crate) lineage: Option<Lineage>,
    pub(crate) disk: Disk,
    /// Why the present floor epoch began, unless it is the first.
    pub(crate) doubt: Option<Doubt>,
    pub(crate) floor: Option<StoredFloor>,
    /// Only in Redis.
    pub(crate) ledger: Option<LedgerLink>,
    /// Dates before this one are not printed again, unless a caller names one.
    pub(crate) open_from: Period,
    /// Counters of periods before this one have been removed, or do not show all that was used.
    pub(crate) swept: Period,
    /// What a layer above keeps with the sequence, as safely as its definition.
    #[serde(rename = "annex")]
    pub(crate) manifest: Option<String>,

    /// Hint: rises whenever this name is created again, or arrives from another store.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) generation: u32,
    /// Hint: the latest period whose counter a sweep has removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) last_removed: Option<Period>,
    /// Hint: the latest day in use, if the sequence prints dates but never resets. Its counter has
    /// no period that would tell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) last_day: Period,

    /// Format 2: what this name printed under other formats, before it was deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) past: Vec<Past>,
    /// Format 2: whether guards may hold floors of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_counter_floors: bool,
    /// Format 2: whether Redis makes each hash of the registry only when it is first needed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_sparse_registry: bool,
    /// Format 2: whether applications' own transactions may hold its counters' rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_taken_in_transactions: bool,
    /// Format 2: what scrambles its serials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key: Option<Key>,
    /// Format 2: the store that continues this sequence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) moved: Option<Moved>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Live,
    /// Closed to leases, but the counters have yet to be summed up in the floor.
    Deleting,
    /// Only this record is left, as a tombstone.
    Deleted,
}

/// Whether a lone Redis waits for each ceiling to reach its append-only file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Disk {
    /// It does not, so a restart needs a floor.
    Ignored,
    /// It does, so a restart from that very file resumes by itself.
    Trusted,
    /// A replica came, so a restart needs a floor. The file on disk may still say `Trusted`. So
    /// ceilings are still waited for, or a restart would believe a stale one.
    Replicated,
}

/// The reason why a sequence's counters need a floor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Doubt {
    pub cause: Cause,
    /// The last period that can have been used before the doubt arose. The clock may have been
    /// wrong at that moment, so this is [`Period::LAST`] until the first floor arrives.
    pub through: Period,
    /// When running clients will have had time to report; `None` until they have been told.
    pub reports_due: Option<Millis>,
    /// Whether the stored floors answer this doubt for every counter.
    pub vouched: bool,
}

/// A bound below which no counter lies, for all partitions and all periods up to `through`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredFloor {
    pub above: i64,
    pub through: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerLink {
    pub identity: LedgerId,
    /// The revision of the ledger's record that this one copies; `None` while the counters are
    /// still being moved there.
    pub mirrors: Option<Revision>,
}

/// Bounds on what a deleted definition has printed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Past {
    pub definition: Definition,
    /// Before this period, any serial may have been printed.
    pub swept: Period,
    /// From that period on, no serial above this and no date after it.
    pub highest: Option<StoredFloor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Moved {
    /// The other store's URL and prefix, and the sequence's name there.
    pub to: String,
    /// Whether that store has taken it in. Until then the import may be run again.
    pub has_arrived: bool,
}

impl Record {
    /// `definition` must have been checked. If it is scrambled and has no key, one is made.
    pub(crate) fn new(mut definition: Definition) -> Record {
        let (id, is_partitioned) = (SequenceId::fresh(), definition.partitioned);
        if is_partitioned {
            definition.folds_partitions.0.get_or_insert(true);
        }
        let key = definition.scrambled.then(|| definition.key.0.or_else(Key::fresh)).flatten();
        definition.key.0 = key;
        Record {
            version: 1,
            key,
            revision: Revision::default(),
            definition,
            original: None,
            state: State::Live,
            id,
            floor_epoch: FloorEpoch::fresh(),
            primary_epoch: PrimaryEpoch(id.0),
            lineage: None,
            disk: Disk::Ignored,
            doubt: None,
            floor: None,
            ledger: None,
            open_from: Period::NONE,
            swept: Period::NONE,
            manifest: None,
            generation: 0,
            last_removed: None,
            last_day: Period::NONE,
            past: Vec::new(),
            has_counter_floors: false,
            has_sparse_registry: is_partitioned,
            is_taken_in_transactions: false,
            moved: None,
        }
    }

    /// Whether IDs are leased from this store: the sequence is neither deleted nor moved.
    pub(crate) fn is_in_service(&self) -> bool {
        self.state == State::Live && self.moved.is_none()
    }

    /// Whether this copy of the record has met no fault since the sequence was created.
    pub(crate) fn is_in_first_epoch(&self) -> bool {
        self.primary_epoch.0 == self.id.0
    }

    /// The record itself shuts all periods before this one out.
    pub(crate) fn closed_before(&self, rules: &Rules) -> Period {
        if rules.is_backdated() { self.swept } else { rules.cycle().of(self.open_from) }
    }

    /// The earliest period that is open at the time `now`.
    pub(crate) fn first_open(&self, rules: &Rules, now: Millis) -> Period {
        let today = rules.calendar().period(now, Unit::Second).max(self.open_from);
        rules.open_on(today).max(self.closed_before(rules))
    }

    /// The floor of all counters of `period`, if there is one.
    pub(crate) fn floor_in(&self, period: Period) -> Option<i64> {
        self.floor.filter(|floor| period <= floor.through).map(|floor| floor.above)
    }

    /// Merges `floor` into the record's. One that ends before `current`, the first open period, has lapsed.
    pub(crate) fn raise_floor(&mut self, floor: StoredFloor, current: Period) {
        self.floor = Some(match self.floor.filter(|old| old.through >= current) {
            Some(_) if floor.through < current => return,
            Some(old) => old.join(floor),
            None => floor,
        });
    }

    /// The record with a new revision, and with the lowest version that it needs.
    pub(crate) fn revised(self) -> Record {
        let is_newer = !self.past.is_empty()
            || self.has_counter_floors
            || self.has_sparse_registry
            || self.is_taken_in_transactions
            || self.definition.folds_partitions() == Some(true)
            || self.moved.is_some()
            || Rules::new(&self.definition).is_ok_and(|rules| rules.needs_format_2());
        Record { version: if is_newer { 2 } else { 1 }, revision: Revision::fresh(), ..self }
    }

    /// The record as stored.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a record has only string keys")
    }

    /// Reads a stored record, refusing one of a newer format.
    pub fn decode(name: &str, text: &str) -> Result<Record> {
        let mut record: Record = decode_versioned(&format!("the record of \"{name}\""), text)?;
        if record.definition.partitioned {
            record.definition.folds_partitions.0.get_or_insert(false);
        }
        record.definition.key.0 = record.key;
        Ok(record)
    }
}

impl StoredFloor {
    /// The lowest floor that covers both.
    pub fn join(self, other: StoredFloor) -> StoredFloor {
        StoredFloor { above: self.above.max(other.above), through: self.through.max(other.through) }
    }
}

/// Reads stored JSON that has a `version`. `what` names it in errors.
pub(crate) fn decode_versioned<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| Error::Unreadable(format!("{what}: {error}"));
    let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
    if version > FORMAT_VERSION {
        return Err(Error::Unreadable(format!(
            "{what} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade \
             idlease"
        )));
    }
    serde_json::from_str(text).map_err(damaged)
}
