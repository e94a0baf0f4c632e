//! Whether a counter can be leased from, in the store that has the last word on it: a SQL store,
//! a ledger, or a Redis without one.
//!
//! A counter only ever resumes above everything known of it: its stored value and ceiling, what
//! clients have reported, and, unless those are known to be complete, a floor.

use super::{Seen, View, ceiling};
use crate::{
    Cause, Millis,
    record::fresh_token,
    store::{Cell, Guard, Value},
};

/// The answer to a request for a floor: the highest value in use, if any is.
pub(crate) type Answer = Option<i64>;

#[derive(Debug)]
pub(crate) enum Verdict {
    Sound,
    /// Write this, and look again.
    Put(Put),
    /// Stop the whole sequence, for every client.
    Doubt(Cause),
    /// A floor is needed, once running clients have had `wait` more milliseconds to report.
    Stopped {
        cause: Cause,
        last_known: Option<i64>,
        wait: Millis,
    },
}

#[derive(Debug)]
pub(crate) struct Put {
    pub guard: Guard,
    pub value: Value,
    /// If this resumes a counter after a fault: which, and how many IDs are skipped.
    pub recovery: Option<(Cause, u64)>,
}

impl Put {
    pub fn new(guard: Guard, value: Value) -> Put {
        Put { guard, value, recovery: None }
    }
}

pub(crate) fn judge(view: &View, seen: Option<Seen>, answer: Option<Answer>) -> Verdict {
    let (record, Cell { value, guard }) = (&view.record, &view.cell);
    let current = guard.as_ref().filter(|guard| guard.era == record.era);
    let align = |value| view.rules.align(value);
    let (last, reported) = (seen.map(|s| align(s.last)), seen.map(|s| align(s.ceiling)));
    let least = view.origin().max(answer.flatten().map_or(i64::MIN, align));

    if seen.is_some_and(|seen| seen.era == record.era && (seen.era_ended || current.is_none())) {
        let cause = if guard.is_none() && view.server.is_some() {
            Cause::KeysLost
        } else {
            Cause::Rollback
        };
        return Verdict::Doubt(cause);
    }
    match (current, *value) {
        // Redis restarted from its own file, where every ceiling that was in use is safe.
        (Some(guard), Some(value)) if guard.life != record.life => {
            let bound = value.max(guard.promised);
            if reported > Some(bound) {
                return Verdict::Doubt(Cause::Rollback);
            }
            resume(view, bound.max(least), Some(Cause::NewLineage))
        }
        (Some(guard), Some(value)) => {
            let other_run = seen.and_then(|seen| seen.token).is_some_and(|run| run != guard.token);
            if last > Some(if other_run { guard.base } else { value }) {
                Verdict::Doubt(Cause::Rollback)
            } else if value < least {
                Verdict::Put(Put::new(guard.clone(), Value::AtLeast(least)))
            } else {
                Verdict::Sound
            }
        }
        // The guard outlived its counter, so no client can know of a higher ceiling.
        (Some(_), None) => above_floor(view, Cause::KeysLost, reported, answer, 0),
        (None, _) => {
            let is_new = guard.is_none() && value.is_none();
            let doubt = record.doubt.as_ref();
            match doubt.filter(|doubt| !is_new || view.id.period <= doubt.through) {
                None if !is_new => Verdict::Doubt(Cause::KeysLost),
                None if last > Some(least) => Verdict::Doubt(Cause::Rollback),
                None => resume(view, least, None),
                // A value that is high enough will not do: it can be lost without anyone being told.
                Some(_) if reported > guard.as_ref().map(|guard| guard.promised) => {
                    let promised = reported.unwrap_or_default();
                    let report = Guard { promised, ..guard.clone().unwrap_or_default() };
                    Verdict::Put(Put::new(report, Value::Keep))
                }
                Some(doubt) => {
                    let wait = doubt.reports_due.map_or(1, |due| due - view.now);
                    let answer = answer.or(doubt.vouched.then_some(None));
                    above_floor(view, doubt.cause, reported, answer, wait)
                }
            }
        }
    }
}

/// The highest value that a stored counter can have reached.
pub(crate) fn known(cell: &Cell) -> Option<i64> {
    cell.value.max(cell.guard.as_ref().map(|guard| guard.promised))
}

fn above_floor(
    view: &View,
    cause: Cause,
    reported: Option<i64>,
    answer: Option<Answer>,
    wait: Millis,
) -> Verdict {
    let last_known = known(&view.cell).max(reported);
    let Some(floor) = answer.filter(|_| wait <= 0) else {
        return Verdict::Stopped { cause, last_known, wait };
    };
    let highest = view.rules.align(floor.max(last_known).unwrap_or(i64::MIN)).max(view.origin());
    let was_used = highest > view.rules.origin() && cause != Cause::Adopted;
    let margin = if was_used { ceiling::margin(view) } else { 0 };
    resume(view, view.advance(highest, margin).max(highest), was_used.then_some(cause))
}

/// Begins a new run of the counter at `value`. Redis gets its ceiling in a later step.
fn resume(view: &View, value: i64, after: Option<Cause>) -> Verdict {
    let guard = Guard {
        token: fresh_token(),
        ceiling: if view.server.is_some() { value } else { i64::MAX },
        era: view.record.era,
        life: view.record.life,
        base: value,
        promised: if view.server.is_some() { value } else { view.rules.origin() },
        ..Guard::default()
    };
    let skipped = view.cell.value.map_or(0, |old| view.rules.count(old, value));
    let recovery = after.map(|cause| (cause, skipped));
    Verdict::Put(Put { guard, value: Value::Set(value), recovery })
}
