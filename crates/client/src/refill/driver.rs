//! Where a client's background work runs, and the loop that runs a feeder as a Tokio task.

use std::{any::Any, pin::pin, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use idlease_broker::Result;
use parking_lot::Mutex;
use tokio::{
    task::unconstrained,
    time::{Instant, sleep},
};

use super::{
    call::{Call, Done},
    engine::{Engine, Now, TICK},
};
use crate::buffer::open::OpenPartition;

/// A feeder: a state machine that reads no clock and does no I/O. Its driver steps it, makes the
/// calls that this leaves, hands it each outcome, and steps it again.
pub(crate) trait Feed: Send {
    /// Does all that can be done without waiting. It asks for the time only after taking in new
    /// callers, so that none of them gets a date from before its call began.
    fn step(&mut self, now: &dyn Fn() -> Now) -> Step;

    /// Takes in the outcome of a call. A step must follow.
    fn finish(&mut self, done: Done, now: Now);

    /// Calls for the driver to take and make.
    fn calls(&mut self) -> &mut Vec<Call>;

    /// Whose inbox and bell it serves.
    fn partition(&self) -> &Arc<OpenPartition>;
}

/// What the driver is to do after a step.
pub(crate) enum Step {
    /// Start the new calls. Step again when any call ends, when `until` comes, or, if `hears_bell`,
    /// when the partition's bell rings.
    Wait { until: Instant, hears_bell: bool },
    /// Cancel the calls in flight, make the new ones, and step no more. The new ones give IDs back,
    /// and a check that saw the counter fall would take that for a rollback.
    End,
}

pub(crate) type Work = BoxFuture<'static, ()>;

pub(crate) trait Driver: Any + Send + Sync {
    /// Runs `work` to its end, provided that the returned future is awaited.
    fn run(&self, work: Work) -> BoxFuture<'_, Result<()>>;

    /// Runs a feeder until its partition is closed.
    fn feed(&self, feeder: Box<dyn Feed>);

    /// Lets the feeders give their IDs back, and ends all work.
    fn close(&self) -> BoxFuture<'_, ()>;

    /// Whether IDs may be leased before a caller asks for them.
    fn prefetches(&self) -> bool {
        true
    }
}

/// A feeder as its task holds it. Between two of that task's steps, a lone caller may step it too.
pub(crate) struct Fed {
    pub(super) engine: Arc<Engine>,
    pub(super) state: Mutex<FedState>,
}

pub(super) struct FedState {
    pub feeder: Box<dyn Feed>,
    /// If the task has no call in flight and hears the bell: when it steps next by itself.
    pub idle_until: Option<Instant>,
    /// A call that a caller has begun, for the task to finish.
    pub handed_over: Option<BoxFuture<'static, Done>>,
}

impl Fed {
    pub fn new(engine: Arc<Engine>, feeder: Box<dyn Feed>) -> Arc<Fed> {
        Arc::new(Fed {
            engine,
            state: Mutex::new(FedState { feeder, idle_until: None, handed_over: None }),
        })
    }
}

/// Steps a feeder whenever a call ends, its bell rings, or the time that it named comes.
pub(crate) fn feed(fed: Arc<Fed>) -> impl Future<Output = ()> + Send {
    let partition = fed.state.lock().feeder.partition().clone();
    async move { run(&fed, &partition).await }
}

async fn run(Fed { engine, state }: &Fed, partition: &OpenPartition) {
    // Boxed, because even an empty set of futures allocates room for one.
    let start = |call: Call| -> BoxFuture<'_, Done> { Box::pin(call.run(&engine.broker)) };
    let (mut calls, mut ended) = (FuturesUnordered::new(), Vec::new());
    let mut timer = pin!(sleep(TICK));
    loop {
        // Work that was lent this thread may have forked. The feeder's IDs are the parent's.
        if !engine.process.is_current() {
            return;
        }
        let hears_bell = {
            let FedState { feeder, idle_until, handed_over } = &mut *state.lock();
            let now = ended.first().map(|_| engine.now());
            now.into_iter()
                .for_each(|now| ended.drain(..).for_each(|done| feeder.finish(done, now)));
            calls.extend(handed_over.take());
            *idle_until = None;
            let Step::Wait { until, hears_bell } = feeder.step(&|| engine.now()) else { break };
            calls.extend(feeder.calls().drain(..).map(start));
            // Waking too early is harmless, and cheaper than moving the timer on every step.
            if until < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(until);
            }
            *idle_until = (hears_bell && calls.is_empty()).then(|| timer.deadline());
            hears_bell
        };
        let mut done = tokio::select! {
            biased;
            Some(done) = unconstrained(calls.next()) => Some(done),
            () = partition.bell.wait(), if hears_bell => None,
            () = &mut timer => None,
        };
        // The calls of one round trip end together, and share a step.
        while let Some(one) = done {
            ended.push(one);
            done = unconstrained(calls.next()).now_or_never().flatten();
        }
        // Callers can keep the bell ringing. Yield at times, so that the store's replies get read.
        tokio::task::consume_budget().await;
    }
    calls.clear();
    calls.extend(state.lock().feeder.calls().drain(..).map(start));
    while let Some(done) = calls.next().await {
        state.lock().feeder.finish(done, engine.now());
    }
}
