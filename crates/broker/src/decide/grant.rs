//! Redis in front of a ledger: it sub-leases grants, and is never believed after a fault.
//!
//! The ledger gives each grant to one token, and a token names one unbroken run of one counter in
//! one life of one primary. After any doubt the counter gets a fresh token, so the rest of its
//! grant is never used, and two primaries cannot overlap.

use super::{
    Seen, View,
    ceiling::Room,
    counter::{Answer, Put},
    record,
};
use crate::{
    Cause, Result,
    record::{Disk, Grant, LedgerLink, Record, fresh_token},
    store::{Guard, Token, Value},
};

/// The ledger's record as Redis should hold it. `view` has what Redis holds now, if `present`.
pub(crate) fn mirror(view: &View, present: bool, source: &Record, identity: Token) -> Record {
    let old = Some(&view.record).filter(|old| present && old.birth == source.birth);
    let copy = Record {
        ledger: Some(LedgerLink { identity, mirrors: Some(source.revision) }),
        open_from: source.open_from.max(old.map(|old| old.open_from).unwrap_or_default()),
        swept: old.map(|old| old.swept).unwrap_or_default(),
        ..source.clone()
    };
    let mut copy = record::in_new_life(view, copy);
    if let Some(old) = old.filter(|old| old.era == source.era && is_intact(view)) {
        copy.life = old.life;
    }
    Record { disk: Disk::Ignored, ..copy }
}

/// Whether Redis cannot have forgotten a lease since the record was stamped.
pub(crate) fn is_intact(view: &View) -> bool {
    record::is_unbroken(view) && view.registered
}

/// What to write before the counter in Redis can be believed, if anything.
pub(crate) fn judge(view: &View, seen: Option<Seen>, answer: Option<Answer>) -> Option<Put> {
    let (old, value) = (view.cell.guard.as_ref(), view.cell.value);
    let live = old.filter(|guard| guard.life == view.record.life).zip(value);
    let behind = |guard: &Guard, value| {
        guard.ceiling > guard.base && seen.is_some_and(|seen| view.rules.align(seen.last) > value)
    };
    if let Some((guard, value)) = live.filter(|&(guard, value)| !behind(guard, value)) {
        let least = view.origin().max(view.rules.align(answer.flatten().unwrap_or(i64::MIN)));
        return (value < least).then(|| Put::new(guard.clone(), Value::AtLeast(least)));
    }

    // The old ceiling and era stay, as evidence against a ledger that has gone back.
    let origin = view.origin();
    let guard = Guard {
        token: fresh_token(),
        life: view.record.life,
        ceiling: origin,
        base: origin,
        ..old.cloned().unwrap_or(Guard { promised: view.rules.origin(), ..Guard::default() })
    };
    let recovery = match old.zip(value) {
        Some((old, value)) => {
            let cause = if live.is_some() { Cause::Rollback } else { Cause::NewLineage };
            Some((cause, view.rules.count(value, old.ceiling)))
        }
        None => (old.is_some() || seen.is_some()).then_some((Cause::KeysLost, 0)),
    };
    Some(Put { guard, value: Value::Set(origin), recovery })
}

/// What the client and Redis know to have been granted; the ledger cannot be below it.
pub(crate) fn evidence(view: &View, guard: &Guard, seen: Option<Seen>) -> Option<Seen> {
    let stored = Some(guard.promised).filter(|&granted| granted > view.rules.origin());
    let granted = stored.max(seen.map(|seen| seen.ceiling))?;
    let era = seen.map(|seen| seen.era).filter(|&era| era == view.record.era).unwrap_or(guard.era);
    Some(Seen { last: granted, ceiling: granted, token: None, era, era_ended: false })
}

pub(crate) enum Next {
    /// Write this to the ledger.
    Take(Put),
    /// Write this to Redis.
    Install(Put),
}

/// The next step towards more room for a sound counter in Redis, from a sound one in the ledger.
pub(crate) fn next(redis: (i64, &Guard), ledger: &View, room: Room) -> Result<Next> {
    let (value, guard) = redis;
    let (granted, books) = (ledger.cell.value.unwrap_or_default(), ledger.cell.guard.clone());
    let books = books.unwrap_or_default();
    let ours = books.grant.filter(|grant| grant.owner == guard.token);

    if let Some(grant) = ours.filter(|grant| grant.through > guard.ceiling.max(value)) {
        let (ceiling, promised) = (grant.through, grant.through.max(guard.promised));
        let guard = Guard { ceiling, promised, era: ledger.record.era, ..guard.clone() };
        return Ok(Next::Install(Put::new(guard, Value::AtLeast(grant.after))));
    }

    let adjoining = ours.filter(|grant| grant.through == granted);
    let from = adjoining.map_or(granted, |grant| grant.after.max(value));
    let limit = ledger.rules.limit(ledger.id.period);
    if granted >= limit || ledger.rules.count(from, limit) < room.needed {
        let left_in_redis = guard.ceiling.saturating_sub(value).max(0);
        return Err(ledger.rules.exhausted(&ledger.id, from.min(limit - left_in_redis)));
    }
    let through = ledger.advance(from, room.raised).max(ledger.advance(granted, 1));
    let after = adjoining.map_or(granted, |grant| grant.after);
    let books = Guard { grant: Some(Grant { owner: guard.token, after, through }), ..books };
    Ok(Next::Take(Put::new(books, Value::Move { from: granted, to: through })))
}
