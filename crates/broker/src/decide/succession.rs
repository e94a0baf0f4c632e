//! What a name has printed stays printed: carrying it into a tombstone, and out of that into the
//! next sequence of the name.

use super::{
    View, counter,
    record::{self, PERIOD_MARGIN},
};
use crate::{
    Definition, Error, Period, Result, Rules, Unit,
    record::{Doubt, Past, Record, State, StoredFloor},
    store::{Cell, CounterId, CounterWrite, Guard, Scan, Value},
};

/// How many different formats one name remembers.
const MOST_PAST: usize = 64;

/// Whether some counter that may still be used lacks a floor.
pub(crate) fn is_in_doubt(view: &View, scan: &Scan) -> bool {
    let has_resumed = scan.cells.iter().any(|(id, cell)| {
        let epoch = cell.guard.as_ref().map(|guard| guard.floor_epoch);
        id.period == view.current_period() && epoch == Some(view.record.floor_epoch)
    });
    record::open_doubt(view).is_some() && (view.has_several_counters() || !has_resumed)
}

/// The last value that a counter has leased, or the highest that it may have.
pub(crate) fn last_leased(record: &Record, cell: &Cell) -> Option<i64> {
    let guard = cell.guard.as_ref().filter(|guard| guard.primary_epoch == record.primary_epoch);
    let exact = guard.and_then(|guard| Some(cell.value?.max(guard.floor.unwrap_or(i64::MIN))));
    exact.or(counter::highest_known(cell))
}

/// What remains of a sequence that is being deleted: one floor above all its counters.
pub(crate) fn tombstone(view: &View, scan: &Scan) -> Record {
    let highest = scan.cells.iter().filter_map(|(_, cell)| last_leased(&view.record, cell)).max();
    let latest = scan.cells.iter().map(|(id, _)| id.period).fold(view.record.last_day, Ord::max);

    let mut record = Record { state: State::Deleted, ..view.record.clone() };
    if let Some(above) = highest.filter(|&highest| highest > view.rules.origin()) {
        let soon = view.rules.date(view.now + PERIOD_MARGIN);
        let through = soon.max(view.rules.last_date(latest)).max(record.open_from);
        record.raise_floor(StoredFloor { above, through }, view.first_open());
    }
    // Counters that never got a floor say nothing of what their periods have printed.
    if record.doubt.is_some() {
        record.swept = record.swept.max(view.current_period());
    }
    record.doubt.take_if(|_| !is_in_doubt(view, scan));
    record
}

/// Whether `scan` has a counter of an open period above the floor that a deletion has left in
/// `view`'s record. The sequence has then lived on where that deletion was not known.
pub(crate) fn has_outlived(view: &View, scan: &Scan) -> bool {
    let mut open = scan.cells.iter().filter(|(id, _)| id.period >= view.first_open());
    open.any(|(id, cell)| {
        let floor = view.record.floor_in(id.period).max(Some(view.rules.origin()));
        cell.value > floor
    })
}

/// `view`'s record, with what a tombstone of its name passes on.
pub(crate) fn successor(view: &View, tombstone: &View) -> Result<Record> {
    let (mut record, old) = (view.record.clone(), &tombstone.record);
    let may_have_ids = old.floor.is_some() || old.doubt.is_some();
    if record.state == State::Live && may_have_ids && has_other_manifest(&record, old) {
        let reason = "was used with other contents and deleted, and this one could repeat them; \
                      use another name";
        return Err(Error::conflict(&view.id.sequence, reason));
    }
    record.open_from = record.open_from.max(old.open_from.first(view.rules.printed()));
    record.generation = record.generation.max(old.generation.saturating_add(1));
    if let Some(doubt) = &old.doubt {
        let through = record::doubted(view, doubt.cause).doubt.map_or(doubt.through, |d| d.through);
        record.doubt = Some(Doubt { through, reports_due: None, ..doubt.clone() });
    }
    let is_alike = prints_alike(&old.definition, &record.definition);
    if is_alike {
        record.swept = record.swept.max(old.swept);
    }
    let mut view = View { record, ..view.clone() };
    let current = view.current_period();
    // The tombstone's floor may not cover the periods that were over.
    if view.rules.is_backdated() && (old.floor.is_some() || old.open_from != Period::NONE) {
        view.record.swept = view.record.swept.max(current);
    }
    old.floor.inspect(|&floor| view.record.raise_floor(floor, current));

    remember_all(&mut view.record, tombstone);
    if view.record.past.len() > MOST_PAST {
        let reason = format!("has had {MOST_PAST} different formats, which is the limit");
        return Err(Error::conflict(&view.id.sequence, reason));
    }
    if let Some(floor) = floor_above_past(&view, &view.rules)? {
        view.record.raise_floor(floor, current);
    }
    Ok(view.record)
}

/// `view`'s record, once it meets `other`: a sequence of its name from another store, which ends
/// there. `scan` has that one's counters.
pub(crate) fn survivor(view: &View, other: &View, scan: &Scan) -> Result<Record> {
    let mut ended = other.clone();
    if other.record.state != State::Deleted {
        ended.record = tombstone(other, scan);
    }
    let mut record = view.record.clone();
    match record.state {
        State::Live => record = Record { doubt: record.doubt, ..successor(view, &ended)? },
        State::Deleting | State::Deleted => remember_all(&mut record, &ended),
    }
    Ok(record)
}

