//! What callers and their feeder pass to each other when the buffer is dry.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use futures_channel::oneshot;
use idlease_broker::{Error, Layout, Period, Result};
use tokio::time::Instant;

use super::batch::Batch;

/// What a caller got, and how to print it.
#[derive(Debug, Default)]
pub(crate) struct Drawn<T> {
    pub ids: T,
    pub date: Period,
    /// `None` for IDs that are not printed, and for none.
    pub layout: Option<Layout>,
}

impl Drawn<i64> {
    /// An ID that is not printed.
    #[inline(always)]
    pub fn plain(id: i64) -> Drawn<i64> {
        Drawn { ids: id, date: Period::NONE, layout: None }
    }
}

/// What a waiting caller is sent.
pub(crate) type Reply = Result<Drawn<Batch>>;

pub(crate) type Answer = oneshot::Receiver<Reply>;

/// A caller in the queue. One that asks for no IDs waits for the buffer to be filled.
#[derive(Debug)]
pub(crate) struct Waiter {
    pub count: u64,
    /// As the caller spelled it. Only a strict sequence has one queue for all partitions.
    pub partition: Option<Arc<str>>,
    pub reply: oneshot::Sender<Reply>,
    /// When the feeder first saw it, which is after its call began.
    pub since: Option<Moment>,
}

/// One step of a feeder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// Counts the steps, since two of them can fall on the same instant.
    pub step: u64,
    pub at: Instant,
    /// The date to print at that moment, unless the store's time was unknown.
    pub date: Option<Period>,
}

/// A feeder that has no task of its own, so that each caller runs it.
pub(crate) trait InlineFeeder: Send + Sync {
    fn serve(&self, count: u64, partition: Option<&Arc<str>>) -> Reply;
}

/// A feeder that has a task, but that a lone caller may run in its place.
pub(crate) trait Lendable: Send + Sync {
    /// Serves the inbox on this thread, as far as that goes without waiting. Returns whether the
    /// feeder's own task has nothing left to do.
    fn serve_here(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub waiters: Vec<Waiter>,
    /// The answer to everyone, once the partition is closed.
    pub closed: Option<Box<Error>>,
    /// Why leasing has stopped, if it will not resume by itself.
    pub stopped: Option<Box<Error>>,
    pub inline: Option<Arc<dyn InlineFeeder>>,
    pub lendable: Option<Weak<dyn Lendable>>,
    /// Whether the only waiter has not rung the bell, since it means to run the feeder itself.
    pub is_unrung: bool,
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("closed", &self.closed).finish_non_exhaustive()
    }
}
