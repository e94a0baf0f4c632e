//! The state machine that keeps one partition filled, and serves the callers who found it dry.
//!
//! It is the only writer of its partition's buffers and dates. It hands IDs on strictly in rising
//! order, whether to a buffer or to a waiting caller, and has one lease in flight for each counter.

mod dates;
mod outcomes;
mod requests;
mod stock;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use idlease_broker::Error;
use tokio::{sync::watch, time::Instant};

use self::stock::Stock;
use super::{
    calendar::Calendar,
    call::{Call, Done, ON_CLOSING, Request},
    demand::Demand,
    driver::{Feed, Step},
    engine::{CLOCK_POLL, Engine, Now, TICK},
    queue::Queue,
};
use crate::{
    buffer::{batch::Batch, inbox::Moment, open::OpenPartition},
    stats::Reading,
};

pub(crate) struct Feeder {
    engine: Arc<Engine>,
    partition: Arc<OpenPartition>,
    calls: Vec<Call>,
    steps: u64,
    /// The present period's stock, and near its end the next one's.
    stocks: Vec<Stock>,
    queue: Queue,
    demand: Demand,
    /// When demand was last measured, and how many IDs were handed out since.
    measured: Option<Instant>,
    taken: u64,
    /// How many were handed out before that.
    handed_out: u64,
    /// When a caller last took an ID, or tried to.
    last_used: Option<Instant>,
    calendar: Calendar,
    /// The value of `Engine::changes` that the stocks were last told of.
    changes: u64,
    is_sweeping: bool,
    reading: Reading,
    _running: watch::Receiver<()>,
}

impl Feeder {
    pub fn new(engine: Arc<Engine>, partition: Arc<OpenPartition>) -> Box<Feeder> {
        Box::new(Feeder {
            calls: Vec::with_capacity(1),
            steps: 0,
            stocks: Vec::with_capacity(1),
            queue: Queue::default(),
            demand: Demand::default(),
            measured: None,
            taken: 0,
            handed_out: 0,
            last_used: None,
            calendar: Calendar::new(),
            changes: engine.changes.load(Relaxed),
            is_sweeping: false,
            reading: Reading::default(),
            _running: engine.feeders.subscribe(),
            engine,
            partition,
        })
    }

    fn work(&mut self, waits: u64, now: Now) -> Step {
        let (at, deadline) = (now.at, self.engine.deadline);
        self.steps += 1;
        self.count_taken();
        self.measure(at, waits);
        let date_holds = self.follow_calendar(now);
        let moment = Moment { step: self.steps, at, date: date_holds.map(|_| self.calendar.date) };
        self.queue.stamp(moment);

        for index in 0..self.stocks.len() {
            // A call that is still in flight may have learnt of a floor already.
            self.take_news(&self.stocks[index].held.clone(), Some(index));
            while let Some(last) = self.stocks[index].pop_expired(at) {
                self.drop_through(index, last, None);
            }
        }
        if date_holds.is_some() {
            self.serve();
        }
        self.measure(at, 0);
        if date_holds.is_some() {
            self.restock(moment);
        }
        self.start_upkeep(at);
        if self.queue.first_deadline(deadline).is_some_and(|first| first <= at) {
            let failure = self.stocks.first().and_then(|stock| stock.chores.failure.as_deref());
            let error = self.engine.overdue(&self.partition.sequence.name, failure);
            self.queue.fail_overdue(at, deadline, &error);
        }
        self.publish_reading(at);

        // A partition has no beat of its own. The heartbeat wakes it if its buffer was taken from.
        let has_beat = self.partition.name.is_none() || date_holds.is_none();
        let times = [
            self.queue.first_deadline(deadline),
            date_holds.map(|holds| at + holds),
            (date_holds.is_none() && !self.queue.is_empty()).then(|| at + CLOCK_POLL),
            has_beat.then(|| at + TICK),
            // A check may learn of a floor from Redis, and then wait long for the ledger.
            self.stocks.iter().any(|stock| stock.chores.check.is_running).then(|| at + TICK / 2),
        ];
        let times = self.stocks.iter().flat_map(Stock::wakes_at).chain(times).flatten();
        let until = times.filter(|&time| time > at).min().unwrap_or(at + TICK);
        Step::Wait { until, hears_bell: true }
    }

    fn count_taken(&mut self) {
        for stock in &mut self.stocks {
            self.taken += stock.count(self.partition.buffers.get(stock.buffer));
        }
    }

