//! When a feeder makes a call that it repeats until it succeeds.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use idlease_broker::{Counter, Error, Lease, Result, backoff};
use tokio::time::Instant;

use super::engine::TICK;

/// One kind of call to the broker, which does not start again while it is running.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Chore {
    pub is_due: bool,
    pub is_running: bool,
    pub failures: u32,
    pub not_before: Option<Instant>,
}

impl Chore {
    /// Marks the chore as running, if it is due and may run.
    pub fn start(&mut self, now: Instant) -> bool {
        let starts = self.is_due && !self.is_running && self.not_before.is_none_or(|at| at <= now);
        if starts {
            *self = Chore { is_due: false, is_running: true, not_before: None, ..*self };
        }
        starts
    }

    /// Notes its end. After a failure it is due again, once `pause` has passed.
    pub fn finish(&mut self, now: Instant, pause: Option<Duration>) {
        self.is_running = false;
        self.is_due |= pause.is_some();
        self.failures = if pause.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.not_before = pause.map(|pause| now + pause);
    }

    /// When it may next start, if it is waiting for that.
    pub fn wakes_at(&self) -> Option<Instant> {
        self.not_before.filter(|_| self.is_due && !self.is_running)
    }
}

/// The three kinds of call that are made for one counter.
#[derive(Debug, Default)]
pub(super) struct Chores {
    pub lease: Chore,
    pub check: Chore,
    pub top_up: Chore,
    /// When the counter is next read, if it is idle then.
    polls_at: Option<Instant>,
    /// Why the last lease failed.
    pub failure: Option<Box<Error>>,
    /// Whether the store was asked for anything, so that there is something to check.
    pub is_started: bool,
    /// Whether the store changed during the lease in flight. A check that ran meanwhile knew
    /// nothing of that lease, so another must follow it.
    lease_needs_check: bool,
}

/// How often an idle counter is read, so that gauges show what other processes take, and a new
/// ceiling is compared with the ledger. Partitions can be many, so they are read less often.
const POLL: Duration = Duration::from_secs(30);
const PARTITION_POLL: Duration = Duration::from_secs(300);

impl Chores {
    /// Starts a lease if one is due. `is_awaited` says that a caller is waiting for it.
    pub fn start_lease(&mut self, now: Instant, is_awaited: bool) -> bool {
        // A caller need not sit out the pause after a refusal: its cause may be gone.
        if is_awaited && self.failure.as_ref().is_some_and(|error| !error.is_retryable()) {
            self.lease.not_before = None;
        }
        let starts = self.lease.start(now);
        self.is_started |= starts;
        starts
    }

    /// The store answered: with a lease, or with `None` if the counter's period is closed.
    pub fn lease_answered(&mut self, lease: Option<&Lease>, now: Instant) {
        self.lease.finish(now, lease.is_none().then(|| backoff(0)));
        self.top_up.is_due |= lease.is_some_and(|lease| lease.is_low);
        self.check.is_due |= std::mem::take(&mut self.lease_needs_check);
        self.failure = None;
    }

    /// Returns how many IDs callers can still get, if the others are to be refused at once.
    pub fn lease_failed(&mut self, error: &Error, now: Instant) -> Option<u64> {
        let pause = if error.is_retryable() { backoff(self.lease.failures) } else { TICK };
        self.lease.finish(now, Some(pause));
        self.lease.is_due = error.is_retryable();
        self.failure = Some(Box::new(error.clone()));
        match error {
            Error::Exhausted { left: left @ 1.., .. } => {
                (self.failure, self.lease.not_before) = (None, None);
                Some(*left)
            }
            _ => (!error.is_retryable()).then_some(0),
        }
    }

    /// The store's mark has changed. A check tells a recovering store what this client holds, and
    /// learns of floors. Recovery waits only a few seconds for it, so it never queues behind a
    /// lease or a top-up, which can wait for a floor hook or a disk. Nor behind an earlier check,
    /// which can wait for a ledger that does not answer.
    pub fn store_changed(&mut self) {
        if self.is_started {
            self.check = Chore { is_due: true, ..Chore::default() };
            self.lease.not_before = None;
            self.lease_needs_check = self.lease.is_running;
        }
    }

    pub fn checked(&mut self, result: &Result<()>, now: Instant) {
        let pause = match result {
            // Finding that a floor is needed is an answer: the report has been made.
            Ok(()) | Err(Error::NeedsFloor { .. }) => None,
            Err(error) if error.is_retryable() => Some(backoff(self.check.failures)),
            Err(_) => Some(TICK),
        };
        self.check.finish(now, pause);
        (self.top_up.is_due, self.top_up.not_before) = (true, None);
    }

    /// Starts a top-up if one is due, which for an idle counter it is now and then.
    pub fn start_top_up(&mut self, counter: &Counter, now: Instant, is_idle: bool) -> bool {
        let next = || match counter.id().partition {
            Some(_) => now + PARTITION_POLL.mul_f64(1.0 - spread(counter) / 2.0),
            None => now + POLL,
        };
        if now >= *self.polls_at.get_or_insert_with(next) {
            self.polls_at = Some(next());
            self.top_up.is_due |= is_idle && self.is_started;
        }
        !self.lease.is_running && self.top_up.start(now)
    }

    pub fn topped_up(&mut self, result: &Result<()>, now: Instant) {
        self.top_up.finish(now, result.as_ref().is_err_and(Error::is_retryable).then_some(TICK));
    }

    pub fn are_running(&self) -> bool {
        self.lease.is_running || self.check.is_running || self.top_up.is_running
    }

    /// The times at which one may next start.
    pub fn wake_at(&self) -> [Option<Instant>; 4] {
        [self.lease.wakes_at(), self.check.wakes_at(), self.top_up.wakes_at(), self.polls_at]
    }
}

/// A share from 0 to 1 that differs between partitions, so that their work is spread over time.
pub(super) fn spread(counter: &Counter) -> f64 {
    let hash = |name| BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
    counter.id().partition.as_ref().map_or(0.0, |name| f64::from(hash(name) as u16) / 65536.0)
}
