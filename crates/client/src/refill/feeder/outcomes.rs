//! What a feeder does with the outcome of a call to the broker.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use idlease_broker::{Counter, Error, Lease, Level, backoff};
use tokio::time::Instant;

use super::{Feeder, width};
use crate::{
    buffer::{batch::Batch, inbox::Moment},
    refill::{
        call::{Done, HeldCounter, Outcome},
        engine::{Now, Safeguard, TICK},
    },
    stats::tally,
};

impl Feeder {
    /// Takes in the outcome of a call. A step must follow.
    pub fn finish(&mut self, Done { held, outcome }: Done, now: Now) {
        // There is no stock if its period ended during the call.
        let index = self.stocks.iter().position(|stock| Arc::ptr_eq(&stock.held, &held));
        self.partition.sequence.set_known(held.counter.known());
        self.take_news(&held, index);
        match (outcome, index) {
            (Outcome::Leased { result, sent }, _) => {
                self.ignore_wakes_until = None;
                crate::metrics::record_lease(now.at - sent.at);
                let code = result.as_ref().map_or_else(Error::code, |_| "ok");
                tally(&mut self.partition.sequence.totals.lock().leases, code);
                match (&result, index) {
                    (Ok(lease), Some(index)) => self.lease_answered(index, lease.as_ref(), now.at),
                    (Err(error), Some(index)) => self.lease_failed(index, error, now.at),
                    (_, None) => {}
                }
                if let Ok(Some(lease)) = result {
                    self.use_lease(&held, index, lease, sent, now);
                }
            }
            (Outcome::Checked(result), Some(index)) => {
                let stock = &mut self.stocks[index];
                let pause = match &result {
                    // Finding that a floor is needed is an answer: the report has been made.
                    Ok(()) | Err(Error::NeedsFloor { .. }) => None,
                    Err(error) if error.is_retryable() => Some(backoff(stock.check.failures)),
                    Err(_) => Some(TICK),
                };
                stock.check.finish(now.at, pause);
                (stock.top_up.is_due, stock.top_up.not_before) = (true, None);
                self.note(index, result.as_ref().err());
            }
            (Outcome::ToppedUp(result), Some(index)) => {
                let retries = result.as_ref().is_err_and(Error::is_retryable);
                self.stocks[index].top_up.finish(now.at, retries.then_some(TICK));
                self.note(index, result.as_ref().err());
            }
            (Outcome::Checked(_) | Outcome::ToppedUp(_), None) => {}
            (Outcome::Swept(result), _) => {
                self.is_sweeping = false;
                if let Err(error) = result {
                    tracing::debug!("closed periods stay until the next one: {error}");
                }
            }
            (Outcome::GaveBack { count, is_back }, _) => {
                let totals = &mut *self.partition.sequence.totals.lock();
                *(if is_back { &mut totals.given_back } else { &mut totals.skipped }) += count;
            }
        }
    }

    /// Acts on what the broker has learnt of a counter in the course of any call.
    pub(super) fn take_news(&mut self, held: &HeldCounter, index: Option<usize>) {
        let news = held.counter.take_news();
        let drops = self.engine.omitted != Some(Safeguard::Drop);
        if let Some(floor) = news.floor.filter(|_| drops) {
            held.floor.fetch_max(floor, Relaxed);
            index.into_iter().for_each(|index| self.drop_through(index, floor));
        }
        if news.rolled_back {
            self.partition.sequence.totals.lock().rollbacks += 1;
            index.filter(|_| drops).into_iter().for_each(|i| self.drop_through(i, i64::MAX));
        }
        for (cause, skipped) in news.recoveries {
            let mut totals = self.partition.sequence.totals.lock();
            tally(&mut totals.recoveries, cause);
            totals.skipped += skipped;
        }
        if let (Some(level), Some(0)) = (news.level, index) {
            self.set_gauges(&held.counter, level);
        }
    }

    fn set_gauges(&mut self, counter: &Counter, level: Level) {
        self.reading.headroom = level.headroom;
        self.reading.used = counter.known().rules().share_used(counter.id().period, level.value);
    }

