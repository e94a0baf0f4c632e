//! When to raise a ceiling, and how far.
//!
//! Every ID handed out lies at or below a ceiling. One that must survive a restart is first
//! written as the guard's high-water mark, then waited for until that is on disk, and only then
//! put in force.

use super::View;
use crate::{
    Result,
    record::Disk,
    store::{AppendOnlyFile, Guard},
    token::RunId,
};

/// The least reserve where each raise waits a second for the disk.
const SLOW_DISK_RESERVE: u64 = 64;

const LARGEST_MARGIN: u64 = 10_000;

/// How much room a counter needs under its ceiling, in IDs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    /// Less than this is an error.
    pub needed: u64,
    /// Less than this calls for a raise.
    pub wanted: u64,
    /// A raise makes room for a lease of this size, and for the reserve above it.
    pub step: u64,
    pub reserve: u64,
}

/// The room to keep, given a client's wish. Reserve and margin are what a recovery skips, so
/// together they stay below 1% of the sequence.
pub(crate) fn reserve(wish: u64, span: u64) -> u64 {
    wish.min(span / 200)
}

/// The room below which a reserve is topped up: what is left still holds a whole step.
pub(crate) fn low_water(reserve: u64) -> u64 {
    reserve - reserve / 3
}

/// How many IDs to skip above a floor, for any that were on their way into the user's tables when
/// it was read: a hundredth of those in use.
pub(crate) fn margin(view: &View, highest: i64) -> u64 {
    let used = view.rules.count(view.rules.origin(), highest);
    LARGEST_MARGIN.min(used / 100).min(view.rules.span(view.id.period) / 400)
}

/// The ceiling that a sound counter needs, if its own is too low.
pub(crate) fn shortfall(view: &View, value: i64, guard: &Guard, room: Room) -> Result<Option<i64>> {
    if view.rules.count(value, view.rules.limit(view.id.period)) < room.needed {
        return Err(view.rules.exhausted(&view.id, value));
    }
    let wanted = view.advance(value, room.wanted.max(room.needed));
    Ok((wanted > guard.ceiling.max(value)).then_some(wanted))
}

/// A high-water mark that is known to be on disk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Synced {
    run: RunId,
    ceiling: i64,
}

pub(crate) enum Raise {
    Put(Guard),
    /// Wait for the disk; this is then known.
    Sync(Synced),
}

/// The next step towards a ceiling of at least `wanted`, on a lone Redis.
pub(crate) fn raise(
    view: &View,
    (value, guard): (i64, &Guard),
    wanted: i64,
    room: Room,
    synced: Option<Synced>,
) -> Raise {
    let waits = view.record.disk != Disk::Ignored;
    let is_prompt = |file| matches!(file, &AppendOnlyFile::Trusted { is_slow: false, .. });
    let is_slow = waits && !view.server.as_ref().is_some_and(|server| is_prompt(&server.file));
    let least =
        if is_slow { reserve(SLOW_DISK_RESERVE, view.rules.span(view.id.period)) } else { 0 };
    let target = view.advance(value, room.step + room.reserve.max(least));
    let high_water = guard.high_water.max(target).max(wanted);
    match synced.filter(|synced| synced.run == guard.run && synced.ceiling > guard.ceiling) {
        _ if !waits => Raise::Put(Guard { ceiling: high_water, high_water, ..guard.clone() }),
        Some(Synced { ceiling, .. }) => Raise::Put(Guard { ceiling, ..guard.clone() }),
        None if guard.high_water < wanted => Raise::Put(Guard { high_water, ..guard.clone() }),
        None => Raise::Sync(Synced { run: guard.run, ceiling: guard.high_water }),
    }
}
