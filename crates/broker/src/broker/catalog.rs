//! Deleting sequences, and the way in which any record is changed.

use super::{Broker, errors::check_not_moved};
use crate::{
    Cause, Rules,
    decide::{
        View, record,
        step::{Depth, Goal, Place},
        succession,
    },
    error::Result,
    record::{Disk, Record, State},
    store::{CounterId, Scan, Store},
};

impl Broker {
    /// Deletes a sequence. A small tombstone stays, so that its IDs do not return.
    pub async fn delete(&self, name: &str) -> Result<()> {
        crate::check_name(name)?;
        // What is left of one that has moved is what keeps its name from being used here.
        self.peek(&CounterId::of(name)).await?.as_ref().map(check_not_moved).transpose()?;
        // The tombstone is made from the ledger's counters, and those in Redis are then removed.
        if self.ledger.is_some() && self.is_ledger_behind(name).await? {
            self.repair_ledger(None, Cause::Rollback).await?;
        }
        self.amend(name, |view| Ok(Record { state: State::Deleting, ..view.record.clone() }))
            .await?;
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            match self.settle_record(name, Depth::LastWord).await? {
                Some(view) if view.record.state != State::Live && !self.bury(&view).await? => {}
                _ => return Ok(()),
            }
        }
    }

    /// One step in clearing a sequence that is out of service away. Returns `true` once only its
    /// record is left.
    pub(super) async fn bury(&self, view: &View) -> Result<bool> {
        if view.record.state == State::Deleting {
            if !self.fence(view).await? {
                return Ok(false);
            }
            let scan = self.scan(view).await?;
            let record = match scan.whole {
                true => succession::tombstone(view, &scan),
                false => record::doubted(view, Cause::KeysLost),
            };
            self.write_at(Place::Ledger, &view.record_write(record)).await?;
            return Ok(false);
        }
        // A tombstone that came from Redis may lack what was granted while it was being copied.
        if view.record.state == State::Deleted && !view.is_redis() {
            let scan = self.scan(view).await?;
            let floor = succession::tombstone(view, &scan).floor;
            // No floor covers a counter that an earlier, dated definition has left behind.
            if succession::has_outlived(view, &scan) && floor != view.record.floor {
                let write = view.record_write(Record { floor, ..view.record.clone() });
                return self.write_at(Place::Ledger, &write).await.map(|_| false);
            }
        }
        self.clear_mirror(&view.id.sequence).await?;
        self.remove(Place::Ledger, view, |_| true).await
    }

    /// Removes what a Redis in front of a ledger has left of a sequence that is out of service.
    pub(super) async fn clear_mirror(&self, name: &str) -> Result<()> {
        if self.ledger.is_some()
            && let Some(mirror) = self.settle_record(name, Depth::Record).await?
            && !mirror.record.is_in_service()
        {
            self.remove(Place::Store, &mirror, |_| true).await?;
        }
        Ok(())
    }

    /// All counters of a sequence, from the store that `view` was read from.
    pub(super) async fn scan(&self, view: &View) -> Result<Scan> {
        self.store_of(view).scan(&view.id.sequence, view.record.definition.partitioned).await
    }

    /// The store that `view` was read from.
    pub(super) fn store_of(&self, view: &View) -> &dyn Store {
        if view.is_redis() { self.store() } else { self.last_word() }
    }

    /// Changes the record of a sequence in service for good, and tells running clients.
    pub(super) async fn amend(
        &self,
        name: &str,
        change: impl Fn(&View) -> Result<Record>,
    ) -> Result<View> {
        self.find(name).await?;
        self.settle_record(name, Depth::LastWord).await?;
        let change = |view: &View| change(&self.in_service(name, Some(view.clone()))?).map(Some);
        let view = self.change_record_alone(name, change).await?;
        self.announce().await?;
        view.ok_or_else(|| self.not_found(name, None))
    }

    /// Changes a record durably, unless there is none or `change` gives none, and brings its mirror
    /// up to date. Returns it as it was written.
    pub(super) async fn change_record_alone(
        &self,
        name: &str,
        change: impl Fn(&View) -> Result<Option<Record>>,
    ) -> Result<Option<View>> {
        let (id, mut rounds) = (CounterId::of(name), self.rounds());
        let settle =
            || self.settle_alone(&id, None, Goal { depth: Depth::LastWord, ..Goal::default() });
        loop {
            rounds.next().await?;
            let Some(view) = settle().await.0? else { return Ok(None) };
            let Some(record) = change(&view)?.filter(|record| *record != view.record) else {
                return Ok(Some(view));
            };
            let write = view.record_write(record);
            if self.write_at(Place::Ledger, &write).await? {
                self.make_durable(&view).await?;
                settle().await.0?;
                let record = write.record.expect("it was a record that was written");
                return Ok(Some(View { rules: Rules::new(&record.definition)?, record, ..view }));
            }
        }
    }

    /// Waits until what was written to a lone Redis is on disk, if a restart would believe that.
    pub(super) async fn make_durable(&self, view: &View) -> Result<()> {
        match view.record.disk {
            Disk::Ignored => Ok(()),
            Disk::Trusted | Disk::Replicated => self.store.sync(&view.id.sequence).await,
        }
    }
}
