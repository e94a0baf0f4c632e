//! Making this store's sequence continue a source's.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Action, Imported, Series};
use crate::{
    Advice, Broker, CachedRecord, Cause, Counter, Period, Rules,
    broker::{AT_ONCE, COUNTERS_AT_ONCE, errors::check_not_moved},
    decide::{
        View, record,
        step::{Depth, Goal, Place},
        succession,
    },
    error::{Error, Result},
    record::{Moved, Record, State},
    store::{CounterId, CounterWrite, Scan},
    token::{FloorEpoch, PrimaryEpoch},
};

/// More counters than this would keep Redis busy for too long if they were written at once.
const FEW_COUNTERS: usize = 2000;

/// Whether a sequence can move here.
#[derive(PartialEq)]
enum Way {
    Open,
    /// It has done so, and has since moved on or been deleted.
    HasGoneOn,
}

impl Broker {
    /// Says what [`Broker::adopt`] would do, or why it cannot. It writes nothing.
    pub(super) async fn plan(&self, series: &Series, is_set_up: bool) -> Result<Imported> {
        let name = &series.record.definition.name;
        let rules = Rules::new(&series.record.definition).map_err(|error| {
            let advice = "name the ones to import, with OLD=NEW to rename one";
            Error::Invalid(format!("cannot import {name:?}: {error}; {advice}"))
        })?;
        let (now, here) = match is_set_up {
            true => (self.pulse().await?.now, self.peek(&CounterId::of(name)).await?),
            false => ((self.own_time)(), None),
        };
        self.check_can_keep(&series.record)?;
        let period = rules.period(now);
        let above = series.highest(period).filter(|&above| above > rules.origin());
        let has_gone_on = self.check_way(series, here.as_ref())? == Way::HasGoneOn;
        // This store may have lost it since an earlier import, and the source knows nothing of that.
        let is_absent = here.as_ref().is_none_or(|view| view.record.state != State::Live);
        if is_set_up && is_absent && !series.is_tombstone() && self.may_have_lost(name).await? {
            let advice = self.advise(Advice::RecoverBeforeImport(name));
            let reason =
                format!("may have been in use here before this store lost writes; {advice}");
            return Err(Error::conflict(name, reason));
        }
        here.as_ref().map(|here| series.check_succession(here)).transpose()?;
        let is_full = period == Period::NONE && above >= Some(rules.limit(period));
        let action = match here.filter(|view| view.record.state == State::Live) {
            _ if series.is_tombstone() || has_gone_on => Action::Keep,
            None if is_full && series.record.manifest.is_none() => {
                return Err(Error::conflict(
                    name,
                    "is exhausted; alter it to make room, or leave it out",
                ));
            }
            None => Action::Create,
            Some(view) if series.differs_in_manifest(&view) => {
                return Err(Error::conflict(name, "has other contents here than there"));
            }
            Some(view)
                if !view.rules.is_like(&rules) || series.has_other_editions(&rules, &view) =>
            {
                let [here, there] =
                    [&view.record.definition, rules.definition()].map(|d| self.describe(d));
                let reason = match here == there {
                    true => "has another key or other earlier formats here than there".to_owned(),
                    false => format!("is `{here}` here, but `{there}` there"),
                };
                return Err(Error::conflict(name, reason));
            }
            Some(view) if view.record.moved.is_some() || self.is_behind(&view, series).await? => {
                Action::Raise
            }
            Some(_) => Action::Keep,
        };
        let has_manifest = series.record.manifest.is_some();
        let is_present = |id: &&CounterId| id.partition.is_some() && id.period == period;
        let partitions = series.counters.keys().filter(is_present).count();
        let definition = rules.definition().clone();
        Ok(Imported { definition, action, above, partitions, has_manifest, has_gone_on })
    }

