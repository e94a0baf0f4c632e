//! Which date to print. It shows the present date and the next, so callers pass a boundary by
//! themselves, and it never turns back.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use idlease_broker::{Millis, Period};

use crate::{
    clock::{Clock, MILLI},
    slot::{Slot, Span},
};

#[derive(Debug, Default)]
pub(crate) struct Dial {
    /// Ranges of the store's time, in nanoseconds, and their dates.
    faces: [Slot; 2],
    /// The start of the latest face that anyone has used, and its date. Relaxed: they only rise.
    reached: AtomicU64,
    latest: AtomicU64,
    /// The tick in which the clock was last compared with the faces.
    checked: AtomicU64,
}

impl Dial {
    /// The present date, or `None` if the clock is unknown or the feeder has yet to show it. Calls
    /// `nudge` on passing a boundary.
    #[inline(always)]
    pub fn date(&self, clock: &Clock, nudge: impl FnOnce()) -> Option<Period> {
        let tick = Clock::tick();
        // Acquire: pairs with the Release in `read`, which follows the date.
        if self.checked.load(Acquire) != tick {
            self.read(clock, tick, nudge)?;
        }
        Some(Period::from_bits(self.latest.load(Relaxed)))
    }

    /// Brings `latest` up to the clock, once in each tick.
    #[cold]
    #[inline(never)]
    fn read(&self, clock: &Clock, tick: u64, nudge: impl FnOnce()) -> Option<()> {
        let reached = self.reached.load(Relaxed);
        let now = clock.now()?.max(reached);
        let face = self.faces.iter().map(Slot::read).find(|face| face.contains(now))?;
        self.reach(face.start, face.value);
        // Release: pairs with the Acquire in `date`.
        self.checked.store(tick, Release);
        if face.start > reached {
            nudge();
        }
        Some(())
    }

    fn reach(&self, start: u64, date: u64) {
        self.reached.fetch_max(start, Relaxed);
        self.latest.fetch_max(date, Relaxed);
    }

    /// `now`, or the start of the latest date in use if that is later.
    pub fn not_before_reached(&self, now: u64) -> Millis {
        now.max(self.reached.load(Relaxed)) as Millis / MILLI
    }

    /// Shows a date from the end of the last one until `end`, unless it is shown already. Only the
    /// feeder calls this. Once the `present` date is shown, no earlier one is used again.
    pub fn show(&self, date: Period, end: Millis, present: bool) {
        let faces = self.faces.each_ref().map(Slot::read);
        let older = usize::from(faces[1].end < faces[0].end);
        let (start, end) = (faces[1 - older].end, (end as u64).saturating_mul(MILLI as u64));
        let shown = faces.into_iter().find(|face| face.value == date.to_bits());
        if shown.is_none() && end > start {
            self.faces[older].write(Span { start, end, value: date.to_bits() });
        }
        if present {
            self.reach(shown.map_or(start, |face| face.start), date.to_bits());
        }
    }
}
