//! What all handles of one sequence and partition share: its buffers, and which one is in use.

use std::sync::{
    Arc,
    atomic::{
        AtomicBool, AtomicU8, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use idlease_broker::{Period, Unit};
use parking_lot::Mutex;

use crate::{
    bell::Bell, buffer::Buffer, clock::Clock, dial::Dial, inbox::Inbox, registry::Family,
    stats::Reading,
};

/// The buffer of one period.
#[derive(Debug)]
pub(crate) struct Lane {
    pub buffer: Buffer,
    period: AtomicU64,
    width: AtomicU8,
}

impl Lane {
    /// Gives a sealed lane to another period.
    pub fn assign(&self, period: Period) {
        // Release: pairs with the Acquires in `Source::draw`, and follows the seal.
        self.period.store(period.to_bits(), Release);
    }

    /// Call before offering IDs, whose slot then publishes the width.
    pub fn set_width(&self, width: u8) {
        self.width.store(width, Relaxed);
    }
}

/// What a caller got, and how to print it.
#[derive(Debug, Default)]
pub(crate) struct Drawn<T> {
    pub ids: T,
    pub date: Period,
    pub width: u8,
}

impl Drawn<i64> {
    /// An ID that is not printed.
    #[inline(always)]
    pub fn plain(id: i64) -> Drawn<i64> {
        Drawn { ids: id, date: Period::NONE, width: 0 }
    }
}

#[derive(Debug)]
pub(crate) struct Source {
    /// The present period's lane and the next one's, in either order. Without periods, one.
    first: Lane,
    second: Option<Box<Lane>>,
    pub dial: Dial,
    /// Only for a sequence that prints dates.
    clock: Option<Arc<Clock>>,
    reset: Unit,
    /// Changes whenever cursors must drop their blocks. Relaxed: it publishes nothing.
    pub epoch: AtomicU64,
    pub bell: Bell,
    /// Set by a caller who found the buffer dry and did not wait.
    pub missed: AtomicBool,
    /// Set once the buffer has been filled, and on each use of a partition.
    pub opened: AtomicBool,
    pub touched: AtomicBool,
    pub family: Arc<Family>,
    pub partition: Option<Arc<str>>,
    pub reading: Mutex<Reading>,
    pub inbox: Mutex<Inbox>,
    #[cfg(feature = "test-util")]
    pub direct: Option<Arc<crate::testing::InMemory>>,
}

impl Source {
    pub fn new(family: Arc<Family>, partition: Option<Arc<str>>, clock: &Arc<Clock>) -> Source {
        let known = family.known();
        let rules = known.rules();
        let lane = |period| Lane {
            buffer: Buffer::new(rules.definition().stride),
            period: AtomicU64::new(period),
            width: AtomicU8::new(0),
        };
        Source {
            first: lane(Period::NONE.to_bits()),
            second: (rules.reset() != Unit::Never).then(|| Box::new(lane(u64::MAX))),
            dial: Dial::default(),
            clock: (rules.printed() != Unit::Never).then(|| clock.clone()),
            reset: rules.reset(),
            epoch: AtomicU64::new(0),
            bell: Bell::default(),
            missed: AtomicBool::new(false),
            opened: AtomicBool::new(false),
            touched: AtomicBool::new(false),
            family,
            partition,
            reading: Mutex::default(),
            inbox: Mutex::default(),
            #[cfg(feature = "test-util")]
            direct: None,
        }
    }

    /// The only buffer of a sequence without dates.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.first.buffer
    }

    pub fn lane(&self, index: usize) -> &Lane {
        self.second.as_deref().filter(|_| index == 1).unwrap_or(&self.first)
    }

    /// Runs `take` on the buffer of the present period.
    #[inline(always)]
    pub fn draw<T>(&self, take: impl FnOnce(&Buffer) -> Option<T>) -> Option<Drawn<T>> {
        let date = match &self.clock {
            Some(clock) => self.dial.date(clock, || self.bell.ring())?,
            None => Period::NONE,
        };
        let period = date.within(self.reset).to_bits();
        // Acquire: pairs with the Release in `Lane::assign`. Looking again afterwards shows that
        // the lane was not given to a later period in between.
        let serves = |lane: &&Lane| lane.period.load(Acquire) == period;
        let lane =
            Some(&self.first).filter(serves).or_else(|| self.second.as_deref().filter(serves))?;
        let ids = take(&lane.buffer)?;
        let width = lane.width.load(Relaxed);
        serves(&lane).then_some(Drawn { ids, date, width })
    }

    /// Whether a call would be answered now: from the buffer, or, where nothing is buffered on
    /// purpose, by a store that answered last time.
    pub fn is_ready(&self) -> bool {
        let is_buffered = self.draw(|buffer| (buffer.len() > 0).then_some(())).is_some();
        is_buffered || (self.refusal().is_none() && self.reading.lock().is_ready)
    }
}
