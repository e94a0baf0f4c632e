//! Creating, altering and deleting sequences, and removing the counters of closed periods.

use super::Broker;
use crate::{
    Alteration, CachedRecord, Cause, Counter, Definition, Period, Rules,
    decide::{View, handover, record},
    error::{Error, Result},
    keeper::Keeper,
    record::{Disk, Doubt, Record, State, StoredFloor},
    store::CounterId,
};

/// How long before a period begins a client may lease from it, in milliseconds.
pub const LEAD: crate::Millis = 5000;

/// On whose word a sequence is created.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Warrant {
    /// The user's, that it is new.
    User,
    /// Nobody's: the store must show that it is new, or a hook must give its floor.
    Proof,
    /// The user's, that it was lost. It is created in doubt.
    Lost,
}

impl Broker {
    /// Creates a sequence on the user's word that it is new.
    pub async fn create_new(&self, definition: &Definition) -> Result<()> {
        if self.create(definition, Warrant::User).await?.is_some() {
            let reason = format!("already exists in {}", self.store().url());
            return Err(Error::conflict(&definition.name, reason));
        }
        Ok(())
    }

    /// Accepts a sequence that has this definition, or had it before it was altered. Creates it
    /// only where absence proves that it is new, or above its floor hook's answer.
    pub async fn ensure(&self, definition: &Definition) -> Result<()> {
        let Some(view) = self.create(definition, Warrant::Proof).await? else { return Ok(()) };
        let wanted = Rules::new(definition)?.definition().clone();
        let stored = Definition { narrower: wanted.narrower.clone(), ..view.record.definition };
        if wanted != stored && Some(&wanted) != view.record.original.as_deref() {
            let [stored, wanted] =
                [stored, wanted].map(|each| format!("{}{}", each.name, each.options()));
            let reason = format!("is defined as `{stored}`, not as `{wanted}`");
            return Err(Error::conflict(&definition.name, reason));
        }
        Ok(())
    }

    /// Creates a sequence, or returns the one that is in its way.
    pub(super) async fn create(
        &self,
        definition: &Definition,
        warrant: Warrant,
    ) -> Result<Option<View>> {
        let rules = Rules::new(definition)?;
        let (id, keeper, mut rounds) =
            (CounterId::of(&definition.name), self.authority(), self.rounds());
        loop {
            rounds.next().await?;
            // An existing sequence is accepted even while the ledger is down.
            if let Some(view) = self.live(&id, None).await? {
                return Ok(Some(view));
            }
            let tombstone = match self.original(&id).await? {
                Some(view) if view.record.state == State::Live => continue,
                Some(view) if !self.bury(&view).await? => continue,
                view => view,
            };
            let snapshot = keeper.store.read(&id).await?;
            let view = View::new(&id, &snapshot, Record::new(rules.definition().clone()))?;
            let record = self.first_record(&view, definition, tombstone.as_ref(), warrant)?;
            let created = match &tombstone {
                Some(tombstone) => keeper.put_record(tombstone, record).await?,
                None => keeper.create(&view, record).await?,
            };
            if created {
                return self.finish_creating(definition).await.map(|()| None);
            }
        }
    }

    fn first_record(
        &self,
        view: &View,
        definition: &Definition,
        tombstone: Option<&View>,
        warrant: Warrant,
    ) -> Result<Record> {
        let mut record = record::in_new_life(view, view.record.clone());
        if let Some(tombstone) = tombstone {
            record = handover::successor(record, &tombstone.record, view);
        }
        let period = view.current_period();
        record.swept = period.previous();
        if let Some(above) = &definition.above {
            let floor = above.resolve(&view.rules, period)?;
            if let Some(above) = floor.serial.filter(|_| floor.partition.is_none()) {
                record.raise_floor(StoredFloor { above, through: floor.period }, period);
            }
            if let Some(doubt) = record.doubt.as_mut().filter(|_| floor.partition.is_none()) {
                doubt.vouched = warrant == Warrant::User;
            }
        }
        let view = View { record, id: CounterId { period, ..view.id.clone() }, ..view.clone() };
        if view.origin() >= view.rules.limit(period) && period == Period::NONE {
            let reason =
                format!("has used IDs up to {}, so its maximum must be higher", view.origin());
            return Err(Error::conflict(&definition.name, reason));
        }

        let can_forget = view.server.is_some();
        match (warrant, self.hooks.contains_key(&definition.name)) {
            (Warrant::User, _) => Ok(view.record),
            (Warrant::Lost, _) => Ok(record::doubted(&view, Cause::KeysLost)),
            (Warrant::Proof, true) if can_forget => Ok(record::doubted(&view, Cause::Unproven)),
            (Warrant::Proof, false) if can_forget => {
                Err(self.needs_floor(&view, Cause::Unproven, None, None))
            }
            (Warrant::Proof, true) if view.record.doubt.is_none() => {
                // No client can hold a segment yet, so there is nobody to wait for.
                let record = record::doubted(&view, Cause::Adopted);
                let doubt =
                    record.doubt.clone().map(|doubt| Doubt { reports_due: Some(0), ..doubt });
                Ok(Record { doubt, ..record })
            }
            (Warrant::Proof, _) => Ok(view.record),
        }
    }

