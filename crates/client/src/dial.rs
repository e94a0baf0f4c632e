//! Which date to print. It shows the present date and the next, so callers pass a boundary by
//! themselves, and it never turns back.

use std::sync::atomic::Ordering::Relaxed;

use idlease_broker::{Millis, Period};

use crate::{
    clock::MILLI,
    slot::{AtomicU64, Slot, Span},
};

#[derive(Debug, Default)]
pub(crate) struct Dial {
    /// Ranges of the store's time, in nanoseconds, and their dates.
    faces: [Slot; 2],
    /// The start of the latest face that anyone has used. Relaxed: it publishes nothing.
    reached: AtomicU64,
}

impl Dial {
    /// The date at `now`, or `None` if the feeder has yet to show it. Calls `nudge` on passing a
    /// boundary.
    #[inline]
    pub fn date(&self, now: u64, nudge: impl FnOnce()) -> Option<Period> {
        let reached = self.reached.load(Relaxed);
        let now = now.max(reached);
        let face = self.faces.iter().map(Slot::read).find(|face| face.contains(now))?;
        if face.start > reached {
            self.reached.fetch_max(face.start, Relaxed);
            nudge();
        }
        Some(Period::from_bits(face.value))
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
            self.reached.fetch_max(shown.map_or(start, |face| face.start), Relaxed);
        }
    }
}
