//! One task for the feeders of all partitions.
//!
//! Tens of thousands can have work at once, as when a period ends. As tasks of their own they would
//! all queue before any other sequence's feeder. Here they queue only before each other.

use std::{
    future::poll_fn,
    task::{Poll, ready},
};

use futures_channel::mpsc::UnboundedReceiver;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::task::coop;

use super::driver::Work;

/// Runs each feeder that arrives to its end.
pub(super) async fn run(mut arrivals: UnboundedReceiver<Work>) {
    let mut feeders = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(feeder) = arrivals.next() => feeders.push(within_budget(feeder)),
            Some(()) = feeders.next() => {}
            else => return,
        }
    }
}

/// Polls `feeder` while the task has some of Tokio's budget left. After that it wakes itself at
/// once, which is the only sign on which `FuturesUnordered` lets other tasks run.
fn within_budget(mut feeder: Work) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        if !coop::has_budget_remaining() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        ready!(coop::poll_proceed(context)).made_progress();
        feeder.as_mut().poll(context)
    })
}
