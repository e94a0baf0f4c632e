//! Whether a counter can be leased from, in the store that has the last word on it: a SQL store,
//! a ledger, or a lone Redis.
//!
//! A counter only ever resumes above everything known of it: its stored value and ceiling, what
//! clients have reported, and, unless those are known to be complete, a floor.

use super::{LastLease, View, ceiling};
use crate::{
    Cause, Millis, Rules,
    record::Record,
    store::{Cell, Guard, Value},
    token::RunId,
};

/// The answer to a request for a floor: the highest value in use, if any is.
pub(crate) type Answer = Option<i64>;

#[derive(Debug)]
pub(crate) enum Verdict<'a> {
    /// It may be leased from. This is its value and its guard.
    Sound(i64, &'a Guard),
    Put(Put),
    /// Stop the whole sequence, for every client.
    Doubt(Cause),
    /// It needs a floor, and running clients have `wait` more milliseconds to report.
    Stopped {
        cause: Cause,
        last_known: Option<i64>,
        wait: Millis,
        has_floor: bool,
    },
}

/// What to write in place of a counter.
#[derive(Debug)]
pub(crate) struct Put {
    pub guard: Guard,
    pub value: Value,
    pub recovery: Option<Resumed>,
    /// Whether it resumes on the strength of a floor.
    pub is_by_floor: bool,
}

/// A counter that resumes after a fault, and the values that it skips.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Resumed {
    pub cause: Cause,
    /// The last value that is known to be used.
    pub after: i64,
    pub through: i64,
}

impl Put {
    pub fn new(guard: Guard, value: Value) -> Put {
        Put { guard, value, recovery: None, is_by_floor: false }
    }
}

/// `kept` is a floor to store in the guard, whether or not the counter can resume yet.
pub(crate) fn judge(
    view: &View,
    witness: Option<LastLease>,
    answer: Option<Answer>,
    kept: Option<i64>,
) -> Verdict<'_> {
    let (record, Cell { value, guard }) = (&view.record, &view.cell);
    let current = guard.as_ref().filter(|guard| guard.floor_epoch == record.floor_epoch);
    let align = |value| view.rules.align(value);
    let (last, reported) = (witness.map(|w| align(w.end)), witness.map(|w| align(w.ceiling)));
    let least = view.least_value().max(answer.flatten().map_or(i64::MIN, align));

    // The witness has leased in this epoch, yet the counter shows no sign of that.
    let of_this_epoch = witness.filter(|witness| witness.floor_epoch == record.floor_epoch);
    if of_this_epoch.is_some_and(|witness| witness.epoch_has_ended || current.is_none()) {
        let is_missing = guard.is_none() && view.is_redis();
        return Verdict::Doubt(if is_missing { Cause::KeysLost } else { Cause::Rollback });
    }
    let is_new = guard.is_none() && value.is_none();
    let doubt = record.doubt.as_ref().filter(|doubt| !is_new || view.id.period <= doubt.through);
    if kept > guard.as_ref().and_then(|guard| guard.floor) && (guard.is_some() || doubt.is_some()) {
        let guard = Guard { floor: kept, ..guard.clone().unwrap_or_else(|| blank_guard(view)) };
        return Verdict::Put(Put::new(guard, Value::Keep));
    }

    match (current, *value, doubt) {
        // Redis restarted from its own file, which holds every ceiling that was in use.
        (Some(guard), Some(value), _) if guard.primary_epoch != record.primary_epoch => {
            let bound = value.max(guard.high_water);
            match reported > Some(bound) {
                true => Verdict::Doubt(Cause::Rollback),
                false => Verdict::Put(new_run(view, bound.max(least), Some(Cause::NewLineage))),
            }
        }
        (Some(guard), Some(value), _) => {
            let is_later_run = witness.and_then(|w| w.run).is_some_and(|run| run != guard.run);
            if last > Some(if is_later_run { guard.base } else { value }) {
                Verdict::Doubt(Cause::Rollback)
            } else if value < least {
                Verdict::Put(Put::new(guard.clone(), Value::AtLeast(least)))
            } else {
                Verdict::Sound(value, guard)
            }
        }
        // Only the value is lost. The guard knows the highest ceiling, so no report is needed.
        (Some(_), None, _) => above_floor(view, Cause::KeysLost, reported, answer, 0),
        (None, _, None) if !is_new => Verdict::Doubt(Cause::KeysLost),
        (None, _, None) if last > Some(least) => Verdict::Doubt(Cause::Rollback),
        (None, _, None) => Verdict::Put(new_run(view, least, None)),
        // A report goes into the guard even if the counter's value is above it. That value is a
        // key of its own, which Redis can lose without any client being asked to report again.
        (None, _, Some(_)) if reported > guard.as_ref().map(|guard| guard.high_water) => {
            let guard = guard.clone().unwrap_or_else(|| blank_guard(view));
            let high_water = reported.unwrap_or_default();
            Verdict::Put(Put::new(Guard { high_water, ..guard }, Value::Keep))
        }
        (None, _, Some(doubt)) => {
            let wait = doubt.reports_due.map_or(1, |due| due - view.now);
            let answer = answer.or(doubt.vouched.then_some(None));
            above_floor(view, doubt.cause, reported, answer, wait)
        }
    }
}

