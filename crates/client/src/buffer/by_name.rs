//! The open partitions of one sequence, by the names that callers use for them.
//!
//! Only the client's table of open sequences writes here. A reader takes no lock, and writes to
//! nothing that another thread reads. So it may meet a partition that is being closed. Once that
//! one's feeder has emptied its buffer, the caller goes on to the table.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use idlease_broker::PartitionName;

use super::open::OpenPartition;

#[derive(Debug, Default)]
pub(crate) struct ByName(papaya::HashMap<Box<str>, Entry, foldhash::fast::RandomState>);

type Entry = (Arc<OpenPartition>, PartitionName);

impl ByName {
    /// Runs `take` on the partition that is spelled so, if it is open.
    #[inline(always)]
    pub fn with<T>(
        &self,
        spelling: &str,
        take: impl FnOnce(&OpenPartition, &PartitionName) -> Option<T>,
    ) -> Option<T> {
        let guard = self.may_use().then(|| self.0.guard())?;
        let (open, name) = self.0.get(spelling, &guard)?;
        open.note_asked_for();
        take(open, name)
    }

    /// Returns `false` if this thread cannot write here.
    pub fn insert(&self, spelling: &str, open: Arc<OpenPartition>) -> bool {
        let entry = (open, PartitionName::new(Some(spelling)));
        self.may_use().then(|| self.0.pin().insert(spelling.into(), entry).map(drop)).is_some()
    }

    pub fn remove(&self, spelling: &str) {
        if self.may_use() {
            self.0.pin().remove(spelling);
        }
    }

    /// The map numbers each thread on first use, and frees that number as the thread ends. Both
    /// take a lock, which a forked child may have inherited locked. And a thread that has freed
    /// its number would panic.
    #[inline(always)]
    fn may_use(&self) -> bool {
        match THREAD.get() {
            Thread::New => self.number_this_thread(),
            thread => thread == Thread::Numbered,
        }
    }

    #[cold]
    fn number_this_thread(&self) -> bool {
        let is_free = NEAR_THE_LOCK.fetch_add(1, SeqCst) == 0;
        if is_free {
            // Thread-locals end in the order of their first use, or its reverse. Either way, the
            // map's own ends between these two.
            BEFORE.with(|_| ());
            drop(self.0.guard());
            AFTER.with(|_| ());
            THREAD.set(Thread::Numbered);
        }
        NEAR_THE_LOCK.fetch_sub(1, SeqCst);
        is_free
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    New,
    Numbered,
    Ending,
}

/// How many threads may hold that lock. In a child that has inherited it, this never returns to 0.
static NEAR_THE_LOCK: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread::New) };
    static BEFORE: Bracket = const { Bracket };
    static AFTER: Bracket = const { Bracket };
}

struct Bracket;

impl Drop for Bracket {
    fn drop(&mut self) {
        match THREAD.replace(Thread::Ending) {
            Thread::Ending => NEAR_THE_LOCK.fetch_sub(1, SeqCst),
            _ => NEAR_THE_LOCK.fetch_add(1, SeqCst),
        };
    }
}
