//! What every handle consists of, and taking from a partition by its name.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use idlease_broker::{CachedRecord, PartitionName, Result};
use parking_lot::RwLock;
use yoke::Yoke;

use crate::{
    buffer::{by_name::ByName, open::OpenPartition},
    client::Client,
};

/// A clone touches one reference count. The pointer to the buffer lies beside that to the count, so
/// that taking an ID need not follow both.
#[derive(Clone)]
pub(super) struct Handle(Yoke<&'static OpenPartition, Arc<Parts>>);

#[repr(C)]
pub(super) struct Parts {
    /// Keeps the reference count off the cache line of what calls read. Aligning would too, but it
    /// makes allocating several times as slow.
    _gap: [u8; 64],
    pub open: Arc<OpenPartition>,
    /// The partition as the caller spelled it: for the feeder, and for numbers.
    pub spelling: Option<Arc<str>>,
    pub name: PartitionName,
    pub whole: Arc<Whole>,
}

/// What the handles of a sequence's partitions share.
#[repr(C)]
pub(super) struct Whole {
    _gap: [u8; 64],
    /// The sequence as of opening it.
    pub known: Arc<CachedRecord>,
    by_name: Option<Arc<ByName>>,
    pub client: Client,
}

/// The handles that one `Client` and its clones have opened.
struct Kept {
    handles: RwLock<foldhash::HashMap<Box<str>, Handle>>,
    /// The one that the handles hold. It keeps none, or neither would ever be dropped.
    client: Client,
}

impl Kept {
    fn new(client: &Client) -> Kept {
        Kept { handles: Default::default(), client: client.with_prefetch(client.0.prefetch) }
    }
}

impl Handle {
    /// Opens a sequence. A handler may do that for each request, so the handle is kept.
    pub async fn open(client: &Client, name: &str, allows_format: bool) -> Result<Handle> {
        client.0.engine.process.check()?;
        let kept = client.0.attachment.get_or_init(|| Box::new(Kept::new(client)));
        let kept: &Kept = kept.downcast_ref().expect("only handles are attached");
        let is_of_use = |handle: &&Handle| {
            let known = &handle.parts().whole.known;
            let has_format = known.rules().definition().format.is_some();
            handle.buffers().is_unchanged_since(known) && (allows_format || !has_format)
        };
        if let Some(handle) = kept.handles.read().get(name).filter(is_of_use) {
            return Ok(handle.clone());
        }
        let open = Box::pin(client.open(name, allows_format)).await?;
        let by_name = client.0.engine.open_sequences.read().by_name(&open.sequence);
        let whole = Whole {
            _gap: [0; 64],
            known: open.sequence.known(),
            by_name,
            client: kept.client.clone(),
        };
        let handle = Handle::new(open, None, Arc::new(whole));
        kept.handles.write().insert(name.into(), handle.clone());
        Ok(handle)
    }

    pub async fn partition(&self, partition: &str) -> Result<Handle> {
        let Parts { open, whole, .. } = self.parts();
        let open = whole.client.partition(open, whole.known.rules(), partition).await?;
        Ok(Handle::new(open, Some(partition.into()), whole.clone()))
    }

    fn new(open: Arc<OpenPartition>, spelling: Option<Arc<str>>, whole: Arc<Whole>) -> Handle {
        let name = PartitionName::new(spelling.as_deref());
        let parts = Parts { _gap: [0; 64], open, spelling, name, whole };
        Handle(Yoke::attach_to_cart(Arc::new(parts), |parts| &*parts.open))
    }

    #[inline(always)]
    pub fn buffers(&self) -> &OpenPartition {
        self.0.get()
    }

    #[inline(always)]
    pub fn parts(&self) -> &Parts {
        self.0.backing_cart()
    }

    pub fn is_ready(&self) -> bool {
        let Parts { open, whole, .. } = self.parts();
        let (sequence, engine) = (&open.sequence, &whole.client.0.engine);
        if open.name.is_some() || whole.by_name.is_none() {
            return open.is_ready();
        }
        let has_ready_partition = || engine.open_sequences.read().has_ready_partition(sequence);
        sequence.process.is_current()
            && sequence.closed.get().is_none()
            && has_ready_partition().unwrap_or(!engine.is_store_away.load(Relaxed))
    }

    /// Runs `take` on a partition's buffers, if they are open.
    #[inline(always)]
    pub fn buffered_in<T>(
        &self,
        partition: &str,
        take: impl FnOnce(&OpenPartition, &PartitionName) -> Option<T>,
    ) -> Option<T> {
        self.parts().whole.by_name.as_ref()?.with(partition, take)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { open, spelling, .. } = self.parts();
        f.debug_tuple("Handle").field(&open.sequence.name).field(spelling).finish()
    }
}

/// The future of a call by name. It tries `quick`, and only if that finds nothing, makes `slow`.
pub(super) struct QuickOrSlow<'a, Quick, Slow, T> {
    quick: Quick,
    slow: Slow,
    waiting: Option<BoxFuture<'a, Result<T>>>,
}

impl<'a, Quick, Slow, T> QuickOrSlow<'a, Quick, Slow, T>
where
    Quick: Fn() -> Option<T>,
    Slow: Fn() -> BoxFuture<'a, Result<T>>,
{
    #[inline(always)]
    pub fn new(quick: Quick, slow: Slow) -> Self {
        QuickOrSlow { quick, slow, waiting: None }
    }

    #[inline(always)]
    pub fn blocking(self) -> Result<T> {
        (self.quick)().map_or_else(|| pollster::block_on((self.slow)()), Ok)
    }
}

impl<'a, Quick, Slow, T> Future for QuickOrSlow<'a, Quick, Slow, T>
where
    Quick: Fn() -> Option<T> + Unpin,
    Slow: Fn() -> BoxFuture<'a, Result<T>> + Unpin,
{
    type Output = Result<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let QuickOrSlow { quick, slow, waiting } = self.get_mut();
        if waiting.is_none()
            && let Some(taken) = quick()
        {
            return Poll::Ready(Ok(taken));
        }
        waiting.get_or_insert_with(slow).as_mut().poll(context)
    }
}