/// A guard of no run and no epoch, to hold a report or a floor until the counter resumes.
pub(crate) fn blank_guard(view: &View) -> Guard {
    Guard { high_water: view.rules.origin(), ..Guard::default() }
}

/// The highest value that a stored counter is known to have reached, or may have.
pub(crate) fn highest_known(cell: &Cell) -> Option<i64> {
    cell.value.max(cell.guard.as_ref().and_then(|guard| guard.floor.max(Some(guard.high_water))))
}

fn above_floor(
    view: &View,
    cause: Cause,
    reported: Option<i64>,
    answer: Option<Answer>,
    wait: Millis,
) -> Verdict<'_> {
    let last_known = highest_known(&view.cell).max(reported);
    let Some(floor) = answer.filter(|_| wait <= 0) else {
        let last_known = last_known.filter(|&value| value > view.rules.origin());
        return Verdict::Stopped { cause, last_known, wait, has_floor: answer.is_some() };
    };
    let highest = view.rules.align(floor.max(last_known).unwrap_or(i64::MIN));
    let highest = highest.max(view.least_value());
    let was_used = highest > view.rules.origin() && cause != Cause::Adopted;
    let margin = if was_used { ceiling::margin(view, highest) } else { 0 };
    let mut put =
        new_run(view, view.advance(highest, margin).max(highest), was_used.then_some(cause));
    if let Some(resumed) = &mut put.recovery {
        let used = view.cell.value.max(floor.map(|floor| view.rules.align(floor)));
        resumed.after = used.unwrap_or(i64::MIN).max(view.least_value());
    }
    Verdict::Put(Put { is_by_floor: true, ..put })
}

/// Begins a run of the counter at `value`. Redis gets its ceiling in a later step.
pub(crate) fn new_run(view: &View, value: i64, cause: Option<Cause>) -> Put {
    let floor = view.cell.guard.as_ref().and_then(|guard| guard.floor);
    let guard = Guard { floor, ..first_guard(&view.record, &view.rules, view.is_redis(), value) };
    let after = view.cell.value.unwrap_or(value);
    let recovery = cause.map(|cause| Resumed { cause, after, through: value });
    // An application's transaction may have advanced it since, without touching its guard.
    let may_have_moved = view.record.is_taken_in_transactions && view.cell.value.is_some();
    let value = if may_have_moved { Value::AtLeast(value) } else { Value::Set(value) };
    Put { recovery, ..Put::new(guard, value) }
}

/// The guard of a run that begins at `value`, in a store that has the last word.
pub(crate) fn first_guard(record: &Record, rules: &Rules, is_redis: bool, value: i64) -> Guard {
    Guard {
        run: RunId::fresh(),
        ceiling: if is_redis { value } else { i64::MAX },
        floor_epoch: record.floor_epoch,
        primary_epoch: record.primary_epoch,
        base: value,
        high_water: if is_redis { value } else { rules.origin() },
        ..Guard::default()
    }
}
