//! The thread that a client owns, and what runs on it besides the feeders.
//!
//! A caller whose `next().await` is always ready never yields, and would starve a refill on a
//! shared runtime. So all I/O happens here, whatever the application's threads are doing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_channel::oneshot;
use idlease_broker::{Broker, Error, Result, backoff};
use parking_lot::RwLock;
use tokio::{
    runtime::Handle,
    sync::watch,
    time::{sleep, timeout},
};

use crate::{bell::Bell, clock::Clock, registry::Registry};

/// How often the store is checked, demand measured, and metrics published.
pub(crate) const TICK: Duration = Duration::from_secs(1);

/// How long closing waits for tails to be given back.
const CLOSING: Duration = Duration::from_secs(3);

/// Threads for floor hooks and DNS look-ups, started only when needed.
const HELPER_THREADS: usize = 16;

/// What a client's handles, feeders and heartbeat share.
pub(crate) struct Engine {
    pub broker: Broker,
    pub deadline: Duration,
    pub clock: Arc<Clock>,
    pub registry: RwLock<Registry>,
    /// Counts the changes of the store's mark; feeders check their counters after each.
    pub changes: AtomicU64,
    /// Asks for the store's clock to be read at once.
    pub resync: Bell,
    /// Each feeder holds a receiver, so this tells when all have finished.
    pub feeders: watch::Sender<()>,
}

/// Keeps the thread running. Dropping it closes the client, without waiting for that.
pub(crate) struct Thread {
    pub runtime: Handle,
    stop: watch::Sender<()>,
}

impl Thread {
    pub fn spawn(engine: Arc<Engine>) -> Result<Thread> {
        let failed = |error| Error::Setup {
            store: "this machine".to_owned(),
            cause: format!("no thread for refills: {error}"),
        };
        let (stop, mut stopped) = watch::channel(());
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().max_blocking_threads(HELPER_THREADS);
        // The runtime is built on its own thread, the only place where it may be dropped.
        let (started, runtime) = std::sync::mpsc::channel();
        let run = move || match builder.build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(async {
                    let _ = stopped.changed().await;
                    engine.wind_down().await;
                });
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(Err(error))),
        };
        std::thread::Builder::new().name("idlease".to_owned()).spawn(run).map_err(failed)?;
        Ok(Thread { runtime: runtime.recv().map_err(|_| Error::Closed)?.map_err(failed)?, stop })
    }

    /// Runs `work` on the thread. It runs to its end even if the caller is cancelled.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        // Unlike a `JoinHandle`, this channel works outside a Tokio task's budget.
        let (reply, answer) = oneshot::channel();
        self.runtime.spawn(async move { drop(reply.send(work.await)) });
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// Winds the thread down, and waits for that.
    pub async fn close(&self) {
        let (alive, ended) = oneshot::channel::<()>();
        self.runtime.spawn(async move {
            let _alive = alive;
            std::future::pending::<()>().await;
        });
        self.stop.send_replace(());
        let _ = ended.await;
    }
}

impl Engine {
    pub fn new(broker: Broker, deadline: Duration) -> Arc<Engine> {
        Arc::new(Engine {
            broker,
            deadline,
            clock: Arc::new(Clock::new()),
            registry: RwLock::default(),
            changes: AtomicU64::new(0),
            resync: Bell::default(),
            feeders: watch::Sender::new(()),
        })
    }

    /// Reaches the store and the ledger, and starts the heartbeat.
    pub async fn start(self: Arc<Engine>) -> Result<()> {
        self.broker.check_ledger().await?;
        let mark = self.pulse().await?;
        tokio::spawn(self.clone().heartbeat(mark));
        tokio::spawn(self.clone().tick());
        tokio::spawn(async move { self.warn_of_weak_setup().await });
        Ok(())
    }

    async fn pulse(&self) -> Result<String> {
        let sent = Clock::sent();
        let pulse = self.broker.pulse().await?;
        self.clock.observe(sent, pulse.now);
        Ok(pulse.mark)
    }

    /// One cheap call a second, however many sequences are open.
    async fn heartbeat(self: Arc<Engine>, mut mark: String) {
        let mut failures = 0;
        loop {
            match failures {
                0 => drop(timeout(TICK, self.resync.wait()).await),
                _ => sleep(backoff(failures)).await,
            }
            match self.pulse().await {
                Ok(now) => {
                    if std::mem::take(&mut failures) > 0 {
                        tracing::info!("{} answers again", self.broker.store().url());
                    }
                    if std::mem::replace(&mut mark, now) != mark {
                        self.changes.fetch_add(1, Relaxed);
                        self.registry.read().sources().for_each(|source| source.bell.ring());
                    }
                }
                Err(error) => {
                    if failures == 0 {
                        tracing::warn!("{error}");
                    }
                    failures += 1;
                }
            }
        }
    }

    /// What must go on while the heartbeat waits for a store that is away.
    async fn tick(self: Arc<Engine>) {
        loop {
            sleep(TICK).await;
            self.clock.renew();
            self.registry.read().publish();
        }
    }

    async fn warn_of_weak_setup(&self) {
        if self.broker.ledger().is_none()
            && self.broker.store().as_redis().is_some()
            && tracing::enabled!(tracing::Level::WARN)
            && let Ok(diagnosis) = self.broker.doctor().await
        {
            let stops = diagnosis
                .faults
                .iter()
                .filter(|(_, outcome)| *outcome == idlease_broker::Outcome::NeedsFloor);
            let stops: Vec<_> = stops.map(|(fault, _)| *fault).collect();
            tracing::warn!(
                "leasing from {} will stop until a floor arrives after any of: {}. To change that, {}",
                diagnosis.store,
                stops.join("; "),
                diagnosis.advice.unwrap_or_default()
            );
        }
    }

    /// Refuses all callers from now on.
    pub fn shut(&self) {
        let mut registry = self.registry.write();
        registry.is_closed = true;
        registry.sources().for_each(|source| source.shut(&Error::Closed));
    }

    async fn wind_down(&self) {
        self.shut();
        let _ = timeout(CLOSING, self.feeders.closed()).await;
        self.registry.read().publish();
        let _ = timeout(TICK, self.broker.close()).await;
    }
}
