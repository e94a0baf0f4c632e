//! The one loop of recovery: read, ask `decide::machine` for the next step, and carry it out.
//!
//! Every write depends on what was read, so a late or repeated one does nothing.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep, timeout};

use super::Broker;
use crate::{
    Cause, Counter, FloorRequest, Millis, Period,
    cached::check_clock,
    decide::{
        View,
        machine::next_step,
        step::{Depth, Event, Facts, Goal, Need, Notes, Place, Refusal, Step, Stop},
    },
    error::{Error, Result},
    record::{Disk, Record},
    store::{CounterId, Snapshot, Write},
};

/// How long a lease that can do without the ledger waits for it, and then leaves it alone.
const LEDGER_PATIENCE: Duration = Duration::from_millis(500);
const LEDGER_REST: Duration = Duration::from_secs(10);

/// One call of [`Broker::settle`].
struct Settling<'a> {
    broker: &'a Broker,
    id: &'a CounterId,
    /// An application's transaction, through which the store is read and written.
    within: Option<&'a dyn Within>,
    /// The client's hold on the counter, which learns what is read.
    counter: Option<&'a Counter>,
    goal: Goal,
    notes: Notes,
    went_back: Option<WentBack>,
}

/// The finding that the SQL store or the ledger has lost writes, or may have.
#[derive(Clone, Copy)]
pub(super) struct WentBack {
    pub cause: Cause,
    /// Whether Redis could supply them. If not, every sequence must stop.
    pub is_made_up: bool,
}

/// A transaction that keeps our own connections from writing, as one on SQLite does.
#[async_trait]
pub(super) trait Within: Sync {
    async fn read(&self, counter: &CounterId) -> Result<Snapshot>;
    async fn write(&self, write: Write) -> Result<bool>;
}

/// What follows a step.
enum Then {
    Return(Option<Box<View>>),
    /// Ask again with the same facts, which have grown.
    Decide,
    /// Read afresh. A round that was spent waiting does not count towards the limit.
    Reread {
        has_waited: bool,
    },
}

impl Broker {
    /// Makes a record sound to this depth, and returns it if there is one.
    pub(super) async fn settle_record(&self, name: &str, depth: Depth) -> Result<Option<View>> {
        self.settle(&CounterId::of(name), None, Goal { depth, ..Goal::default() }).await
    }

    /// Makes a counter sound, with the room that `goal` asks for. Returns `false` if its period is
    /// closed.
    pub(super) async fn settle_counter(&self, counter: &Counter, goal: Goal) -> Result<bool> {
        let view = self.settle(counter.id(), Some(counter), goal).await?;
        Ok(!self.in_service(&counter.id().sequence, view)?.is_closed())
    }

    async fn settle(
        &self,
        id: &CounterId,
        counter: Option<&Counter>,
        goal: Goal,
    ) -> Result<Option<View>> {
        if goal.depth == Depth::LastWord {
            self.compare_losses().await?;
        }
        let (outcome, went_back) = self.settle_alone(id, counter, goal).await;
        // All sequences of a store go back together.
        if let Some(went_back) = went_back
            && let Err(error) = Box::pin(self.review_others(&id.sequence, went_back)).await
        {
            tracing::warn!(
                "other sequences may have gone back too, and were not all checked: {error}"
            );
        }
        outcome
    }

    /// Also says whether the store went back, but leaves the other sequences alone.
    pub(super) async fn settle_alone(
        &self,
        id: &CounterId,
        counter: Option<&Counter>,
        goal: Goal,
    ) -> (Result<Option<View>>, Option<WentBack>) {
        let mut settling = Settling::new(self, id, counter, goal);
        (Box::pin(settling.run()).await, settling.went_back)
    }

    /// [`Broker::settle_counter`] inside an application's transaction.
    #[cfg(feature = "sql")]
    pub(super) async fn settle_within(
        &self,
        within: &dyn Within,
        counter: &Counter,
        goal: Goal,
    ) -> Result<()> {
        let mut settling = Settling::new(self, counter.id(), Some(counter), goal);
        settling.within = Some(within);
        self.in_service(&counter.id().sequence, Box::pin(settling.run()).await?).map(drop)
    }

    /// The ledger's counter, unless the ledger is slow to answer, or was so a moment ago.
    pub(super) async fn read_ledger_if_prompt(&self, id: &CounterId) -> Result<Option<Snapshot>> {
        if self.ledger_away_until.lock().is_some_and(|until| Instant::now() < until) {
            return Ok(None);
        }
        match timeout(LEDGER_PATIENCE, self.read_ledger(id)).await {
            Ok(Ok(snapshot)) => return Ok(Some(snapshot)),
            Ok(Err(error)) if !error.is_retryable() => return Err(error),
            _ => *self.ledger_away_until.lock() = Some(Instant::now() + LEDGER_REST),
        }
        Ok(None)
    }

    async fn read_ledger(&self, id: &CounterId) -> Result<Snapshot> {
        self.ledger_id().await?;
        let snapshot = self.last_word().read(id).await?;
        *self.ledger_away_until.lock() = None;
        Ok(snapshot)
    }

