//! The rows of the table that are about records.

use super::{Machine, Sound, doubt};
use crate::{
    Cause,
    decide::{
        View, grant, merge, record,
        step::{Event, Facts, Need, Place, Refusal, Role, Step},
    },
    header::SqlHeader,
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
        let held = self.own_record(Place::Ledger, ledger, None)?;
        let link = Some(LedgerLink { identity: self.ledger_id(), mirrors: None });
        let are_live = |held: &View| [held, &view].iter().all(|v| v.record.state == State::Live);
        if held.as_ref().is_some_and(|held| are_live(held) && !held.rules.is_like(&view.rules)) {
            return Err(Step::Refuse(Refusal::OtherDefinitionInLedger));
        }
        if view.record.ledger != link {
            let record = Record { ledger: link, ..view.record.clone() };
            return Err(Step::write(Place::Store, view.record_write(record)));
        }
        if let Some(held) = held.as_ref().filter(|_| self.has_merged(&view)) {
            return Err(self.copy(Some(&view), held)?);
        }
        let scans = self.facts.scans.as_ref().ok_or(Step::Read(Need::Scans))?;
        if !scans.0.whole && view.record.state != State::Deleted {
            return Err(doubt(Place::Store, &view, Cause::KeysLost));
        }
        let merged = merge::lone_redis(&view, held.as_ref(), scans);
        Err(merged.into_step(&view, ledger, held.as_ref(), Event::Joined(view.record.revision))?)
    }

    /// The record in Redis, as a true copy of the ledger's.
    fn mirror(&self) -> Sound<Option<View>> {
        let front = View::of(&self.facts.id, &self.facts.store)?;
        if let Some(view) = front.as_ref().filter(|_| !self.names_other_ledger()) {
            // A tombstone may be out of date, so a client that has the ledger asks it.
            if !view.record.is_in_service() && !self.facts.has_ledger {
                return Ok(front);
            }
            if view.record.is_in_service() && grant::is_intact(view) {
                let stamped = record::stamped(view, view.record.clone());
                if stamped != view.record {
                    return Err(Step::write(Place::Store, view.record_write(stamped)));
                }
                return Ok(front);
            }
        }
        let Some(source) = self.ledger_record(front.as_ref())? else { return Ok(None) };
        match &front {
            Some(view) if !source.record.is_in_service() && self.mirrors(view, &source) => {
                Ok(front)
            }
            _ => Err(self.copy(front.as_ref(), &source)?),
        }
    }

    /// The ledger's record, once `front` mirrors it.
    pub(super) fn last_word(&self, front: &View) -> Sound<View> {
        let source = self.ledger_record(Some(front))?.expect("a mirror puts a lost record back");
        if self.mirrors(front, &source) {
            Ok(source)
        } else {
            Err(self.copy(Some(front), &source)?)
        }
    }

    fn ledger_record(&self, front: Option<&View>) -> Sound<Option<View>> {
        let ledger = self.ledger()?;
        let held = View::of(&self.facts.id, ledger)?;
        let is_suspect =
            (self.goal.suspects_ledger || self.names_other_ledger()) && self.notes.merged.is_none();
        match (front, &held) {
            (Some(front), None) if self.names_other_ledger() => {
                return Err(self.repair(front, Cause::NewLineage, true)?);
            }
            (Some(front), None) => return Err(self.repair(front, Cause::Rollback, true)?),
            (Some(front), Some(held)) if merge::is_ahead(front, held) => {
                return Err(self.repair(front, Cause::Rollback, true)?);
            }
            (Some(front), Some(held)) => {
                let review = record::review(held, self.header_for(held)?);
                if is_suspect || matches!(review, Some(Err(_))) {
                    return Err(self.repair(front, Cause::NewLineage, true)?);
                }
            }
            (None, Some(held)) if is_suspect && held.record.state != State::Deleted => {
                let write = held.record_write(record::doubted(held, Cause::NewLineage));
                let event = Event::Repaired {
                    revision: held.record.revision,
                    is_believed: false,
                    stopped_by: Some(Cause::NewLineage),
                };
                return Err(Step::Write(Place::Ledger, Box::new(write), event));
            }
            (None, _) => {}
        }
        self.own_record(Place::Ledger, ledger, self.facts.cached.as_ref())
    }

    /// Gives a ledger that went back what Redis has. Unless `believes_redis`, Redis has been seen
    /// to be behind as well.
    pub(super) fn repair(&self, front: &View, cause: Cause, believes_redis: bool) -> Sound<Step> {
        let ledger = self.ledger()?;
        let held = View::of(&self.facts.id, ledger)?;
        let scans = self.facts.scans.as_ref().ok_or(Step::Read(Need::Scans))?;
        let basis =
            held.clone().map_or_else(|| View::new(&front.id, ledger, front.record.clone()), Ok)?;
        let held = held.as_ref();
        let merged = merge::mirror(
            front,
            (&basis, held.is_some()),
            scans,
            cause,
            believes_redis,
            self.facts.own_time,
        );
        let event = Event::Repaired {
            revision: front.record.revision,
            is_believed: believes_redis && grant::is_intact(front),
            stopped_by: merged.stopped_by,
        };
        Ok(merged.into_step(front, ledger, held, event)?)
    }

    fn copy(&self, front: Option<&View>, source: &View) -> Sound<Step> {
        let vacant = View::new(&self.facts.id, &self.facts.store, source.record.clone())?;
        let view = front.unwrap_or(&vacant);
        let record = grant::mirror(view, front.is_some(), &source.record, self.ledger_id());
        Ok(match front {
            Some(view) => Step::write(Place::Store, view.record_write(record)),
            None => Step::Create(Place::Store, Box::new(view.first_write(record)), Event::None),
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

    fn mirrors(&self, front: &View, source: &View) -> bool {
        let link = LedgerLink { identity: self.ledger_id(), mirrors: Some(source.record.revision) };
        front.record.ledger == Some(link)
    }

    fn has_merged(&self, front: &View) -> bool {
        self.notes.merged == Some(front.record.revision)
    }
}
