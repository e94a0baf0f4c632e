//! The IDs that a feeder holds of one counter: those in the buffer, and spare ones above them.

use std::{collections::VecDeque, sync::Arc};

use idlease_broker::{Counter, Period};
use tokio::time::Instant;

use crate::{
    buffer::{batch::Batch, periods::PeriodBuffer},
    refill::{call::HeldCounter, chore::Chores},
};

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
    pub buffered: u64,
    /// The highest ID that it has ever held.
    pub highest: i64,
    /// The counter's value when the store was last asked.
    pub level: i64,
    /// Only under a maximum age: the last ID of each lease, and when it is too old.
    expiries: VecDeque<(i64, Instant)>,
    pub chores: Chores,
    /// How many IDs its last lease asked for ahead of need.
    pub asked: u64,
}

impl Stock {
    pub fn new(counter: Counter, buffer: usize, date: Period) -> Stock {
        Stock {
            held: HeldCounter::new(counter),
            buffer,
            date,
            spare: Batch::default(),
            buffered: 0,
            highest: i64::MIN,
            level: i64::MIN,
            expiries: VecDeque::new(),
            chores: Chores::default(),
            asked: 0,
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
    pub fn wakes_at(&self) -> impl Iterator<Item = Option<Instant>> {
        self.chores.wake_at().into_iter().chain([self.expiries.front().map(|&(_, at)| at)])
    }
}
