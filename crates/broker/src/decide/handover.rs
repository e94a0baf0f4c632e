//! Carrying what a sequence has used over to what follows it: its tombstone, a sequence of the
//! same name, or a ledger.

use std::collections::BTreeMap;

use super::{
    View, counter,
    record::{self, PERIOD_MARGIN},
};
use crate::{
    Cause,
    record::{Disk, Doubt, Grant, Record, State, StoredFloor, fresh_token},
    store::{Cell, Change, CounterWrite, Guard, Scan, Value},
};

/// Whether some counter that may still be used lacks a floor.
fn is_in_doubt(view: &View, scan: &Scan) -> bool {
    let (record, period) = (&view.record, view.current_period());
    let resumed = scan.cells.iter().any(|(id, cell)| {
        id.period == period && cell.guard.as_ref().is_some_and(|guard| guard.era == record.era)
    });
    let open = |doubt: &Doubt| !doubt.vouched && period <= doubt.through;
    record.doubt.as_ref().is_some_and(open) && (record.definition.partitioned || !resumed)
}

/// What remains of a sequence that is being deleted: one floor above all its counters.
pub(crate) fn tombstone(view: &View, scan: &Scan) -> Record {
    let exact = |cell: &Cell| {
        let guard = cell.guard.as_ref().filter(|guard| guard.life == view.record.life);
        guard.and(cell.value).or(counter::known(cell))
    };
    let highest = scan.cells.iter().filter_map(|(_, cell)| exact(cell)).max();
    let latest = scan.cells.iter().map(|(id, _)| id.period).max().unwrap_or_default();

    let mut record = Record { state: State::Deleted, ..view.record.clone() };
    if let Some(above) = highest.filter(|&highest| highest > view.rules.origin()) {
        let through = view.rules.date(view.now + PERIOD_MARGIN).max(latest).max(record.open_from);
        record.raise_floor(StoredFloor { above, through }, view.current_period());
    }
    record.doubt.take_if(|_| !is_in_doubt(view, scan));
    record
}

/// `record`, newly made, with what the tombstone of its name passes on.
pub(crate) fn successor(mut record: Record, tombstone: &Record, view: &View) -> Record {
    if let Some(floor) = tombstone.floor {
        record.raise_floor(floor, view.current_period());
    }
    record.open_from = tombstone.open_from.first(view.rules.printed());
    record.doubt = tombstone.doubt.clone().map(|doubt| Doubt { reports_due: None, ..doubt });
    record
}

/// The record and counters to write to a ledger, so that it covers all that a Redis without one
/// has leased. `ledger` is what it already holds under that name.
pub(crate) fn to_ledger(
    redis: (&View, &Scan),
    ledger: Option<(&View, &Scan)>,
) -> (Record, Vec<CounterWrite>) {
    let (view, scan) = redis;
    let copy = Record { lineage: None, disk: Disk::Ignored, ledger: None, ..view.record.clone() };
    let mut record = match ledger.map(|(held, _)| held) {
        None => copy,
        Some(held) if held.record.birth == copy.birth => held.record.clone(),
        Some(held) if held.record.state == State::Deleted => {
            let mut record = Record { life: fresh_token(), era: fresh_token(), ..copy };
            record.doubt =
                record.doubt.filter(|_| is_in_doubt(view, scan)).or(held.record.doubt.clone());
            held.record.floor.inspect(|&floor| record.raise_floor(floor, view.current_period()));
            record
        }
        Some(held) if is_in_doubt(view, scan) => record::doubted(held, Cause::Adopted),
        Some(held) => held.record.clone(),
    };
    if let Some(floor) = view.record.floor {
        record.raise_floor(floor, view.current_period());
    }

    let held = ledger.iter().flat_map(|(_, scan)| &scan.cells);
    let held: BTreeMap<_, _> = held.map(|(id, cell)| (id, cell)).collect();
    let counters = scan.cells.iter().filter_map(|(id, cell)| {
        let change = carry(view, cell, &record, held.get(id).copied())?;
        Some(CounterWrite { counter: id.clone(), change })
    });
    let counters = counters.collect();
    (record, counters)
}

fn carry(view: &View, cell: &Cell, ledger: &Record, held: Option<&Cell>) -> Option<Change> {
    let (from, bound) = (cell.guard.as_ref()?, counter::known(cell)?);
    let (guard, value) = match held.and_then(|held| held.guard.clone()) {
        Some(_) if held.and_then(counter::known) >= Some(bound) => return None,
        Some(guard) if guard.era == ledger.era => (guard, Value::AtLeast(bound)),
        Some(guard) => (Guard { promised: bound, ..guard }, Value::Keep),
        None if ledger.doubt.is_some() && from.era != ledger.era => {
            (Guard { promised: bound, ..Guard::default() }, Value::Keep)
        }
        // Its ceiling becomes its first grant, so the counter carries on without a gap. Anything
        // above that ceiling may belong to an earlier run.
        None => {
            let grant = Grant { owner: from.token, after: from.base, through: bound };
            let guard = Guard {
                token: fresh_token(),
                ceiling: i64::MAX,
                era: ledger.era,
                life: ledger.life,
                base: bound,
                promised: view.rules.origin(),
                grant: (from.ceiling == bound).then_some(grant),
                revision: 0,
            };
            (guard, Value::Set(bound))
        }
    };
    Some(Change::Put {
        revision: guard.revision,
        guard: Guard { revision: fresh_token(), ..guard },
        value,
    })
}
