//! The task that keeps one source filled, and serves the callers who found it dry.
//!
//! It is the only writer of its source's buffers and dial. It hands IDs on strictly in rising
//! order, whether to a lane or to a waiting caller, and has one lease in flight for each counter.

mod chores;
mod periods;
mod queue;
mod stock;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use idlease_broker::{Error, Millis, Period};
use tokio::sync::watch;

use self::{chores::Job, queue::Queue, stock::Stock};
use crate::{
    Batch,
    engine::{Engine, TICK},
    source::Source,
    stats::Reading,
    step::Demand,
};

pub(crate) struct Feeder {
    engine: Arc<Engine>,
    source: Arc<Source>,
    /// The present period's stock, and near its end the next one's.
    stocks: Vec<Stock>,
    queue: Queue,
    jobs: FuturesUnordered<Job>,
    demand: Demand,
    /// When demand was last measured, and when there last was any.
    measured: Instant,
    last_taken: Option<Instant>,
    /// IDs handed out since then.
    taken: u64,
    /// The date to print, and the moments at which it and its period end.
    date: Period,
    date_ends: Millis,
    period_ends: Millis,
    period_length: Duration,
    /// The value of `Engine::changes` that the stocks were last told of.
    changes: u64,
    is_sweeping: bool,
    /// Callers who come during a strict lease can only wait for the next, so for a moment they
    /// need not pay for waking the feeder.
    deaf_until: Option<Instant>,
    reading: Reading,
    _running: watch::Receiver<()>,
}

impl Feeder {
    pub fn new(engine: Arc<Engine>, source: Arc<Source>) -> Feeder {
        Feeder {
            stocks: Vec::with_capacity(1),
            queue: Queue::default(),
            jobs: FuturesUnordered::new(),
            demand: Demand::default(),
            measured: Instant::now(),
            last_taken: None,
            taken: 0,
            date: Period::NONE,
            date_ends: Millis::MIN,
            period_ends: Millis::MAX,
            period_length: Duration::MAX,
            changes: engine.changes.load(Relaxed),
            is_sweeping: false,
            deaf_until: None,
            reading: Reading::default(),
            _running: engine.feeders.subscribe(),
            engine,
            source,
        }
    }

    pub async fn run(mut self: Box<Feeder>) {
        let mut timer = std::pin::pin!(tokio::time::sleep(TICK));
        let refusal = loop {
            let round = self.round();
            self.queue.wake_served();
            let wake = match round {
                Ok(wake) => tokio::time::Instant::from_std(wake),
                Err(refusal) => break refusal,
            };
            // Waking too early is harmless, and cheaper than moving the timer on every round.
            if wake < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
            tokio::select! {
                biased;
                Some(done) = self.jobs.next() => self.finish(done),
                () = self.source.bell.wait(), if self.deaf_until.is_none() => {}
                () = &mut timer => {}
            }
            // Callers can keep the bell ringing, and the replies that they wait for must get in.
            tokio::task::consume_budget().await;
        };
        Box::pin(self.wind_down(refusal)).await;
    }

    /// Does all that can be done without waiting, and returns when to look again.
    fn round(&mut self) -> Result<Instant, Error> {
        let waits = self.queue.collect(&self.source)?;
        let now = Instant::now();
        self.deaf_until.take_if(|until| *until <= now);
        let turn = self.turn(now);
        self.queue.stamp(now, if turn.is_some() { self.date } else { periods::UNKNOWN });

        for stock in &mut self.stocks {
            self.taken += stock.count(self.source.lane(stock.lane));
        }
        self.drop_old_ids(now);
        if turn.is_some() {
            self.serve();
        }
        self.measure(now, waits);
        if turn.is_some() {
            self.restock(now);
        }
        self.start_upkeep(now);
        if self.queue.first_deadline(self.engine.deadline).is_some_and(|at| at <= now) {
            self.queue.fail_overdue(now, self.engine.deadline, &self.overdue());
        }
        self.report();

        let chores = self.stocks.iter().flat_map(|stock| {
            [
                stock.lease.wakes_at(),
                stock.check.wakes_at(),
                stock.top_up.wakes_at(),
                stock.expires_at(),
            ]
        });
        let unclocked = turn.is_none() && !self.queue.is_empty();
        let others = [
            self.deaf_until,
            self.queue.first_deadline(self.engine.deadline),
            turn.map(|next_turn| now + next_turn.min(TICK)),
            unclocked.then(|| now + periods::CLOCK_POLL),
        ];
        Ok(chores.chain(others).flatten().filter(|&at| at > now).fold(now + TICK, Instant::min))
    }

