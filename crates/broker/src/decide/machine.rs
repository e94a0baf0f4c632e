//! The state machine of recovery. [`next_step`] says what to do from what was read, and
//! `Broker::settle` does it, reads again, and asks again.
//!
//! The first row that applies wins. A *witness* is a running client, or Redis for its ledger.
//!
//! | Role | State | Next step |
//! | --- | --- | --- |
//! | **The record that has the last word** | | |
//! | any | missing, and nobody remembers it | done: no such sequence |
//! | any | missing, but remembered | put it back, in doubt |
//! | lone Redis | restarted from its own trusted file | new primary epoch |
//! | lone Redis | any other new lineage, or part of the registry lost | doubt: new floor epoch |
//! | SQL | new lineage, unless commits were synchronous | doubt |
//! | any | in doubt, and clients were not told | announce; set when reports are due |
//! | **The record in Redis** | | |
//! | joining | does not name the ledger | name it, which stops all raising of ceilings |
//! | joining | names it | give the ledger its counters; then mirror |
//! | with ledger | names another ledger | refuse, unless the user replaces that one |
//! | with ledger | the ledger is behind it, or has a new lineage | repair the ledger from Redis; doubt what Redis cannot show |
//! | with ledger | missing, of an old lineage, or out of date | mirror the ledger's; new primary epoch, unless only out of date |
//! | **The counter that has the last word** | | |
//! | any | behind a witness | doubt; for a ledger, repair as above |
//! | any | new, and no doubt reaches its period | begin a run |
//! | lone Redis | of an old primary epoch | begin a run above its high-water mark |
//! | any | in doubt, and below this client's ceiling | report: raise its high-water mark |
//! | any | in doubt, or without a value | wait for reports; ask for a floor; begin a run above all |
//! | any | below a floor | raise it |
//! | **The counter in Redis** | | |
//! | lone Redis | short of room | raise the ceiling, by way of the disk if that is trusted |
//! | with ledger | missing, of an old primary epoch, or behind this client | begin a run with no grant |
//! | with ledger | the ledger has given it a grant that it lacks | wait a second; then begin a run with no grant |
//! | with ledger | short of room | take a grant, and put it in force |
//! | any | none of these | done |

use super::{
    LastLease, View,
    ceiling::{self, Raise},
    counter::{self, Put, Verdict},
    grant, merge, record,
    step::{Depth, Event, Facts, Goal, Need, Notes, Place, Refusal, Role, Step, Stop},
};
use crate::{
    Cause, Millis,
    record::{LedgerLink, Record, State},
    store::{Guard, Snapshot, Value},
};

/// How long another client may take to put its grant in force.
const GRANT_PATIENCE: Millis = 1000;

/// Either a state is sound, and the machine looks at the next, or it has found its step.
type Sound<T> = Result<T, Step>;

/// The next step, and the store's view if its record can be believed.
pub(crate) fn next_step(facts: &Facts, goal: &Goal, notes: &Notes) -> (Step, Option<View>) {
    let role = Role::of(&facts.store, facts.cached.as_ref(), facts.has_ledger);
    let machine = Machine { facts, goal, notes, role };
    match machine.record() {
        Ok(view) => {
            let last = machine.beyond_record(&view);
            (last.map_or_else(|step| step, |done| Step::Done(Some(Box::new(done)))), Some(view))
        }
        Err(step) => (step, None),
    }
}

struct Machine<'a> {
    facts: &'a Facts,
    goal: &'a Goal,
    notes: &'a Notes,
    role: Role,
}

