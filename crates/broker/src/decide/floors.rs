//! Which counters a user's floor speaks of, and what it does to the record.

use super::{View, record, succession};
use crate::{
    Cause, Floor, Period, Unit,
    cached::is_ahead,
    error::{Result, invalid},
    in_use::{Found, Highest},
    record::{Past, Record, StoredFloor},
};

/// What the user has vouched for, from the present period on.
#[derive(Debug, Default)]
pub(crate) struct Floors {
    /// A floor for the present period of all partitions.
    pub shared: Option<i64>,
    /// Floors for single counters.
    pub single: Highest,
    /// The only partition that was vouched for. Without one, any other counter has used nothing.
    pub only: Option<String>,
    /// What is in use of the name's earlier formats.
    past: Vec<Past>,
}

impl Floors {
    /// From the highest ID or number, of this partition, of the one that it prints, or of all.
    pub fn above(
        view: &View,
        floor: &Floor,
        partition: Option<&str>,
        is_for_all: bool,
    ) -> Result<Floors> {
        let current = view.current_period();
        let floor = floor.resolve(&view.rules, current, is_for_all)?;
        if partition.is_some() {
            view.rules.check_partition(partition)?;
        }
        let key = |name| view.rules.partition_key(name).into_owned();
        let only = match (partition, floor.partition.as_deref()) {
            _ if is_for_all => None,
            (Some(named), Some(printed)) if key(named) != key(printed) => {
                invalid!("the floor belongs to the partition {printed:?}, not to {named:?}")
            }
            (named, printed) => named.or(printed).map(key),
        };
        // The highest serial of all may be of an earlier period, though the present one has numbers.
        let serial = if is_for_all { floor.serial } else { floor.serial_in(current) };
        let single =
            serial.filter(|_| only.is_some()).map(|serial| ((only.clone(), current), serial));
        Ok(Floors {
            shared: serial.filter(|_| only.is_none()),
            single: single.into_iter().collect(),
            only,
            past: Vec::new(),
        })
    }

    /// From all IDs or numbers that are in use.
    pub fn in_use(view: &View, found: Found) -> Floors {
        let Found { highest: mut single, earlier } = found;
        let past = view.record.past.iter().zip(earlier);
        let past = past.map(|(past, highest)| Past { highest, ..past.clone() }).collect();
        // A shared floor would raise the earlier periods too.
        let is_alone = !view.rules.is_backdated();
        let shared = is_alone.then(|| single.remove(&(None, view.current_period()))).flatten();
        Floors { shared, single, only: None, past }
    }

    /// The record with these floors, which speak of the periods from `first` on, and were read in
    /// `current`. Earlier periods are closed, and any of their serials counts as printed.
    pub fn stored_in(&self, view: &View, (first, current): (Period, Period)) -> Record {
        let mut record = view.record.clone();
        if let Some(above) = self.shared.filter(|&above| above > view.rules.origin()) {
            record.raise_floor(StoredFloor { above, through: current }, first);
        }
        self.past.iter().for_each(|past| succession::remember(&mut record.past, past.clone()));
        // A widening that was repeated after a restore had begun earlier, if a serial needs it.
        let shared = self.shared.map(|above| (current, above));
        for (period, above) in self.single.iter().map(|(at, &above)| (at.1, above)).chain(shared) {
            view.rules.widen_for(&mut record.definition, period, above);
        }
        record.swept = record.swept.max(first);
        record.has_counter_floors |= !self.single.is_empty();
        record.open_from = record.open_from.max(current.first(view.rules.printed()));
        record
    }
}

/// If a clock that was ahead has closed the present date: the view with that open again, in doubt.
pub(crate) fn reopened(view: &View, open_from: Period) -> Option<View> {
    let today = view.rules.period(view.now);
    let mut record = record::doubted(view, Cause::Rollback);
    (record.open_from, record.swept) =
        (today.first(view.rules.printed()), view.rules.first_kept(today));
    is_ahead(&view.rules, open_from, view.now).then(|| View { record, ..view.clone() })
}

/// Whether counters of periods that are yet to come may have been used, and removed.
pub(crate) fn has_lost_later_periods(view: &View) -> bool {
    let last_removed =
        view.record.last_removed.unwrap_or(view.rules.cycle().previous(view.record.swept));
    view.rules.reset() != Unit::Never && last_removed > view.rules.period(view.now)
}