    /// Serves waiting callers from the present stock. If its lane has too few for them, that is
    /// emptied first, or later callers would get lower IDs.
    fn serve(&mut self) {
        let (stock, date) = (&mut self.stocks[0], self.date);
        if !self.queue.can_use(stock.size()) {
            return;
        }
        let (lane, width) = (self.source.lane(stock.lane), width(stock.counter.as_ref()));
        let wanted = self.queue.wanted();
        // Emptying the lane would send every running caller to the queue, round after round.
        if let Some(ids) = lane.buffer.take_many(|_| wanted, || ()) {
            self.queue.serve(&mut Batch::of(ids), width, |_, _| Some(date));
            self.taken += stock.count(lane);
        } else {
            let (ids, taken) = stock.unshelve(lane);
            self.taken += taken + self.queue.serve(ids, width, |_, _| Some(date));
        }
    }

    fn drop_old_ids(&mut self, now: Instant) {
        for stock in self.stocks.iter_mut().filter(|s| s.expires_at().is_some_and(|at| at <= now)) {
            self.taken += stock.unshelve(self.source.lane(stock.lane)).1;
            self.source.family.totals.lock().skipped += stock.expire(now);
            self.source.epoch.fetch_add(1, Relaxed);
        }
    }

    /// Takes all IDs out of a stock, and out of cursors.
    fn empty(&mut self, stock: usize) -> Batch {
        let stock = &mut self.stocks[stock];
        let (ids, taken) = stock.unshelve(self.source.lane(stock.lane));
        self.taken += taken;
        self.source.epoch.fetch_add(1, Relaxed);
        std::mem::take(ids)
    }

    fn measure(&mut self, now: Instant, waits: u64) {
        let taken = std::mem::take(&mut self.taken);
        self.demand.record(taken, now - std::mem::replace(&mut self.measured, now));
        if taken > 0 || self.source.missed.swap(false, Relaxed) {
            self.last_taken = Some(now);
        }
        let mut totals = self.source.family.totals.lock();
        totals.issued += taken;
        totals.waits += waits;
    }

    fn report(&mut self) {
        let (rate, step) = (self.demand.rate(), self.reading.step);
        let buffered = self.stocks.first().map_or(0, Stock::size);
        let is_failing = self.stocks.first().is_some_and(|stock| stock.failure.is_some());
        *self.source.reading.lock() = Reading {
            buffered,
            rate,
            buffer_seconds: (step > 0 && rate > 0.01).then(|| buffered as f64 / rate),
            is_ready: buffered > 0 || !is_failing,
            ..self.reading
        };
    }

    /// The error for a caller whose deadline has passed.
    fn overdue(&self) -> Error {
        let failure = self.stocks.first().and_then(|stock| stock.failure.as_deref().cloned());
        failure.unwrap_or_else(|| Error::Unavailable {
            store: self.engine.broker.store().url().to_owned(),
            cause: format!("no lease within the deadline of {:?}", self.engine.deadline),
        })
    }

    /// Refuses all callers, and gives back the tails. The lanes are sealed first, so no ID that is
    /// given back can still be handed out.
    async fn wind_down(&mut self, refusal: Error) {
        self.queue.fail_beyond(0, &refusal);
        let mut tails: Vec<_> = (0..self.stocks.len()).map(|stock| self.empty(stock)).collect();
        self.measure(Instant::now(), 0);
        *self.source.reading.lock() = Reading::default();

        while self.stocks.iter().any(|stock| stock.lease.is_running) || self.is_sweeping {
            let Some(done) = self.jobs.next().await else { break };
            self.finish(done);
        }
        for (index, ids) in tails.iter_mut().enumerate() {
            self.empty(index).segments().for_each(|late| ids.push(late));
            let Some(tail) = ids.segments().last() else { continue };
            let counter = &self.stocks[index].counter;
            let is_back = self.engine.broker.give_back(counter, &tail).await.unwrap_or(false);
            let given_back = if is_back { tail.size() } else { 0 };
            let mut totals = self.source.family.totals.lock();
            totals.given_back += given_back;
            totals.skipped += ids.size() - given_back;
        }
    }
}

/// Whatever ends a feeder, no caller may be left waiting for it.
impl Drop for Feeder {
    fn drop(&mut self) {
        self.source.shut(&Error::Closed);
        let _ = self.queue.collect(&self.source);
    }
}

fn width(counter: &idlease_broker::Counter) -> u8 {
    counter.known().rules().width(counter.id().period).unwrap_or(0)
}
