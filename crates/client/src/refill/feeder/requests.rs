//! When a feeder calls the broker, and for how much.

use idlease_broker::Want;
use tokio::time::Instant;

use super::{Feeder, Stock};
use crate::{
    buffer::inbox::Moment,
    prefetch::QUIET_STEP,
    refill::{
        call::{Call, Request},
        engine::IDLE,
    },
};

impl Feeder {
    /// Fills the buffers, and starts a lease for each stock that is low or that callers wait for.
    pub(super) fn restock(&mut self, now: Moment) {
        let is_idle = self.is_idle(now.at);
        for index in 0..self.stocks.len() {
            let (step, allowed, is_present) = (self.step_size(index), self.allowance(), index == 0);
            let stock = &mut self.stocks[index];
            let buffer = self.partition.buffers.get(stock.buffer);
            let has_free_slot = stock.fill(buffer, step.div_ceil(2));
            if is_present {
                self.reading.step = step;
                if stock.size() > 0 || step == 0 {
                    self.queue.release_openers();
                }
            }
            if stock.chores.lease.is_running {
                continue;
            }

            let is_awaited = is_present && !self.queue.is_empty();
            let shortfall =
                if is_awaited { self.queue.wanted().saturating_sub(stock.size()) } else { 0 };
            let is_low = step > 0 && allowed > 0 && (has_free_slot || stock.size() <= step / 2);
            let chores = &mut stock.chores;
            chores.lease.is_due &= is_low;
            chores.lease.is_due |= shortfall > 0 || (is_low && (!is_idle || !is_present));
            // With nothing to lease ahead, at least have the next period's counter made.
            if !is_present && step == 0 && !chores.is_started {
                (chores.top_up.is_due, chores.is_started) = (true, true);
            }
            if chores.start_lease(now.at, is_awaited) {
                stock.held.counter.catch_up(&self.partition.sequence.known());
                stock.asked = step.min(allowed);
                let (date, most) = (self.calendar.date.max(stock.date), shortfall + stock.asked);
                let want = Want { least: shortfall, most, reserve: self.wish(now.at), date };
                self.call(index, Request::Lease { want, sent: Moment { date: Some(date), ..now } });
            }
        }
    }

    /// Starts a check of every counter if the store has changed, and the top-ups that are due.
    pub(super) fn start_upkeep(&mut self, now: Instant) {
        let (has_changed, is_idle) =
            (self.engine.has_changed(&mut self.changes), self.is_idle(now));
        for index in 0..self.stocks.len() {
            let Stock { held, chores, .. } = &mut self.stocks[index];
            if has_changed {
                chores.store_changed();
            }
            let tops_up = chores.start_top_up(&held.counter, now, is_idle);
            if chores.check.start(now) {
                self.call(index, Request::Check);
            }
            if tops_up {
                self.call(index, Request::TopUp { wish: self.wish(now) });
            }
        }
    }

    fn call(&mut self, index: usize, request: Request) {
        self.calls.push(Call { held: self.stocks[index].held.clone(), request });
    }

    fn is_idle(&self, now: Instant) -> bool {
        self.queue.is_empty() && !self.was_used_within(IDLE, now)
    }

    fn step_size(&self, index: usize) -> u64 {
        let (stock, prefetch) = (&self.stocks[index], self.partition.sequence.prefetch);
        let (known, period) = (stock.held.counter.known(), stock.period());
        let span = known.rules().span(period);
        let left = known.rules().count(stock.level, known.rules().limit(period)).min(span);
        let step = self.demand.step(prefetch, (span, left), self.calendar.period_length);
        step.min(self.most_held())
    }

    /// Of a bounded sequence, a process holds no more than it has handed out and a few, unless its
    /// user has asked for larger steps. So a restart skips little more than was used.
    fn most_held(&self) -> u64 {
        let sequence = &self.partition.sequence;
        let is_limited = sequence.is_bounded && sequence.prefetch.least <= QUIET_STEP;
        if is_limited { self.handed_out + QUIET_STEP } else { u64::MAX }
    }

    /// How many more IDs may be leased ahead.
    fn allowance(&self) -> u64 {
        let coming = |stock: &Stock| if stock.chores.lease.is_running { stock.asked } else { 0 };
        let held = self.stocks.iter().map(|stock| stock.size() + coming(stock));
        self.most_held().saturating_sub(held.sum())
    }

    /// The room to ask for under the ceiling. An idle partition asks for none, or each restart of
    /// Redis would skip a reserve that nobody used.
    fn wish(&self, now: Instant) -> u64 {
        if self.is_idle(now) {
            0
        } else {
            self.demand.reserve(self.reading.step, self.calendar.period_length)
        }
    }
}
