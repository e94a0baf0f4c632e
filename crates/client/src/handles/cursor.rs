//! A private block of IDs.

use std::sync::{
    Arc,
    atomic::Ordering::{Acquire, Relaxed},
};

use idlease_broker::{Result, Segment};

use super::{next::Take, sequence::Sequence};
use crate::buffer::{batch::Batch, inbox::Drawn, open::OpenPartition};

/// Blocks double from one ID up to this, so a cursor wastes no more than it has used.
const LARGEST_BLOCK: u64 = 1 << 16;

/// A block is at most this fraction of the buffer, so that one cursor cannot drain it.
const SHARE: u64 = 8;

/// Hands out IDs from a private block, so threads do not contend for one cache line.
///
/// Its IDs are unique, and rise within the cursor, but not from one cursor to another. What is left
/// of its block when it is dropped stays unused.
///
/// ```no_run
/// # fn example(orders: idlease_client::Sequence) -> idlease_client::Result<()> {
/// let mut cursor = orders.cursor();
/// assert!(cursor.next_blocking()? < cursor.next_blocking()?);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Cursor {
    next: i64,
    /// One stride past the block's last ID.
    end: i64,
    stride: i64,
    /// The partition's `cursor_floor` when this cursor last looked. Its IDs all lie above that.
    floor: i64,
    sequence: Sequence,
    /// The rest of a block that spans two segments.
    rest: Batch,
    block: u64,
}

impl Sequence {
    /// A private supply for one thread or task, which shares no write with any other.
    pub fn cursor(&self) -> Cursor {
        let (sequence, rest) = (self.clone(), Batch::default());
        Cursor { next: 0, end: 0, stride: 1, floor: i64::MIN, sequence, rest, block: 1 }
    }
}

impl Cursor {
    /// The next ID. It waits and fails as [`Sequence::next`] does.
    #[inline]
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> impl Future<Output = Result<i64>> + Send + Unpin {
        self.awaited()
    }

    /// [`Cursor::next`] for plain threads.
    #[inline]
    pub fn next_blocking(&mut self) -> Result<i64> {
        self.blocking()
    }

    /// Drops what the feeder has declared void, and takes a new block if nothing is left.
    #[cold]
    #[inline(never)]
    fn refill(&mut self) -> Option<()> {
        let open = &*self.sequence.open;
        // Acquire: pairs with the Release in `OpenPartition::drop_from_cursors`.
        let floor = open.cursor_floor.load(Acquire);
        if floor != self.floor {
            let left = self.end.wrapping_sub(self.next) / self.stride;
            let left = Segment::new(self.next, left as u64, self.stride);
            self.rest = Batch::of(std::iter::once(left).chain(self.rest.segments()));
            open.dropped_by_cursors.fetch_add(self.rest.drop_through(floor).size(), Relaxed);
            (self.floor, self.end) = (floor, self.next);
        }
        // The partition is closed, though its feeder may have yet to empty the buffer.
        if floor == i64::MAX {
            return None;
        }
        if self.rest.size() == 0 {
            let size = |buffered: u64| self.block.min(buffered.div_ceil(SHARE));
            self.rest = Batch::of(open.buffer().take_many(size, || open.bell.ring())?);
            self.block = (2 * self.block).min(LARGEST_BLOCK);
        }
        let block = self.rest.split_segment(u64::MAX);
        (self.next, self.stride) = (block.start(), block.stride());
        self.end = block.end().wrapping_add(self.stride);
        Some(())
    }
}

impl Take for &mut Cursor {
    type Ids = i64;
    type Item = i64;

    #[inline(always)]
    fn open(&self) -> &OpenPartition {
        &self.sequence.open
    }

    #[inline(always)]
    fn partition(&self) -> Option<&Arc<str>> {
        self.sequence.partition.as_ref()
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        if self.next == self.end || self.floor != self.sequence.open.cursor_floor.load(Relaxed) {
            self.refill()?;
        }
        let id = self.next;
        self.next = id.wrapping_add(self.stride);
        Some(Drawn::plain(id))
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<i64>) -> i64 {
        drawn.ids
    }
}
