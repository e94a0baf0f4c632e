//! Whether a client can hand out IDs. It is watched only once somebody has asked.
//!
//! While IDs are buffered or strict leases succeed, the answer costs no request.

use std::{
    pin::pin,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use idlease_broker::Result;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::engine::{Engine, TICK};

/// A check that takes longer counts as failed until it ends.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Readiness {
    pub is_watched: AtomicBool,
    /// The outcome of the last check.
    pub verdict: watch::Sender<Option<Result<()>>>,
}

/// Renews the verdict each second, for as long as it is polled.
pub(crate) async fn watch(engine: Arc<Engine>) {
    let strict_total = || engine.open_sequences.read().issued_by_strict();
    let mut issued = strict_total();
    loop {
        let has_leased = std::mem::replace(&mut issued, strict_total()) < issued;
        if has_leased || engine.open_sequences.read().has_buffered() {
            publish(&engine, Ok(()));
        } else {
            let mut check = pin!(engine.broker.check_ready());
            match timeout(PATIENCE, &mut check).await {
                Ok(verdict) => publish(&engine, verdict),
                Err(_) => {
                    publish(&engine, Err(engine.broker.overdue(None, PATIENCE)));
                    publish(&engine, check.await);
                }
            }
        }
        sleep(TICK).await;
    }
}

fn publish(engine: &Engine, verdict: Result<()>) {
    let last = engine.readiness.verdict.send_replace(Some(verdict.clone()));
    match (last.is_some_and(|last| last.is_err()), verdict) {
        (false, Err(error)) => tracing::warn!("not ready: {error}"),
        (true, Ok(())) => tracing::info!("ready again"),
        _ => {}
    }
}
