//! The IDs that a feeder holds of one counter: those in the buffer, and spare ones above them.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

use idlease_broker::{Counter, Error, Period};
use tokio::time::Instant;

use crate::{
    buffer::{batch::Batch, periods::PeriodBuffer},
    refill::call::HeldCounter,
};

/// One kind of call to the broker, of which at most one is in flight.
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
    fn wakes_at(&self) -> Option<Instant> {
        self.not_before.filter(|_| self.is_due && !self.is_running)
    }
}

#[derive(Debug)]
pub(super) struct Stock {
    pub held: Arc<HeldCounter>,
    /// Which of the partition's two buffers it fills.
    pub buffer: usize,
    /// The first date of its period that this feeder has met.
    pub date: Period,
    /// IDs that are leased, and lie above all in the buffer.
    pub spare: Batch,
    /// How many were in the buffer at the last count.
    buffered: u64,
    /// The highest ID that it has ever held.
    pub highest: i64,
    /// Only under a maximum age: the last ID of each lease, and when it is too old.
    expiries: VecDeque<(i64, Instant)>,
    pub lease: Chore,
    pub check: Chore,
    pub top_up: Chore,
    /// When it is next read, if it is idle then.
    pub polls_at: Option<Instant>,
    /// Why the last lease failed.
    pub failure: Option<Box<Error>>,
    /// Whether it has asked the store for anything, and so has something to check.
    pub is_started: bool,
    /// Whether the store changed during the lease in flight. A check that ran meanwhile knew
    /// nothing of that lease, so another must follow it.
    pub lease_needs_check: bool,
}

impl Stock {
    pub fn new(counter: Counter, buffer: usize, date: Period) -> Stock {
        Stock {
            held: Arc::new(HeldCounter { counter, floor: AtomicI64::new(i64::MIN) }),
            buffer,
            date,
            spare: Batch::default(),
            buffered: 0,
            highest: i64::MIN,
            expiries: VecDeque::new(),
            lease: Chore::default(),
            check: Chore::default(),
            top_up: Chore::default(),
            polls_at: None,
            failure: None,
            is_started: false,
            lease_needs_check: false,
        }
    }

    pub fn period(&self) -> Period {
        self.held.counter.id().period
    }

    /// How many IDs it held at the last count.
    pub fn size(&self) -> u64 {
        self.buffered + self.spare.size()
    }

    pub fn add(&mut self, ids: &Batch, expires: Option<Instant>) {
        for segment in ids.segments() {
            self.highest = self.highest.max(segment.end());
            self.expiries.extend(expires.map(|at| (segment.end(), at)));
            self.spare.push(segment);
        }
    }

    /// Returns how many IDs callers have taken from the buffer since the last count.
    pub fn count(&mut self, buffer: &PeriodBuffer) -> u64 {
        let left = buffer.ids.len();
        std::mem::replace(&mut self.buffered, left).saturating_sub(left)
    }

    /// Moves all IDs from the buffer back to the spare ones. Returns the same as [`Stock::count`].
    pub fn withdraw(&mut self, buffer: &PeriodBuffer) -> u64 {
        let left = Batch::of(buffer.ids.seal());
        self.spare = Batch::of(left.segments().chain(self.spare.segments()));
        std::mem::take(&mut self.buffered).saturating_sub(left.size())
    }

    /// Fills the buffer's free slots with up to `portion` IDs each, and returns whether a slot
    /// stays free. Callers wake the feeder when they use up a slot, so it looks again after each
    /// portion.
    pub fn fill(&mut self, buffer: &PeriodBuffer, portion: u64) -> bool {
        while buffer.ids.promote() {
            let segment = self.spare.split_segment(portion.max(1));
            if segment.size() == 0 {
                return true;
            }
            buffer.ids.offer(&segment);
            self.buffered += segment.size();
        }
        false
    }

    /// The last ID of the oldest lease, if that has become too old. It is returned only once.
    pub fn pop_expired(&mut self, now: Instant) -> Option<i64> {
        self.expiries.pop_front_if(|(_, at)| *at <= now).map(|(last, _)| last)
    }

    /// The times at which it needs the feeder's attention.
    pub fn wakes_at(&self) -> [Option<Instant>; 4] {
        let expiry = self.expiries.front().map(|&(_, at)| at);
        [self.lease.wakes_at(), self.check.wakes_at(), self.top_up.wakes_at(), expiry]
    }
}
