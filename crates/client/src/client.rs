//! The client: starting, opening sequences and partitions, and closing.

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use futures_channel::oneshot;
use futures_util::{FutureExt, future::BoxFuture};
use idlease_broker::{Broker, Error, Millis, Result, Rules, retry_until};

use crate::{
    buffer::open::{OpenPartition, OpenSequence},
    prefetch::Prefetch,
    refill::{
        driver::Driver, engine::Engine, feeder::Feeder, heartbeat, readiness, strict::StrictFeeder,
    },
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
pub struct Client(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub engine: Arc<Engine>,
    pub driver: Arc<dyn Driver>,
    pub prefetch: Prefetch,
    /// What the layer above, `handles`, keeps for as long as this client lives.
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Client {
    pub(crate) fn new(engine: Arc<Engine>, driver: Arc<dyn Driver>, prefetch: Prefetch) -> Client {
        Client(Arc::new(Parts { engine, driver, prefetch, attachment: OnceLock::new() }))
    }

    /// Reaches the store, and starts the heartbeat.
    pub(crate) async fn start(self) -> Result<Client> {
        let heartbeat = self.with_broker(|broker| heartbeat::start(broker.0)).await?;
        self.0.driver.run(heartbeat).await?;
        Ok(self)
    }

    /// A clone that opens sequences with another [`Prefetch`]. One that is open keeps its own.
    #[must_use]
    pub fn with_prefetch(&self, prefetch: Prefetch) -> Client {
        Client::new(self.0.engine.clone(), self.0.driver.clone(), prefetch)
    }

    /// The state of each open sequence, by name. It does no I/O.
    pub fn stats(&self) -> Vec<Stats> {
        let is_ours = self.0.engine.process.is_current();
        if is_ours { self.0.engine.open_sequences.read().stats() } else { Vec::new() }
    }

    /// Whether IDs can be handed out now, for a readiness probe: from any buffer, or by a store and
    /// a ledger that are the right ones and can lease. One sequence that works is enough.
    ///
    /// The answer is about a second old. Only the first call can wait for it, for two seconds at
    /// most; from then on the client's thread keeps it fresh.
    pub fn is_ready(&self) -> bool {
        pollster::block_on(self.check_ready()).is_ok()
    }

    /// The same as a future, whose error says what is in the way.
    pub async fn check_ready(&self) -> Result<()> {
        let engine = &self.0.engine;
        engine.process.check()?;
        if engine.open_sequences.read().is_closed {
            return Err(Error::Closed);
        }
        // A client in memory has no thread. It is ready unless its test makes it fail.
        if !self.0.driver.prefetches() {
            return self.with_broker(|_| async { Ok(()) }).await;
        }
        if !engine.readiness.is_watched.swap(true, Relaxed) {
            self.0.driver.run(Box::pin(readiness::watch(engine.clone()))).await?;
        }
        if engine.open_sequences.read().has_buffered() {
            return Ok(());
        }
        let mut verdicts = engine.readiness.verdict.subscribe();
        if let Some(verdict) = verdicts.borrow().clone() {
            return verdict;
        }
        self.with_broker(|_| async move {
            let first = verdicts.wait_for(Option::is_some).await;
            first.ok().and_then(|first| first.clone()).unwrap_or(Err(Error::Closed))
        })
        .await
    }

    /// Whether this is a forked child's copy of a client, which fails every call.
    pub fn is_forked(&self) -> bool {
        !self.0.engine.process.is_current()
    }

    /// The store's URL, with passwords hidden.
    pub fn store_url(&self) -> &str {
        self.0.engine.broker.store().url()
    }

    /// Gives back unused IDs where no one has leased since, and stops the thread, within a few
    /// seconds at most. All handles answer `Closed` from then on. In a forked child it does
    /// nothing.
    pub async fn close(&self) {
        let close = async {
            self.0.engine.close();
            self.0.driver.close().map(Ok).await
        };
        let _ = self.0.engine.process.wait_for(close).await;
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
        self.0.engine.process.check()?;
        if self.0.engine.open_sequences.read().is_closed {
            return Err(Error::Closed);
        }
        // Unlike a `JoinHandle`, this channel works outside a Tokio task's budget.
        let (reply, answer) = oneshot::channel();
        // As a trait object, its deep type stays out of callers' futures, whose `Send` check it
        // would push past the compiler's recursion limit.
        let work: BoxFuture<'static, ()> =
            Box::pin(work(BrokerHandle(self.0.engine.clone())).map(|done| drop(reply.send(done))));
        self.0.driver.run(work).await?;
        self.0.engine.process.wait_for(answer.map(|done| done.unwrap_or(Err(Error::Closed)))).await
    }

    /// The same for work that can be repeated. It is, while waiting can help, until the deadline.
    pub(crate) async fn with_broker_patiently<T, Work>(
        &self,
        work: impl Fn(BrokerHandle) -> Work + Send + Sync + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        self.with_broker(|BrokerHandle(engine)| async move {
            retry_until(engine.deadline, || work(BrokerHandle(engine.clone()))).await
        })
        .await
    }

    /// The store's time, by the heartbeat's estimate if it has one.
    pub(crate) async fn store_time(&self) -> Result<Millis> {
        match self.0.engine.now().store {
            Some(now) => Ok(now),
            None => Ok(self.with_broker(|broker| async move { broker.pulse().await }).await?.now),
        }
    }

    /// Opens a sequence, or finds it open, and waits until it has IDs.
    pub(crate) async fn open(&self, name: &str, allows_format: bool) -> Result<Arc<OpenPartition>> {
        self.0.engine.process.check()?;
        let open = self.0.engine.open_sequences.read().whole(name);
        let sequence = match &open {
            Some(open) => open.sequence.clone(),
            None => {
                let name = Arc::<str>::from(name);
                let read = move |broker: BrokerHandle| {
                    let name = name.clone();
                    async move { broker.open(&name).await }
                };
                let known = self.with_broker_patiently(read).await?;
                let prefetch =
                    if self.0.driver.prefetches() { self.0.prefetch } else { Prefetch::NONE };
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
        rules: &Rules,
        partition: &str,
    ) -> Result<Arc<OpenPartition>> {
        self.0.engine.process.check()?;
        rules.check_partition(Some(partition))?;
        if of.sequence.is_strict {
            return of.refusal().map_or_else(|| Ok(of.clone()), Err);
        }
        let key = rules.partition_key(partition);
        let open = self.0.engine.open_sequences.read().partition(&of.sequence, &key, partition);
        let open = open.map_or_else(|| self.register(of.sequence.clone(), Some(partition)), Ok)?;
        open.filled().await.map(|()| open)
    }

    /// Registers a partition and starts its feeder, unless another caller just has.
    fn register(
        &self,
        sequence: Arc<OpenSequence>,
        partition: Option<&str>,
    ) -> Result<Arc<OpenPartition>> {
        let mut open_sequences = self.0.engine.open_sequences.write();
        if open_sequences.is_closed {
            return Err(Error::Closed);
        }
        if partition.is_some() && !open_sequences.holds(&sequence) {
            return Err(sequence.closed.get().cloned().unwrap_or(Error::Closed));
        }
        let known = sequence.known();
        if let Some(open) = open_sequences.reuse(&sequence, partition) {
            return Ok(open);
        }
        let refusal = known.rules().check_partition(partition).err();
        let open = OpenPartition::new(sequence, partition, &self.0.engine.clock);
        match refusal {
            _ if open.sequence.is_strict => {
                open.is_filled.store(true, Relaxed);
                self.0.driver.feed(StrictFeeder::new(self.0.engine.clone(), open.clone()));
            }
            // The whole of a partitioned sequence: its handle serves only to name partitions.
            Some(refusal) => {
                open.is_filled.store(true, Relaxed);
                open.close(&refusal);
            }
            None => self.0.driver.feed(Feeder::new(self.0.engine.clone(), open.clone())),
        }
        open_sequences.insert(open.clone());
        Ok(open)
    }

    pub(crate) fn gone(&self, name: &str) -> Error {
        self.0.engine.broker.not_found(name, None)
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
