//! The client: starting, opening sequences and partitions, and closing.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_channel::oneshot;
use futures_util::{FutureExt, future::BoxFuture};
use idlease_broker::{Broker, Error, Result};

use crate::{
    buffer::open::{OpenPartition, OpenSequence},
    prefetch::Prefetch,
    refill::{driver::Driver, engine::Engine, feeder::Feeder, heartbeat, strict::StrictFeeder},
    stats::Stats,
};

/// A connection to a store, with one thread that refills every sequence opened through it.
///
/// Clones share everything. Handles keep working after the `Client` is dropped; the thread ends
/// with the last of them, or with [`Client::close`]. Its futures run on any executor, or none.
///
/// After `fork`, the child's copies of a client and of its handles and cursors fail with `Setup`.
/// Connect a new client there. A batch that was taken before is the program's own data, and exists
/// in both processes.
#[derive(Clone)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) prefetch: Prefetch,
}

impl Client {
    /// Reaches the store, and starts the heartbeat.
    pub(crate) async fn start(self) -> Result<Client> {
        let heartbeat = self.with_broker(|broker| heartbeat::start(broker.0)).await?;
        self.driver.run(heartbeat).await?;
        Ok(self)
    }

    /// A clone that opens sequences with another [`Prefetch`]. One that is open keeps its own.
    #[must_use]
    pub fn with_prefetch(&self, prefetch: Prefetch) -> Client {
        Client { prefetch, ..self.clone() }
    }

    /// The state of each open sequence, by name. It does no I/O.
    pub fn stats(&self) -> Vec<Stats> {
        let is_ours = self.engine.process.is_current();
        if is_ours { self.engine.open_sequences.read().stats() } else { Vec::new() }
    }

    /// The store's URL, with passwords hidden.
    pub fn store_url(&self) -> &str {
        self.engine.broker.store().url()
    }

    /// Gives back unused IDs where no one has leased since, and stops the thread, within a few
    /// seconds at most. All handles answer `Closed` from then on. In a forked child it does
    /// nothing.
    pub async fn close(&self) {
        let close = async {
            self.engine.close();
            self.driver.close().map(Ok).await
        };
        let _ = self.engine.process.wait_for(close).await;
    }

    /// Runs work that needs the [`Broker`] on the client's thread, where it can use Tokio's timers
    /// and spawn tasks. It runs to its end even if the caller is cancelled, and must not block.
    ///
    /// This is for crates that build on the client, as pools and the server do. The broker's own
    /// interface is not stable.
    ///
    /// ```no_run
    /// # async fn example(client: idlease_client::Client) -> idlease_client::Result<()> {
    /// let now = client.with_broker(|broker| async move { broker.pulse().await }).await?.now;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of the work, and `Closed` if the client is closed before the work has ended.
    pub async fn with_broker<T, Work>(&self, work: impl FnOnce(BrokerHandle) -> Work) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        self.engine.process.check()?;
        if self.engine.open_sequences.read().is_closed {
            return Err(Error::Closed);
        }
        // Unlike a `JoinHandle`, this channel works outside a Tokio task's budget.
        let (reply, answer) = oneshot::channel();
        // As a trait object, its deep type stays out of callers' futures, whose `Send` check it
        // would push past the compiler's recursion limit.
        let work: BoxFuture<'static, ()> =
            Box::pin(work(BrokerHandle(self.engine.clone())).map(|done| drop(reply.send(done))));
        self.driver.run(work).await?;
        self.engine.process.wait_for(answer.map(|done| done.unwrap_or(Err(Error::Closed)))).await
    }

    /// Opens a sequence, or finds it open, and waits until it has IDs.
    pub(crate) async fn open(&self, name: &str, allows_format: bool) -> Result<Arc<OpenPartition>> {
        self.engine.process.check()?;
        let open = self.engine.open_sequences.read().get(name, None);
        let sequence = match &open {
            Some(open) => open.sequence.clone(),
            None => {
                let name = name.to_owned();
                let known =
                    self.with_broker(|broker| async move { broker.open(&name).await }).await?;
                let prefetch =
                    if self.driver.prefetches() { self.prefetch } else { Prefetch::NONE };
                Arc::new(OpenSequence::new(known, prefetch))
            }
        };
        if !allows_format && sequence.known().rules().definition().format.is_some() {
            return Err(Error::Invalid(format!(
                "sequence \"{name}\" has a format, so its bare serials are not IDs; open it with `numbers`"
            )));
        }
        let open = open.map_or_else(|| self.register(sequence, None), Ok)?;
        open.filled().await.map(|()| open)
    }

    /// The same for one partition of the sequence that `of` belongs to.
    pub(crate) async fn partition(
        &self,
        of: &Arc<OpenPartition>,
        partition: &str,
    ) -> Result<Arc<OpenPartition>> {
        self.engine.process.check()?;
        let known = of.sequence.known();
        known.rules().check_partition(Some(partition))?;
        if of.sequence.is_strict {
            return of.refusal().map_or_else(|| Ok(of.clone()), Err);
        }
        let key = known.rules().partition_key(partition);
        let open = self.engine.open_sequences.read().get(&of.sequence.name, Some(&key));
        let open = match open.filter(|open| Arc::ptr_eq(&open.sequence, &of.sequence)) {
            Some(open) => open,
            None => self.register(of.sequence.clone(), Some(partition))?,
        };
        open.filled().await.map(|()| open)
    }

    /// Registers a partition and starts its feeder, unless another caller just has.
    fn register(
        &self,
        sequence: Arc<OpenSequence>,
        partition: Option<&str>,
    ) -> Result<Arc<OpenPartition>> {
        let mut open_sequences = self.engine.open_sequences.write();
        if open_sequences.is_closed {
            return Err(Error::Closed);
        }
        if partition.is_some() && !open_sequences.holds(&sequence) {
            return Err(sequence.closed.get().cloned().unwrap_or(Error::Closed));
        }
        let known = sequence.known();
        let key = partition.map(|partition| known.rules().partition_key(partition));
        if let Some(open) = open_sequences.get(&sequence.name, key.as_deref()) {
            return Ok(open);
        }
        let refusal = known.rules().check_partition(partition).err();
        let open = OpenPartition::new(sequence, partition, &self.engine.clock);
        match refusal {
            _ if open.sequence.is_strict => {
                open.is_filled.store(true, Relaxed);
                self.driver.feed(StrictFeeder::new(self.engine.clone(), open.clone()));
            }
            // The whole of a partitioned sequence: its handle serves only to name partitions.
            Some(refusal) => {
                open.is_filled.store(true, Relaxed);
                open.close(&refusal);
            }
            None => self.driver.feed(Feeder::new(self.engine.clone(), open.clone())),
        }
        open_sequences.insert(open.clone());
        Ok(open)
    }

    pub(crate) fn gone(&self, name: &str) -> Error {
        self.engine.broker.not_found(name, None)
    }
}

/// The client's [`Broker`], as [`Client::with_broker`] lends it to work on the client's thread.
pub struct BrokerHandle(Arc<Engine>);

impl std::ops::Deref for BrokerHandle {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.0.broker
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("store", &self.store_url()).finish_non_exhaustive()
    }
}
