//! One store, and the reads and writes that keep its records sound.

use std::sync::Arc;

use crate::{
    Cause, Result,
    decide::{
        View,
        counter::Put,
        record::{self, REPORT_WINDOW},
    },
    record::{Doubt, Record, State, fresh_token},
    retry::Rounds,
    store::{Change, CounterId, CounterWrite, Guard, Registry, Scan, Snapshot, Store, Write},
};

/// How many counters one write removes, so that Redis is never busy for long.
const REMOVALS: usize = 200;

/// The outcome of one look at a record.
pub(crate) enum Look {
    Sound(Box<View>),
    Absent,
    /// Something was written, by this client or another.
    Again,
}

pub(crate) struct Keeper {
    pub store: Arc<dyn Store>,
    /// For a ledger: the Redis that its clients check.
    pub front: Option<Arc<dyn Store>>,
}

impl Keeper {
    /// A sound view of a sequence for which this store has the last word. If its record is gone,
    /// `known` takes its place, in doubt.
    pub async fn view(&self, id: &CounterId, known: Option<&Record>) -> Result<Option<View>> {
        let mut rounds = Rounds::new(self.store.url());
        loop {
            rounds.next().await?;
            match self.mend(id, &self.store.read(id).await?, known).await? {
                Look::Sound(view) => return Ok(Some(*view)),
                Look::Absent => return Ok(None),
                Look::Again => {}
            }
        }
    }

    /// One round of [`Keeper::view`].
    pub async fn mend(
        &self,
        id: &CounterId,
        snapshot: &Snapshot,
        known: Option<&Record>,
    ) -> Result<Look> {
        let Some(record) = snapshot.record.clone() else {
            let Some(known) = known else { return Ok(Look::Absent) };
            let view = View::new(id, snapshot, Record { ledger: None, ..known.clone() })?;
            let cause = if view.server.is_some() { Cause::KeysLost } else { Cause::Rollback };
            self.create(&view, record::doubted(&view, cause)).await?;
            return Ok(Look::Again);
        };
        let view = View::new(id, snapshot, record)?;
        if let Some(record) = record::review(&view) {
            self.put_record(&view, record).await?;
        } else if record::needs_announcing(&view) {
            self.announce().await?;
            // The announcement may have been slow, so the wait counts from a later reading.
            let reports_due = Some(self.store.read(id).await?.now + REPORT_WINDOW);
            let doubt = view.record.doubt.clone().map(|doubt| Doubt { reports_due, ..doubt });
            self.put_record(&view, Record { doubt, ..view.record.clone() }).await?;
        } else {
            return Ok(Look::Sound(Box::new(view)));
        }
        Ok(Look::Again)
    }

    /// Makes running clients look at their counters.
    pub async fn announce(&self) -> Result<()> {
        self.store.announce().await?;
        match &self.front {
            Some(front) => front.announce().await,
            None => Ok(()),
        }
    }

    /// Writes a record where there is none.
    pub async fn create(&self, view: &View, record: Record) -> Result<bool> {
        self.create_with(view, record, Vec::new()).await
    }

    pub async fn create_with(
        &self,
        view: &View,
        record: Record,
        counters: Vec<CounterWrite>,
    ) -> Result<bool> {
        let Some(revision) = self.store.claim(&view.id.sequence).await? else { return Ok(false) };
        let write = record_write(view, record, true);
        self.store.write(&Write { revision, counters, ..write }).await
    }

    /// Replaces the record of `view`, unless it or the lineage has changed since.
    pub async fn put_record(&self, view: &View, record: Record) -> Result<bool> {
        self.put_record_with(view, record, Vec::new()).await
    }

    pub async fn put_record_with(
        &self,
        view: &View,
        record: Record,
        counters: Vec<CounterWrite>,
    ) -> Result<bool> {
        if let Some(doubt) = record.doubt.as_ref().filter(|_| record.era != view.record.era) {
            tracing::warn!(
                store = self.store.url(),
                sequence = &*view.id.sequence,
                "a floor is needed: {}",
                doubt.cause
            );
        }
        // Behind a ledger, a guard that is absent proves nothing anyway.
        let is_mirror = record.ledger.is_some_and(|link| link.mirrors.is_some());
        let distrusts =
            record.era != view.record.era || (is_mirror && record.life != view.record.life);
        self.store.write(&Write { counters, ..record_write(view, record, distrusts) }).await
    }

    /// Replaces the counter of `view`, unless its guard, record or lineage has changed since.
    pub async fn put_counter(&self, view: &View, put: &Put) -> Result<bool> {
        let change = Change::Put {
            revision: view.cell.guard.as_ref().map_or(0, |guard| guard.revision),
            guard: Guard { revision: fresh_token(), ..put.guard.clone() },
            value: put.value,
        };
        let counters = vec![CounterWrite { counter: view.id.clone(), change }];
        self.store.write(&Write { counters, ..empty_write(view) }).await
    }

    /// All counters of the sequence. If some were lost, it is put in doubt instead.
    pub async fn scan(&self, view: &View) -> Result<Option<Scan>> {
        let scan = self.store.scan(&view.id.sequence, view.record.definition.partitioned).await?;
        if !scan.whole && view.record.state != State::Deleted {
            self.put_record(view, record::doubted(view, Cause::KeysLost)).await?;
            return Ok(None);
        }
        Ok(Some(scan))
    }

    /// Removes the counters that `doomed` picks, for as long as the record stays as in `view`.
    pub async fn remove(&self, view: &View, doomed: impl Fn(&CounterId) -> bool) -> Result<bool> {
        let partitioned = view.record.definition.partitioned;
        let scan = self.store.scan(&view.id.sequence, partitioned).await?;
        let counters = scan.cells.into_iter().map(|(counter, _)| counter).filter(doomed);
        let removals: Vec<_> =
            counters.map(|counter| CounterWrite { counter, change: Change::Remove }).collect();
        for counters in removals.chunks(REMOVALS) {
            if !self
                .store
                .write(&Write { counters: counters.to_vec(), ..empty_write(view) })
                .await?
            {
                return Ok(false);
            }
        }
        if partitioned && view.record.state == State::Deleted {
            return self
                .store
                .write(&Write { registry: Registry::Remove, ..empty_write(view) })
                .await;
        }
        Ok(true)
    }
}

fn empty_write(view: &View) -> Write {
    Write {
        sequence: view.id.sequence.to_string(),
        lineage: view.lineage(),
        revision: view.record.revision,
        record: None,
        registry: Registry::Keep,
        counters: Vec::new(),
    }
}

/// Lost parts of the registry are made again only by a write that `distrusts` every guard. Any
/// other would make the partitions that they held look new.
fn record_write(view: &View, record: Record, distrusts: bool) -> Write {
    let make = distrusts && record.definition.partitioned && record.state != State::Deleted;
    Write {
        record: Some(Record { revision: fresh_token(), ..record }),
        registry: if make { Registry::Make } else { Registry::Keep },
        ..empty_write(view)
    }
}
