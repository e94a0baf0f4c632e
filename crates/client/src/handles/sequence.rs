//! The handle for plain IDs.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use idlease_broker::Result;

use super::{
    handle::{Handle, QuickOrSlow},
    next::{Many, Take},
};
use crate::{
    buffer::{batch::Batch, inbox::Drawn},
    client::Client,
};

/// Hands out the IDs of one sequence. Clones, and all handles of one name, share one buffer.
///
/// IDs rise within the process. A call takes no lock, allocates nothing and makes no system call,
/// unless the buffer is dry.
///
/// ```no_run
/// # async fn example(client: idlease_client::Client) -> idlease_client::Result<()> {
/// let orders = client.sequence("orders").await?;
/// let id = orders.next().await?;
/// let batch = orders.take(10_000).await?;
/// assert!(batch.into_iter().all(|later| later > id));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Sequence(pub(super) Handle);

impl Client {
    /// Opens a sequence of plain IDs, and returns once some are buffered.
    ///
    /// # Errors
    /// `NotFound`; `Invalid` if the sequence has a format, since its bare serials are not unique;
    /// otherwise as for [`Sequence::next`].
    pub async fn sequence(&self, name: &str) -> Result<Sequence> {
        Handle::open(self, name, false).await.map(Sequence)
    }
}

impl Sequence {
    /// The next ID. It waits only if the buffer is dry, and may be cancelled at any time.
    ///
    /// # Errors
    /// `Unavailable`, with the store's cause, once the deadline has passed. `Exhausted`,
    /// `NeedsFloor`, `NotFound` and `Closed` come at once.
    #[inline]
    pub fn next(&self) -> impl Future<Output = Result<i64>> + Send + Unpin {
        self.awaited()
    }

    /// [`Sequence::next`] for plain threads. It needs no runtime.
    #[inline]
    pub fn next_blocking(&self) -> Result<i64> {
        self.blocking()
    }

    /// The next ID, if one is buffered. It never waits.
    ///
    /// # Errors
    /// `Dry` while a refill is under way, or else the reason why leasing has stopped.
    #[inline]
    pub fn try_next(&self) -> Result<i64> {
        self.at_once()
    }

    /// Exactly `count` IDs, or an error and none of them. A count of 0 gives an empty batch.
    ///
    /// # Errors
    /// As for [`Sequence::next`], and `Invalid` above [`MAX_BATCH`](crate::MAX_BATCH).
    #[inline]
    pub fn take(&self, count: u64) -> impl Future<Output = Result<Batch>> + Send + Unpin {
        self.many(count).awaited()
    }

    /// [`Sequence::take`] for plain threads.
    #[inline(always)]
    pub fn take_blocking(&self, count: u64) -> Result<Batch> {
        self.many(count).blocking()
    }

    /// The handle of one partition, with IDs buffered. A partitioned sequence gives IDs only so.
    ///
    /// # Errors
    /// `Invalid` if the sequence has no partitions; otherwise as for [`Sequence::next`].
    pub async fn partition(&self, partition: &str) -> Result<Sequence> {
        self.0.partition(partition).await.map(Sequence)
    }

    /// The next ID of a partition. While that has IDs buffered, this takes no lock and allocates
    /// nothing.
    ///
    /// # Errors
    /// As for [`Sequence::partition`].
    #[inline]
    pub fn next_for<'a>(
        &'a self,
        partition: &'a str,
    ) -> impl Future<Output = Result<i64>> + Send + Unpin {
        self.by_name(partition)
    }

    /// [`Sequence::next_for`] for plain threads.
    #[inline]
    pub fn next_for_blocking(&self, partition: &str) -> Result<i64> {
        self.by_name(partition).blocking()
    }

    /// Whether a call would be answered now, for a readiness probe. It does no I/O. The whole of a
    /// partitioned sequence is ready if any of its partitions is.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// The sequence's record as last read, which is no older than the lease of any ID taken so far.
    /// Like [`Client::with_broker`], it is for crates that build on the client, and may change.
    pub fn known(&self) -> Arc<idlease_broker::CachedRecord> {
        self.0.buffers().sequence.known()
    }

    #[inline(always)]
    fn many(&self, count: u64) -> impl Take<Item = Batch> + Send {
        Many { handle: &self.0, count, wrap: |drawn: Drawn<Batch>| drawn.ids }
    }

    #[inline(always)]
    fn by_name<'a>(
        &'a self,
        partition: &'a str,
    ) -> QuickOrSlow<'a, impl Fn() -> Option<i64>, impl Fn() -> BoxFuture<'a, Result<i64>>, i64>
    {
        QuickOrSlow::new(
            #[inline(always)]
            || self.0.buffered_in(partition, |open, _| open.take_id()),
            || Box::pin(async { self.partition(partition).await?.next().await }),
        )
    }
}

impl Take for &Sequence {
    type Ids = i64;
    type Item = i64;

    #[inline(always)]
    fn handle(&self) -> &Handle {
        &self.0
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        self.0.buffers().take_id().map(Drawn::plain)
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<i64>) -> i64 {
        drawn.ids
    }
}
