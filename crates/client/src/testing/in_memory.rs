//! A client for your own unit tests.

use std::{any::Any, collections::VecDeque, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use idlease_broker::{Broker, Error, Millis, Result, jiff::Timestamp, store::MemoryStore};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    buffer::inbox::{Drawn, InlineFeeder, Reply},
    client::Client,
    prefetch::Prefetch,
    refill::{
        driver::{Driver, Feed, Step, Work},
        engine::{Engine, Now},
    },
};

/// 2020-01-01 at 00:00 UTC.
const START: Millis = 1_577_836_800_000;

/// How long a feeder may try again. Its pauses are skipped, so no caller really waits.
const DEADLINE: Duration = Duration::from_secs(10);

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
    /// In all else it follows the rules of a connected client, whose code it runs.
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
        let mut broker = Broker::with_stores(memory.store.clone(), None);
        broker.set_advisor(crate::advice::advise);
        pollster::block_on(broker.set_up_if_missing()).expect("a store in memory does not fail");
        let engine = Arc::new(Engine::new(broker, DEADLINE));
        let driver = Arc::new(Inline { engine: engine.clone(), memory });
        Client::new(engine, driver, Prefetch::NONE)
    }

    /// The clock and the faults of this client.
    ///
    /// # Panics
    /// If it does not come from [`Client::in_memory`].
    pub fn memory(&self) -> &InMemory {
        let driver = (&*self.0.driver as &dyn Any).downcast_ref::<Inline>();
        &driver.expect("only a client from Client::in_memory() has a memory").memory
    }
}

impl InMemory {
    /// Sets the store's clock, forwards or back. As with a real store, a sequence never returns to
    /// a date before one that it has printed: it keeps the later date if that is less than five
    /// minutes ahead, and otherwise fails with `Conflict` or `NeedsFloor`.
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

    fn injected(&self) -> Result<()> {
        self.failures.lock().pop_front().or_else(|| self.outage.lock().clone()).map_or(Ok(()), Err)
    }
}

/// The driver that does all work on the caller's thread.
struct Inline {
    engine: Arc<Engine>,
    memory: Arc<InMemory>,
}

impl Driver for Inline {
    fn run(&self, work: Work) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.memory.injected()?;
            work.await;
            Ok(())
        })
    }

    fn feed(&self, feeder: Box<dyn Feed>) {
        let partition = feeder.partition().clone();
        let state = Mutex::new((feeder, Now { at: Instant::now(), store: None, readings: 0 }));
        let fed = Fed { engine: self.engine.clone(), memory: self.memory.clone(), state };
        partition.inbox.lock().inline = Some(Arc::new(fed));
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn prefetches(&self) -> bool {
        false
    }
}

impl Drop for Inline {
    /// A partition and its feeder refer to each other until the partition is closed.
    fn drop(&mut self) {
        if self.engine.process.is_current() {
            self.engine.close();
        }
    }
}

/// A feeder, and the time that it was last handed.
struct Fed {
    engine: Arc<Engine>,
    memory: Arc<InMemory>,
    state: Mutex<(Box<dyn Feed>, Now)>,
}

impl InlineFeeder for Fed {
    fn serve(&self, count: u64, partition: Option<&Arc<str>>) -> Reply {
        self.memory.injected()?;
        // Opening has no buffer to fill. It fixes no date, so a test may still set an earlier one.
        if count == 0 {
            return Ok(Drawn::default());
        }
        let (feeder, now) = &mut *self.state.lock();
        let open = feeder.partition();
        let mut answer = open.enqueue(open.inbox.lock(), count, partition, false);
        loop {
            (now.store, now.readings) = (Some(self.memory.store.contents().now), now.readings + 1);
            let step = feeder.step(&|| *now);
            if feeder.calls().is_empty() {
                match (answer.try_recv(), step) {
                    (Ok(Some(reply)), _) => return reply,
                    (Ok(None), Step::Wait { until, .. }) => now.at = until,
                    _ => return Err(Error::Closed),
                }
            }
            for call in std::mem::take(feeder.calls()) {
                let done = pollster::block_on(call.run(&self.engine.broker));
                feeder.finish(done, *now);
            }
        }
    }
}
