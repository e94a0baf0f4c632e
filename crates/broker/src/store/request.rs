//! The two requests that change a store, and what they mean.
//!
//! The functions here serve the SQL and in-memory stores. Redis runs the same rules as
//! `lease.lua` and `write.lua`; one contract suite holds all three to them.

use super::{Cell, CounterId, Guard, Record, Revision, RunId};

/// Asks to advance a counter. Distances count in values, so they include the stride.
#[derive(Clone, Debug)]
pub struct LeaseRequest {
    /// Which counter.
    pub counter: CounterId,
    /// The lineage that the server must have, if it shows one.
    pub lineage: Option<String>,
    /// The revision that the record must have.
    pub revision: Revision,
    /// The run that the guard must name.
    pub run: RunId,
    /// The counter must not be behind this.
    pub last: i64,
    /// The counter must not pass this, whatever its ceiling.
    pub limit: i64,
    /// The shortest distance that is of use.
    pub least: i64,
    /// The distance wanted.
    pub most: i64,
}

/// A granted lease: the values above `after`, up to and including `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leased {
    /// The counter before the lease.
    pub after: i64,
    /// The counter now.
    pub through: i64,
    /// The guard's ceiling.
    pub ceiling: i64,
}

impl LeaseRequest {
    /// The lease that `cell` allows, once lineage and revision are known to match.
    pub fn apply(&self, cell: &Cell) -> Option<Leased> {
        let guard = cell.guard.as_ref().filter(|guard| guard.run == self.run)?;
        let after = cell.value.filter(|&value| value >= self.last)?;
        let room = guard.ceiling.min(self.limit).saturating_sub(after);
        let through = after + room.clamp(0, self.most);
        (room >= self.least).then_some(Leased { after, through, ceiling: guard.ceiling })
    }
}

/// Changes to one sequence: all of them, or none.
#[derive(Clone, Debug)]
pub struct Write {
    /// The sequence's name.
    pub sequence: String,
    /// The lineage that the server must have, if it shows one.
    pub lineage: Option<String>,
    /// The revision that the record, or the claim to create it, must have.
    pub revision: Revision,
    /// The new record.
    pub record: Option<Record>,
    /// What becomes of the registry of partitions.
    pub registry: Registry,
    /// Changes to counters.
    pub counters: Vec<CounterWrite>,
}

/// What a write does with the registry in which Redis keeps the guards of partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registry {
    /// Nothing.
    Keep,
    /// Makes the parts that are missing.
    Make,
    /// Removes it.
    Remove,
}

/// A change to one counter.
#[derive(Clone, Debug)]
pub struct CounterWrite {
    /// Which counter.
    pub counter: CounterId,
    /// What becomes of it.
    pub change: Change,
}

/// What becomes of a counter.
#[derive(Clone, Debug)]
pub enum Change {
    /// Replaces the guard, which must be registered, or be so by the same write.
    Put {
        /// The revision that the old guard must have; 0 if there must be none.
        revision: Revision,
        /// The new guard.
        guard: Guard,
        /// The new value.
        value: Value,
    },
    /// Removes guard and value.
    Remove,
}

/// What becomes of a counter's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// Nothing.
    Keep,
    /// It is set.
    Set(i64),
    /// It must exist, and is raised to this if it is lower.
    AtLeast(i64),
    /// It must be `from`, and is set to `to`.
    #[allow(missing_docs)]
    Move { from: i64, to: i64 },
}

impl Change {
    /// What `cell` becomes, or `None` if a condition fails.
    pub fn apply(&self, cell: &Cell) -> Option<Cell> {
        let Change::Put { revision, guard, value } = self else {
            return Some(Cell::default());
        };
        if cell.guard.as_ref().map(|guard| guard.revision).unwrap_or_default() != *revision {
            return None;
        }
        let value = match *value {
            Value::Keep => cell.value,
            Value::Set(value) => Some(value),
            Value::AtLeast(least) => Some(cell.value?.max(least)),
            Value::Move { from, to } => Some(cell.value.filter(|&now| now == from).and(Some(to))?),
        };
        Some(Cell { value, guard: Some(guard.clone()) })
    }
}
