//! The state machine that keeps one partition filled, and serves the callers who found it dry.
//!
//! It reads no clock and does no I/O. Its driver calls [`Feeder::step`], makes the calls that this
//! leaves in [`Feeder::calls`], hands each outcome to [`Feeder::finish`], and steps again.
//!
//! It is the only writer of its partition's buffers and dates. It hands IDs on strictly in rising
//! order, whether to a buffer or to a waiting caller, and has one lease in flight for each counter.

mod dates;
mod outcomes;
mod queue;
mod requests;
mod stock;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use idlease_broker::{Counter, Error, Millis, Period};
use tokio::{sync::watch, time::Instant};

use self::{queue::Queue, stock::Stock};
use super::{
    call::{Call, Request},
    demand::Demand,
    engine::{Engine, Now, TICK},
};
use crate::{
    buffer::{batch::Batch, inbox::Moment, open::OpenPartition},
    stats::Reading,
};

/// How often the feeder looks whether the date is known again, while callers wait for that.
const CLOCK_POLL: Duration = Duration::from_millis(5);

/// What the driver is to do after a step.
pub(crate) enum Step {
    /// Start the new calls. Step again when any call ends, when `until` comes, or, if `hears_bell`,
    /// when the partition's bell rings.
    Wait { until: Instant, hears_bell: bool },
    /// Cancel the calls in flight, make the new ones, and step no more. The new ones give IDs back,
    /// and a check that saw the counter fall would take that for a rollback.
    End,
}