    /// Refuses a sequence that is in service in a third store, by what the source or this one says.
    fn check_way(&self, series: &Series, here: Option<&View>) -> Result<Way> {
        let (name, theirs) = (series.name(), &series.record);
        let is_sent_here = theirs.moved.as_ref().is_some_and(|m| m.to == self.address_of(name));
        let left_for = here.and_then(|view| view.record.moved.as_ref());
        let is_direct_return = left_for.is_some_and(|to| Some(&to.to) == series.source.as_ref());
        if let Some(view) = here.filter(|view| !is_direct_return && !self.is_half_written(view))
            && let Err(Error::Conflict { name, reason }) = check_not_moved(view)
        {
            // Each move raises the generation, so one that comes back by a detour has a higher.
            let is_same = theirs.id == view.record.id;
            if !is_same || theirs.generation <= view.record.generation {
                let advice = match is_same {
                    true if is_sent_here => return Ok(Way::HasGoneOn),
                    true => "The source has an earlier state of it; import that there",
                    false => "To bring another sequence here, import it under a new name or prefix",
                };
                return Err(Error::Conflict { name, reason: format!("{reason}. {advice}") });
            }
        }
        let is_its_tombstone = |here: &Record| {
            (here.id, here.state, &here.moved) == (theirs.id, State::Deleted, &None)
                && here.generation > theirs.generation
        };
        // Without word of an arrival, the source may have gone back and leased more.
        let has_arrived = is_sent_here && theirs.moved.as_ref().is_some_and(|m| m.has_arrived);
        if has_arrived && here.is_some_and(|view| is_its_tombstone(&view.record)) {
            return Ok(Way::HasGoneOn);
        }
        // A tombstone here must not let in what a third store is leasing from.
        let is_taken_elsewhere = !series.is_tombstone()
            && here.is_some_and(|view| view.record.state != State::Live)
            && theirs.moved.as_ref().is_some_and(|moved| moved.to != self.address_of(name));
        // After a restore, each of two stores can say that the sequence has moved to the other.
        if let Some(moved) = &theirs.moved
            && (here.is_none() || left_for.is_some() || is_taken_elsewhere)
            && (moved.to != self.address_of(name) || (moved.has_arrived && !is_direct_return))
        {
            let (source, to) = (series.source.as_deref().unwrap_or_default(), &moved.to);
            let reason = format!(
                "cannot come from {source}: that one has moved to {to}, so its old store no longer knows its IDs"
            );
            return Err(Error::conflict(name, reason));
        }
        Ok(Way::Open)
    }

    /// Fails if a counter needs a floor: an old source's value must not be taken for one.
    async fn is_behind(&self, view: &View, series: &Series) -> Result<bool> {
        let (own, period) = (self.export(&view.id.sequence).await?, view.current_period());
        let least = own.record.floor_in(period).unwrap_or(i64::MIN).max(view.rules.origin());
        let is_above = |(id, value): (CounterId, i64)| {
            view.rules.align(value) > own.counters.get(&id).copied().unwrap_or(least).max(least)
        };
        Ok(series.record.floor_in(period).is_some_and(|floor| view.rules.align(floor) > least)
            || series
                .counters_from(view.first_open())
                .filter(|(id, _)| id.period <= period)
                .any(is_above))
    }

    pub(super) async fn adopt(&self, series: &Series) -> Result<()> {
        let (name, mut rounds) = (&series.record.definition.name, self.rounds());
        loop {
            rounds.next().await?;
            let found = self.settle_record(name, Depth::LastWord).await?;
            // Another import may have retired the source first, since the plan was made.
            if self.check_way(series, found.as_ref())? == Way::HasGoneOn {
                return Ok(());
            }
            let mut kept = BTreeMap::new();
            match &found {
                Some(view) if view.record.is_in_service() => return self.raise(series).await,
                // It left from within a grant, which an old replica still shows. A ledger that
                // came back below that would seem to have been restored.
                Some(view) if self.ledger.is_some() && series.continues(&view.record) => {
                    self.clear_mirror(name).await?;
                    kept.extend(self.scan(view).await?.cells);
                }
                Some(view) if !self.bury(view).await? => continue,
                _ => {}
            }
            let (floor_epoch, primary_epoch) = (FloorEpoch::fresh(), PrimaryEpoch::fresh());
            let record = Record {
                floor_epoch,
                primary_epoch,
                moved: None,
                ledger: None,
                generation: series.record.generation.saturating_add(series.source.is_some().into()),
                ..series.record.clone()
            };
            let mut view = self.vacant(record).await?;
            view.record.swept = series.record.swept;
            // One that moved away is coming back, and brings all that it had here.
            match &found {
                Some(old) if old.record.moved.is_some() && !self.is_half_written(old) => {
                    let next = old.record.generation.saturating_add(1);
                    view.record.generation = view.record.generation.max(next);
                }
                Some(tombstone) => view.record = succession::successor(&view, tombstone)?,
                None => {}
            }
            // It has been here since the source last had it, and this store has lost that time.
            if series.record.moved.as_ref().is_some_and(|moved| moved.has_arrived) {
                view.record = record::doubted(&view, Cause::Rollback);
            }
            // Closed periods come too: a tombstone is made from what they have printed.
            let mut values: BTreeMap<_, _> = kept.keys().map(|id| (id.clone(), -1)).collect();
            values.extend(series.counters.clone());
            let counters = values.into_iter().map(|(id, value)| {
                let old = kept.remove(&id).unwrap_or_default();
                succession::first_counter(&view, id, value, &old)
            });
            if self.put_arrival(&view, found.as_ref(), counters.collect()).await? {
                self.make_durable(&view).await?;
                return self.settle_record(name, Depth::LastWord).await.map(drop);
            }
        }
    }

