//! Leasing from a counter that this client has not read.
//!
//! A record that was found sound stays so while its revision and the lineage do. What is left to
//! judge is the counter, and in the common states the store can do that as it leases: the counter
//! is new, or its guard is of the record's epochs. These requests do in one step what the state
//! machine would do in several. In any other state they are refused, and the machine takes over.

use super::{LastLease, ceiling::Room, counter, grant};
use crate::{
    CachedRecord, MAX_STEP, Period, Unit,
    guard::Grant,
    record::Disk,
    store::{Cell, CounterId, Guard, LeaseRequest, Leased, Opening, Proof, Revision, RunId, Taker},
};

/// The date that the numbers of a lease will print.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Date {
    /// By the store's clock.
    Present(Period),
    /// A document's, which the caller has named.
    Named(Period),
}

impl Date {
    pub fn printed(self) -> Period {
        let (Date::Present(date) | Date::Named(date)) = self;
        date
    }

    /// A strict sequence prints no date before this one again, unless it is named.
    pub fn closes(self) -> Period {
        if let Date::Present(date) = self { date } else { Period::NONE }
    }
}

/// Whether a lease that prints `date` needs no change of the record.
pub(crate) fn is_open(cached: &CachedRecord, period: Period, date: Date) -> bool {
    let record = &cached.record;
    !is_over(cached, period, date)
        && (!record.definition.strict || record.open_from >= date.closes())
}

/// Whether no number of `period` can be taken for that date.
pub(crate) fn is_over(cached: &CachedRecord, period: Period, date: Date) -> bool {
    let (record, rules) = (&cached.record, &cached.rules);
    match date {
        Date::Present(_) => period < rules.cycle().of(record.open_from),
        Date::Named(_) => period < record.closed_before(rules),
    }
}

/// Whether the record that has the last word knows that the day of `date` is in use, if it must.
pub(crate) fn knows_day(cached: &CachedRecord, date: Date) -> bool {
    cached.rules.reset() != Unit::Never
        || cached.record.last_day >= cached.rules.day(date.printed())
}

/// The least value of any counter of `period`.
pub(crate) fn least_value(cached: &CachedRecord, period: Period) -> i64 {
    let floor = cached.record.floor_in(period).unwrap_or(i64::MIN);
    cached.rules.origin().max(cached.rules.align(floor))
}

/// The lease from a counter whose `run` this client has found sound, or else from an unread one.
pub(crate) fn lease(
    cached: &CachedRecord,
    id: &CounterId,
    run: Option<RunId>,
    own: Option<LastLease>,
    room: Room,
) -> LeaseRequest {
    let (record, rules) = (&cached.record, &cached.rules);
    let (is_mirror, least) = (record.ledger.is_some(), least_value(cached, id.period));
    let distance = |count: u64| count.min(MAX_STEP) as i64 * record.definition.stride;
    let may_be_new = is_mirror || record.doubt.as_ref().is_none_or(|d| id.period > d.through);
    let opening = (run.is_none() && may_be_new).then(|| {
        let mut guard = counter::first_guard(record, rules, cached.is_in_redis, least);
        if is_mirror {
            (guard.floor_epoch, guard.high_water) = (Default::default(), rules.origin());
        }
        guard.revision = Revision(guard.run.0);
        Opening { replaces: Revision::default(), guard, at_least: least }
    });
    // A ceiling that must outlast a restart is first waited for, which the machine does.
    let raises = cached.is_on_lone_redis() && record.disk == Disk::Ignored;
    let epochs = Proof::Epochs((!is_mirror).then_some(record.floor_epoch), record.primary_epoch);
    LeaseRequest {
        counter: id.clone(),
        lineage: cached.lineage.clone(),
        revision: record.revision,
        proof: run.map_or(epochs, Proof::Run),
        last: least.max(rules.align(own.map_or(i64::MIN, |own| own.end))),
        limit: rules.limit(id.period),
        least: distance(room.needed),
        most: distance(room.step),
        opening,
        reserve: raises.then(|| distance(room.reserve)),
        taker: if record.definition.strict { Taker::StrictClient } else { Taker::Client },
        may_be_locked: record.is_taken_in_transactions,
    }
}

/// The lease from the ledger that gives a run in Redis its next grant. That run has no room left.
pub(crate) fn next_grant(
    in_ledger: &CachedRecord,
    id: &CounterId,
    guard: &Guard,
    own: Option<LastLease>,
    room: Room,
) -> LeaseRequest {
    let Guard { run, base, ceiling, floor, .. } = *guard;
    let room = Room { step: room.step + room.reserve, ..room };
    let request = lease(in_ledger, id, None, None, room);
    // Refuse a ledger that is below a grant we know of. Make its counter only if we know of none.
    let granted = guard.high_water.max(own.map_or(i64::MIN, |own| own.ceiling));
    LeaseRequest {
        last: request.last.max(granted).max(ceiling),
        opening: request.opening.filter(|_| granted <= in_ledger.rules.origin()),
        taker: Taker::Redis { run, base, ceiling, floor },
        ..request
    }
}

/// `request` again, with what puts `grant` in force first.
pub(crate) fn with_grant(
    request: LeaseRequest,
    guard: &Guard,
    in_ledger: &CachedRecord,
    grant: Grant,
) -> LeaseRequest {
    let new =
        Guard { revision: Revision::fresh(), ..grant::in_force(guard, &in_ledger.record, grant) };
    let opening = Opening { replaces: guard.revision, guard: new, at_least: grant.after };
    LeaseRequest { proof: Proof::Run(guard.run), opening: Some(opening), ..request }
}

/// Whether the ledger's counter bears out a lease from Redis: its last grant is that very ceiling.
pub(crate) fn agrees(in_ledger: &CachedRecord, cell: &Cell, leased: Leased) -> bool {
    let (Some(value), Some(guard)) = (cell.value, &cell.guard) else { return false };
    let epochs = Proof::Epochs(Some(in_ledger.record.floor_epoch), in_ledger.record.primary_epoch);
    value >= leased.ceiling
        && epochs.holds(leased.after, guard)
        && guard
            .grant
            .is_some_and(|last| (last.owner, last.through) == (leased.run, leased.ceiling))
}
