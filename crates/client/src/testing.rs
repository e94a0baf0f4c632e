//! A client for your own unit tests.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use idlease_broker::{Broker, Counter, Error, Result, Want, jiff::Timestamp, store::MemoryStore};
use parking_lot::Mutex;

use crate::{
    Batch, Client, Prefetch,
    client::Driver,
    engine::Engine,
    source::{Drawn, Source},
};

/// 2020-01-01 at 00:00 UTC.
const START: idlease_broker::Millis = 1_577_836_800_000;

/// The clock and the faults of a [`Client::in_memory`].
#[derive(Debug, Default)]
pub struct InMemory {
    store: Arc<MemoryStore>,
    failures: Mutex<VecDeque<Error>>,
    outage: Mutex<Option<Error>>,
}

impl Client {
    /// A client with a store of its own in memory, for unit tests.
    ///
    /// It has no thread, timer or buffer: each call is answered at once, on the caller's thread.
    /// So IDs have no gaps, runs repeat exactly, and paused Tokio time makes no difference. Its
    /// clock stands at 2020-01-01 00:00 UTC until it is set.
    ///
    /// ```
    /// # use idlease_client::{Client, Definition, Error};
    /// # pollster::block_on(async {
    /// let client = Client::in_memory();
    /// client.ensure(Definition::new("day").format("{yyyyMMdd}-{seq:3}").timezone("UTC")).await?;
    /// let numbers = client.numbers("day").await?;
    ///
    /// client.memory().set_time("2024-02-29T12:00:00Z".parse().unwrap());
    /// assert_eq!(numbers.next().await?.to_string(), "20240229-001");
    /// client.memory().fail_once(Error::Dry);
    /// assert_eq!(numbers.next().await, Err(Error::Dry));
    /// # Ok::<(), Error>(()) }).unwrap();
    /// ```
    pub fn in_memory() -> Client {
        let memory = Arc::new(InMemory::default());
        memory.store.contents().now = START;
        let engine = Engine::new(memory.broker(), Duration::ZERO);
        Client { engine, driver: Arc::new(Driver::InMemory(memory)), prefetch: Prefetch::NONE }
    }

    /// The clock and the faults of this client.
    ///
    /// # Panics
    /// If it does not come from [`Client::in_memory`].
    pub fn memory(&self) -> &InMemory {
        match &*self.driver {
            Driver::InMemory(memory) => memory,
            Driver::Thread(_) => panic!("only a client from Client::in_memory() has a memory"),
        }
    }
}

impl InMemory {
    /// Sets the store's clock, forwards or back.
    pub fn set_time(&self, time: Timestamp) {
        self.store.contents().now = time.as_millisecond();
    }

    /// Makes one call fail with `error`. Several are used up in order.
    pub fn fail_once(&self, error: Error) {
        self.failures.lock().push_back(error);
    }

    /// Makes every call fail with `error`, until this is given `None`.
    pub fn fail_always(&self, error: Option<Error>) {
        *self.outage.lock() = error;
    }

    pub(crate) fn injected(&self) -> Result<()> {
        self.failures.lock().pop_front().or_else(|| self.outage.lock().clone()).map_or(Ok(()), Err)
    }

    fn broker(&self) -> Broker {
        Broker::with_stores(self.store.clone(), None)
    }

    pub(crate) fn take(&self, source: &Source, count: u64) -> Result<Drawn<Batch>> {
        self.injected()?;
        let (known, now) = (source.family.known(), self.store.contents().now);
        let date = known.rules().date(now);
        known.rules().check_date(date)?;
        let counter = Counter::new(&known, source.partition.clone(), known.rules().period(now));
        let lease = match count {
            0 => None,
            _ => pollster::block_on(self.broker().lease(&counter, Want::exactly(count)))?,
        };
        let width = counter.known().rules().width(counter.id().period).unwrap_or(0);
        Ok(Drawn { ids: Batch::of(lease.map(|lease| lease.segment)), date, width })
    }
}
