//! The handle that keeps a cursor for each thread.
//!
//! A thread has one cursor for each open partition, whichever handle it is reached through. The
//! blocks in use lie in a small table that needs no setting up, so a call finds its block by index.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::{Arc, Weak},
};

use idlease_broker::Result;

use super::{
    block::{Block, Supply},
    handle::Handle,
    next::Take,
    sequence::Sequence,
};
use crate::buffer::{inbox::Drawn, open::OpenPartition};

const SEATS: usize = 16;

thread_local! {
    static IN_USE: [Seat; SEATS] = const { [const { Seat::vacant() }; SEATS] };
    /// All cursors of this thread, by their partition's index.
    static CURSORS: RefCell<HashMap<u64, Kept, foldhash::fast::FixedState>> = RefCell::default();
}

/// Where one of the partitions whose index leads here has its block.
struct Seat {
    owner: Cell<u64>,
    block: Cell<Block>,
}

struct Kept {
    /// Out of date while the cursor has a seat.
    block: Block,
    supply: Supply,
    of: Weak<OpenPartition>,
}

/// Hands out IDs from a block that belongs to the calling thread, so it scales with the cores.
///
/// Unlike a [`Cursor`](crate::Cursor), it is shared and cloned as a [`Sequence`] is. Its IDs are
/// unique, and rise within a thread. A task that moves to another thread may get a lower one. A
/// thread that ends leaves no more IDs unused than it has taken.
///
/// ```no_run
/// # async fn example(orders: idlease_client::Sequence) -> idlease_client::Result<()> {
/// let orders = orders.per_thread();
/// let id = orders.next().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct PerThread(Handle);

impl Sequence {
    /// A handle for all threads and tasks, on which no two threads write to the same memory.
    pub fn per_thread(&self) -> PerThread {
        PerThread(self.0.clone())
    }
}

impl PerThread {
    /// The next ID. It waits and fails as [`Sequence::next`] does.
    #[inline]
    pub fn next(&self) -> impl Future<Output = Result<i64>> + Send + Unpin {
        self.awaited()
    }

    /// [`PerThread::next`] for plain threads.
    #[inline]
    pub fn next_blocking(&self) -> Result<i64> {
        self.blocking()
    }

    /// Gives this thread's cursor its seat, and takes from it. It first gets the ID that a call has
    /// `waited` for, since other tasks may have used the cursor meanwhile.
    #[cold]
    #[inline(never)]
    fn take_slowly(&self, waited: Option<i64>) -> Option<i64> {
        let open = &self.0.parts().open;
        if open.sequence.is_strict {
            return waited;
        }
        let take = |cursors: &mut HashMap<u64, Kept, _>, seat: &Seat| {
            let previous = seat.owner.replace(open.index);
            if let Some(kept) = cursors.get_mut(&previous) {
                kept.block = seat.block.get();
            }
            if cursors.len() == cursors.capacity() && !cursors.contains_key(&open.index) {
                cursors.retain(|_, kept| kept.of.strong_count() > 0);
                cursors.reserve(cursors.len());
            }
            let new = || Kept {
                block: Block::EMPTY,
                supply: Supply::default(),
                of: Arc::downgrade(open),
            };
            let Kept { block, supply, .. } = cursors.entry(open.index).or_insert_with(new);
            waited.into_iter().for_each(|id| supply.add(id, open));
            let has_id = !block.needs_refill(open) || block.refill(supply, open).is_some();
            let id = has_id.then(|| block.advance());
            seat.block.set(*block);
            id
        };
        // A thread that is ending has no cursors left, and takes from the queue.
        let taken =
            CURSORS.try_with(|all| with_seat(open, |seat| take(&mut all.borrow_mut(), seat)));
        taken.unwrap_or(waited)
    }
}

impl Seat {
    const fn vacant() -> Seat {
        Seat { owner: Cell::new(0), block: Cell::new(Block::EMPTY) }
    }
}

#[inline(always)]
fn with_seat<T>(open: &OpenPartition, work: impl FnOnce(&Seat) -> T) -> T {
    IN_USE.with(|seats| work(&seats[open.index as usize % SEATS]))
}

impl Take for &PerThread {
    type Ids = i64;
    type Item = i64;

    #[inline(always)]
    fn handle(&self) -> &Handle {
        &self.0
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        let open = self.0.buffers();
        let id = with_seat(open, |seat| {
            let mut block = seat.block.get();
            (seat.owner.get() == open.index && !block.needs_refill(open)).then(|| {
                let id = block.advance();
                seat.block.set(block);
                id
            })
        });
        id.or_else(|| self.take_slowly(None)).map(Drawn::plain)
    }

    #[inline(always)]
    fn after_wait(&self, drawn: Drawn<i64>) -> Option<Drawn<i64>> {
        self.take_slowly(Some(drawn.ids)).map(Drawn::plain)
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<i64>) -> i64 {
        drawn.ids
    }
}
