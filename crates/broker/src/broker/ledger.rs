//! Keeping the record in Redis a true copy of the ledger's, and giving a sequence its ledger.

use super::Broker;
use crate::{
    decide::{View, grant, handover},
    error::{Error, Result},
    keeper::{Keeper, Look},
    record::{Disk, LedgerLink, Record, State},
    store::{CounterId, Snapshot, Token},
};

impl Broker {
    /// What tells this client's ledger from any other; 0 if it has none.
    pub(super) async fn ledger_identity(&self) -> Result<Token> {
        let Some(ledger) = self.ledger() else { return Ok(0) };
        if let Some(&identity) = self.ledger_identity.get() {
            return Ok(identity);
        }
        let identity = ledger.identity().await?;
        Ok(*self.ledger_identity.get_or_init(|| identity))
    }

    /// This client's ledger, if it is the one that `record` names.
    pub(super) async fn ledger_of(&self, record: Option<&Record>) -> Result<&Keeper> {
        let name = record.map_or("", |record| &record.definition.name);
        let Some(ledger) = &self.ledger else {
            let cause = format!(
                "sequence \"{name}\" has a ledger, which this needs; pass --ledger URL, or call .ledger(url)"
            );
            return Err(Error::setup(self.store().url(), cause));
        };
        let identity = self.ledger_identity().await?;
        if record.and_then(|record| record.ledger).is_some_and(|link| link.identity != identity) {
            let cause = format!(
                "sequence \"{name}\" has a different ledger. Use that one; if it is lost for good, \
                 delete the Redis keys {}:{{{name}}}:* and run `idlease recover` with this one",
                self.prefix
            );
            return Err(Error::setup(ledger.store.url(), cause));
        }
        Ok(ledger)
    }

    /// One round of [`Broker::view`] for a sequence that has a ledger, or would have.
    pub(super) async fn mend_mirror(
        &self,
        id: &CounterId,
        snapshot: &Snapshot,
        known: Option<&Record>,
    ) -> Result<Look> {
        if let Some(record) = snapshot.record.clone() {
            if self.ledger_identity.get().is_some() {
                self.ledger_of(Some(&record)).await?;
            }
            let view = View::new(id, snapshot, record)?;
            // A tombstone may be out of date, so whoever can asks the ledger.
            let is_live = view.record.state == State::Live;
            if !is_live && self.ledger.is_none() {
                return Ok(Look::Sound(Box::new(view)));
            }
            if is_live && grant::is_intact(&view) {
                let lineage = view.server.as_ref().map(|server| server.lineage.clone());
                if lineage == view.record.lineage {
                    return Ok(Look::Sound(Box::new(view)));
                }
                self.store.put_record(&view, Record { lineage, ..view.record.clone() }).await?;
                return Ok(Look::Again);
            }
        }
        let known = snapshot.record.as_ref().or(known);
        let Some(source) = self.ledger_of(known).await?.view(id, known).await? else {
            return Ok(Look::Absent);
        };
        let present = snapshot.record.is_some();
        let view =
            View::new(id, snapshot, snapshot.record.clone().unwrap_or(source.record.clone()))?;
        if present && source.record.state != State::Live && is_copy(&view.record, &source.record) {
            return Ok(Look::Sound(Box::new(view)));
        }
        self.copy(&view, present, &source.record).await?;
        Ok(Look::Again)
    }

    /// The ledger's view of the same counter. If Redis holds an old copy of the record, that is
    /// renewed instead.
    pub(super) async fn consult(&self, view: &View) -> Result<Option<(&Keeper, View)>> {
        let ledger = self.ledger_of(Some(&view.record)).await?;
        let Some(source) = ledger.view(&view.id, Some(&view.record)).await? else {
            return Ok(None);
        };
        if is_copy(&view.record, &source.record) {
            return Ok(Some((ledger, source)));
        }
        self.copy(view, true, &source.record).await?;
        Ok(None)
    }

    /// The sequence in the store that has the last word, with Redis up to date.
    pub(super) async fn original(&self, id: &CounterId) -> Result<Option<View>> {
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            match self.view(id, None).await? {
                Some(view) if view.record.ledger.is_some() => {
                    if let Some((_, source)) = self.consult(&view).await? {
                        return Ok(Some(source));
                    }
                }
                view => return Ok(view),
            }
        }
    }

    async fn copy(&self, view: &View, present: bool, source: &Record) -> Result<bool> {
        let record = grant::mirror(view, present, source, self.ledger_identity().await?);
        if present {
            self.store.put_record(view, record).await
        } else {
            self.store.create(view, record).await
        }
    }

    /// One round of giving a ledger to a sequence that has had none. Its record first names the
    /// ledger, which stops all raising of ceilings; then one transaction copies the ceilings.
    pub(super) async fn move_to(
        &self,
        ledger: &Keeper,
        id: &CounterId,
        snapshot: &Snapshot,
    ) -> Result<Look> {
        let Look::Sound(view) = self.store.mend(id, snapshot, None).await? else {
            return Ok(Look::Again);
        };
        self.ledger_of(Some(&view.record)).await?;
        let held = ledger.view(id, None).await?;
        let is_live = |view: &View| view.record.state == State::Live;
        if held
            .as_ref()
            .is_some_and(|held| is_live(held) && is_live(&view) && !held.rules.is_like(&view.rules))
        {
            let reason = format!("has another definition in the ledger {}", ledger.store.url());
            return Err(Error::conflict(&id.sequence, reason));
        }
        if view.record.ledger.is_none() {
            let ledger =
                Some(LedgerLink { identity: self.ledger_identity().await?, mirrors: None });
            self.store.put_record(&view, Record { ledger, ..view.record.clone() }).await?;
            return Ok(Look::Again);
        }
        if view.record.disk != Disk::Ignored {
            self.store().sync(&id.sequence).await?;
        }

        let Some(scan) = self.store.scan(&view).await? else { return Ok(Look::Again) };
        let after = self.store().read(id).await?;
        if after.server.map(|server| server.lineage.replication) != view.lineage()
            || after.record.as_ref() != Some(&view.record)
        {
            return Ok(Look::Again);
        }
        let moved = match &held {
            None => {
                let (record, counters) = handover::to_ledger((&view, &scan), None);
                ledger
                    .create_with(&View { server: None, ..*view.clone() }, record, counters)
                    .await?
            }
            Some(held) => {
                let books = ledger.store.scan(&id.sequence, true).await?;
                let (record, counters) = handover::to_ledger((&view, &scan), Some((held, &books)));
                (record == held.record && counters.is_empty())
                    || ledger.put_record_with(held, record, counters).await?
            }
        };
        if moved && let Some(source) = ledger.view(id, None).await? {
            self.copy(&view, true, &source.record).await?;
        }
        Ok(Look::Again)
    }
}

fn is_copy(mirror: &Record, source: &Record) -> bool {
    mirror.ledger.is_some_and(|link| link.mirrors == Some(source.revision))
}
