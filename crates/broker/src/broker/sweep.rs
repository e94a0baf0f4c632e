//! Taking counters out of use: those of closed periods, and those of a deleted or moved sequence.

use super::Broker;
use crate::{
    Counter, Period, Result,
    decide::{
        View,
        step::{Depth, Place},
    },
    record::{Record, State},
    store::{Change, CounterId, CounterWrite, Guard, Registry, Value, Write},
};

/// How many counters one write changes, so that the store is never busy for long.
const CHANGES: usize = 200;

impl Broker {
    /// Closes the periods before `keep`, and removes their counters. Of all the clients that call
    /// this, one does the work.
    pub async fn sweep(&self, counter: &Counter, keep: Period) -> Result<()> {
        let name = &counter.id().sequence;
        let view = self.settle_record(name, Depth::Record).await?;
        let is_due = |view: &View| view.record.is_in_service() && view.record.swept < keep;
        if let Some(view) = view.filter(is_due)
            && view.rules.is_like(counter.known().rules())
            && self.sweep_at(Place::Store, &view, keep).await?
            && self.ledger.is_some()
            && let Some(source) = self.settle_record(name, Depth::LastWord).await?
            && source.record.id == view.record.id
        {
            self.sweep_at(Place::Ledger, &source, keep).await?;
        }
        Ok(())
    }

    /// The record is written first, so that a removed counter is never taken for a new one.
    async fn sweep_at(&self, place: Place, view: &View, keep: Period) -> Result<bool> {
        let periods = self.scan(view).await?.cells.into_iter().map(|(id, _)| id.period);
        let latest = periods.filter(|&period| period < keep).max();
        let unknown = view.rules.cycle().previous(view.record.swept);
        let last_removed = latest.max(Some(view.record.last_removed.unwrap_or(unknown)));
        let open_from = view.record.open_from.max(keep.first(view.rules.printed()));
        let write = view.record_write(Record {
            open_from,
            swept: keep,
            last_removed,
            ..view.record.clone()
        });
        if !self.write_at(place, &write).await? {
            return Ok(false);
        }
        let written = View { record: write.record.expect("a record was written"), ..view.clone() };
        self.remove(place, &written, |id| Some(id.period) <= latest).await?;
        Ok(true)
    }

    /// Makes the counters of a sequence that is out of service final. An application's transaction
    /// does not lock the record. So each guard is taken out of its epoch, which waits for a
    /// transaction that holds the row, and refuses all later ones.
    pub(super) async fn fence(&self, view: &View) -> Result<bool> {
        if view.is_redis() || !view.record.is_taken_in_transactions {
            return Ok(true);
        }
        let fenced = self.scan(view).await?.cells.into_iter().filter_map(|(id, cell)| {
            let old = cell.guard.clone().filter(|old| old.primary_epoch != Default::default())?;
            let guard = Guard { primary_epoch: Default::default(), ..old };
            Some(view.at(id, cell).counter_change(guard, Value::Keep))
        });
        self.write_counters(Place::Ledger, view, &fenced.collect::<Vec<_>>()).await
    }

    pub(super) async fn write_counters(
        &self,
        place: Place,
        view: &View,
        changes: &[CounterWrite],
    ) -> Result<bool> {
        for counters in changes.chunks(CHANGES) {
            // Closed periods can wait; holding the record meanwhile would hold up the open ones.
            let may_be_locked = view.record.is_taken_in_transactions && view.record.is_in_service();
            let write = Write { counters: counters.to_vec(), may_be_locked, ..view.empty_write() };
            if !self.write_at(place, &write).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes the counters that `is_doomed` picks, for as long as the record stays as in `view`.
    pub(super) async fn remove(
        &self,
        place: Place,
        view: &View,
        is_doomed: impl Fn(&CounterId) -> bool,
    ) -> Result<bool> {
        let counters = self.scan(view).await?.cells.into_iter().map(|(id, _)| id).filter(is_doomed);
        let removals: Vec<_> =
            counters.map(|counter| CounterWrite { counter, change: Change::Remove }).collect();
        if !self.write_counters(place, view, &removals).await? {
            return Ok(false);
        }
        if view.record.definition.partitioned && view.record.state == State::Deleted {
            return self
                .write_at(place, &Write { registry: Registry::Remove, ..view.empty_write() })
                .await;
        }
        Ok(true)
    }
}