/// The rows about records.
impl Machine<'_> {
    fn record(&self) -> Sound<View> {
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
    fn header_for(&self, view: &View) -> Sound<Option<&crate::header::SqlHeader>> {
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
    fn last_word(&self, front: &View) -> Sound<View> {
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
    fn repair(&self, front: &View, cause: Cause, believes_redis: bool) -> Sound<Step> {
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

    fn ledger_id(&self) -> crate::token::LedgerId {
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

/// The rows about counters.
impl Machine<'_> {
    /// Returns the view that the caller asked for.
    fn beyond_record(&self, view: &View) -> Sound<View> {
        let has_ledger = self.role == Role::RedisWithLedger;
        match self.goal.depth {
            Depth::LastWord if has_ledger => return self.last_word(view),
            Depth::Counter if view.record.is_in_service() && !view.is_closed() => {}
            _ => return Ok(view.clone()),
        }
        if view.record.open_from < self.goal.date {
            let record = Record { open_from: self.goal.date, ..view.record.clone() };
            return Err(Step::write(Place::Store, view.record_write(record)));
        }
        if has_ledger { self.granted_counter(view) } else { self.lone_counter(view) }?;
        Ok(view.clone())
    }

    fn lone_counter(&self, view: &View) -> Sound<()> {
        let (value, guard) = self.own_counter(Place::Store, view, self.facts.last_lease)?;
        if view.record.definition.strict && guard.grant.is_some() {
            // A floor is the user's word that the Redis which held this grant is out of use.
            let guard = Guard { grant: None, ..guard.clone() };
            return Err(match self.goal.floor {
                Some(_) => Step::write(Place::Store, view.counter_write(guard, Value::Keep)),
                None => Step::Refuse(Refusal::RedisInFront),
            });
        }
        let Some(wanted) = ceiling::shortfall(view, value, guard, self.goal.room)? else {
            return Ok(());
        };
        Err(match ceiling::raise(view, (value, guard), wanted, self.goal.room, self.notes.synced) {
            Raise::Put(guard) => Step::write(Place::Store, view.counter_write(guard, Value::Keep)),
            Raise::Sync(synced) => Step::Sync(synced),
        })
    }

    /// The counter in a store that has the last word.
    fn own_counter<'v>(
        &self,
        place: Place,
        view: &'v View,
        witness: Option<LastLease>,
    ) -> Sound<(i64, &'v Guard)> {
        let given = self.goal.floor.or(self.notes.answer);
        let answer = given.filter(|(epoch, _)| *epoch == view.record.floor_epoch).map(|g| g.1);
        let kept = self.goal.floor.and_then(|floor| floor.1).filter(|_| self.goal.keeps_floor);
        match counter::judge(view, witness, answer, kept) {
            Verdict::Sound(value, guard) => Ok((value, guard)),
            Verdict::Doubt(cause) => Err(doubt(place, view, cause)),
            Verdict::Put(resumed) if resumed.is_by_floor && record::is_open_ended(&view.record) => {
                let record = record::answered(view, view.record.clone(), self.facts.own_time);
                Err(Step::write(place, view.record_write(record)))
            }
            Verdict::Put(put) => Err(put_counter(place, view, put)),
            Verdict::Stopped { wait: wait @ 1.., has_floor: true, .. } if self.goal.may_wait => {
                Err(Step::AwaitReports(wait))
            }
            Verdict::Stopped { cause, last_known, wait, .. } => {
                Err(Step::NeedFloor(Box::new(Stop { view: view.clone(), cause, last_known, wait })))
            }
        }
    }

    /// The counter in Redis, and the ledger's behind it.
    fn granted_counter(&self, view: &View) -> Sound<()> {
        let Facts { last_lease, compared, has_ledger, .. } = *self.facts;
        let (value, guard) =
            grant::judge(view, last_lease).map_err(|put| put_counter(Place::Store, view, *put))?;
        let is_short = ceiling::shortfall(view, value, guard, self.goal.room)?.is_some();
        if !(is_short || (self.goal.must_read_ledger && has_ledger)) && self.facts.ledger.is_none()
        {
            let is_compared = compared == Some((guard.run, guard.ceiling));
            return match has_ledger && !is_compared && !self.notes.ledger_is_away {
                true => Err(Step::Read(Need::LedgerIfPrompt)),
                false => Ok(()),
            };
        }

        let source = self.last_word(view)?;
        let witness = grant::witness(view, guard, last_lease);
        let (granted, books) = match self.own_counter(Place::Ledger, &source, witness) {
            Err(Step::Write(_, _, Event::Doubted(cause))) => {
                return Err(self.repair(view, cause, grant::is_latest(guard, last_lease))?);
            }
            sound => sound?,
        };
        // A floor reaches Redis only after the ledger has it.
        let floor = books.floor.max(self.goal.floor.and_then(|floor| floor.1));
        let floor = view.rules.align(floor.unwrap_or(i64::MIN));
        if books.floor > guard.floor || floor > value {
            let guard = Guard { floor: books.floor.max(guard.floor), ..guard.clone() };
            return Err(Step::write(
                Place::Store,
                view.counter_write(guard, Value::AtLeast(floor)),
            ));
        }

        // The ledger has given this run more than Redis shows. Either another client is about to
        // put that grant in force, or Redis went back after it was used.
        let lacking =
            books.grant.filter(|g| g.owner == guard.run && g.through > guard.ceiling.max(value));
        match (lacking, self.notes.awaited) {
            (Some(grant), _) if self.notes.taken == Some(grant) => {
                Err(Step::write(Place::Store, grant::install(view, guard, &source, grant)))
            }
            (Some(_), Some((earlier, _))) if !is_short && earlier.through <= guard.ceiling => {
                Ok(())
            }
            (Some(grant), Some((same, GRANT_PATIENCE..))) if same == grant => {
                Err(put_counter(Place::Store, view, grant::new_run(view, Cause::Rollback, None)))
            }
            (Some(grant), _) => Err(Step::AwaitGrant(grant)),
            (None, _) if is_short => {
                let (grant, take) =
                    grant::take((value, guard), &source, (granted, books), self.goal.room)?;
                Err(Step::TakeGrant(
                    grant,
                    Box::new([take, grant::install(view, guard, &source, grant)]),
                ))
            }
            (None, _) => Ok(()),
        }
    }
}

fn doubt(place: Place, view: &View, cause: Cause) -> Step {
    let write = view.record_write(record::doubted(view, cause));
    Step::Write(place, Box::new(write), Event::Doubted(cause))
}

fn put_counter(place: Place, view: &View, put: Put) -> Step {
    let event = put.recovery.map_or(Event::None, |(cause, skipped)| Event::Resumed(cause, skipped));
    Step::Write(place, Box::new(view.counter_write(put.guard, put.value)), event)
}