    /// Writes a record where there is none.
    pub(super) async fn create_at(&self, place: Place, write: Write) -> Result<bool> {
        let Some(revision) = self.at(place).claim(&write.sequence).await? else { return Ok(false) };
        self.write_at(place, &Write { revision, ..write }).await
    }

    pub(super) async fn write_at(&self, place: Place, write: &Write) -> Result<bool> {
        if !self.at(place).is_redis() {
            self.mend_header().await?;
        }
        self.at(place).write(write).await
    }
}

impl<'a> Settling<'a> {
    fn new(
        broker: &'a Broker,
        id: &'a CounterId,
        counter: Option<&'a Counter>,
        goal: Goal,
    ) -> Box<Self> {
        let notes = Notes { taken: goal.taken, ..Notes::default() };
        Box::new(Settling { broker, id, within: None, counter, goal, notes, went_back: None })
    }

    async fn run(&mut self) -> Result<Option<View>> {
        let mut rounds = self.broker.rounds();
        let mut facts = self.read().await?;
        loop {
            let (step, believed) = next_step(&facts, &self.goal, &self.notes);
            if let (Some(counter), Some(view)) = (self.counter, believed) {
                counter.learn(
                    &view,
                    facts.ledger.as_ref().map(|ledger| &ledger.cell),
                    facts.last_lease,
                )?;
                if view.record.is_in_service() {
                    check_clock(&view.rules, view.record.open_from, view.now)?;
                }
            }
            match self.carry_out(step, &mut facts).await? {
                Then::Return(view) => return Ok(view.map(|view| *view)),
                Then::Decide => {}
                Then::Reread { has_waited } => {
                    if !has_waited {
                        rounds.next().await?;
                    }
                    facts = self.read().await?;
                }
            }
        }
    }

    async fn read(&self) -> Result<Facts> {
        let Settling { broker, id, counter, .. } = *self;
        Ok(Facts {
            id: id.clone(),
            has_ledger: broker.ledger.is_some(),
            own_time: (broker.own_time)(),
            cached: counter.map(|counter| counter.known().record.clone()),
            last_lease: counter.and_then(Counter::last_lease),
            known_floor: counter.map(Counter::floor),
            compared: counter.and_then(Counter::compared),
            store: match self.within {
                Some(within) => within.read(id).await?,
                None => broker.store.read(id).await?,
            },
            ledger_id: broker.ledger_id.get().copied(),
            ledger: None,
            header: None,
            scans: None,
        })
    }

    async fn carry_out(&mut self, step: Step, facts: &mut Facts) -> Result<Then> {
        let broker = self.broker;
        let mut has_waited = false;
        if let Step::Write(_, write, Event::MirroredAfterLoss)
        | Step::Create(_, write, Event::MirroredAfterLoss) = &step
        {
            broker.name_ledger_in_redis(write.lineage.as_ref()).await?;
        }
        match step {
            Step::Done(view) => {
                let sound = view.as_deref().filter(|v| v.record.is_in_service() && !v.is_closed());
                if let Some((counter, view)) = self.counter.zip(sound) {
                    counter.admit(view, facts.ledger.as_ref().map(|ledger| &ledger.cell));
                }
                return Ok(Then::Return(view));
            }
            Step::Read(need) => return self.read_more(need, facts).await,
            Step::Write(place, write, event) => {
                let is_written = match self.within {
                    Some(within) => within.write(*write).await?,
                    None => broker.write_at(place, &write).await?,
                };
                if is_written {
                    self.note(event, place, facts);
                }
            }
            Step::Create(..) | Step::Announce(_) if self.within.is_some() => {
                let cause = "the sequence is in doubt, which cannot be dealt with in a transaction";
                return Err(Error::unavailable(broker.store.url(), cause));
            }
            Step::Create(place, write, event) => {
                if broker.create_at(place, *write).await? {
                    self.note(event, place, facts);
                }
            }
            Step::TakeGrant(grant, writes) => {
                // If this stops the sequence, the write fails on the record's revision.
                broker.compare_losses().await?;
                if broker.write_at(Place::Ledger, &writes[0]).await? {
                    self.notes.taken = Some(grant);
                    if broker.store.write(&writes[1]).await? {
                        self.counter
                            .inspect(|counter| counter.set_compared(grant.owner, grant.through));
                    }
                }
            }
            Step::AwaitGrant(grant) => {
                let waited =
                    self.notes.awaited.filter(|(same, _)| *same == grant).map(|(_, so_far)| so_far);
                let pause = waited.map_or(1, |so_far| so_far.min(50));
                pause_for(pause).await;
                self.notes.awaited = Some((grant, waited.unwrap_or(0) + pause));
                has_waited = waited.is_some();
            }
            Step::Announce(epoch) => {
                broker.announce().await?;
                self.notes.announced = Some(epoch);
            }
            Step::AwaitReports(wait) => {
                let until = Instant::now() + Duration::from_millis(wait.unsigned_abs());
                *broker.awaits_reports_until.lock() = Some(until);
                pause_for(wait.min(500)).await;
                has_waited = true;
            }
            Step::Sync(synced) => {
                broker.store.sync(&self.id.sequence).await?;
                self.notes.synced = Some(synced);
            }
            Step::NeedFloor(stop) => {
                has_waited = stop.wait > 0;
                self.ask_hook(&stop).await?;
            }
            Step::Refuse(Refusal::OtherLedger) => {
                self.counter.inspect(|counter| counter.give_up_leases());
                return Err(broker.stand_down(&self.id.sequence).await);
            }
            Step::Refuse(refusal) => return Err(broker.refusal(&self.id.sequence, refusal)),
            Step::Fail(error) => return Err(error),
        }
        Ok(Then::Reread { has_waited })
    }