pub(crate) struct Feeder {
    pub engine: Arc<Engine>,
    pub partition: Arc<OpenPartition>,
    /// Calls for the driver to take and make.
    pub calls: Vec<Call>,
    steps: u64,
    /// The present period's stock, and near its end the next one's.
    stocks: Vec<Stock>,
    queue: Queue,
    demand: Demand,
    /// When demand was last measured, and how many IDs were handed out since.
    measured: Option<Instant>,
    taken: u64,
    /// When a caller last took an ID, or tried to.
    last_used: Option<Instant>,
    /// The date to print, and the store's times at which it and its period end.
    date: Period,
    date_ends: Millis,
    period_ends: Millis,
    period_length: Duration,
    /// The store's time when `date` was last found not to lie too far ahead of it.
    date_checked: Millis,
    /// While the date does seem too far ahead: `Now::readings` when that began.
    ahead_since: Option<u64>,
    /// The value of `Engine::changes` that the stocks were last told of.
    changes: u64,
    is_sweeping: bool,
    /// Callers who come during a strict lease can only wait for the next one. So for a moment the
    /// feeder does not listen to the bell, which spares them the cost of waking it.
    ignore_wakes_until: Option<Instant>,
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
            last_used: None,
            date: Period::NONE,
            date_ends: Millis::MIN,
            period_ends: Millis::MAX,
            period_length: Duration::MAX,
            date_checked: Millis::MAX,
            ahead_since: None,
            changes: engine.changes.load(Relaxed),
            is_sweeping: false,
            ignore_wakes_until: None,
            reading: Reading::default(),
            _running: engine.feeders.subscribe(),
            engine,
            partition,
        })
    }

    /// Does all that can be done without waiting. It asks for the time only after taking in new
    /// callers, so that none of them gets a date from before its call began.
    pub fn step(&mut self, now: impl FnOnce() -> Now) -> Step {
        let step = match self.queue.collect(&self.partition) {
            Ok(waits) => self.work(waits, now()),
            Err(refusal) => self.wind_down(&refusal, now().at),
        };
        self.queue.wake_served();
        step
    }

    fn work(&mut self, waits: u64, now: Now) -> Step {
        let (at, deadline) = (now.at, self.engine.deadline);
        self.steps += 1;
        self.ignore_wakes_until.take_if(|until| *until <= at);
        let date_holds = self.follow_calendar(now);
        let moment = Moment { step: self.steps, at, date: date_holds.map(|_| self.date) };
        self.queue.stamp(moment);

        for index in 0..self.stocks.len() {
            // A call that is still in flight may have learnt of a floor already.
            self.take_news(&self.stocks[index].held.clone(), Some(index));
            let stock = &mut self.stocks[index];
            self.taken += stock.count(self.partition.buffers.get(stock.buffer));
            while let Some(last) = self.stocks[index].pop_expired(at) {
                self.drop_through(index, last);
            }
        }
        if date_holds.is_some() {
            self.serve();
        }
        self.measure(at, waits);
        if date_holds.is_some() {
            self.restock(moment);
        }
        self.start_upkeep(at);
        if self.queue.first_deadline(deadline).is_some_and(|first| first <= at) {
            self.queue.fail_overdue(at, deadline, &self.overdue());
        }
        self.publish_reading();

        let waits_for_date = date_holds.is_none() && !self.queue.is_empty();
        let times = [
            self.ignore_wakes_until,
            self.queue.first_deadline(deadline),
            date_holds.map(|holds| at + holds.min(TICK)),
            waits_for_date.then(|| at + CLOCK_POLL),
        ];
        let times = self.stocks.iter().flat_map(Stock::wakes_at).chain(times).flatten();
        let until = times.filter(|&time| time > at).fold(at + TICK, Instant::min);
        Step::Wait { until, hears_bell: self.ignore_wakes_until.is_none() }
    }

    /// Serves waiting callers from the present stock.
    fn serve(&mut self) {
        let (stock, date) = (&mut self.stocks[0], self.date);
        if !self.queue.can_use(stock.size()) {
            return;
        }
        let (buffer, width) =
            (self.partition.buffers.get(stock.buffer), width(&stock.held.counter));
        let wanted = self.queue.wanted();
        // If the buffer has enough, leave the rest in it, so that other callers need not queue.
        if let Some(ids) = buffer.ids.take_many(|_| wanted, || ()) {
            self.queue.serve(&mut Batch::of(ids), width, |_| Some(date));
            self.taken += stock.count(buffer);
        } else {
            // Spare IDs are needed too. Empty the buffer first, or later callers would get lower
            // IDs.
            self.taken += stock.withdraw(buffer);
            self.taken += self.queue.serve(&mut stock.spare, width, |_| Some(date));
        }
    }

    /// Takes a stock's IDs out of the callers' reach. They stay in the stock, as spare ones.
    fn withdraw(&mut self, index: usize) {
        let stock = &mut self.stocks[index];
        self.taken += stock.withdraw(self.partition.buffers.get(stock.buffer));
    }

    /// Drops a stock's IDs up to `last` for good, wherever they are: buffered, spare, or in
    /// cursors.
    fn drop_through(&mut self, index: usize, last: i64) {
        self.withdraw(index);
        let stock = &mut self.stocks[index];
        self.partition.sequence.totals.lock().skipped += stock.spare.drop_through(last);
        self.partition.drop_from_cursors(last.min(stock.highest));
    }

    fn measure(&mut self, now: Instant, waits: u64) {
        let taken = std::mem::take(&mut self.taken);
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

    fn publish_reading(&mut self) {
        let (rate, step) = (self.demand.rate(), self.reading.step);
        let buffered = self.stocks.first().map_or(0, Stock::size);
        let is_failing = self.stocks.first().is_some_and(|stock| stock.failure.is_some());
        *self.partition.reading.lock() = Reading {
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

    /// Refuses all callers and, once no lease is in flight, gives back the last range of each
    /// stock. The buffers are emptied first, so no ID that is given back can still be handed out.
    fn wind_down(&mut self, refusal: &Error, now: Instant) -> Step {
        self.queue.fail_beyond(0, refusal);
        (0..self.stocks.len()).for_each(|index| self.withdraw(index));
        self.measure(now, 0);
        *self.partition.reading.lock() = Reading::default();
        if self.is_sweeping || self.stocks.iter().any(|stock| stock.lease.is_running) {
            return Step::Wait { until: now + TICK, hears_bell: false };
        }
        for Stock { held, spare, .. } in self.stocks.drain(..) {
            let Some(tail) = spare.segments().last() else { continue };
            self.partition.sequence.totals.lock().skipped += spare.size() - tail.size();
            self.calls.push(Call { held, request: Request::GiveBack { tail } });
        }
        Step::End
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

fn width(counter: &Counter) -> u8 {
    counter.known().rules().width(counter.id().period).unwrap_or(0)
}