    /// The store answered: with a lease, or with `None` if the counter's period is closed.
    fn lease_answered(&mut self, index: usize, lease: Option<&Lease>, now: Instant) {
        let stock = &mut self.stocks[index];
        stock.lease.finish(now, lease.is_none().then(|| backoff(0)));
        stock.top_up.is_due |= lease.is_some_and(|lease| lease.is_low);
        stock.check.is_due |= std::mem::take(&mut stock.lease_needs_check);
        if stock.failure.take().is_some() {
            self.partition.inbox.lock().stopped = None;
        }
        self.note(index, None);
    }

    /// Adds a lease to its stock. If it is strict, or its period is over, it goes straight to those
    /// waiting callers who may have it, and the rest is skipped.
    fn use_lease(
        &mut self,
        held: &HeldCounter,
        index: Option<usize>,
        lease: Lease,
        sent: Moment,
        now: Now,
    ) {
        let counter = &held.counter;
        if index == Some(0) {
            self.set_gauges(
                counter,
                Level { value: lease.segment.end(), headroom: lease.headroom },
            );
        }
        let mut ids = Batch::of([lease.segment]);
        let (sequence, known) = (&self.partition.sequence, counter.known());
        // A floor can have been set, and learnt of, while this lease was on its way.
        sequence.totals.lock().skipped += ids.drop_through(held.floor.load(Relaxed));
        if let Some(index) = index.filter(|_| !sequence.is_strict) {
            let stock = &mut self.stocks[index];
            self.partition.buffers.get(stock.buffer).set_width(width(counter));
            let expires = sequence.prefetch.max_age.and_then(|age| now.at.checked_add(age));
            return stock.add(&ids, expires);
        }

        // A strict lease brings its own date, which another client may have moved far ahead.
        let is_date_right = Some(lease.date) <= sent.date
            || now.store.is_some_and(|time| known.check_clock(lease.date, time).is_ok());
        let date_for = |since: Moment| {
            if self.ahead_since.is_some() {
                return None;
            }
            if sequence.is_strict {
                // Only calls that began before the lease was sent are sure to be in order.
                return (since.step <= sent.step && is_date_right).then_some(lease.date);
            }
            // Only calls that began before the period ended may print it.
            let date = since
                .date
                .filter(|date| date.within(known.rules().reset()) <= counter.id().period)?;
            sent.date.max(Some(date))
        };
        self.queue.release_openers();
        self.taken += self.queue.serve(&mut ids, width(counter), date_for);
        sequence.totals.lock().skipped += ids.size();
    }

    fn lease_failed(&mut self, index: usize, error: &Error, now: Instant) {
        let stock = &mut self.stocks[index];
        let pause = if error.is_retryable() { backoff(stock.lease.failures) } else { TICK };
        stock.lease.finish(now, Some(pause));
        stock.lease.is_due = error.is_retryable();
        let before = stock.failure.replace(Box::new(error.clone()));
        if before.is_none_or(|before| before.code() != error.code()) {
            tracing::warn!("a lease failed: {error}");
        }
        if index == 0 && !error.is_retryable() {
            // Callers who ask for no more than is left can still be served, by a smaller lease.
            let left = if let Error::Exhausted { left, .. } = error { *left } else { 0 };
            self.queue.fail_beyond(stock.size() + left, error);
            if left > 0 {
                (stock.failure, stock.lease.not_before) = (None, None);
            }
            self.partition.inbox.lock().stopped = stock.failure.clone();
        }
        self.note(index, Some(error));
    }

    /// Acts on what the success or failure of any call shows of the sequence.
    fn note(&mut self, index: usize, error: Option<&Error>) {
        match error {
            Some(error @ (Error::NotFound { .. } | Error::Conflict { .. })) => {
                self.engine.close_sequence(&self.partition.sequence, error);
            }
            Some(Error::NeedsFloor { .. }) if index == 0 => self.reading.needs_floor = true,
            None if index == 0 => self.reading.needs_floor = false,
            _ => {}
        }
    }
}
