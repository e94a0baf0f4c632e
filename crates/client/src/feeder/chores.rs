//! A feeder's calls to the broker: when each starts, and what follows from its outcome.

use std::{
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use idlease_broker::{Counter, Error, Lease, Period, Result, Want, backoff};

use super::{Feeder, width};
use crate::{Batch, engine::TICK, stats::tally};

/// Longer than a nearby store takes, and too short to matter to a deadline.
const DEAFNESS: Duration = Duration::from_millis(20);

pub(super) type Job = Pin<Box<dyn Future<Output = Done> + Send>>;

pub(super) struct Done {
    counter: Arc<Counter>,
    outcome: Outcome,
}

enum Outcome {
    Leased { result: Result<Option<Lease>>, sent: Instant, date: Period },
    Checked(Result<()>),
    ToppedUp(Result<()>),
    Swept,
}

impl Feeder {
    /// Fills the lanes, and starts a lease for each stock that is low or that callers wait for.
    pub(super) fn restock(&mut self, now: Instant) {
        let is_in_use = self.last_taken.is_some_and(|taken| now - taken < 2 * TICK);
        for index in 0..self.stocks.len() {
            let (step, reserve, date) = (self.step(index), self.reserve(), self.date);
            let (stock, is_present) = (&mut self.stocks[index], index == 0);
            let has_free_slot = stock.shelve(self.source.lane(stock.lane), step.div_ceil(2));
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
            stock.lease.is_due |=
                shortfall > 0 || (is_low && (is_in_use || is_awaited || !is_present));
            stock.top_up.is_due |= !is_present && step == 0 && !stock.has_leased;
            stock.has_leased |= stock.top_up.is_due;
            // A caller need not sit out the pause after a refusal: its cause may be gone.
            if is_awaited && stock.failure.as_ref().is_some_and(|error| !error.is_retryable()) {
                stock.lease.not_before = None;
            }
            if stock.lease.start(now) {
                self.deaf_until = self.source.family.is_strict.then(|| now + DEAFNESS);
                let date = date.max(stock.date);
                let closes = if self.source.family.is_strict { date } else { Period::NONE };
                let want = Want { least: shortfall, most: shortfall + step, reserve, date: closes };
                let (engine, counter) = (self.engine.clone(), stock.counter.clone());
                self.jobs.push(Box::pin(async move {
                    let result = engine.broker.lease(&counter, want).await;
                    Done { counter, outcome: Outcome::Leased { result, sent: now, date } }
                }));
            }
        }
    }

    /// Starts the checks that a changed store calls for, and the raising of ceilings. A check has
    /// a job of its own, so that a slow floor hook or disk cannot hold up a report.
    pub(super) fn start_upkeep(&mut self, now: Instant) {
        let changes = self.engine.changes.load(Relaxed);
        let has_changed = std::mem::replace(&mut self.changes, changes) != changes;
        let reserve = self.reserve();
        for stock in &mut self.stocks {
            if has_changed
                && (stock.has_leased || stock.lease.is_running || stock.failure.is_some())
            {
                (stock.check.is_due, stock.check.not_before) = (true, None);
                stock.lease.not_before = None;
                stock.lease_is_stale = stock.lease.is_running;
            }
            let parts = || (self.engine.clone(), stock.counter.clone());
            if stock.check.start(now) {
                let (engine, counter) = parts();
                self.jobs.push(Box::pin(async move {
                    Done { outcome: Outcome::Checked(engine.broker.check(&counter).await), counter }
                }));
            }
            if !stock.lease.is_running && stock.top_up.start(now) {
                let (engine, counter) = parts();
                self.jobs.push(Box::pin(async move {
                    Done {
                        outcome: Outcome::ToppedUp(engine.broker.top_up(&counter, reserve).await),
                        counter,
                    }
                }));
            }
        }
    }

    /// Removes the counters of periods before `keep`, unless another client has.
    pub(super) fn start_sweep(&mut self, keep: Period) {
        if !self.is_sweeping && self.source.family.known().needs_sweep(keep) {
            self.is_sweeping = true;
            let (engine, counter) = (self.engine.clone(), self.stocks[0].counter.clone());
            self.jobs.push(Box::pin(async move {
                if let Err(error) = engine.broker.sweep(&counter, keep).await {
                    tracing::debug!("closed periods stay until the next one: {error}");
                }
                Done { counter, outcome: Outcome::Swept }
            }));
        }
    }

    fn step(&self, stock: usize) -> u64 {
        let counter = &self.stocks[stock].counter;
        let span = counter.known().rules().span(counter.id().period);
        self.source.family.prefetch.step(&self.demand, span, self.period_length)
    }

    fn reserve(&self) -> u64 {
        self.demand.reserve(self.reading.step, self.period_length)
    }

    pub(super) fn finish(&mut self, Done { counter, outcome }: Done) {
        let now = Instant::now();
        let stock = self.stocks.iter().position(|stock| Arc::ptr_eq(&stock.counter, &counter));
        self.source.family.set_known(counter.known());
        self.take_news(&counter, stock);
        let retry =
            |result: &Result<()>| result.as_ref().err().filter(|e| e.is_retryable()).map(|_| TICK);
        match (outcome, stock) {
            (Outcome::Leased { result, sent, date }, _) => {
                self.deaf_until = None;
                crate::metrics::record_lease(now - sent);
                let code = result.as_ref().map_or_else(Error::code, |_| "ok");
                tally(&mut self.source.family.totals.lock().leases, code);
                match result {
                    Ok(lease) => self.leased(&counter, stock, lease, (sent, date)),
                    Err(error) => {
                        stock.into_iter().for_each(|stock| self.failed(stock, &error, now))
                    }
                }
            }
            (Outcome::Checked(result), Some(index)) => {
                let stock = &mut self.stocks[index];
                stock.check.finish(now, retry(&result));
                (stock.top_up.is_due, stock.top_up.not_before) = (true, None);
                self.note(index, result.as_ref().err());
            }
            (Outcome::ToppedUp(result), Some(index)) => {
                self.stocks[index].top_up.finish(now, retry(&result));
                self.note(index, result.as_ref().err());
            }
            (Outcome::Swept, _) => self.is_sweeping = false,
            (_, None) => {}
        }
    }

    fn leased(
        &mut self,
        counter: &Counter,
        stock: Option<usize>,
        lease: Option<Lease>,
        asked: (Instant, Period),
    ) {
        let (sent, date) = asked;
        let (known, period) = (counter.known(), counter.id().period);
        if let Some(index) = stock {
            let stock = &mut self.stocks[index];
            stock.lease.finish(sent, lease.is_none().then(|| backoff(0)));
            stock.top_up.is_due |= lease.as_ref().is_some_and(|lease| lease.is_low);
            stock.has_leased = true;
            stock.check.is_due |= std::mem::take(&mut stock.lease_is_stale);
            if stock.failure.take().is_some() {
                self.source.set_stopped(None);
            }
            self.note(index, None);
        }
        let Some(lease) = lease else { return };
        if stock == Some(0) {
            self.reading.headroom = lease.headroom;
            self.reading.used = known.rules().share_used(period, lease.segment.end());
        }

        let is_strict = self.source.family.is_strict;
        if let Some(stock) = stock.filter(|_| !is_strict).map(|index| &mut self.stocks[index]) {
            self.source.lane(stock.lane).set_width(width(counter));
            let expires =
                self.source.family.prefetch.max_age.and_then(|age| Instant::now().checked_add(age));
            return stock.add(lease.segment, expires);
        }
        // A strict lease serves only calls that began before it was sent. One whose period has
        // ended meanwhile serves only calls that began before that end.
        self.queue.release_openers();
        let mut ids = Batch::of([lease.segment]);
        self.taken += self.queue.serve(&mut ids, width(counter), |seen, then| match is_strict {
            true => (seen <= sent).then_some(lease.date),
            false => (then.within(known.rules().reset()) <= period).then_some(date.max(then)),
        });
        self.source.family.totals.lock().skipped += ids.size();
    }

    fn failed(&mut self, index: usize, error: &Error, now: Instant) {
        let stock = &mut self.stocks[index];
        let pause = if error.is_retryable() { backoff(stock.lease.failures) } else { TICK };
        stock.lease.finish(now, Some(pause));
        stock.lease.is_due = error.is_retryable();
        if stock
            .failure
            .replace(Box::new(error.clone()))
            .is_none_or(|old| old.code() != error.code())
        {
            tracing::warn!("a lease failed: {error}");
        }
        if index == 0 && !error.is_retryable() {
            let left = if let Error::Exhausted { left, .. } = error { *left } else { 0 };
            self.queue.fail_beyond(stock.size() + left, error);
            if left > 0 {
                (stock.failure, stock.lease.not_before) = (None, None);
            }
            self.source.set_stopped(stock.failure.clone());
        }
        self.note(index, Some(error));
    }

    /// Acts on what any call has shown of the sequence.
    fn note(&mut self, index: usize, error: Option<&Error>) {
        match error {
            Some(error @ (Error::NotFound { .. } | Error::Conflict { .. })) => {
                let mut registry = self.engine.registry.write();
                if registry.holds(&self.source.family) {
                    registry.remove(&self.source.family.name, error);
                }
            }
            Some(Error::NeedsFloor { .. }) if index == 0 => self.reading.needs_floor = true,
            None if index == 0 => self.reading.needs_floor = false,
            _ => {}
        }
    }

    fn take_news(&mut self, counter: &Counter, stock: Option<usize>) {
        let news = counter.take_news();
        let dropped =
            stock.filter(|_| news.rolled_back).map_or(0, |stock| self.empty(stock).size());
        let mut totals = self.source.family.totals.lock();
        totals.rollbacks += u64::from(news.rolled_back);
        totals.skipped += dropped;
        for (cause, skipped) in news.recoveries {
            tally(&mut totals.recoveries, cause);
            totals.skipped += skipped;
        }
    }
}
