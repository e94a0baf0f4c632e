//! Giving a ledger what Redis has: when a sequence joins it, and when it has gone back.
//!
//! No counter in the ledger is ever lowered. One is left sound only if Redis can show that it is
//! not behind; any other keeps what Redis knows as a report, and needs a floor.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    View, counter, grant, record,
    step::{Event, Place, Step},
    succession,
};
use crate::{
    Cause, Millis, Result,
    guard::Grant,
    record::{Disk, Record, State},
    store::{Cell, Change, CounterId, CounterWrite, Guard, Scan, Snapshot, Value, Write},
    token::{FloorEpoch, PrimaryEpoch},
};

/// What to write to the ledger, in one transaction.
pub(crate) struct Merged {
    record: Record,
    counters: Vec<CounterWrite>,
    /// Why the sequence needs a floor now, if the merge has brought that about.
    pub stopped_by: Option<Cause>,
}

impl Merged {
    pub fn into_step(
        self,
        front: &View,
        ledger: &Snapshot,
        held: Option<&View>,
        event: Event,
    ) -> Result<Step> {
        let vacant = View::new(&front.id, ledger, self.record.clone())?;
        let view = held.unwrap_or(&vacant);
        let record =
            record::stamped(view, Record { disk: Disk::Ignored, ledger: None, ..self.record });
        let write = Box::new(Write { counters: self.counters, ..view.record_write(record) });
        Ok(if held.is_some() { Step::Write } else { Step::Create }(Place::Ledger, write, event))
    }
}

/// Whether a sequence in a lone Redis and the one that the ledger has under its name can become one.
pub(crate) fn can_join(front: &View, held: &View) -> bool {
    if [front, held].iter().all(|view| view.record.state == State::Live) {
        return held.rules.covers(&front.rules)
            && !succession::has_other_manifest(&front.record, &held.record);
    }
    lone_redis(front, Some(held), &Default::default()).is_ok()
}

/// Covers all that a lone Redis has leased. `held` is what the ledger has under that name.
pub(crate) fn lone_redis(
    front: &View,
    held: Option<&View>,
    scans: &(Scan, Scan),
) -> Result<Merged> {
    let is_in_doubt = succession::is_in_doubt(front, &scans.0);
    let mut record = match held {
        None => front.record.clone(),
        Some(held) if held.record.id == front.record.id => held.record.clone(),
        Some(held) if held.record.state == State::Deleted => Record {
            primary_epoch: PrimaryEpoch::fresh(),
            floor_epoch: FloorEpoch::fresh(),
            doubt: front.record.doubt.clone().filter(|_| is_in_doubt).or(held.record.doubt.clone()),
            ..succession::survivor(front, held, &scans.1)?
        },
        Some(held) => {
            let mut held = held.clone();
            if [front, &held].iter().any(|view| view.record.state != State::Live) {
                held.record = succession::survivor(&held, front, &scans.0)?;
            }
            if is_in_doubt { record::doubted(&held, Cause::Adopted) } else { held.record }
        }
    };
    [Some(front), held].into_iter().flatten().for_each(|from| add_bounds(&mut record, from));
    // It was made anew without the ledger, so what it has leased may be in the buffers of the
    // ledger's clients. A floor has them drop that.
    let is_rival = |held: &View| held.record.id != front.record.id && held.record.is_in_service();
    let with_floors = held.is_some_and(is_rival).then(|| (floored(&scans.0), scans.1.clone()));
    record.has_counter_floors |= with_floors.is_some();
    let is_sound = |cell: &Cell| {
        let epoch = cell.guard.as_ref().map(|guard| guard.floor_epoch);
        record.doubt.is_none() || epoch == Some(record.floor_epoch)
    };
    let counters = carry_all(front, &record, with_floors.as_ref().unwrap_or(scans), is_sound);
    Ok(Merged { record, counters, stopped_by: None })
}

