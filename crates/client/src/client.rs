//! The client: connecting, opening handles, and closing.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_util::future::BoxFuture;
use idlease_broker::{Broker, Error, Result};

use crate::{
    Builder, Numbers, Prefetch, Sequence, Stats,
    engine::{Engine, Thread},
    feeder::Feeder,
    registry::Family,
    source::Source,
};

/// A connection to a store, with one thread that refills every sequence opened through it.
///
/// Clones share everything. Handles keep working after the `Client` is dropped; the thread ends
/// with the last of them, or with [`Client::close`]. Its futures run on any executor, or none.
#[derive(Clone)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
    pub(crate) driver: Arc<Driver>,
    pub(crate) prefetch: Prefetch,
}

pub(crate) enum Driver {
    Thread(Thread),
    #[cfg(feature = "test-util")]
    InMemory(Arc<crate::testing::InMemory>),
}

impl Client {
    /// Connects to a store with default settings. See [`Builder::connect`].
    pub async fn connect(url: impl Into<String>) -> Result<Client> {
        Client::builder(url).connect().await
    }

    /// Begins to set up a client for the store at `url`.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(url.into())
    }

    /// A clone that opens sequences with another [`Prefetch`]. One that is open keeps its own.
    #[must_use]
    pub fn with_prefetch(&self, prefetch: Prefetch) -> Client {
        Client { prefetch, ..self.clone() }
    }

    /// Opens a sequence of plain IDs, and returns once some are buffered.
    ///
    /// # Errors
    /// `NotFound`; `Invalid` if the sequence has a format, since its bare serials are not unique;
    /// otherwise as for [`Sequence::next`].
    pub async fn sequence(&self, name: &str) -> Result<Sequence> {
        let source = self.open(name, false).await?;
        Ok(Sequence { source, client: self.clone() })
    }

    /// Opens a sequence of numbers, and returns once some are buffered. A plain sequence's numbers
    /// print as its IDs.
    ///
    /// # Errors
    /// `NotFound`; otherwise as for [`Sequence::next`].
    pub async fn numbers(&self, name: &str) -> Result<Numbers> {
        Ok(Numbers::new(self.open(name, true).await?, self.clone()))
    }

    /// The state of each open sequence, by name. It does no I/O.
    pub fn stats(&self) -> Vec<Stats> {
        self.engine.registry.read().stats()
    }

    /// The store's URL, with passwords hidden.
    pub fn store_url(&self) -> &str {
        self.engine.broker.store().url()
    }

    /// Gives back unused IDs where no one has leased since, and stops the thread, within a few
    /// seconds at most. All handles answer `Closed` from then on.
    pub async fn close(&self) {
        self.engine.shut();
        match &*self.driver {
            Driver::Thread(thread) => thread.close().await,
            #[cfg(feature = "test-util")]
            Driver::InMemory(_) => {}
        }
    }

    /// Runs work that needs the broker on the client's thread, to its end.
    #[doc(hidden)]
    pub async fn with_broker<T, Work>(&self, work: impl FnOnce(BrokerHandle) -> Work) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        if self.engine.registry.read().is_closed {
            return Err(Error::Closed);
        }
        // As a trait object, its deep type stays out of callers' futures, whose `Send` check it
        // would push past the compiler's recursion limit.
        let work: BoxFuture<'static, _> = Box::pin(work(BrokerHandle(self.engine.clone())));
        match &*self.driver {
            Driver::Thread(thread) => thread.run(work).await,
            #[cfg(feature = "test-util")]
            Driver::InMemory(memory) => {
                memory.injected()?;
                work.await
            }
        }
    }

    async fn open(&self, name: &str, allows_format: bool) -> Result<Arc<Source>> {
        let open = self.engine.registry.read().get(name, None);
        let family = match &open {
            Some(source) => source.family.clone(),
            None => {
                let name = name.to_owned();
                let known =
                    self.with_broker(|broker| async move { broker.open(&name).await }).await?;
                Arc::new(Family::new(known, self.prefetch))
            }
        };
        if !allows_format && family.known().rules().definition().format.is_some() {
            return Err(Error::Invalid(format!(
                "sequence \"{name}\" has a format, so its bare serials are not IDs; open it with `numbers`"
            )));
        }
        let source = open.map_or_else(|| self.start(family, None), Ok)?;
        source.open().await.map(|()| source)
    }

    pub(crate) async fn partition(&self, of: &Source, partition: &str) -> Result<Arc<Source>> {
        let open = self.engine.registry.read().get(&of.family.name, Some(partition));
        let source = match open.filter(|open| Arc::ptr_eq(&open.family, &of.family)) {
            Some(source) => source,
            None => {
                of.family.known().rules().check_partition(Some(partition))?;
                self.start(of.family.clone(), Some(partition))?
            }
        };
        source.open().await.map(|()| source)
    }

    /// Registers a source and starts its feeder, unless another caller just has.
    fn start(&self, family: Arc<Family>, partition: Option<&str>) -> Result<Arc<Source>> {
        let mut registry = self.engine.registry.write();
        if registry.is_closed {
            return Err(Error::Closed);
        }
        if partition.is_some() && !registry.holds(&family) {
            return Err(self.gone(&family.name));
        }
        if let Some(source) = registry.get(&family.name, partition) {
            return Ok(source);
        }
        let refusal = family.known().rules().check_partition(partition).err();
        #[cfg_attr(not(feature = "test-util"), allow(unused_mut))]
        let mut source = Source::new(family, partition.map(Arc::from), &self.engine.clock);
        source.reading.lock().is_ready = true;
        #[cfg(feature = "test-util")]
        if let Driver::InMemory(memory) = &*self.driver {
            source.direct = Some(memory.clone());
        }
        let source = Arc::new(source);
        match (&refusal, &*self.driver) {
            (Some(refusal), _) => {
                source.opened.store(true, Relaxed);
                source.shut(refusal);
            }
            (None, Driver::Thread(thread)) => {
                thread
                    .runtime
                    .spawn(Box::new(Feeder::new(self.engine.clone(), source.clone())).run());
            }
            #[cfg(feature = "test-util")]
            (None, Driver::InMemory(_)) => {}
        }
        registry.insert(source.clone());
        Ok(source)
    }

    pub(crate) fn gone(&self, name: &str) -> Error {
        Error::NotFound { name: name.to_owned(), store: self.store_url().to_owned(), nearest: None }
    }
}

/// The broker, for work on the client's thread.
#[doc(hidden)]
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
