//! Redis in front of a ledger: it leases out grants, and is never believed after a fault.
//!
//! The ledger gives each grant to one run of one counter on one primary. After any fault the
//! counter begins a new run, so the rest of its grant is never used, and two primaries cannot
//! overlap. Only the client that took a grant puts it in force.

use super::{
    LastLease, View,
    ceiling::Room,
    counter::{self, Put, Resumed},
    record,
};
use crate::{
    Cause, Result,
    guard::Grant,
    record::{Disk, LedgerLink, Record},
    store::{Cell, Guard, Value, Write},
    token::{LedgerId, RunId},
};

/// The ledger's record as Redis should hold it. `view` has what Redis holds now, if `is_present`.
pub(crate) fn mirror(view: &View, is_present: bool, source: &Record, identity: LedgerId) -> Record {
    let link = LedgerLink { identity, mirrors: Some(source.revision) };
    let mut copy = record::in_new_epoch(view, Record { ledger: Some(link), ..source.clone() });
    let old = &view.record;
    if is_present && (old.id, old.floor_epoch) == (source.id, source.floor_epoch) {
        (copy.open_from, copy.swept) = (source.open_from.max(old.open_from), old.swept);
        // With backdating, this is also what closes a period.
        if view.rules.is_backdated() {
            copy.swept = copy.swept.max(source.swept);
        }
        if is_intact(view) {
            copy.primary_epoch = old.primary_epoch;
        }
    }
    Record { disk: Disk::Ignored, ..copy }
}

/// Whether Redis cannot have forgotten a lease since the record was stamped.
pub(crate) fn is_intact(view: &View) -> bool {
    record::is_unbroken(view) && view.registered
}

/// The value and the guard of a counter whose run began in the record's present primary epoch.
pub(crate) fn running<'a>(record: &Record, cell: &'a Cell) -> Option<(i64, &'a Guard)> {
    cell.value.zip(cell.guard.as_ref().filter(|guard| guard.primary_epoch == record.primary_epoch))
}

/// The value and the guard of a counter in Redis that can be believed, or what to write first.
pub(crate) fn judge(view: &View, last_lease: Option<LastLease>) -> Result<(i64, &Guard), Box<Put>> {
    let own_end = last_lease.map(|lease| view.rules.align(lease.end));
    let put =
        match (running(&view.record, &view.cell), view.cell.value.and(view.cell.guard.as_ref())) {
            (Some((value, guard)), _) if guard.has_grant() && own_end > Some(value) => {
                new_run(view, Cause::Rollback, last_lease)
            }
            (Some((value, guard)), _) if value < view.least_value() => {
                Put::new(guard.clone(), Value::AtLeast(view.least_value()))
            }
            (Some(sound), _) => return Ok(sound),
            (None, Some(_)) => new_run(view, Cause::NewLineage, last_lease),
            (None, None) => new_run(view, Cause::KeysLost, last_lease),
        };
    Err(Box::new(put))
}

/// Begins a run without a grant. The old high-water mark and floor epoch stay in the guard, so
/// that a ledger which has gone back can still be caught.
pub(crate) fn new_run(view: &View, cause: Cause, last_lease: Option<LastLease>) -> Put {
    let (old, least) = (view.cell.guard.as_ref(), view.least_value());
    // A value that has lost its guard still shows what was granted.
    let high_water = view.cell.value.unwrap_or(view.rules.origin());
    let without_guard = Guard { high_water, ..counter::blank_guard(view) };
    let guard = Guard {
        run: RunId::fresh(),
        primary_epoch: view.record.primary_epoch,
        ceiling: least,
        base: least,
        ..old.cloned().unwrap_or(without_guard)
    };
    // What is skipped is the rest of the old grant, as far as Redis or this client knows of it.
    let used = view.cell.value.max(last_lease.map(|lease| lease.end));
    let ceiling = old.map(|old| old.ceiling).max(last_lease.map(|lease| lease.ceiling));
    let recovery =
        ceiling.map(|through| Resumed { cause, after: used.unwrap_or(through), through });
    Put { recovery, ..Put::new(guard, Value::Set(least)) }
}

/// What the client and Redis know to have been granted; the ledger cannot be below it.
pub(crate) fn witness(view: &View, guard: &Guard, own: Option<LastLease>) -> Option<LastLease> {
    let stored = Some(guard.high_water).filter(|&granted| granted > view.rules.origin());
    let granted = stored.max(own.map(|lease| lease.ceiling))?;
    let own_epoch = own.map(|lease| lease.floor_epoch).filter(|&e| e == view.record.floor_epoch);
    let floor_epoch = own_epoch.unwrap_or(guard.floor_epoch);
    Some(LastLease {
        end: granted,
        ceiling: granted,
        run: None,
        floor_epoch,
        epoch_has_ended: false,
    })
}

/// Whether this run holds the highest grant that Redis or the client knows of.
pub(crate) fn is_latest(guard: &Guard, own: Option<LastLease>) -> bool {
    guard.has_grant() && Some(guard.ceiling) >= own.map(|l| l.ceiling).max(Some(guard.high_water))
}

/// The next grant for a sound counter in Redis, and the write that takes it from the ledger.
pub(crate) fn take(
    (value, guard): (i64, &Guard),
    ledger: &View,
    (granted, ledger_guard): (i64, &Guard),
    room: Room,
) -> Result<(Grant, Write)> {
    // If nobody else was given anything meanwhile, the new grant continues the old one.
    let (after, from) = match guard.ceiling == granted {
        true => (guard.base, value),
        false => (granted, granted),
    };
    let limit = ledger.rules.limit(ledger.id.period);
    if granted >= limit || ledger.rules.count(from, limit) < room.needed {
        let left_in_redis = guard.ceiling.saturating_sub(value).max(0);
        return Err(ledger.rules.exhausted(&ledger.id, from.min(limit - left_in_redis)));
    }
    let through = ledger.advance(from, room.step + room.reserve).max(ledger.advance(granted, 1));
    let grant = Grant { owner: guard.run, after, through };
    let mut ledger_guard = ledger_guard.clone();
    if ledger_guard.grant.replace(grant).is_none() && ledger.record.definition.strict {
        // A client that leases straight from the ledger must now look again, and be refused.
        (ledger_guard.run, ledger_guard.base) = (RunId::fresh(), granted);
    }
    Ok((grant, ledger.counter_write(ledger_guard, Value::Move { from: granted, to: through })))
}

/// The write that puts a grant in force in Redis.
pub(crate) fn install(view: &View, guard: &Guard, ledger: &View, grant: Grant) -> Write {
    let guard = in_force(guard, &ledger.record, grant);
    view.counter_write(guard, Value::AtLeast(grant.after))
}

/// `guard` with that grant. `source` is the ledger's record.
pub(crate) fn in_force(guard: &Guard, source: &Record, grant: Grant) -> Guard {
    assert_eq!(grant.owner, guard.run, "a grant is for one run only");
    let (ceiling, high_water) = (grant.through, grant.through.max(guard.high_water));
    Guard { ceiling, high_water, floor_epoch: source.floor_epoch, ..guard.clone() }
}