    /// Serves waiting callers from the present stock.
    fn serve(&mut self) {
        let (stock, date) = (&mut self.stocks[0], self.calendar.date);
        if !self.queue.can_use(stock.size()) {
            return;
        }
        let (buffer, layout) = (self.partition.buffers.get(stock.buffer), stock.held.layout());
        let wanted = self.queue.wanted();
        // If the buffer has enough, leave the rest in it, so that other callers need not queue.
        if let Some(ids) = buffer.ids.take_many(|_| wanted, || ()) {
            self.queue.serve(&mut Batch::of(ids), layout, |_| Some(date));
            self.taken += stock.count(buffer);
        } else {
            // Spare IDs are needed too. Empty the buffer first, or later callers would get lower
            // IDs.
            self.taken += stock.withdraw(buffer);
            self.taken += self.queue.serve(&mut stock.spare, layout, |_| Some(date));
        }
    }

    /// Takes a stock's IDs out of the callers' reach. They stay in the stock, as spare ones.
    fn withdraw(&mut self, index: usize) {
        let stock = &mut self.stocks[index];
        self.taken += stock.withdraw(self.partition.buffers.get(stock.buffer));
    }

    /// Drops a stock's IDs up to `last` for good, wherever they are: buffered, spare, or in
    /// cursors. With a `reason`, the gap is logged.
    fn drop_through(&mut self, index: usize, last: i64, reason: Option<&str>) {
        self.withdraw(index);
        let stock = &mut self.stocks[index];
        stock.held.skip(&self.partition.sequence, &stock.spare.drop_through(last), reason);
        self.partition.drop_from_cursors(last.min(stock.highest));
    }

    fn measure(&mut self, now: Instant, waits: u64) {
        let taken = std::mem::take(&mut self.taken);
        self.handed_out += taken;
        self.demand.record(taken, now - self.measured.replace(now).unwrap_or(now));
        if taken > 0 || self.partition.was_missed.swap(false, Relaxed) {
            self.last_used = Some(now);
        }
        let mut totals = self.partition.sequence.totals.lock();
        totals.issued += taken;
        totals.waits += waits;
        totals.skipped += self.partition.dropped_by_cursors.swap(0, Relaxed);
    }

    fn was_used_within(&self, time: Duration, now: Instant) -> bool {
        self.last_used.is_some_and(|used| now - used < time)
    }

    fn publish_reading(&mut self, now: Instant) {
        let (rate, step) = (self.demand.rate(), self.reading.step);
        let buffered = self.stocks.first().map_or(0, Stock::size);
        let is_failing = self.stocks.first().is_some_and(|stock| stock.chores.failure.is_some());
        let in_buffers = self.stocks.iter().map(|stock| stock.buffered).sum();
        self.partition.counted.store(in_buffers, Relaxed);
        let reading = Reading {
            buffered,
            rate,
            buffer_seconds: (step > 0 && rate > 0.01).then(|| buffered as f64 / rate),
            is_ready: buffered > 0 || !is_failing,
            ..self.reading
        };
        *self.partition.reading.lock() = (reading, Some(now));
    }

    /// Refuses all callers and, once no lease is in flight, gives back the last range of each
    /// stock. The buffers are emptied first, so no ID that is given back can still be handed out.
    fn wind_down(&mut self, refusal: &Error, now: Instant) -> Step {
        self.queue.fail_beyond(0, refusal);
        (0..self.stocks.len()).for_each(|index| self.withdraw(index));
        self.measure(now, 0);
        *self.partition.reading.lock() = Default::default();
        if self.is_sweeping || self.stocks.iter().any(|stock| stock.chores.lease.is_running) {
            return Step::Wait { until: now + TICK, hears_bell: false };
        }
        for Stock { held, mut spare, .. } in self.stocks.drain(..) {
            let Some(tail) = spare.segments().last() else { continue };
            let earlier = spare.split_front(spare.size() - tail.size());
            held.skip(&self.partition.sequence, &earlier, Some(ON_CLOSING));
            self.calls.push(Call { held, request: Request::GiveBack { tail } });
        }
        Step::End
    }
}

impl Feed for Feeder {
    fn step(&mut self, now: &dyn Fn() -> Now) -> Step {
        let step = match self.queue.collect(&self.partition) {
            Ok(waits) => self.work(waits, now()),
            Err(refusal) => self.wind_down(&refusal, now().at),
        };
        self.queue.wake_served();
        step
    }

    fn finish(&mut self, done: Done, now: Now) {
        self.take_outcome(done, now);
    }

    fn calls(&mut self) -> &mut Vec<Call> {
        &mut self.calls
    }

    fn partition(&self) -> &Arc<OpenPartition> {
        &self.partition
    }
}

/// Whatever ends a feeder, no caller may be left waiting for it, or go on taking unwatched IDs.
impl Drop for Feeder {
    fn drop(&mut self) {
        if self.engine.process.is_current() {
            self.partition.close(&Error::Closed);
            (0..self.stocks.len()).for_each(|index| self.withdraw(index));
            let _ = self.queue.collect(&self.partition);
        }
    }
}
