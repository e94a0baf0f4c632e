//! The IDs that a feeder holds of one counter: those in its lane, and those waiting their turn.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use idlease_broker::{Counter, Error, Period, Segment};

use crate::{Batch, source::Lane};

/// How far a piece of background work has come.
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
        self.failures = if pause.is_some() { self.failures + 1 } else { 0 };
        self.not_before = pause.map(|pause| now + pause);
    }

    /// When it may next start, if it is waiting for that.
    pub fn wakes_at(&self) -> Option<Instant> {
        self.not_before.filter(|_| self.is_due && !self.is_running)
    }
}

#[derive(Debug)]
pub(super) struct Stock {
    pub counter: Arc<Counter>,
    /// Which of the source's lanes it fills.
    pub lane: usize,
    /// The first date of its period that this feeder has met.
    pub date: Period,
    /// IDs that are leased, and lie above all in the lane.
    spare: Batch,
    /// How many were in the lane at the last count.
    shelved: u64,
    /// Only under a maximum age: the last ID of each lease, and when it is too old.
    expiries: VecDeque<(i64, Instant)>,
    pub lease: Chore,
    pub check: Chore,
    pub top_up: Chore,
    /// Why the last lease failed.
    pub failure: Option<Box<Error>>,
    pub has_leased: bool,
    /// Whether the store changed while the lease in flight was, so that a check may have missed it.
    pub lease_is_stale: bool,
}

impl Stock {
    pub fn new(counter: Counter, lane: usize, date: Period) -> Stock {
        Stock {
            counter: Arc::new(counter),
            lane,
            date,
            spare: Batch::default(),
            shelved: 0,
            expiries: VecDeque::new(),
            lease: Chore::default(),
            check: Chore::default(),
            top_up: Chore::default(),
            failure: None,
            has_leased: false,
            lease_is_stale: false,
        }
    }

    pub fn period(&self) -> Period {
        self.counter.id().period
    }

    /// How many IDs it held at the last count.
    pub fn size(&self) -> u64 {
        self.shelved + self.spare.size()
    }

    pub fn add(&mut self, segment: Segment, expires: Option<Instant>) {
        self.expiries.extend(expires.map(|at| (segment.end(), at)));
        self.spare.push(segment);
    }

    /// Returns how many IDs callers have taken from the lane since the last count.
    pub fn count(&mut self, lane: &Lane) -> u64 {
        let left = lane.buffer.len();
        std::mem::replace(&mut self.shelved, left).saturating_sub(left)
    }

    /// Takes all IDs out of the lane. Returns them with the spare ones, and the result of a count.
    pub fn unshelve(&mut self, lane: &Lane) -> (&mut Batch, u64) {
        let left = Batch::of(lane.buffer.seal());
        let taken = std::mem::take(&mut self.shelved).saturating_sub(left.size());
        self.spare = Batch::of(left.segments().chain(self.spare.segments()));
        (&mut self.spare, taken)
    }

    /// Fills the lane's free slots with up to `portion` IDs each. Callers wake the feeder as they
    /// leave a slot, so the portion is also the low-water mark. Returns whether a slot stays free.
    pub fn shelve(&mut self, lane: &Lane, portion: u64) -> bool {
        while lane.buffer.promote() {
            let segment = self.spare.split_segment(portion.max(1));
            if segment.size() == 0 {
                return true;
            }
            lane.buffer.offer(&segment);
            self.shelved += segment.size();
        }
        false
    }

    /// When its oldest lease becomes too old.
    pub fn expires_at(&self) -> Option<Instant> {
        self.expiries.front().map(|&(_, at)| at)
    }

    /// Drops the IDs of leases that are too old from an unshelved stock, and returns how many.
    pub fn expire(&mut self, now: Instant) -> u64 {
        let mut dropped = 0;
        while let Some((last, _)) = self.expiries.pop_front_if(|(_, at)| *at <= now) {
            let old = self.spare.segments().filter(|segment| segment.start() <= last);
            let old =
                old.map(|s| s.size().min(last.abs_diff(s.start()) / s.stride() as u64 + 1)).sum();
            dropped += self.spare.split_front(old).size();
        }
        dropped
    }
}
