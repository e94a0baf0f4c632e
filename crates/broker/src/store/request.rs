//! The request that changes records and guards.
//!
//! The function here serves the SQL and in-memory stores. Redis runs the same rules as
//! `write.lua`; one contract suite holds all three to them.

use super::{Cell, CounterId, Guard, Record, Revision};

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
    /// As for a lease: whether to wait for an application's transaction without holding the record.
    pub may_be_locked: bool,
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
