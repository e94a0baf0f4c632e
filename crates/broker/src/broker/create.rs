//! Creating sequences.

use super::{Broker, errors::check_not_moved};
use crate::{
    Advice, Cause, Definition, Period, Rules,
    decide::{
        View,
        floors::Floors,
        grant, record,
        step::{Depth, Place},
        succession,
    },
    error::{Error, Result},
    header::Names,
    record::{Doubt, Record, State},
    store::{Cell, CounterId, CounterWrite, Write},
};

/// On whose word a sequence is created.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CreateMode {
    /// The user's, that it is new.
    New,
    /// Nobody's: the store must show that it is new, or a hook must give its floor.
    Ensure,
    /// The user's, that it was lost. It is created in doubt.
    Lost,
}

impl Broker {
    /// Creates a sequence on the user's word that it is new, and the store if that is missing.
    pub async fn create_new(&self, definition: &Definition) -> Result<()> {
        let rules = Rules::new(definition)?;
        rules.check_new()?;
        if let Some(above) =
            definition.above.as_ref().filter(|_| rules.reset() == crate::Unit::Never)
        {
            above.resolve(&rules, Period::NONE, false)?;
        }
        self.set_up_if_missing().await?;
        if self.create(definition, CreateMode::New).await?.is_some() {
            let reason = format!("already exists in {}", self.store.url());
            return Err(Error::conflict(&definition.name, reason));
        }
        Ok(())
    }

    /// Accepts a sequence that has this definition, or had it before it was altered. Creates it
    /// only where absence proves that it is new, or above its floor hook's answer.
    pub async fn ensure(&self, definition: &Definition) -> Result<()> {
        let Some(view) = self.create(definition, CreateMode::Ensure).await? else { return Ok(()) };
        let wanted = Rules::new(definition)?.definition().clone();
        let (stored, original) = (view.record.definition, view.record.original);
        let folds_alike =
            wanted.folds_partitions().is_none_or(|folds| Some(folds) == stored.folds_partitions());
        if !folds_alike || !view.rules.has_had(&wanted, original.as_deref()) {
            let [stored, wanted] = [stored, wanted].map(|each| self.describe(&each));
            let reason = format!("is defined as `{stored}`, not as `{wanted}`");
            return Err(Error::conflict(&definition.name, reason));
        }
        Ok(())
    }

    /// Creates a sequence, or returns the one that is in its way.
    pub(super) async fn create(
        &self,
        definition: &Definition,
        mode: CreateMode,
    ) -> Result<Option<View>> {
        let rules = Rules::new(definition)?;
        let (name, mut rounds) = (&definition.name, self.rounds());
        loop {
            rounds.next().await?;
            // An existing sequence is accepted even while the ledger is down.
            let found = self.settle_record(name, Depth::Record).await?;
            found.as_ref().map(check_not_moved).transpose()?;
            if let Some(view) = found.filter(|view| view.record.is_in_service()) {
                return Ok(Some(view));
            }
            let tombstone = self.settle_record(name, Depth::LastWord).await?;
            if let Some(view) = &tombstone
                && (view.record.state == State::Live
                    || view.record.moved.is_some()
                    || !self.bury(view).await?)
            {
                continue;
            }
            // A name keeps its key, so that a floor is enough to keep its numbers apart.
            let mut wanted = rules.definition().clone();
            let kept = tombstone.as_ref().and_then(|old| old.record.definition.key.0);
            wanted.key.0 = wanted.key.0.filter(|_| mode == CreateMode::Lost).or(kept);
            let vacant = self.vacant(Record::new(wanted)).await?;
            let (view, floors) =
                self.first_record(vacant, definition, tombstone.as_ref(), mode).await?;
            let counters = floors.single.iter().map(|((partition, period), &value)| {
                let partition = partition.as_deref().map(Into::into);
                let id = CounterId { partition, period: *period, ..view.id.clone() };
                succession::first_counter(&view, id, value, &Cell::default())
            });
            if self.put_first(&view, tombstone.as_ref(), counters.collect()).await? {
                return self.settle_record(name, Depth::LastWord).await.map(|_| None);
            }
        }
    }

    /// A new record, as the store that has the last word would hold it.
    pub(super) async fn vacant(&self, record: Record) -> Result<View> {
        let id = CounterId::of(&record.definition.name);
        let mut view = View::new(&id, &self.last_word().read(&id).await?, record)?;
        if view.is_redis() && self.redis_header().await?.is_some() {
            let cause = format!(
                "it has a ledger, which a new sequence needs; {}",
                self.advise(Advice::PassLedger)
            );
            return Err(Error::setup(self.store.url(), cause));
        }
        self.check_can_keep(&view.record)?;
        view.record = record::placed(&view, view.record.clone());
        view.record.swept = view.rules.first_kept(view.current_period());
        Ok(View { cell: Cell::default(), ..view })
    }

    /// Refuses a scrambled sequence where its key could be lost, or none could be made.
    pub(super) fn check_can_keep(&self, record: &Record) -> Result<()> {
        if !record.definition.scrambled || record.state != State::Live {
            return Ok(());
        }
        if self.last_word().is_redis() {
            let advice = self.advise(Advice::PassLedger);
            let cause = format!(
                "a scrambled sequence needs a ledger or a SQL store, since Redis could lose its key; {advice}"
            );
            return Err(Error::setup(self.store.url(), cause));
        }
        Rules::new(&record.definition)?.check_printable()
    }

