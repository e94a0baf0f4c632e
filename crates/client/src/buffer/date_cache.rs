//! Which date to print.
//!
//! The feeder publishes the present date and the next, each with the span of the store's time in
//! which it holds. So callers pass midnight by themselves, without waiting for the feeder. Once a
//! date has been used no earlier one is, even if the store's clock steps back.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use idlease_broker::{Millis, Period};

use super::{
    AtomicU64,
    slot::{Slot, Span},
};
use crate::clock::{Clock, MILLI};

/// More milliseconds than any date lies after 1970.
const ALL_TIME: u64 = 1 << 48;

#[derive(Debug, Default)]
pub(crate) struct DateCache {
    /// What is added to each time in `spans`. A slot's spans can only rise, so this is how all are
    /// withdrawn when the calendar is altered. Relaxed: with an old one, a caller finds an old span.
    offset: AtomicU64,
    /// Spans of the store's time, in milliseconds, and their dates.
    spans: [Slot; 2],
    /// The latest date that anyone has used, and when it began. Relaxed: they only rise.
    latest: AtomicU64,
    latest_began: AtomicU64,
    /// The tick of this machine's clock in which `latest` was last found to be right.
    checked: AtomicU64,
}

impl DateCache {
    /// The present date, or `None` if the store's time is unknown or the feeder has yet to publish
    /// the date for it. Calls `nudge` on passing into a new date.
    #[inline(always)]
    pub fn date(&self, clock: &Clock, nudge: impl FnOnce()) -> Option<Period> {
        let tick = Clock::tick();
        // Acquire: pairs with the Release in `refresh`, which follows the date.
        if self.checked.load(Acquire) != tick {
            self.refresh(clock, tick, nudge)?;
        }
        Some(Period::from_bits(self.latest.load(Relaxed)))
    }

    /// Brings `latest` up to the clock, once in each tick.
    #[cold]
    #[inline(never)]
    fn refresh(&self, clock: &Clock, tick: u64, nudge: impl FnOnce()) -> Option<()> {
        let began = self.latest_began.load(Relaxed);
        let now = (clock.now()? / MILLI as u64).max(began) + self.offset.load(Relaxed);
        let span = self.spans.iter().map(Slot::read).find(|span| span.contains(now))?;
        self.advance(span.start, span.value);
        if clock.moves_by_ticks() {
            // Release: pairs with the Acquire in `date`.
            self.checked.store(tick, Release);
        }
        if span.start % ALL_TIME > began {
            nudge();
        }
        Some(())
    }

    fn advance(&self, began: u64, date: u64) {
        self.latest_began.fetch_max(began % ALL_TIME, Relaxed);
        self.latest.fetch_max(date, Relaxed);
    }

    /// When the latest date that anyone has used began.
    pub fn latest_began(&self) -> Millis {
        self.latest_began.load(Relaxed) as Millis
    }

    /// Withdraws the dates that were published. Only the feeder calls this.
    pub fn begin_anew(&self) {
        self.offset.fetch_add(ALL_TIME, Relaxed);
    }

    /// Publishes a date, to hold from the end of the last one until `end`. Only the feeder calls
    /// this. If it `is_present`, no earlier date is used from now on.
    pub fn publish(&self, date: Period, end: Millis, is_present: bool) {
        let spans = self.spans.each_ref().map(Slot::read);
        let older = usize::from(spans[1].end < spans[0].end);
        let offset = self.offset.load(Relaxed);
        let (start, end) =
            (spans[1 - older].end.max(offset), offset + (end as u64).min(ALL_TIME - 1));
        let published =
            spans.into_iter().find(|span| span.value == date.to_bits() && span.end > offset);
        if published.is_none() && end > start {
            self.spans[older].write(Span { start, end, value: date.to_bits() });
        }
        if is_present {
            self.advance(published.map_or(start, |span| span.start), date.to_bits());
        }
    }
}
