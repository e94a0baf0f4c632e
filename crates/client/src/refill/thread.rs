//! The thread that a client owns.
//!
//! A caller whose `next().await` is always ready never yields, and would starve a refill on a
//! shared runtime. So all I/O happens here, whatever the application's threads are doing.

use std::sync::Arc;

use futures_channel::{mpsc, oneshot};
use futures_util::{FutureExt, future::BoxFuture};
use idlease_broker::{Error, Result};
use tokio::{runtime::Handle, sync::watch, time::timeout};

use super::{
    crowd,
    driver::{self, Driver, Fed, Feed, Work},
    engine::{Engine, TICK},
    lone::Lent,
};

/// Threads for floor hooks and DNS look-ups, started only when needed.
const BLOCKING_THREADS: usize = 16;

/// Keeps the thread running. Dropping it closes the client, without waiting for that.
pub(crate) struct Thread {
    engine: Arc<Engine>,
    runtime: Handle,
    /// Where the feeders of partitions go.
    crowd: mpsc::UnboundedSender<Work>,
    stop: watch::Sender<()>,
}

impl Thread {
    pub fn spawn(engine: Arc<Engine>) -> Result<Thread> {
        let failed = |error| Error::Setup {
            store: "this machine".to_owned(),
            cause: format!("no thread for refills: {error}"),
        };
        let (stop, stopped) = watch::channel(());
        let life = live(engine.clone(), stopped);
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().max_blocking_threads(BLOCKING_THREADS);
        // The runtime is built on its own thread, the only place where it may be dropped.
        let (started, runtime) = std::sync::mpsc::channel();
        let run = move || match builder.build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(life);
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(Err(error))),
        };
        std::thread::Builder::new().name("idlease".to_owned()).spawn(run).map_err(failed)?;
        let runtime = runtime.recv().map_err(|_| Error::Closed)?.map_err(failed)?;
        let (crowd, arrivals) = mpsc::unbounded();
        runtime.spawn(crowd::run(arrivals));
        Ok(Thread { engine, runtime, crowd, stop })
    }
}

/// Publishes metrics until the thread is told to stop, and then winds the client down.
async fn live(engine: Arc<Engine>, mut stopped: watch::Receiver<()>) {
    while timeout(TICK, stopped.changed()).await.is_err() {
        engine.open_sequences.read().publish();
    }
    engine.wind_down().await;
    engine.open_sequences.read().publish();
}

impl Driver for Thread {
    fn run(&self, work: Work) -> BoxFuture<'_, Result<()>> {
        self.runtime.spawn(work);
        Box::pin(async { Ok(()) })
    }

    fn feed(&self, feeder: Box<dyn Feed>) {
        let partition = feeder.partition().clone();
        let fed = Fed::new(self.engine.clone(), feeder);
        if partition.name.is_some() {
            // Once the thread has ended, this drops the feeder, which closes its partition.
            return drop(self.crowd.unbounded_send(Box::pin(driver::feed(fed))));
        }
        // A SQL store waits for a disk, beside which waking a thread costs nothing.
        let is_lent = partition.sequence.is_strict && self.engine.broker.store().is_redis();
        let lent =
            is_lent.then(|| Arc::new(Lent { fed: fed.clone(), runtime: self.runtime.clone() }));
        partition.inbox.lock().lendable = lent.as_ref().map(|lent| Arc::downgrade(lent) as _);
        self.runtime.spawn(driver::feed(fed).map(|()| drop(lent)));
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        // This task is dropped with the runtime, and so tells when the thread has finished.
        let (alive, ended) = oneshot::channel::<()>();
        self.runtime.spawn(async move {
            let _alive = alive;
            std::future::pending::<()>().await;
        });
        self.stop.send_replace(());
        Box::pin(async { _ = ended.await })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // A forked child shares its sockets with the parent, and has no such thread. It leaks
        // these, so that it neither wakes the parent's thread nor shuts the parent's connections.
        if !self.engine.process.is_current() {
            std::mem::forget((
                self.engine.clone(),
                self.runtime.clone(),
                self.crowd.clone(),
                self.stop.clone(),
            ));
        }
    }
}
