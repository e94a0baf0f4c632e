//! Sends requests that wait at the same moment to the store together.
//!
//! A request joins only a batch that has not begun, so it sees all that was done before it was
//! made. A lone request waits for no company.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use crate::error::{Error, Result};

/// How long a batch waits for its turn.
const PATIENCE: Duration = Duration::from_secs(5);

/// One kind of request that a store can serve many of at once.
pub(super) trait Work: Send + Sync + 'static {
    type Request: Send + Sync;
    type Reply: Send;

    /// The most requests in a batch.
    const SIZE: usize;

    /// The store's URL, with passwords hidden.
    fn url(&self) -> &str;

    /// Requests share a batch only if this is the same for them.
    fn group(&self, _request: &Self::Request) -> u16 {
        0
    }

    /// A reply for each request, in order. After an error that is not retryable, nothing was done.
    fn run(
        &self,
        requests: &[Self::Request],
    ) -> impl Future<Output = Result<Vec<Self::Reply>>> + Send;
}

type Waiting<W> = (<W as Work>::Request, oneshot::Sender<Result<<W as Work>::Reply>>);

pub(super) struct Batcher<W: Work> {
    work: W,
    waiting: Mutex<HashMap<u16, VecDeque<Waiting<W>>>>,
    turns: Semaphore,
}

impl<W: Work> Batcher<W> {
    /// Runs up to `turns` batches at a time.
    pub fn new(work: W, turns: usize) -> Arc<Batcher<W>> {
        Arc::new(Batcher { work, waiting: Mutex::default(), turns: Semaphore::new(turns) })
    }

    pub async fn call(self: &Arc<Self>, request: W::Request) -> Result<W::Reply> {
        let (group, (reply, answer)) = (self.work.group(&request), oneshot::channel());
        self.waiting.lock().entry(group).or_default().push_back((request, reply));
        // In a task of its own, a batch does not end with the caller who began it.
        tokio::spawn(self.clone().serve(group));
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// Runs the next batch of a group, if earlier turns have left one.
    async fn serve(self: Arc<Self>, group: u16) {
        let turn = timeout(PATIENCE, self.turns.acquire()).await;
        let (requests, callers): (Vec<_>, Vec<_>) = self.take(group).into_iter().unzip();
        if requests.is_empty() {
            return;
        }
        let replies = match &turn {
            Ok(_) => Box::pin(self.run(&requests)).await,
            Err(_) => Err(Error::unavailable(self.work.url(), "all connections stayed busy")),
        };
        let replies = replies.unwrap_or_else(|e| callers.iter().map(|_| Err(e.clone())).collect());
        callers.into_iter().zip(replies).for_each(|(caller, reply)| drop(caller.send(reply)));
    }

    fn take(&self, group: u16) -> Vec<Waiting<W>> {
        let mut waiting = self.waiting.lock();
        let Some(queue) = waiting.get_mut(&group) else { return Vec::new() };
        let next = std::iter::from_fn(|| queue.pop_front());
        let batch = next.filter(|(_, caller)| !caller.is_closed()).take(W::SIZE).collect();
        if queue.is_empty() {
            waiting.remove(&group);
        }
        batch
    }

    /// A lasting error, such as a damaged key, may be one request's alone. Each then goes by itself.
    async fn run(&self, requests: &[W::Request]) -> Result<Vec<Result<W::Reply>>> {
        match self.work.run(requests).await {
            Err(error) if !error.is_retryable() && requests.len() > 1 => {
                let alone = async |one| Ok(self.work.run(one).await?.remove(0));
                Ok(join_all(requests.chunks(1).map(alone)).await)
            }
            replies => Ok(replies?.into_iter().map(Ok).collect()),
        }
    }
}