    async fn first_record(
        &self,
        mut view: View,
        definition: &Definition,
        tombstone: Option<&View>,
        mode: CreateMode,
    ) -> Result<(View, Floors)> {
        if mode != CreateMode::Lost {
            view.rules.check_new()?;
        }
        if let Some(tombstone) = tombstone {
            view.record = succession::successor(&view, tombstone)?;
        }
        let is_proven = mode == CreateMode::Ensure && self.proves_new(&view).await?;
        // It may be a lost sequence whose partitions did not fold, and whose hook answers for one
        // spelling at a time.
        let is_unchosen =
            view.record.definition.partitioned && definition.folds_partitions().is_none();
        let has_hook = self.hooks.contains_key(&definition.name);
        if mode == CreateMode::Ensure && !is_proven && has_hook && is_unchosen {
            view.record.definition = view.record.definition.fold_partitions(false);
            view.rules = Rules::new(&view.record.definition)?;
        }
        let mut floors = Floors::default();
        if let Some(above) = &definition.above {
            floors = Floors::above(&view, above, None, false)?;
            let current = view.current_period();
            view.record =
                Record { has_counter_floors: false, ..floors.stored_in(&view, (current, current)) };
            if mode == CreateMode::New && floors.only.is_none() {
                view.record = record::vouched(&view, view.record.clone(), (self.own_time)());
            }
        }
        if view.least_value() >= view.rules.limit(Period::NONE)
            && view.current_period() == Period::NONE
        {
            let reason =
                format!("has used IDs up to {}, so its maximum must be higher", view.least_value());
            return Err(Error::conflict(&definition.name, reason));
        }

        if definition.scrambled
            && mode != CreateMode::Lost
            && view.least_value() >= view.rules.limit(view.current_period())
        {
            let reason = "has used IDs that this definition could print again in the present period; \
                give it other text, or create it with its earlier options and then alter it";
            return Err(Error::conflict(&definition.name, reason));
        }

        view.record = match mode {
            // The name may have been created again after the tombstone, and that forgotten.
            CreateMode::New
                if tombstone.is_some()
                    && definition.above.is_none()
                    && !view.is_redis()
                    && !self.proves_new(&view).await? =>
            {
                record::doubted(&view, Cause::Unproven)
            }
            CreateMode::New => view.record,
            CreateMode::Lost => record::doubted(&view, Cause::KeysLost),
            CreateMode::Ensure => match (is_proven, has_hook) {
                (false, false) => return Err(self.needs_floor(&view, Cause::Unproven, None, None)),
                (false, true) => record::doubted(&view, Cause::Unproven),
                (true, true) if view.record.doubt.is_none() => {
                    // No client can hold a segment yet, so there is nobody to wait for.
                    let record = record::answered(&view, record::doubted(&view, Cause::Adopted), 0);
                    let doubt = record.doubt.clone().map(|d| Doubt { reports_due: Some(0), ..d });
                    Record { doubt, ..record }
                }
                (true, _) => view.record,
            },
        };
        Ok((view, floors))
    }

    /// Whether the store can show that the name of `view` is not in use.
    async fn proves_new(&self, view: &View) -> Result<bool> {
        if view.is_redis() {
            return Ok(false);
        }
        let proves = |header: &crate::header::SqlHeader| {
            header.proves_new(&view.id.sequence, view.timeline.as_ref())
        };
        let header = self.fresh_header().await?;
        if !proves(&header)
            && self.ledger.is_some()
            && header.names == Names::All
            && header.lost.is_empty()
            && header.imports.is_empty()
        {
            // The ledger has a new lineage, and Redis may be able to make up for it.
            let _alone = self.reviewing.lock().await;
            self.repair_ledger(None, Cause::NewLineage).await?;
            return Ok(proves(&self.required_header().await?));
        }
        Ok(proves(&header))
    }

    /// Writes a new sequence, with these counters, over its tombstone if it has one.
    /// Returns `false` if another client was first.
    pub(super) async fn put_first(
        &self,
        view: &View,
        tombstone: Option<&View>,
        counters: Vec<CounterWrite>,
    ) -> Result<bool> {
        // The mirror is claimed first. It can then keep the record's first epoch, since no fault
        // can come between without spoiling the claim.
        let mut mirror = None;
        if self.ledger.is_some() {
            self.name_ledger_in_redis(None).await?;
            let claim = self.store.claim(&view.id.sequence).await?;
            let front = self.store.read(&view.id).await?;
            let buried = front.record.as_ref().filter(|r| !r.is_in_service()).map(|r| r.revision);
            mirror = claim.or(buried).zip(Some(front));
        }
        let write = Write { counters, ..view.first_write(view.record.clone()) };
        let record = write.record.clone().expect("a first write has a record");
        let is_created = match tombstone {
            Some(old) => {
                self.write_at(Place::Ledger, &Write { revision: old.record.revision, ..write })
                    .await?
            }
            None => self.create_at(Place::Ledger, write).await?,
        };
        if let Some((revision, front)) = mirror.filter(|_| is_created) {
            let front = View::new(&view.id, &front, record.clone())?;
            let copy = grant::mirror(&front, false, &record, self.ledger_id().await?);
            let write = front.first_write(Record { primary_epoch: record.primary_epoch, ..copy });
            self.store.write(&Write { revision, ..write }).await?;
        }
        Ok(is_created)
    }
}
