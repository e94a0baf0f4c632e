//! A private block of IDs, as a cursor or a thread holds it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use idlease_broker::Segment;

use crate::buffer::{batch::Batch, open::OpenPartition};

/// Blocks double from one ID up to this, so their holder wastes no more than it has used.
const LARGEST_BLOCK: u64 = 1 << 16;

/// A block is at most this fraction of the buffer, so that one holder cannot drain it.
const SHARE: u64 = 8;

/// The part that each call works on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    next: i64,
    /// One stride past the block's last ID.
    end: i64,
    stride: i64,
    /// The partition's `cursor_floor` at the last look. The block's IDs all lie above that.
    floor: i64,
}

/// The part that only a refill needs.
#[derive(Debug, Default)]
pub(super) struct Supply {
    /// IDs above the block.
    rest: Batch,
    /// The size of the last block that was asked for.
    size: u64,
    /// The highest ID that it has ever held.
    highest: Option<i64>,
}

impl Block {
    pub const EMPTY: Block = Block { next: 0, end: 0, stride: 1, floor: i64::MIN };

    #[inline(always)]
    pub fn needs_refill(&self, open: &OpenPartition) -> bool {
        self.next == self.end || self.floor != open.cursor_floor.load(Relaxed)
    }

    /// Its next ID, unless it needs a refill.
    #[inline(always)]
    pub fn advance(&mut self) -> i64 {
        let id = self.next;
        self.next = id.wrapping_add(self.stride);
        id
    }

    /// Drops what the feeder has declared void, and takes a new block if nothing is left.
    #[cold]
    #[inline(never)]
    pub fn refill(&mut self, supply: &mut Supply, open: &OpenPartition) -> Option<()> {
        // Acquire: pairs with the Release in `OpenPartition::drop_from_cursors`.
        let floor = open.cursor_floor.load(Acquire);
        if floor != self.floor {
            let left = self.end.wrapping_sub(self.next) / self.stride;
            let left = Segment::new(self.next, left as u64, self.stride);
            supply.rest = Batch::of(std::iter::once(left).chain(supply.rest.segments()));
            open.dropped_by_cursors.fetch_add(supply.rest.drop_through(floor).size(), Relaxed);
            (self.floor, self.end) = (floor, self.next);
        }
        // The partition is closed, though its feeder may have yet to empty the buffer.
        if floor == i64::MAX {
            return None;
        }
        if supply.rest.size() == 0 {
            let wanted = (2 * supply.size).clamp(1, LARGEST_BLOCK);
            let size = |buffered: u64| wanted.min(buffered.div_ceil(SHARE));
            supply.rest = Batch::of(open.buffer().take_many(size, || open.bell.ring())?);
            supply.highest = supply.rest.segments().last().map(|segment| segment.end());
            supply.size = wanted;
        }
        let block = supply.rest.split_segment(u64::MAX);
        (self.next, self.stride) = (block.start(), block.stride());
        self.end = block.end().wrapping_add(self.stride);
        Some(())
    }
}

impl Supply {
    /// Adds an ID that came by another way, unless it would make the holder's IDs fall.
    pub fn add(&mut self, id: i64, open: &OpenPartition) {
        if self.highest >= Some(id) {
            open.dropped_by_cursors.fetch_add(1, Relaxed);
            return;
        }
        self.highest = Some(id);
        self.rest.push(Segment::new(id, 1, open.buffer().stride()));
    }
}
