//! When to raise a ceiling, and how far.
//!
//! Every ID handed out lies at or below a ceiling, and a ceiling that must survive a restart is
//! first *promised*, then waited for until it is on disk, and only then put in force.

use super::View;
use crate::{
    Result,
    record::Disk,
    store::{Guard, Token},
};

/// The least room that is kept above a counter, and the margin above a floor.
const MODEST: u64 = 10_000;

/// How much room a counter needs under its ceiling, in IDs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    /// Less than this is an error.
    pub needed: u64,
    /// Less than this calls for a raise.
    pub wanted: u64,
    /// A raise leaves this much.
    pub raised: u64,
}

/// The room to keep, given a client's wish. Reserve and margin are what a recovery skips, so
/// together they stay below 1% of the sequence.
pub(crate) fn reserve(wish: u64, span: u64) -> u64 {
    wish.max(MODEST).min(span / 200)
}

/// The room below which a reserve is topped up: what is left still holds a whole step.
pub(crate) fn low_water(reserve: u64) -> u64 {
    reserve - reserve / 3
}

pub(crate) fn margin(view: &View) -> u64 {
    MODEST.min(view.rules.span(view.id.period) / 400)
}

/// The ceiling that a sound counter needs, if its own is too low.
pub(crate) fn shortfall(view: &View, value: i64, guard: &Guard, room: Room) -> Result<Option<i64>> {
    if view.rules.count(value, view.rules.limit(view.id.period)) < room.needed {
        return Err(view.rules.exhausted(&view.id, value));
    }
    let wanted = view.advance(value, room.wanted.max(room.needed));
    Ok((wanted > guard.ceiling.max(value)).then_some(wanted))
}

/// A promised ceiling that is known to be on disk.
#[derive(Clone, Copy)]
pub(crate) struct Synced {
    token: Token,
    ceiling: i64,
}

pub(crate) enum Raise {
    Put(Guard),
    /// Wait for the disk; this is then known.
    Sync(Synced),
}

/// The next step towards a ceiling of at least `wanted`, on a Redis without a ledger.
pub(crate) fn raise(
    view: &View,
    guard: &Guard,
    wanted: i64,
    target: i64,
    synced: Option<Synced>,
) -> Raise {
    let promised = guard.promised.max(target).max(wanted);
    match synced.filter(|synced| synced.token == guard.token && synced.ceiling > guard.ceiling) {
        _ if view.record.disk == Disk::Ignored => {
            Raise::Put(Guard { ceiling: promised, promised, ..guard.clone() })
        }
        Some(Synced { ceiling, .. }) => Raise::Put(Guard { ceiling, ..guard.clone() }),
        None if guard.promised < wanted => Raise::Put(Guard { promised, ..guard.clone() }),
        None => Raise::Sync(Synced { token: guard.token, ceiling: guard.promised }),
    }
}
