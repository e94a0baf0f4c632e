//! The buffers of the present period and the next.
//!
//! The two take turns: when a period ends, the feeder seals its buffer and later gives it to the
//! period after next. A caller never gets an ID of another period than the one it asked for.

use std::sync::atomic::Ordering::{Acquire, Release};

use idlease_broker::Period;

use super::{AtomicCell, AtomicU64, Layout, double::Buffer};

/// The buffer of one period.
#[derive(Debug)]
pub(crate) struct PeriodBuffer {
    pub ids: Buffer,
    period: AtomicU64,
    /// How this period's numbers are printed. It fits a word, so the cell takes no lock.
    layout: AtomicCell<Layout>,
}

impl PeriodBuffer {
    /// Gives a sealed buffer to another period.
    pub fn assign(&self, period: Period) {
        // Release: pairs with the Acquires in `PeriodBuffers::draw`, and follows the seal.
        self.period.store(period.to_bits(), Release);
    }

    /// Call this before offering IDs. Whoever sees those IDs then also sees their layout.
    pub fn set_layout(&self, layout: Layout) {
        // A cell's store is a Release: pairs with the load in `PeriodBuffers::draw`, and follows
        // `assign`.
        self.layout.store(layout);
    }
}

#[derive(Debug)]
pub(crate) struct PeriodBuffers {
    /// For a sequence whose serial never restarts, the only one.
    pub first: PeriodBuffer,
    second: Option<Box<PeriodBuffer>>,
}

impl PeriodBuffers {
    pub fn new(stride: i64, has_periods: bool, layout: Layout) -> PeriodBuffers {
        let buffer = |period| PeriodBuffer {
            ids: Buffer::new(stride),
            period: AtomicU64::new(period),
            layout: AtomicCell::new(layout),
        };
        let second = has_periods.then(|| Box::new(buffer(u64::MAX)));
        PeriodBuffers { first: buffer(Period::NONE.to_bits()), second }
    }

    /// Buffer 0 or 1.
    pub fn get(&self, index: usize) -> &PeriodBuffer {
        self.second.as_deref().filter(|_| index == 1).unwrap_or(&self.first)
    }

    /// How many IDs both hold.
    pub fn len(&self) -> u64 {
        self.first.ids.len() + self.second.as_ref().map_or(0, |second| second.ids.len())
    }

    /// Runs `take` on the buffer of `period`. Returns what it took, and how to print it.
    #[inline(always)]
    pub fn draw<T>(
        &self,
        period: Period,
        take: impl FnOnce(&Buffer) -> Option<T>,
    ) -> Option<(T, Layout)> {
        // Acquire: pairs with the Release in `assign`.
        let serves = |buffer: &&PeriodBuffer| buffer.period.load(Acquire) == period.to_bits();
        let buffer =
            Some(&self.first).filter(serves).or_else(|| self.second.as_deref().filter(serves))?;
        let ids = take(&buffer.ids)?;
        // A cell's load is an Acquire: pairs with the store in `set_layout`.
        let layout = buffer.layout.load();
        // A caller can stall for so long that the buffer now serves a later period. The IDs or the
        // layout may then be that period's, so look again, and leave them unused if so.
        serves(&buffer).then_some((ids, layout))
    }
}