    /// [`Broker::put_first`] for any number of counters. Where they take many writes, the sequence
    /// is out of service until the last.
    async fn put_arrival(
        &self,
        view: &View,
        old: Option<&View>,
        counters: Vec<CounterWrite>,
    ) -> Result<bool> {
        if !view.is_redis() || counters.len() <= FEW_COUNTERS {
            return self.put_first(view, old, counters).await;
        }
        let moved = Some(Moved { to: self.address_of(&view.id.sequence), has_arrived: false });
        let closed = View { record: Record { moved, ..view.record.clone() }, ..view.clone() };
        if !self.put_first(&closed, old, Vec::new()).await? {
            return Ok(false);
        }
        let is_ours = |now: &View| now.record.floor_epoch == view.record.floor_epoch;
        let Some(now) = self.peek(&view.id).await?.filter(is_ours) else { return Ok(false) };
        let now = View { server: view.server.clone(), ..now };
        let open = now.record_write(Record { moved: None, ..now.record.clone() });
        Ok(self.write_counters(Place::Store, &now, &counters).await?
            && self.write_at(Place::Store, &open).await?)
    }

    /// Whether [`Broker::put_arrival`] was cut short.
    fn is_half_written(&self, view: &View) -> bool {
        view.record
            .moved
            .as_ref()
            .is_some_and(|moved| moved.to == self.address_of(&view.id.sequence))
    }

    /// Raises a sequence that exists here to the source's floor and counters.
    async fn raise(&self, series: &Series) -> Result<()> {
        let theirs = &series.record;
        let merged = |view: &View| {
            if series.is_tombstone() {
                return succession::survivor(view, &series.beside(view)?, &Scan::default())
                    .map(Some);
            }
            let mut record = view.record.clone();
            theirs.floor.inspect(|&floor| record.raise_floor(floor, view.first_open()));
            theirs
                .past
                .iter()
                .for_each(|past| succession::remember(&mut record.past, past.clone()));
            // Past periods' counters are not raised. So they are closed, even to a slower clock.
            let present = view.first_open();
            let has_past = series.counters.keys().any(|id| id.period < present);
            let closed = if has_past { present } else { Period::NONE };
            let open_from = theirs.open_from.max(closed.first(view.rules.printed()));
            record.open_from = record.open_from.max(open_from);
            record.swept = record.swept.max(theirs.swept).max(closed);
            record.original = record.original.or(theirs.original.clone());
            Ok(Some(record))
        };
        let name = &theirs.definition.name;
        let view = self.change_record_alone(name, merged).await?;
        let view = view.ok_or_else(|| self.not_found(name, None))?;
        let (cached, floor_epoch) = (&CachedRecord::of(&view), view.record.floor_epoch);
        let raise = async |(id, value): (CounterId, i64)| {
            let counter = Counter::new(cached, id.partition, id.period);
            // This fails if the counter needs a floor, so that the value cannot be taken for one.
            self.check(&counter).await?;
            let floor = Some((floor_epoch, Some(value)));
            let goal = Goal { floor, must_read_ledger: true, ..Goal::default() };
            self.settle_counter(&counter, goal).await.map(drop)
        };
        let open: Vec<_> = series.counters_from(view.record.closed_before(&view.rules)).collect();
        // Redis answers one by one, and a request that waits a second in its queue fails the import.
        let at_once = if self.store.is_redis() { AT_ONCE } else { COUNTERS_AT_ONCE };
        stream::iter(open).map(raise).buffer_unordered(at_once).try_collect::<()>().await?;
        self.make_durable(&view).await?;
        self.announce().await
    }
}
