//! Sends requests that wait at the same moment to the store together.
//!
//! A request joins only a batch that has not begun, so it sees all that was done before it was
//! made. A batch begins as soon as a worker is free, however few requests wait.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use crate::error::{Error, Result};

/// How long a request may queue for a connection before it fails with [`stayed_busy`].
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn stayed_busy(url: &str) -> Error {
    Error::unavailable(url, "all connections stayed busy")
}

/// Why a batch of several requests got no replies.
pub(super) enum Unserved {
    /// All of them fail with this error.
    Failed(Error),
    /// Nothing was done, and one request may be to blame, so each must be run by itself.
    Split,
}

/// An error that is not retryable may be one request's alone, such as a damaged record.
impl From<Error> for Unserved {
    fn from(error: Error) -> Unserved {
        if error.is_retryable() { Unserved::Failed(error) } else { Unserved::Split }
    }
}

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

    /// What a request locks, if anything. It joins no batch while another has that lock, so it does
    /// not wait in the store, but here, where it is joined by those that come after it.
    fn lock_of<'a>(&self, _request: &'a Self::Request) -> Option<&'a str> {
        None
    }

    /// A reply for each request, in order. After an error that is not retryable, nothing was done.
    fn run(
        &self,
        requests: &[Self::Request],
    ) -> impl Future<Output = Result<Vec<Self::Reply>>> + Send;

    /// Like [`Work::run`], for two or more requests, which it may ask to have run one by one.
    fn run_together(
        &self,
        requests: &[Self::Request],
    ) -> impl Future<Output = Result<Vec<Self::Reply>, Unserved>> + Send {
        async { Ok(self.run(requests).await?) }
    }
}

struct Waiting<W: Work> {
    request: W::Request,
    caller: oneshot::Sender<Result<W::Reply>>,
    since: Instant,
}

/// The requests of one group, and how many workers serve them. It exists while it has a worker.
struct Group<W: Work> {
    waiting: VecDeque<Waiting<W>>,
    workers: usize,
    /// The locks of the batches that are running.
    locked: HashSet<String>,
}

pub(super) struct Batcher<W: Work> {
    work: W,
    most_workers: usize,
    groups: Mutex<HashMap<u16, Group<W>>>,
}

impl<W: Work> Batcher<W> {
    /// Runs up to `most_workers` batches of each group at a time.
    pub fn new(work: W, most_workers: usize) -> Arc<Batcher<W>> {
        Arc::new(Batcher { work, most_workers, groups: Mutex::default() })
    }

    pub async fn call(self: &Arc<Self>, request: W::Request) -> Result<W::Reply> {
        let (key, (caller, answer)) = (self.work.group(&request), oneshot::channel());
        if let Some(worker) = self.enqueue(key, Waiting { request, caller, since: Instant::now() })
        {
            // A task of its own keeps the batch running for the others if this caller gives up.
            tokio::spawn(worker.run());
        }
        answer
            .await
            .map_err(|_| Error::unavailable(self.work.url(), "the request was cut short"))?
    }

    /// Runs a request by itself, in the caller's own task.
    pub async fn call_alone(&self, request: W::Request) -> Result<W::Reply> {
        Ok(self.work.run(&[request]).await?.remove(0))
    }

    /// Returns a new worker, if the group has room for one.
    fn enqueue(self: &Arc<Self>, key: u16, waiting: Waiting<W>) -> Option<Worker<W>> {
        let mut groups = self.groups.lock();
        let new = || Group { waiting: VecDeque::new(), workers: 0, locked: HashSet::new() };
        let group = groups.entry(key).or_insert_with(new);
        let is_free =
            self.work.lock_of(&waiting.request).is_none_or(|lock| !group.locked.contains(lock));
        group.waiting.push_back(waiting);
        (is_free && group.workers < self.most_workers).then(|| {
            group.workers += 1;
            Worker { batcher: self.clone(), key, is_counted: true, locked: HashSet::new() }
        })
    }
}

/// Runs one batch after another, until its group has none.
struct Worker<W: Work> {
    batcher: Arc<Batcher<W>>,
    key: u16,
    /// Whether its group still counts it among its workers.
    is_counted: bool,
    /// The locks of its batch.
    locked: HashSet<String>,
}