/// Whether these are two sequences in which the same ID stands for different things.
pub(crate) fn has_other_manifest(one: &Record, other: &Record) -> bool {
    let both = one.manifest.as_ref().zip(other.manifest.as_ref());
    one.id != other.id && both.is_some_and(|(one, other)| one != other)
}

/// Adds to `record`'s past what a tombstone has printed, unless a floor is enough to keep it apart.
fn remember_all(record: &mut Record, tombstone: &View) {
    let old = &tombstone.record;
    let is_alike = prints_alike(&old.definition, &record.definition);
    let editions = tombstone.rules.editions().skip(usize::from(is_alike));
    let own = editions.map(|edition| past_of(tombstone, edition));
    let own = own.filter(|past| past.highest.is_some() || old.open_from != Period::NONE);
    old.past.iter().cloned().chain(own).for_each(|past| remember(&mut record.past, past));
}

/// The floor above which `rules` print nothing that the name has printed before.
fn floor_above_past(view: &View, rules: &Rules) -> Result<Option<StoredFloor>> {
    let (current, mut floor) = (view.first_open(), None::<StoredFloor>);
    for past in &view.record.past {
        let Some(needed) = rules.overlap(past, current)? else { continue };
        // It may begin with a period that is full, but not stay full beyond that.
        let is_lasting = rules.cycle().of(needed.through) > rules.period(view.now + PERIOD_MARGIN);
        if needed.above >= rules.limit(current) && (is_lasting || rules.reset() == Unit::Never) {
            let earlier = past.definition.format.as_deref().unwrap_or("{seq}");
            let reason = format!(
                "once had the format {earlier}, and this definition could print those numbers \
                 again; give it other text, or use another name"
            );
            return Err(Error::conflict(&view.id.sequence, reason));
        }
        floor = Some(floor.map_or(needed, |floor| floor.join(needed)));
    }
    Ok(floor)
}

/// Refuses an alteration after which the sequence could print what its name has printed before.
pub(crate) fn check_altered(view: &View, altered: &Rules) -> Result<()> {
    let is_covered = |needed| view.record.floor.is_some_and(|floor| floor.join(needed) == floor);
    if floor_above_past(view, altered)?.is_none_or(is_covered) {
        return Ok(());
    }
    let reason = "would then print numbers that its name has printed under an earlier format";
    Err(Error::conflict(&view.id.sequence, reason))
}

/// A counter that is written with its new record, and that has used all up to `value`. It takes
/// the place of `old`, and lies no lower.
pub(crate) fn first_counter(view: &View, id: CounterId, value: i64, old: &Cell) -> CounterWrite {
    let guard = old.guard.as_ref().map(|old| Guard { revision: old.revision, ..Guard::default() });
    let view = view.at(id, Cell { value: None, guard });
    let value = counter::highest_known(old).unwrap_or(value).max(value);
    let value = view.rules.align(value).max(view.least_value());
    match view.record.doubt {
        None => {
            let put = counter::new_run(&view, value, None);
            view.counter_change(put.guard, put.value)
        }
        Some(_) => {
            view.counter_change(Guard { high_water: value, ..Guard::default() }, Value::Keep)
        }
    }
}

/// What one of the editions of a deleted sequence may have printed.
fn past_of(tombstone: &View, edition: &Rules) -> Past {
    let record = &tombstone.record;
    // While it lacks a floor, any serial up to its last date may be in use.
    let unknown = record.doubt.as_ref().filter(|doubt| !doubt.vouched).map(|_| StoredFloor {
        above: record.definition.highest_max(),
        through: tombstone.rules.date(tombstone.now + PERIOD_MARGIN),
    });
    let dated = record.floor.map(|floor| match floor.through {
        Period::NONE => StoredFloor { through: tombstone.rules.date(tombstone.now), ..floor },
        _ => floor,
    });
    let highest = dated.into_iter().chain(unknown).reduce(StoredFloor::join);
    let any_serial = |floor| StoredFloor { above: i64::MAX, ..floor };
    let highest = if record.definition.scrambled { highest.map(any_serial) } else { highest };
    Past { definition: edition.as_printed(), swept: record.swept, highest }
}

/// Whether the same serial, date and partition give the same text under both. A floor then keeps
/// the later one above the earlier, and nothing else needs to be remembered.
fn prints_alike(one: &Definition, other: &Definition) -> bool {
    let shape = |each: &Definition| {
        let secret = each.scrambled.then(|| (each.key.0, each.folds_partitions()));
        let calendar = (each.timezone.clone(), each.reset, each.year_starts.clone());
        (each.format.clone(), calendar, each.narrower.clone(), secret)
    };
    shape(one) == shape(other)
}

/// Adds `new` to a name's past, in which each format stands once.
pub(crate) fn remember(all: &mut Vec<Past>, new: Past) {
    match all.iter_mut().find(|old| prints_alike(&old.definition, &new.definition)) {
        Some(old) => {
            old.highest = old.highest.into_iter().chain(new.highest).reduce(StoredFloor::join);
            old.swept = old.swept.max(new.swept);
            old.definition.max = old.definition.max.max(new.definition.max);
        }
        None => all.push(new),
    }
}
