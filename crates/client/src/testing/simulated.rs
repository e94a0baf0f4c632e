//! A client for simulations, which runs on the caller's runtime and by its clock.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use idlease_broker::{Broker, Result};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    client::Client,
    clock::Clock,
    prefetch::Prefetch,
    refill::{
        driver::{self, Driver, Fed, Feed, Work},
        engine::{Engine, Safeguard},
    },
};

/// The default of a connected client.
const DEADLINE: Duration = Duration::from_secs(10);

impl Client {
    /// A client whose feeders and heartbeat are tasks of the present Tokio runtime, and which knows
    /// no clock but Tokio's. On one thread with paused time, a run repeats exactly.
    ///
    /// Dropping it and all its handles is a crash: its tasks end, and nothing is given back. Its
    /// blocking calls would block its feeders too, so use the others. Its feeders do without
    /// `omitted`, if that names a safeguard.
    ///
    /// # Errors
    /// As for [`Builder::connect`](crate::Builder::connect).
    pub async fn simulated(broker: Broker, omitted: Option<Safeguard>) -> Result<Client> {
        let clock = Arc::new(Clock::new(Some(Instant::now())));
        let engine = Arc::new(Engine { clock, omitted, ..Engine::new(broker, DEADLINE) });
        let driver = Arc::new(Tasks { engine: engine.clone(), tasks: Mutex::default() });
        Client::new(engine, driver, Prefetch::default()).start().await
    }
}

struct Tasks {
    engine: Arc<Engine>,
    tasks: Mutex<JoinSet<()>>,
}

impl Driver for Tasks {
    fn run(&self, work: Work) -> BoxFuture<'_, Result<()>> {
        self.tasks.lock().spawn(work);
        Box::pin(async { Ok(()) })
    }

    fn feed(&self, feeder: Box<dyn Feed>) {
        self.tasks.lock().spawn(driver::feed(Fed::new(self.engine.clone(), feeder)));
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.engine.wind_down().await;
            self.tasks.lock().abort_all();
        })
    }
}
