//! A sequence's record and one of its counters, and the writes that depend on them.

use crate::{
    Error, Millis, Period, Result, Rules,
    record::{Record, State},
    store::{
        Cell, Change, CounterId, CounterWrite, Guard, Registry, Server, Snapshot, Timeline, Value,
        Write,
    },
    token::Revision,
};

/// A [`Snapshot`] that has a record.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub id: CounterId,
    pub now: Millis,
    pub server: Option<Server>,
    pub timeline: Option<Timeline>,
    pub registered: bool,
    pub record: Record,
    pub rules: Rules,
    pub cell: Cell,
}

impl View {
    /// Joins a snapshot with its own record, or with one that is to fill its place.
    pub fn new(id: &CounterId, snapshot: &Snapshot, record: Record) -> Result<View> {
        let rules = Rules::new(&record.definition).map_err(|error| {
            Error::Unreadable(format!("the definition of \"{}\": {error}", id.sequence))
        })?;
        Ok(View {
            id: id.clone(),
            now: snapshot.now,
            server: snapshot.server.clone(),
            timeline: snapshot.timeline.clone(),
            registered: snapshot.registered || !record.definition.partitioned,
            record,
            rules,
            cell: snapshot.cell.clone(),
        })
    }

    /// The view of a snapshot, if that has a record.
    pub fn of(id: &CounterId, snapshot: &Snapshot) -> Result<Option<View>> {
        snapshot.record.clone().map(|record| View::new(id, snapshot, record)).transpose()
    }

    /// The same sequence, with another of its counters.
    pub fn at(&self, id: CounterId, cell: Cell) -> View {
        View { id, cell, ..self.clone() }
    }

    /// Whether the store is Redis, which can lose what it has acknowledged.
    pub fn is_redis(&self) -> bool {
        self.server.is_some()
    }

    /// The lineage on which a lease or a write must depend.
    pub fn condition(&self) -> Option<String> {
        let timeline = self.timeline.as_ref().map(Timeline::condition);
        self.server.as_ref().map(Server::condition).or(timeline)
    }

    /// The period in use: by the store's clock, unless that has stepped back.
    pub fn current_period(&self) -> Period {
        self.rules.period(self.now).max(self.rules.cycle().of(self.record.open_from))
    }

    /// The earliest period that numbers can still be taken from: the present one, unless the
    /// sequence is backdated.
    pub fn first_open(&self) -> Period {
        self.record.first_open(&self.rules, self.now)
    }

    /// Whether more than one of the sequence's counters can be in use now.
    pub fn has_several_counters(&self) -> bool {
        self.record.definition.partitioned || self.first_open() < self.current_period()
    }

    /// Whether this counter can never be leased from again.
    pub fn is_closed(&self) -> bool {
        self.id.period < self.record.closed_before(&self.rules)
    }

    /// The least value of this counter, by its definition and its floors.
    pub fn least_value(&self) -> i64 {
        let own = self.cell.guard.as_ref().and_then(|guard| guard.floor);
        let floor = self.record.floor_in(self.id.period).max(own).unwrap_or(i64::MIN);
        self.rules.origin().max(self.rules.align(floor))
    }

    /// The value `count` IDs above `value`, within the period's limit.
    pub fn advance(&self, value: i64, count: u64) -> i64 {
        self.rules.advance(self.id.period, value, count)
    }

    /// A write that changes nothing yet. It fails if the record or the lineage has changed.
    pub fn empty_write(&self) -> Write {
        Write {
            sequence: self.id.sequence.to_string(),
            lineage: self.condition(),
            revision: self.record.revision,
            record: None,
            registry: Registry::Keep,
            counters: Vec::new(),
            may_be_locked: false,
        }
    }

    /// A write that replaces the record.
    ///
    /// It makes the missing hashes of the registry only if it also outdates every guard. Any
    /// other write that made them would let the partitions that they had held pass for new.
    pub fn record_write(&self, record: Record) -> Write {
        let is_mirror = record.ledger.is_some_and(|link| link.mirrors.is_some());
        let outdates_guards = record.floor_epoch != self.record.floor_epoch
            || (is_mirror && record.primary_epoch != self.record.primary_epoch);
        let write = self.first_write(record);
        if outdates_guards { write } else { Write { registry: Registry::Keep, ..write } }
    }

    /// A write that puts a record where there is none. It still lacks its claim.
    pub fn first_write(&self, record: Record) -> Write {
        let has_registry = record.definition.partitioned && record.state != State::Deleted;
        let registry = if has_registry { Registry::Make } else { Registry::Keep };
        Write { record: Some(record.revised()), registry, ..self.empty_write() }
    }

    /// A write that replaces the counter. It also fails if the guard has changed.
    pub fn counter_write(&self, guard: Guard, value: Value) -> Write {
        let may_be_locked = self.record.is_taken_in_transactions;
        Write {
            counters: vec![self.counter_change(guard, value)],
            may_be_locked,
            ..self.empty_write()
        }
    }

    /// The same, as one part of a larger write.
    pub fn counter_change(&self, guard: Guard, value: Value) -> CounterWrite {
        let revision = self.cell.guard.as_ref().map(|guard| guard.revision).unwrap_or_default();
        let guard = Guard { revision: Revision::fresh(), ..guard };
        CounterWrite { counter: self.id.clone(), change: Change::Put { revision, guard, value } }
    }
}
