//! When a feeder calls the broker, and for how much.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use idlease_broker::{Period, Want};
use tokio::time::Instant;

use super::Feeder;
use crate::{
    buffer::inbox::Moment,
    refill::{
        call::{Call, Request},
        engine::Safeguard,
    },
};

/// How long a strict lease ignores the bell: longer than a nearby store takes, and too short to
/// matter to a deadline.
const IGNORE_WAKES: Duration = Duration::from_millis(20);

/// A partition is idle once nobody has taken an ID for this long.
const IDLE: Duration = Duration::from_secs(2);

/// How often an idle counter is read, so that gauges show what other processes take, and a new
/// ceiling is compared with the ledger. Partitions can be many, so they are read less often.
const POLL: Duration = Duration::from_secs(30);
const PARTITION_POLL: Duration = Duration::from_secs(300);

impl Feeder {
    /// Fills the buffers, and starts a lease for each stock that is low or that callers wait for.
    pub(super) fn restock(&mut self, now: Moment) {
        let (is_idle, is_strict) = (self.is_idle(now.at), self.partition.sequence.is_strict);
        for index in 0..self.stocks.len() {
            let (step, is_present) = (self.step_size(index), index == 0);
            let stock = &mut self.stocks[index];
            let buffer = self.partition.buffers.get(stock.buffer);
            let has_free_slot = stock.fill(buffer, step.div_ceil(2));
            if is_present {
                self.reading.step = step;
                if stock.size() > 0 || step == 0 {
                    self.queue.release_openers();
                }
            }
            if stock.lease.is_running {
                continue;
            }

            let is_awaited = is_present && !self.queue.is_empty();
            let shortfall =
                if is_awaited { self.queue.wanted().saturating_sub(stock.size()) } else { 0 };
            let is_low = step > 0 && (has_free_slot || stock.size() <= step / 2);
            stock.lease.is_due &= is_low;
            stock.lease.is_due |= shortfall > 0 || (is_low && (!is_idle || !is_present));
            // With nothing to lease ahead, at least have the next period's counter made.
            if !is_present && step == 0 && !stock.is_started {
                (stock.top_up.is_due, stock.is_started) = (true, true);
            }
            // A caller need not sit out the pause after a refusal: its cause may be gone.
            if is_awaited && stock.failure.as_ref().is_some_and(|error| !error.is_retryable()) {
                stock.lease.not_before = None;
            }
            if stock.lease.start(now.at) {
                stock.is_started = true;
                self.ignore_wakes_until = is_strict.then(|| now.at + IGNORE_WAKES);
                let date = self.date.max(stock.date);
                let want = Want {
                    least: shortfall,
                    most: shortfall + step,
                    reserve: self.wish(now.at),
                    date: if is_strict { date } else { Period::NONE },
                };
                self.call(index, Request::Lease { want, sent: Moment { date: Some(date), ..now } });
            }
        }
    }

    /// Starts a check of every counter if the store has changed, and the top-ups that are due.
    ///
    /// A check tells a recovering store what this client holds, and learns of floors. Recovery
    /// waits only a few seconds for it, so it never queues behind a lease or a top-up, which can
    /// wait for a floor hook or a disk.
    pub(super) fn start_upkeep(&mut self, now: Instant) {
        let changes = self.engine.changes.load(Relaxed);
        let has_changed = std::mem::replace(&mut self.changes, changes) != changes
            && self.engine.omitted != Some(Safeguard::Report);
        let is_idle = self.is_idle(now);
        for index in 0..self.stocks.len() {
            let stock = &mut self.stocks[index];
            let poll =
                if stock.held.counter.id().partition.is_some() { PARTITION_POLL } else { POLL };
            if now >= *stock.polls_at.get_or_insert(now + poll) {
                stock.polls_at = None;
                stock.top_up.is_due |= is_idle && stock.is_started;
            }
            if has_changed && stock.is_started {
                (stock.check.is_due, stock.check.not_before) = (true, None);
                stock.lease.not_before = None;
                stock.lease_needs_check = stock.lease.is_running;
            }
            let tops_up = !stock.lease.is_running && stock.top_up.start(now);
            if stock.check.start(now) {
                self.call(index, Request::Check);
            }
            if tops_up {
                self.call(index, Request::TopUp { wish: self.wish(now) });
            }
        }
    }

    /// Removes the counters of periods before `keep`, unless another client has.
    pub(super) fn start_sweep(&mut self, keep: Period) {
        if !self.is_sweeping && self.partition.sequence.known().needs_sweep(keep) {
            self.is_sweeping = true;
            self.call(0, Request::Sweep { keep });
        }
    }

    fn call(&mut self, index: usize, request: Request) {
        self.calls.push(Call { held: self.stocks[index].held.clone(), request });
    }

    fn is_idle(&self, now: Instant) -> bool {
        self.queue.is_empty() && !self.was_used_within(IDLE, now)
    }

    fn step_size(&self, index: usize) -> u64 {
        let stock = &self.stocks[index];
        let span = stock.held.counter.known().rules().span(stock.period());
        self.demand.step(self.partition.sequence.prefetch, span, self.period_length)
    }

    /// The room to ask for under the ceiling. An idle partition asks for none, or each restart of
    /// Redis would skip a reserve that nobody used.
    fn wish(&self, now: Instant) -> u64 {
        if self.is_idle(now) {
            0
        } else {
            self.demand.reserve(self.reading.step, self.period_length)
        }
    }
}
