//! The rows of the table that are about records.

use super::{Machine, Sound, doubt};
use crate::{
    Cause,
    decide::{
        View, grant, merge, record,
        step::{Event, Facts, Need, Place, Refusal, Role, Step},
    },
    header::{Names, SqlHeader},
    record::{LedgerLink, Record, State},
    store::Snapshot,
    token::LedgerId,
};

impl Machine<'_> {
    pub(super) fn record(&self) -> Sound<View> {
        let Facts { store, cached, .. } = self.facts;
        let view = match self.role {
            Role::Sql | Role::LoneRedis => self.own_record(Place::Store, store, cached.as_ref())?,
            Role::JoiningLedger => Some(self.join_ledger()?),
            Role::RedisWithLedger => self.mirror()?,
        };
        view.ok_or(Step::Done(None))
    }

    /// The record in a store that has the last word.
    fn own_record(
        &self,
        place: Place,
        snapshot: &Snapshot,
        remembered: Option<&Record>,
    ) -> Sound<Option<View>> {
        let Some(view) = View::of(&self.facts.id, snapshot)? else {
            let Some(record) = remembered else { return Ok(None) };
            let view =
                View::new(&self.facts.id, snapshot, Record { ledger: None, ..record.clone() })?;
            let cause = if view.is_redis() { Cause::KeysLost } else { Cause::Rollback };
            let write = view.first_write(record::doubted(&view, cause));
            return Err(Step::Create(place, Box::new(write), Event::Doubted(cause)));
        };
        match record::review(&view, self.header_for(&view)?) {
            Some(Ok(record)) => return Err(Step::write(place, view.record_write(record))),
            Some(Err(cause)) => return Err(doubt(place, &view, cause)),
            None => {}
        }
        if !record::needs_announcing(&view) {
            Ok(Some(view))
        } else if self.notes.announced == Some(view.record.floor_epoch) {
            Err(Step::write(place, view.record_write(record::announced(&view))))
        } else {
            Err(Step::Announce(view.record.floor_epoch))
        }
    }

    /// The header, where it must stand in for the record's lineage.
    fn header_for(&self, view: &View) -> Sound<Option<&SqlHeader>> {
        match (&self.facts.header, view.timeline.is_some() && view.record.lineage.is_none()) {
            (None, true) => Err(Step::Read(Need::Header)),
            (header, _) => Ok(header.as_ref()),
        }
    }

    /// It always ends in a step: the last one makes the record a mirror.
    fn join_ledger(&self) -> Sound<View> {
        let view = self.own_record(Place::Store, &self.facts.store, None)?;
        let view = view.expect("only a record that exists joins a ledger");
        let ledger = self.ledger()?;
        let in_ledger = self.own_record(Place::Ledger, ledger, None)?;
        let link = Some(LedgerLink { identity: self.ledger_id(), mirrors: None });
        if in_ledger.as_ref().is_some_and(|held| !merge::can_join(&view, held)) {
            return Err(Step::Refuse(Refusal::OtherDefinitionInLedger));
        }
        if view.record.ledger != link {
            let record = Record { ledger: link, ..view.record.clone() };
            return Err(Step::write(Place::Store, view.record_write(record)));
        }
        if let Some(in_ledger) = in_ledger.as_ref().filter(|_| self.has_merged(&view)) {
            return Err(self.copy(Some(&view), in_ledger)?);
        }
        let scans = self.facts.scans.as_ref().ok_or(Step::Read(Need::Scans))?;
        if !scans.0.whole && view.record.state != State::Deleted {
            return Err(doubt(Place::Store, &view, Cause::KeysLost));
        }
        let merged = merge::lone_redis(&view, in_ledger.as_ref(), scans)?;
        Err(merged.into_step(
            &view,
            ledger,
            in_ledger.as_ref(),
            Event::Joined(view.record.revision),
        )?)
    }

    /// The record in Redis, as a true copy of the ledger's.
    fn mirror(&self) -> Sound<Option<View>> {
        let in_redis = View::of(&self.facts.id, &self.facts.store)?;
        if let Some(view) = in_redis.as_ref().filter(|_| !self.names_other_ledger()) {
            // A tombstone may be out of date, so a client that has the ledger asks it.
            if !view.record.is_in_service() && !self.facts.has_ledger {
                return Ok(in_redis);
            }
            if view.record.is_in_service() && grant::is_intact(view) {
                let stamped = record::stamped(view, view.record.clone());
                if stamped != view.record {
                    return Err(Step::write(Place::Store, view.record_write(stamped)));
                }
                return Ok(in_redis);
            }
        }
        let Some(in_ledger) = self.ledger_record(in_redis.as_ref())? else { return Ok(None) };
        match &in_redis {
            Some(view) if !in_ledger.record.is_in_service() && self.mirrors(view, &in_ledger) => {
                Ok(in_redis)
            }
            _ => Err(self.copy(in_redis.as_ref(), &in_ledger)?),
        }
    }

    /// The ledger's record, once `in_redis` mirrors it.
    pub(super) fn last_word(&self, in_redis: &View) -> Sound<View> {
        let in_ledger =
            self.ledger_record(Some(in_redis))?.expect("a mirror puts a lost record back");
        if self.mirrors(in_redis, &in_ledger) {
            Ok(in_ledger)
        } else {
            Err(self.copy(Some(in_redis), &in_ledger)?)
        }
    }

    fn ledger_record(&self, in_redis: Option<&View>) -> Sound<Option<View>> {
        let ledger = self.ledger()?;
        let in_ledger = View::of(&self.facts.id, ledger)?;
        // A ledger that replaces another is known to lack what that one had.
        let suspicion = self.names_other_ledger().then_some(Cause::Rollback);
        let suspicion =
            suspicion.or(self.goal.suspects_ledger).filter(|_| self.notes.merged.is_none());
        // A ledger that a repair has left in service has outlived the tombstone in Redis.
        let is_ahead = |in_redis: &View, held: &View| {
            merge::is_ahead(in_redis, held)
                && !(in_redis.record.state == State::Deleted && self.has_merged(in_redis))
        };
        match (in_redis, &in_ledger, suspicion) {
            (Some(in_redis), in_ledger, _)
                if in_ledger.as_ref().is_none_or(|held| is_ahead(in_redis, held)) =>
            {
                let believes_redis = self.may_bring_back(in_redis, in_ledger.as_ref())?;
                return Err(self.repair(in_redis, Cause::Rollback, believes_redis)?);
            }
            (Some(in_redis), Some(in_ledger), _) => {
                let review = record::review(in_ledger, self.header_for(in_ledger)?);
                if let Some(cause) = suspicion.or(review.and_then(Result::err)) {
                    return Err(self.repair(in_redis, cause, true)?);
                }
            }
            (None, Some(in_ledger), Some(cause)) if in_ledger.record.state != State::Deleted => {
                let write = in_ledger.record_write(record::doubted(in_ledger, cause));
                let event = Event::Repaired {
                    cause,
                    revision: in_ledger.record.revision,
                    is_believed: false,
                    stopped_by: Some(cause),
                };
                return Err(Step::Write(Place::Ledger, Box::new(write), event));
            }
            _ => {}
        }
        self.own_record(Place::Ledger, ledger, self.facts.cached.as_ref())
    }

    /// Whether a sequence that the ledger lacks may run on Redis's word. It may not once the ledger
    /// was stopped for a loss: the leases that it lacks may have gone through another Redis.
    fn may_bring_back(&self, in_redis: &View, in_ledger: Option<&View>) -> Sound<bool> {
        let held = in_ledger.map(|view| &view.record);
        if held.is_some_and(|held| held.id == in_redis.record.id) {
            return Ok(true);
        }
        let header = self.facts.header.as_ref().ok_or(Step::Read(Need::Header))?;
        let doubt = held.and_then(|held| held.doubt.as_ref());
        Ok(header.names != Names::Some && !doubt.is_some_and(|doubt| doubt.cause.is_known_loss()))
    }

    /// Gives a ledger that went back what Redis has. Unless `believes_redis`, Redis has been seen
    /// to be behind as well.
    pub(super) fn repair(
        &self,
        in_redis: &View,
        cause: Cause,
        believes_redis: bool,
    ) -> Sound<Step> {
        let ledger = self.ledger()?;
        // A grant that the ledger has forgotten may still be on its way to Redis. If it arrived
        // after the counters were read, the ledger would never hear of it.
        if !self.notes.is_fenced && grant::is_intact(in_redis) {
            let write = in_redis.record_write(in_redis.record.clone());
            return Ok(Step::Write(Place::Store, Box::new(write), Event::Fenced));
        }
        let in_ledger = View::of(&self.facts.id, ledger)?;
        let scans = self.facts.scans.as_ref().ok_or(Step::Read(Need::Scans))?;
        let basis = in_ledger
            .clone()
            .map_or_else(|| View::new(&in_redis.id, ledger, in_redis.record.clone()), Ok)?;
        let in_ledger = in_ledger.as_ref();
        let merged = merge::mirror(
            in_redis,
            (&basis, in_ledger.is_some()),
            scans,
            cause,
            believes_redis,
            self.facts.own_time,
        );
        let event = Event::Repaired {
            cause,
            revision: in_redis.record.revision,
            is_believed: believes_redis && grant::is_intact(in_redis),
            stopped_by: merged.stopped_by,
        };
        Ok(merged.into_step(in_redis, ledger, in_ledger, event)?)
    }

    fn copy(&self, in_redis: Option<&View>, in_ledger: &View) -> Sound<Step> {
        let vacant = View::new(&self.facts.id, &self.facts.store, in_ledger.record.clone())?;
        let view = in_redis.unwrap_or(&vacant);
        let record = grant::mirror(view, in_redis.is_some(), &in_ledger.record, self.ledger_id());
        Ok(match in_redis {
            Some(view) if grant::is_intact(view) => {
                Step::write(Place::Store, view.record_write(record))
            }
            Some(view) => Step::Write(
                Place::Store,
                Box::new(view.record_write(record)),
                Event::MirroredAfterLoss,
            ),
            None => Step::Create(
                Place::Store,
                Box::new(view.first_write(record)),
                Event::MirroredAfterLoss,
            ),
        })
    }

    /// The ledger's snapshot, if this client has the right ledger.
    fn ledger(&self) -> Sound<&Snapshot> {
        if !self.facts.has_ledger {
            return Err(Step::Refuse(Refusal::NoLedger));
        }
        if self.names_other_ledger() && !self.goal.replaces_ledger {
            return Err(Step::Refuse(Refusal::OtherLedger));
        }
        self.facts.ledger.as_ref().ok_or(Step::Read(Need::Ledger))
    }

    fn ledger_id(&self) -> LedgerId {
        self.facts.ledger_id.expect("the ledger was read")
    }

    fn names_other_ledger(&self) -> bool {
        let record = self.facts.store.record.as_ref().or(self.facts.cached.as_ref());
        let both = record.and_then(|record| record.ledger).zip(self.facts.ledger_id);
        both.is_some_and(|(link, own)| link.identity != own)
    }

    fn mirrors(&self, in_redis: &View, in_ledger: &View) -> bool {
        let link =
            LedgerLink { identity: self.ledger_id(), mirrors: Some(in_ledger.record.revision) };
        in_redis.record.ledger == Some(link)
    }

    fn has_merged(&self, in_redis: &View) -> bool {
        self.notes.merged == Some(in_redis.record.revision)
    }
}