impl<W: Work> Worker<W> {
    async fn run(mut self) {
        while let Some(batch) = self.take() {
            let work = &self.batcher.work;
            let (late, batch): (Vec<_>, Vec<_>) =
                batch.into_iter().partition(|waiting| waiting.since.elapsed() > PATIENCE);
            for Waiting { caller, .. } in late {
                let _ = caller.send(Err(stayed_busy(work.url())));
            }
            if !batch.is_empty() {
                Box::pin(serve(work, batch)).await;
                // Callers who were just answered may have more to ask.
                tokio::task::yield_now().await;
            }
        }
    }

    /// The next batch. If there is none, the worker leaves its group before it lets go of the lock,
    /// so that a request which comes next starts a new worker.
    fn take(&mut self) -> Option<Vec<Waiting<W>>> {
        let batcher = self.batcher.clone();
        let mut groups = batcher.groups.lock();
        let Group { waiting, locked, .. } = groups.get_mut(&self.key)?;
        self.locked.drain().for_each(|lock| _ = locked.remove(&lock));
        let (mut batch, mut passed_over) =
            (Vec::with_capacity(waiting.len().min(W::SIZE)), Vec::new());
        while let Some(next) = waiting.pop_front_if(|_| batch.len() < W::SIZE) {
            match batcher.work.lock_of(&next.request) {
                _ if next.caller.is_closed() => {}
                Some(lock) if locked.contains(lock) => passed_over.push(next),
                lock => {
                    let new = lock.filter(|lock| !self.locked.contains(*lock));
                    self.locked.extend(new.map(str::to_owned));
                    batch.push(next);
                }
            }
        }
        passed_over.into_iter().rev().for_each(|each| waiting.push_front(each));
        locked.extend(self.locked.iter().cloned());
        if batch.is_empty() {
            self.leave(&mut groups);
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }

    fn leave(&mut self, groups: &mut HashMap<u16, Group<W>>) {
        self.is_counted = false;
        if let Some(group) = groups.get_mut(&self.key) {
            group.workers -= 1;
            group.locked.retain(|lock| !self.locked.contains(lock));
            if group.workers == 0 {
                groups.remove(&self.key);
            }
        }
    }
}

/// A worker is dropped early when its runtime shuts down. The last one to go removes the group,
/// which tells the waiting callers that their requests were cut short.
impl<W: Work> Drop for Worker<W> {
    fn drop(&mut self) {
        if self.is_counted {
            let batcher = self.batcher.clone();
            self.leave(&mut batcher.groups.lock());
        }
    }
}

/// Runs a batch, and answers each of its callers.
async fn serve<W: Work>(work: &W, batch: Vec<Waiting<W>>) {
    let (requests, callers): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|waiting| (waiting.request, waiting.caller)).unzip();
    let callers = callers.into_iter();
    let outcome = match requests.len() {
        1 => work.run(&requests).await.map_err(Unserved::Failed),
        _ => work.run_together(&requests).await,
    };
    match outcome {
        Ok(replies) => {
            callers.zip(replies).for_each(|(caller, reply)| drop(caller.send(Ok(reply))))
        }
        Err(Unserved::Failed(error)) => {
            callers.for_each(|caller| drop(caller.send(Err(error.clone()))));
        }
        Err(Unserved::Split) => {
            let alone = callers.zip(requests.chunks(1)).map(|(caller, one)| async move {
                let _ = caller.send(work.run(one).await.map(|mut replies| replies.remove(0)));
            });
            join_all(alone).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Answers each request with itself, after this long.
    struct Echo(Duration);

    impl Work for Echo {
        type Request = u64;
        type Reply = u64;
        const SIZE: usize = 8;

        fn url(&self) -> &str {
            "echo"
        }

        async fn run(&self, requests: &[u64]) -> Result<Vec<u64>> {
            sleep(self.0).await;
            Ok(requests.to_vec())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_steady_crowd_is_served_for_far_longer_than_a_request_may_wait() {
        let batcher = Batcher::new(Echo(Duration::from_millis(50)), 1);
        let caller = async |index| {
            sleep(Duration::from_millis(7 * index)).await;
            for _ in 0..200 {
                assert_eq!(batcher.call(index).await, Ok(index));
            }
        };
        join_all((0..20).map(caller)).await;
        sleep(Duration::from_millis(1)).await;
        assert!(batcher.groups.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn only_requests_that_waited_too_long_fail() {
        let batcher = Batcher::new(Echo(Duration::from_secs(3)), 1);
        let replies = join_all((0..100).map(|index| batcher.call(index))).await;
        assert_eq!(replies.iter().filter(|reply| reply.is_ok()).count(), 2 * Echo::SIZE);
        assert_eq!(batcher.call(7).await, Ok(7));
    }
}
