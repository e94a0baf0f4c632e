//! The lock-free double buffer.
//!
//! One `fetch_add` takes a ticket, and a slot maps a range of tickets to a segment. The ticket
//! counter never goes back, and no two segments share a ticket, so no ID is handed out twice and
//! IDs rise. Tickets outside every range are void. They lie between the ranges, so callers that
//! find the buffer dry use up no IDs.
//!
//! Any thread may take. Only one, the feeder, may `promote`, `offer` and `seal`.
//! `tests/loom` runs this file under loom.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use idlease_broker::Segment;

use super::{
    AtomicU64,
    slot::{Slot, Span},
};

/// How many void tickets lie before each range. Callers go on drawing tickets while the feeder
/// writes the range, and would otherwise use up its first IDs without getting them.
const SLACK: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Buffer {
    // Relaxed throughout: each ticket need only be unique. No other data is passed through it.
    ticket: CachePadded<AtomicU64>,
    active: Slot,
    /// A later range than `active`, or the same one.
    standby: Slot,
    stride: i64,
}

impl Buffer {
    pub fn new(stride: i64) -> Buffer {
        let ticket = CachePadded::new(AtomicU64::new(1));
        Buffer { ticket, active: Slot::default(), standby: Slot::default(), stride }
    }

    pub fn stride(&self) -> i64 {
        self.stride
    }

    /// Takes one ID. Calls `nudge` whenever the active segment is spent.
    #[inline]
    pub fn take(&self, nudge: impl FnOnce()) -> Option<i64> {
        let ticket = self.ticket.fetch_add(1, Relaxed);
        let active = self.active.read();
        if active.contains(ticket) {
            return Some(self.id(active, ticket));
        }
        self.take_beyond(ticket, nudge)
    }

    #[cold]
    #[inline(never)]
    fn take_beyond(&self, mut ticket: u64, nudge: impl FnOnce()) -> Option<i64> {
        let id = loop {
            let spans = self.spans();
            if let Some(span) = spans.into_iter().find(|span| span.contains(ticket)) {
                break Some(self.id(span, ticket));
            }
            let Some(next) = spans.into_iter().find(|span| span.left_from(ticket) > 0) else {
                break None;
            };
            self.ticket.fetch_max(next.start, Relaxed);
            ticket = self.ticket.fetch_add(1, Relaxed);
        };
        nudge();
        id
    }

    /// Takes `count` IDs, if the active segment has them and no other thread gets in between.
    #[inline(always)]
    pub fn try_take_run(&self, count: u64) -> Option<Segment> {
        let (ticket, active) = (self.ticket.load(Relaxed), self.active.read());
        let fits = active.contains(ticket) && (1..=active.end - ticket).contains(&count);
        let is_taken =
            fits && self.ticket.compare_exchange(ticket, ticket + count, Relaxed, Relaxed).is_ok();
        is_taken.then(|| Segment::new(self.id(active, ticket), count, self.stride))
    }

    /// Takes as many IDs as `size` asks for, given how many there are, or none at all.
    pub fn take_many(
        &self,
        size: impl Fn(u64) -> u64,
        nudge: impl FnOnce(),
    ) -> Option<[Segment; 2]> {
        let mut ticket = self.ticket.load(Relaxed);
        loop {
            let spans = self.spans();
            let [first, second] = self.rest(spans, ticket);
            let count = size(first.size() + second.size());
            let from_second = count.saturating_sub(first.size());
            if count == 0 || from_second > second.size() {
                return None;
            }
            let (span, taken) =
                if from_second > 0 { (spans[1], from_second) } else { (spans[0], count) };
            let after = ticket.max(span.start) + taken;
            match self.ticket.compare_exchange(ticket, after, Relaxed, Relaxed) {
                Ok(_) => {
                    if from_second > 0 {
                        nudge();
                    }
                    return Some([
                        { first }.split_front(count),
                        { second }.split_front(from_second),
                    ]);
                }
                Err(now) => ticket = now,
            }
        }
    }

    /// How many IDs it holds.
    pub fn len(&self) -> u64 {
        self.rest(self.spans(), self.ticket.load(Relaxed)).iter().map(Segment::size).sum()
    }

    /// Makes the standby segment the active one if that is spent, and says whether there is room
    /// for another. A segment counts as spent only once a ticket past its end has been drawn. Until
    /// then, the caller who drew its last ticket may still need the slot to work out its ID.
    pub fn promote(&self) -> bool {
        let (active, standby) = (self.active.read(), self.standby.read());
        if standby.end > active.end && self.ticket.load(Relaxed) > active.end {
            self.active.write(standby);
            self.ticket.fetch_max(standby.start, Relaxed);
            return true;
        }
        standby.end == active.end
    }

    /// Adds a segment, which must lie above all earlier ones, once `promote` has made room.
    pub fn offer(&self, segment: &Segment) {
        let start = self.ticket.load(Relaxed).max(self.standby.read().end) + SLACK;
        let value = (segment.start() as u64).wrapping_sub(start.wrapping_mul(self.stride as u64));
        self.standby.write(Span { start, end: start + segment.size(), value });
    }

    /// Empties the buffer, and returns the IDs that nobody has taken or ever will.
    pub fn seal(&self) -> [Segment; 2] {
        let spans = self.spans();
        let ticket = self.ticket.fetch_max(spans[0].end.max(spans[1].end) + 1, Relaxed);
        self.rest(spans, ticket)
    }

    /// The active range, and the standby range if it is a later one. The feeder copies a range to
    /// the active slot before it reuses the standby slot, so reading in this order misses none.
    #[inline]
    fn spans(&self) -> [Span; 2] {
        let (standby, active) = (self.standby.read(), self.active.read());
        let is_later = standby.end > active.end;
        [active, Span { end: if is_later { standby.end } else { 0 }, ..standby }]
    }

    #[inline]
    fn rest(&self, spans: [Span; 2], ticket: u64) -> [Segment; 2] {
        spans.map(|span| {
            Segment::new(self.id(span, ticket.max(span.start)), span.left_from(ticket), self.stride)
        })
    }

    #[inline]
    fn id(&self, span: Span, ticket: u64) -> i64 {
        span.value.wrapping_add(ticket.wrapping_mul(self.stride as u64)) as i64
    }
}
