//! The open partitions of one sequence, by the names that callers use for them.
//!
//! Only the client's table of open sequences writes here. A reader takes no lock, and writes to
//! nothing that another thread reads. So it may meet a partition that is just being closed; that
//! one's buffer is then empty, and the caller goes on to the table.

use std::sync::Arc;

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
        let guard = self.0.guard();
        let (open, name) = self.0.get(spelling, &guard)?;
        open.note_asked_for();
        take(open, name)
    }

    pub fn insert(&self, spelling: &str, open: Arc<OpenPartition>) {
        self.0.pin().insert(spelling.into(), (open, PartitionName::new(Some(spelling))));
    }

    pub fn remove(&self, spelling: &str) {
        self.0.pin().remove(spelling);
    }
}
