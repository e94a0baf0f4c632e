//! Where a client's background work runs, and the loop that runs a feeder as a Tokio task.

use std::{any::Any, pin::pin};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use idlease_broker::Result;
use tokio::time::sleep;

use super::{
    call::Call,
    engine::TICK,
    feeder::{Feeder, Step},
};

pub(crate) type Work = BoxFuture<'static, ()>;

pub(crate) trait Driver: Any + Send + Sync {
    /// Runs `work` to its end, provided that the returned future is awaited.
    fn run(&self, work: Work) -> BoxFuture<'_, Result<()>>;

    /// Runs a feeder until its partition is closed.
    fn feed(&self, feeder: Box<Feeder>);

    /// Lets the feeders give their IDs back, and ends all work.
    fn close(&self) -> BoxFuture<'_, ()>;

    /// Whether IDs may be leased before a caller asks for them.
    fn prefetches(&self) -> bool {
        true
    }
}

/// Steps `feeder` whenever a call ends, its bell rings, or the time that it named comes.
pub(crate) async fn feed(mut feeder: Box<Feeder>) {
    let engine = feeder.engine.clone();
    // Boxed, because even an empty set of futures allocates room for one.
    let start = |call: Call| Box::pin(call.run(&engine.broker));
    let mut calls = FuturesUnordered::new();
    let mut timer = pin!(sleep(TICK));
    while let Step::Wait { until, hears_bell } = feeder.step(|| engine.now()) {
        calls.extend(feeder.calls.drain(..).map(start));
        // Waking too early is harmless, and cheaper than moving the timer on every step.
        if until < timer.deadline() || timer.is_elapsed() {
            timer.as_mut().reset(until);
        }
        tokio::select! {
            biased;
            Some(done) = calls.next() => feeder.finish(done, engine.now()),
            () = feeder.partition.bell.wait(), if hears_bell => {}
            () = &mut timer => {}
        }
        // Callers can keep the bell ringing. Yield at times, so that the store's replies get read.
        tokio::task::consume_budget().await;
        // Work that was lent this thread may have forked. The feeder's IDs are the parent's.
        if !engine.process.is_current() {
            return;
        }
    }
    calls.clear();
    calls.extend(feeder.calls.drain(..).map(start));
    while let Some(done) = calls.next().await {
        feeder.finish(done, engine.now());
    }
}
