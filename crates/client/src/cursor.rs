//! A private block of IDs.

use std::sync::atomic::Ordering::Relaxed;

use idlease_broker::Result;

use crate::{
    Batch, Sequence,
    next::Take,
    source::{Drawn, Source},
};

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
    /// The source's epoch when the block was taken.
    epoch: u64,
    sequence: Sequence,
    /// The rest of a block that spans two segments.
    rest: Batch,
    block: u64,
}

impl Cursor {
    pub(crate) fn new(sequence: Sequence) -> Cursor {
        Cursor { next: 0, end: 0, stride: 1, epoch: 0, sequence, rest: Batch::default(), block: 1 }
    }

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

    #[cold]
    #[inline(never)]
    fn refill(&mut self) -> Option<()> {
        let source = &*self.sequence.source;
        let epoch = source.epoch.load(Relaxed);
        if epoch != self.epoch || self.rest.size() == 0 {
            (self.epoch, self.end, self.rest) = (epoch, self.next, Batch::default());
            let size = |buffered: u64| self.block.min(buffered.div_ceil(SHARE));
            self.rest = Batch::of(source.buffer().take_many(size, || source.bell.ring())?);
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
    fn source(&self) -> &Source {
        &self.sequence.source
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        if self.next == self.end || self.epoch != self.sequence.source.epoch.load(Relaxed) {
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