    async fn read_more(&mut self, need: Need, facts: &mut Facts) -> Result<Then> {
        let (broker, name) = (self.broker, &*self.id.sequence);
        match need {
            Need::Ledger => facts.ledger = Some(broker.read_ledger(self.id).await?),
            Need::LedgerIfPrompt => {
                facts.ledger = broker.read_ledger_if_prompt(self.id).await?;
                self.notes.ledger_is_away = facts.ledger.is_none();
            }
            Need::Header => facts.header = Some(broker.sql_header().await?.unwrap_or_default()),
            Need::Scans => {
                let record: &Record =
                    facts.store.record.as_ref().expect("only a record is scanned");
                if record.disk != Disk::Ignored {
                    broker.store.sync(name).await?;
                }
                let in_redis = broker.store.scan(name, record.definition.partitioned).await?;
                // A scan takes many calls, so it counts only if Redis met no fault meanwhile.
                let after = broker.store.read(self.id).await?;
                let [now, then] =
                    [&after, &facts.store].map(|s| s.server.as_ref().map(|s| s.condition()));
                if now != then || after.record.as_ref() != Some(record) {
                    return Ok(Then::Reread { has_waited: false });
                }
                facts.scans = Some((in_redis, broker.last_word().scan(name, true).await?));
            }
        }
        facts.ledger_id = broker.ledger_id.get().copied();
        Ok(Then::Decide)
    }

    fn note(&mut self, event: Event, place: Place, facts: &Facts) {
        let (store, sequence) = (self.broker.at(place).url(), &*self.id.sequence);
        let warn = |cause: Cause| tracing::warn!(store, sequence, "a floor is needed: {cause}");
        match event {
            Event::None | Event::MirroredAfterLoss => {}
            Event::Doubted(cause) => {
                warn(cause);
                let is_sql = place == Place::Ledger || facts.store.server.is_none();
                if is_sql && cause == Cause::Rollback {
                    self.went_back.get_or_insert(WentBack { cause, is_made_up: false });
                }
            }
            Event::Resumed(resumed) => {
                _ = self.counter.inspect(|counter| counter.recovered(resumed))
            }
            Event::Fenced => self.notes.is_fenced = true,
            Event::Joined(revision) => self.notes.merged = Some(revision),
            Event::Repaired { cause, revision, is_believed, stopped_by } => {
                stopped_by.map_or_else(
                    || tracing::warn!(store, sequence, "the ledger was raised from Redis"),
                    warn,
                );
                self.notes.merged = Some(revision);
                self.went_back = Some(WentBack { cause, is_made_up: is_believed });
            }
        }
    }

    /// Gets a floor for a counter that has stopped, once running clients have had time to report.
    async fn ask_hook(&mut self, stop: &Stop) -> Result<()> {
        let Stop { view, cause, last_known, wait } = stop;
        let stopped = |failure| self.broker.needs_floor(view, *cause, *last_known, failure);
        let hook = self.broker.hooks.get(&*view.id.sequence).filter(|_| self.goal.may_wait);
        let hook = hook.ok_or_else(|| stopped(None))?;
        let _waiting = hook.waiters.clone();
        if *wait > 0 {
            pause_for((*wait).min(500)).await;
            return Ok(());
        }
        let period = view.id.period;
        let request = FloorRequest {
            sequence: view.id.sequence.to_string(),
            partition: self.counter.and_then(Counter::spelling).map(str::to_owned),
            period: Some(period).filter(|&period| period != Period::NONE),
        };
        let failed =
            |failure| Error::unavailable(&format!("the floor hook of {}", view.id), failure);
        let floor = (hook.ask)(request).await.map_err(failed)?;
        let floor =
            floor.resolve(&view.rules, period, false).map_err(|e| stopped(Some(e.to_string())))?;
        let printed = floor.partition.as_deref().map(|of| view.rules.partition_key(of));
        if printed.is_some_and(|of| Some(&*of) != view.id.partition.as_deref()) {
            return Err(stopped(Some("its answer belongs to another partition".to_owned())));
        }
        self.notes.answer = Some((view.record.floor_epoch, floor.serial_in(period)));
        Ok(())
    }
}

pub(super) async fn pause_for(time: Millis) {
    sleep(Duration::from_millis(time as u64)).await;
}