/// `scan`, with each counter's value as its floor.
fn floored(scan: &Scan) -> Scan {
    let mut scan = scan.clone();
    for (_, Cell { value, guard }) in &mut scan.cells {
        guard.iter_mut().for_each(|guard| guard.floor = guard.floor.max(*value));
    }
    scan
}

/// Whether the mirror in Redis shows a change that the ledger's record lacks. It was copied from
/// that record, so the ledger has then gone back.
pub(crate) fn is_ahead(front: &View, held: &View) -> bool {
    match front.record.id == held.record.id {
        true => caught_up(front, &held.record) != held.record,
        false => front.record.generation > held.record.generation,
    }
}

/// Repairs a ledger that went back for this `cause`. `basis` is its view, and whether the record
/// in that is its own.
pub(crate) fn mirror(
    front: &View,
    (basis, is_held): (&View, bool),
    scans: &(Scan, Scan),
    cause: Cause,
    believes_redis: bool,
    own_time: Millis,
) -> Merged {
    let is_same = is_held && basis.record.id == front.record.id;
    let is_later = !is_held || (!is_same && is_ahead(front, basis));
    let mut record = match (is_same, is_later) {
        (true, _) => caught_up(front, &basis.record),
        (_, true) => front.record.clone(),
        _ => basis.record.clone(),
    };
    // Redis tells of a deletion that happened in another history, such as that of a copy.
    let knows_of_deletion = (is_same && front.record.state == State::Deleted) || is_later;
    let has_diverged = knows_of_deletion
        && basis.record.state == State::Live
        && succession::has_outlived(front, &scans.1);
    if has_diverged && is_same {
        record.state = State::Live;
    }
    let is_believed = believes_redis
        && !has_diverged
        && grant::is_intact(front)
        && (record.id, record.floor_epoch) == (front.record.id, front.record.floor_epoch);
    if is_believed {
        record.open_from = record.open_from.max(front.record.open_from);
    }
    let has_latest_grant = |cell: &Cell| {
        let running = grant::running(&front.record, cell);
        is_believed && running.is_some_and(|(_, guard)| grant::is_latest(guard, None))
    };

    // Redis has every grant that the ledger has lost if it has met no fault since the sequence
    // was created, or since it was given a grant that the ledger still knows of.
    let held: BTreeMap<_, _> = scans.1.cells.iter().map(|(id, cell)| (id, cell)).collect();
    let has_older_grant = scans.0.cells.iter().any(|(id, cell)| {
        let grant = held.get(id).and_then(|held| held.guard.as_ref()?.grant);
        let run = grant::running(&front.record, cell).map(|(_, guard)| guard.run);
        grant.is_some_and(|grant| Some(grant.owner) == run)
    });
    let is_whole =
        is_believed && scans.0.whole && (front.record.is_in_first_epoch() || has_older_grant);
    if is_whole || record.state == State::Deleted {
        let is_sound = |cell: &Cell| record.doubt.is_none() || has_latest_grant(cell);
        let mut counters = carry_all(front, &record, scans, is_sound);
        // The ledger's others are of an earlier sequence of this name, which the floor covers.
        if is_later && front.record.is_in_first_epoch() {
            let in_redis: BTreeSet<_> = scans.0.cells.iter().map(|(id, _)| id).collect();
            let earlier = held.keys().filter(|id| !in_redis.contains(**id));
            counters.extend(
                earlier.map(|&id| CounterWrite { counter: id.clone(), change: Change::Remove }),
            );
        }
        let counters = if record.state == State::Deleted { Vec::new() } else { counters };
        return Merged { record, counters, stopped_by: None };
    }

    // Otherwise it can speak only for counters that it is leasing from now.
    let view = View {
        record,
        rules: if is_same || is_later { front } else { basis }.rules.clone(),
        ..basis.clone()
    };
    let mut record = record::doubted(&view, cause);
    let open = [view.first_open(), view.current_period()];
    let is_only_counter = |id: &CounterId| id.partition.is_none() && [id.period; 2] == open;
    let is_covered =
        scans.0.cells.iter().any(|(id, cell)| is_only_counter(id) && has_latest_grant(cell));
    if is_covered {
        record = record::vouched(&view, record, own_time);
    }
    let counters = match (is_same && !has_diverged) || is_later {
        true => carry_all(front, &record, scans, has_latest_grant),
        false => Vec::new(),
    };
    Merged { record, counters, stopped_by: (!is_covered).then_some(cause) }
}

