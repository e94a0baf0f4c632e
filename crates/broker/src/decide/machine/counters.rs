//! The rows of the table that are about counters.

use super::{Machine, Sound, doubt};
use crate::{
    Cause, Millis,
    cached::is_ahead,
    decide::{
        LastLease, View,
        ceiling::{self, Raise},
        counter::{self, Put, Verdict},
        grant, record,
        step::{Depth, Event, Facts, Need, Place, Refusal, Role, Step, Stop},
    },
    record::Record,
    store::{Guard, Value},
};

/// How long another client may take to put its grant in force.
const GRANT_PATIENCE: Millis = 1000;

impl Machine<'_> {
    /// Returns the view that the caller asked for.
    pub(super) fn beyond_record(&self, view: &View) -> Sound<View> {
        let has_ledger = self.role == Role::RedisWithLedger;
        match self.goal.depth {
            Depth::LastWord if has_ledger => return self.last_word(view),
            Depth::Counter if view.record.is_in_service() && !view.is_closed() => {}
            _ => return Ok(view.clone()),
        }
        // A client that has yet to learn of a new zone may ask for a date that is hours ahead in it.
        let is_of_old_zone =
            view.rules.edition_mark() != 0 && is_ahead(&view.rules, self.goal.date, view.now);
        if view.record.open_from < self.goal.date && !is_of_old_zone {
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
        let known_floor = self.known_floor(view);
        match counter::judge(view, witness, answer, kept) {
            Verdict::Sound(value, guard) if value < known_floor => {
                Err(put_counter(place, view, Put::new(guard.clone(), Value::AtLeast(known_floor))))
            }
            Verdict::Sound(value, guard) => match record::used_today(view) {
                Some(record) => Err(Step::write(place, view.record_write(record))),
                None => Ok((value, guard)),
            },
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

    /// The client drops every ID up to this, so leasing them would get it nowhere.
    fn known_floor(&self, view: &View) -> i64 {
        view.rules.align(self.facts.known_floor.unwrap_or(i64::MIN))
    }

    /// The counter in Redis, and the ledger's behind it.
    fn granted_counter(&self, view: &View) -> Sound<()> {
        let Facts { last_lease, compared, has_ledger, .. } = *self.facts;
        let (value, guard) =
            grant::judge(view, last_lease).map_err(|put| put_counter(Place::Store, view, *put))?;
        let is_short = ceiling::shortfall(view, value, guard, self.goal.room)?.is_some();
        let wants_ledger = self.goal.must_read_ledger || value < self.known_floor(view);
        if !(is_short || (wants_ledger && has_ledger)) && self.facts.ledger.is_none() {
            let is_compared = compared == Some((guard.run, guard.ceiling));
            return match has_ledger && !is_compared && !self.notes.ledger_is_away {
                true => Err(Step::Read(Need::LedgerIfPrompt)),
                false => Ok(()),
            };
        }

        let in_ledger = self.last_word(view)?;
        let witness = grant::witness(view, guard, last_lease);
        let (granted, ledger_guard) = match self.own_counter(Place::Ledger, &in_ledger, witness) {
            Err(Step::Write(_, _, Event::Doubted(cause))) => {
                return Err(self.repair(view, cause, grant::is_latest(guard, last_lease))?);
            }
            sound => sound?,
        };
        // A floor reaches Redis only after the ledger has it.
        let floor = ledger_guard.floor.max(self.goal.floor.and_then(|floor| floor.1));
        let floor = view.rules.align(floor.unwrap_or(i64::MIN)).max(self.known_floor(view));
        if ledger_guard.floor > guard.floor || floor > value {
            let guard = Guard { floor: ledger_guard.floor.max(guard.floor), ..guard.clone() };
            return Err(Step::write(
                Place::Store,
                view.counter_write(guard, Value::AtLeast(floor)),
            ));
        }

        // The ledger has given this run more than Redis shows. Either another client is about to
        // put that grant in force, or Redis went back after it was used.
        let lacking = ledger_guard
            .grant
            .filter(|g| g.owner == guard.run && g.through > guard.ceiling.max(value));
        match (lacking, self.notes.awaited) {
            (Some(grant), _) if self.notes.taken == Some(grant) => {
                Err(Step::write(Place::Store, grant::install(view, guard, &in_ledger, grant)))
            }
            (Some(_), Some((earlier, _))) if !is_short && earlier.through <= guard.ceiling => {
                Ok(())
            }
            (Some(grant), Some((same, GRANT_PATIENCE..))) if same == grant => {
                Err(put_counter(Place::Store, view, grant::new_run(view, Cause::Rollback, None)))
            }
            (Some(grant), _) => Err(Step::AwaitGrant(grant)),
            (None, _) if is_short => {
                let (grant, take) = grant::take(
                    (value, guard),
                    &in_ledger,
                    (granted, ledger_guard),
                    self.goal.room,
                )?;
                Err(Step::TakeGrant(
                    grant,
                    Box::new([take, grant::install(view, guard, &in_ledger, grant)]),
                ))
            }
            (None, _) => Ok(()),
        }
    }
}

fn put_counter(place: Place, view: &View, put: Put) -> Step {
    let event = put.recovery.map_or(Event::None, Event::Resumed);
    Step::Write(place, Box::new(view.counter_write(put.guard, put.value)), event)
}
