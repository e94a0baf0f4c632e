//! The handle that one thread or task owns.

use idlease_broker::Result;

use super::{
    block::{Block, Supply},
    handle::Handle,
    next::Take,
    sequence::Sequence,
};
use crate::buffer::inbox::Drawn;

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
    block: Block,
    handle: Handle,
    supply: Supply,
}

impl Sequence {
    /// A private supply for one thread or task, which shares no write with any other.
    pub fn cursor(&self) -> Cursor {
        Cursor { block: Block::EMPTY, handle: self.0.clone(), supply: Supply::default() }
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
}

impl Take for &mut Cursor {
    type Ids = i64;
    type Item = i64;

    #[inline(always)]
    fn handle(&self) -> &Handle {
        &self.handle
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        if self.block.needs_refill(self.handle.buffers()) {
            self.block.refill(&mut self.supply, self.handle.buffers())?;
        }
        Some(Drawn::plain(self.block.advance()))
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<i64>) -> i64 {
        drawn.ids
    }
}