/// `held` with each change of the mirror's that only ever goes one way.
fn caught_up(front: &View, held: &Record) -> Record {
    let (mut record, mirror) = (held.clone(), &front.record);
    let (new, old) = (&mirror.definition, &held.definition);
    let has_more_room = new.max > old.max || new.narrower.len() > old.narrower.len();
    // A first manifest comes with its own maximum, which may be the same or lower.
    let progress = |record: &Record| (record.manifest.is_some(), record.definition.changes());
    if (progress(mirror), has_more_room) > (progress(held), false) {
        record.definition = new.clone();
        (record.original, record.manifest) = (mirror.original.clone(), mirror.manifest.clone());
    }
    if mirror.state != State::Live && held.state == State::Live {
        (record.state, record.doubt) = (mirror.state, mirror.doubt.clone());
    }
    // A sequence that has come back is of a later generation than the mirror of its move.
    let has_arrived = |record: &Record| record.moved.as_ref().map(|moved| moved.has_arrived);
    if mirror.generation >= held.generation && has_arrived(mirror) > has_arrived(held) {
        record.moved.clone_from(&mirror.moved);
    }
    add_bounds(&mut record, front);
    record
}

/// Adds the floors and the past of `from`'s record.
fn add_bounds(record: &mut Record, from: &View) {
    let current = from.first_open();
    if let Some(floor) = from.record.floor.filter(|floor| floor.through >= current) {
        record.raise_floor(floor, current);
    }
    record.has_counter_floors |= from.record.has_counter_floors;
    for past in &from.record.past {
        succession::remember(&mut record.past, past.clone());
    }
}

/// The changes that bring the ledger's counters, under `record`, up to those in Redis.
fn carry_all(
    front: &View,
    record: &Record,
    (in_redis, in_ledger): &(Scan, Scan),
    is_sound: impl Fn(&Cell) -> bool,
) -> Vec<CounterWrite> {
    let mut held: BTreeMap<_, _> = in_ledger.cells.iter().cloned().collect();
    let mut ledger = View { server: None, record: record.clone(), ..front.clone() };
    let carry_one = |(id, cell): &(CounterId, Cell)| {
        (ledger.id, ledger.cell) = (id.clone(), held.remove(id).unwrap_or_default());
        carry(cell, &ledger, is_sound(cell))
    };
    in_redis.cells.iter().filter_map(carry_one).collect()
}

fn carry(cell: &Cell, ledger: &View, is_sound: bool) -> Option<CounterWrite> {
    let (from, in_redis) = (cell.guard.as_ref()?, counter::highest_known(cell)?);
    let in_ledger = counter::highest_known(&ledger.cell);
    let bound = in_ledger.unwrap_or(in_redis).max(in_redis);
    let old = ledger.cell.guard.clone();
    let floor = from.floor.max(old.as_ref().and_then(|old| old.floor));
    // Its ceiling stands as its grant, so the counter carries on without a gap.
    let grant = Some(Grant { owner: from.run, after: from.base, through: from.ceiling });
    let (guard, value) = match old {
        Some(old) if old.floor_epoch == ledger.record.floor_epoch => {
            if in_ledger == Some(bound) && old.floor == floor {
                return None;
            }
            (Guard { floor, grant, ..old }, Value::AtLeast(bound))
        }
        _ if is_sound => {
            let put = counter::new_run(ledger, bound, None);
            (Guard { floor, grant, ..put.guard }, put.value)
        }
        old => (Guard { floor, high_water: bound, ..old.unwrap_or_default() }, Value::Keep),
    };
    Some(ledger.counter_change(guard, value))
}