    /// Copies a new sequence to Redis, and applies a floor that is for one partition only.
    async fn finish_creating(&self, definition: &Definition) -> Result<()> {
        let Some(view) = self.original(&CounterId::of(&definition.name)).await? else {
            return Ok(());
        };
        if let Some(above) = &definition.above
            && above.resolve(&view.rules, view.current_period())?.partition.is_some()
        {
            self.raise(&definition.name, None, above).await?;
        }
        Ok(())
    }

    /// Makes room in a sequence, and returns its new definition.
    pub async fn alter(&self, name: &str, alteration: Alteration) -> Result<Definition> {
        let altered = self.amend(name, |view| {
            if view.record.annex.is_some() {
                return Err(Error::conflict(name, "belongs to a pool; load more codes instead"));
            }
            let soon = view.rules.period(view.now + LEAD).max(view.current_period());
            let next = match soon {
                Period::NONE => Period::NONE,
                _ => view.rules.period(view.rules.calendar().end(soon)),
            };
            let mut record = view.record.clone();
            record.original.get_or_insert_with(|| Box::new(record.definition.clone()));
            record.definition = view.rules.altered(alteration, next)?;
            Ok(record)
        });
        Ok(altered.await?.definition)
    }

    /// Deletes a sequence. A small tombstone stays, so that its IDs do not return.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.amend(name, |view| Ok(Record { state: State::Deleting, ..view.record.clone() }))
            .await?;
        let (id, mut rounds) = (CounterId::of(name), self.rounds());
        loop {
            rounds.next().await?;
            match self.original(&id).await? {
                Some(view) if view.record.state != State::Live && !self.bury(&view).await? => {}
                _ => return Ok(()),
            }
        }
    }

    /// One step of a deletion. Returns `true` once only the tombstone is left.
    async fn bury(&self, view: &View) -> Result<bool> {
        let keeper = self.authority();
        if view.record.state == State::Deleting {
            if let Some(scan) = keeper.scan(view).await? {
                keeper.put_record(view, handover::tombstone(view, &scan)).await?;
            }
            return Ok(false);
        }
        if self.ledger.is_some()
            && let Some(mirror) = self.view(&view.id, None).await?
            && mirror.record.state == State::Deleted
        {
            self.store.remove(&mirror, |_| true).await?;
        }
        keeper.remove(view, |_| true).await
    }

    /// Changes a live sequence's record for good, and tells running clients.
    pub(super) async fn amend(
        &self,
        name: &str,
        change: impl Fn(&View) -> Result<Record>,
    ) -> Result<Record> {
        self.find(name).await?;
        let (id, keeper, mut rounds) = (CounterId::of(name), self.authority(), self.rounds());
        loop {
            rounds.next().await?;
            let view = self.original(&id).await?.filter(|view| view.record.state == State::Live);
            let view = view.ok_or_else(|| self.not_found(name, None))?;
            let record = change(&view)?;
            if keeper.put_record(&view, record.clone()).await? {
                self.publish(&view).await?;
                return Ok(record);
            }
        }
    }

    /// Makes a change to the sequence of `view` durable, and known to Redis and to clients.
    pub(super) async fn publish(&self, view: &View) -> Result<()> {
        if view.record.disk != Disk::Ignored {
            self.store().sync(&view.id.sequence).await?;
        }
        self.original(&CounterId::of(&view.id.sequence)).await?;
        self.authority().announce().await
    }

    /// Closes the periods before `keep` for good, and removes their counters. Of all the clients
    /// that call this, one does the work.
    pub async fn sweep(&self, counter: &Counter, keep: Period) -> Result<()> {
        let Some(view) = self.live(counter.id(), None).await? else { return Ok(()) };
        if CachedRecord::of(&view).needs_sweep(keep)
            && sweep(&self.store, &view, keep).await?
            && let Some(ledger) = &self.ledger
            && let Some(source) = ledger.view(counter.id(), None).await?
        {
            sweep(ledger, &source, keep).await?;
        }
        Ok(())
    }
}

/// The record is written first, so that a removed counter is never taken for a new one.
async fn sweep(keeper: &Keeper, view: &View, keep: Period) -> Result<bool> {
    let open_from = view.record.open_from.max(keep.first(view.rules.printed()));
    let record = Record { open_from, swept: keep, ..view.record.clone() };
    if !keeper.put_record(view, record).await? {
        return Ok(false);
    }
    let snapshot = keeper.store.read(&view.id).await?;
    if let Some(record) = snapshot.record.clone().filter(|record| record.swept >= keep) {
        keeper.remove(&View::new(&view.id, &snapshot, record)?, |id| id.period < keep).await?;
    }
    Ok(true)
}
