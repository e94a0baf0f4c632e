//! The slow path of a lease: making a counter sound, and making room under its ceiling.

use std::time::Duration;

use super::Broker;
use crate::{
    Counter, FloorRequest, Period,
    decide::{
        Seen, View,
        ceiling::{self, Raise, Room, Synced},
        counter::{self, Answer, Put, Verdict},
        grant::{self, Next},
        record,
    },
    error::{Error, Result},
    keeper::Keeper,
    record::Record,
    store::Token,
};

/// What [`Broker::prepare`] is to bring about.
#[derive(Clone, Copy, Default)]
pub(super) struct Goal {
    pub room: Room,
    /// Close all dates before this one.
    pub date: Period,
    /// Whether to wait for reports and ask the floor hook.
    pub patient: bool,
    /// Whether to look at the ledger even if there is room.
    pub thorough: bool,
    /// A floor that the user has given.
    pub floor: Option<Answer>,
}

/// One call of [`Broker::prepare`], and what it has learnt so far.
struct Preparation<'a> {
    broker: &'a Broker,
    counter: &'a Counter,
    goal: Goal,
    /// The hook's answer, which holds only in the era in which it was asked.
    answer: Option<(Token, Answer)>,
    synced: Option<Synced>,
}

#[derive(PartialEq)]
enum Progress {
    Done,
    Again,
    Waited,
}

impl Broker {
    /// Returns `true` once the goal is met, or `false` if the counter's period is closed.
    pub(super) async fn prepare(&self, counter: &Counter, goal: Goal) -> Result<bool> {
        let mut preparation =
            Preparation { broker: self, counter, goal, answer: None, synced: None };
        let (id, mut rounds) = (counter.id(), self.rounds());
        loop {
            rounds.next().await?;
            let (seen, known) = (counter.seen(), counter.known());
            let view = self.live(id, Some(&known.record)).await?;
            let view = view.ok_or_else(|| self.not_found(&id.sequence, None))?;
            counter.learn(&view, seen)?;
            if view.is_closed() {
                return Ok(false);
            }
            let progress = if view.record.open_from < goal.date {
                let record = Record { open_from: goal.date, ..view.record.clone() };
                self.store.put_record(&view, record).await?;
                Progress::Again
            } else if view.record.ledger.is_some() {
                preparation.with_ledger(&view, seen).await?
            } else {
                preparation.without_ledger(&view, seen).await?
            };
            match (progress, &view.cell.guard) {
                (Progress::Done, Some(guard)) => {
                    counter.admit(&view, guard);
                    return Ok(true);
                }
                (Progress::Waited, _) => rounds.waited(),
                _ => {}
            }
        }
    }
}

impl Preparation<'_> {
    async fn without_ledger(&mut self, view: &View, seen: Option<Seen>) -> Result<Progress> {
        let keeper = &self.broker.store;
        let progress = self.settle(keeper, view, seen).await?;
        let (Progress::Done, Some(value), Some(guard)) =
            (&progress, view.cell.value, &view.cell.guard)
        else {
            return Ok(progress);
        };
        let Some(wanted) = ceiling::shortfall(view, value, guard, self.goal.room)? else {
            return Ok(Progress::Done);
        };
        let target = view.advance(value, self.goal.room.raised);
        match ceiling::raise(view, guard, wanted, target, self.synced) {
            Raise::Put(guard) => {
                self.put(keeper, view, Put::new(guard, crate::store::Value::Keep)).await
            }
            Raise::Sync(synced) => {
                keeper.store.sync(&view.id.sequence).await?;
                self.synced = Some(synced);
                Ok(Progress::Again)
            }
        }
    }

    async fn with_ledger(&mut self, view: &View, seen: Option<Seen>) -> Result<Progress> {
        let (broker, redis) = (self.broker, &self.broker.store);
        // A floor reaches Redis only after the ledger has it.
        let (None, Some(value), Some(guard)) =
            (grant::judge(view, seen, None), view.cell.value, &view.cell.guard)
        else {
            return self.put_granted(view, seen, None).await;
        };
        let is_short = ceiling::shortfall(view, value, guard, self.goal.room)?.is_some();
        let is_thorough = self.goal.thorough && broker.ledger.is_some();
        if !is_short && !is_thorough {
            return Ok(Progress::Done);
        }

        let Some((ledger, source)) = broker.consult(view).await? else {
            return Ok(Progress::Again);
        };
        match self.settle(ledger, &source, grant::evidence(view, guard, seen)).await? {
            Progress::Done if is_short => {
                match grant::next((value, guard), &source, self.goal.room)? {
                    Next::Take(put) => self.put(ledger, &source, put).await,
                    Next::Install(put) => self.put(redis, view, put).await,
                }
            }
            Progress::Done => self.put_granted(view, seen, self.goal.floor).await,
            progress => Ok(progress),
        }
    }

    async fn put_granted(
        &self,
        view: &View,
        seen: Option<Seen>,
        floor: Option<Answer>,
    ) -> Result<Progress> {
        match grant::judge(view, seen, floor) {
            Some(put) => self.put(&self.broker.store, view, put).await,
            None => Ok(Progress::Done),
        }
    }

    /// One step towards a sound counter in the store that has the last word.
    async fn settle(
        &mut self,
        keeper: &Keeper,
        view: &View,
        seen: Option<Seen>,
    ) -> Result<Progress> {
        let answered = self.answer.filter(|(era, _)| *era == view.record.era);
        let answer = self.goal.floor.or(answered.map(|(_, answer)| answer));
        let (cause, last_known, wait) = match counter::judge(view, seen, answer) {
            Verdict::Sound => return Ok(Progress::Done),
            Verdict::Put(put) => return self.put(keeper, view, put).await,
            Verdict::Doubt(cause) => {
                keeper.put_record(view, record::doubted(view, cause)).await?;
                return Ok(Progress::Again);
            }
            Verdict::Stopped { cause, last_known, wait } => (cause, last_known, wait),
        };

        let hook = self.broker.hooks.get(&*view.id.sequence);
        let vouched = view.record.doubt.as_ref().is_some_and(|doubt| doubt.vouched);
        let stopped = |failure| self.broker.needs_floor(view, cause, last_known, failure);
        if self.goal.patient && wait > 0 && (answer.is_some() || vouched || hook.is_some()) {
            tokio::time::sleep(Duration::from_millis(wait.min(500) as u64)).await;
            return Ok(Progress::Waited);
        }
        let hook = hook.filter(|_| self.goal.patient).ok_or_else(|| stopped(None))?;
        let period = view.id.period;
        let request = FloorRequest {
            sequence: view.id.sequence.to_string(),
            partition: view.id.partition.as_deref().map(str::to_owned),
            period: Some(period).filter(|&period| period != Period::NONE),
        };
        let floor = hook(request).await.map_err(|failure| {
            Error::unavailable(&format!("the floor hook of {}", view.id), failure)
        })?;
        let floor =
            floor.resolve(&view.rules, period).map_err(|error| stopped(Some(error.to_string())))?;
        if floor.partition.as_deref().is_some_and(|of| Some(of) != view.id.partition.as_deref()) {
            return Err(stopped(Some("its answer belongs to another partition".to_owned())));
        }
        self.answer = Some((view.record.era, floor.serial_in(period)));
        Ok(Progress::Again)
    }

    async fn put(&self, keeper: &Keeper, view: &View, put: Put) -> Result<Progress> {
        if keeper.put_counter(view, &put).await?
            && let Some((cause, skipped)) = put.recovery
        {
            self.counter.recovered(cause, skipped);
        }
        Ok(Progress::Again)
    }
}
