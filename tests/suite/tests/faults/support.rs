//! What the fault tests share.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use idlease_client::{
    Builder, Cause, Client, Definition, Error, Prefetch, Result, Segment, Sequence,
};
use idlease_rig::{Redis, wait_until};
use idlease_suite::{block_on, create_and_open};
use parking_lot::Mutex;

/// How long anything may take on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Every ID of one counter that was handed out, by any client. Clones share it.
#[derive(Clone, Default)]
pub struct Issued(Arc<Mutex<BTreeMap<i64, i64>>>);

impl Issued {
    /// Notes IDs, and panics if any was noted before.
    pub fn note(&self, segments: impl IntoIterator<Item = Segment>) {
        let mut ranges = self.0.lock();
        for (first, last) in segments.into_iter().map(|each| (each.start(), each.end())) {
            let overlap = ranges.range(..=last).next_back().filter(|(_, end)| **end >= first);
            assert!(overlap.is_none(), "handed out twice: {first}..={last} and {overlap:?}");
            ranges.insert(first, last);
        }
    }

    /// Takes and notes `count` IDs, and returns the first.
    pub fn try_take(&self, sequence: &Sequence, count: u64) -> Result<i64> {
        let mut batch = sequence.take_blocking(count)?;
        self.note(batch.segments());
        Ok(batch.next().unwrap())
    }

    /// The same, waiting out a store that is away.
    #[track_caller]
    pub fn take(&self, sequence: &Sequence, count: u64) -> i64 {
        patiently(|| self.try_take(sequence, count)).unwrap()
    }

    /// What `SELECT max(id)` would say.
    pub fn highest(&self) -> i64 {
        self.0.lock().last_key_value().map_or(0, |(_, last)| *last)
    }
}

/// Repeats a call for as long as it fails in a way that may pass.
pub fn patiently<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match call() {
            Err(error) if error.is_retryable() && started.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(50));
            }
            outcome => return outcome,
        }
    }
}

/// Runs `work` on each item at once, so that their waits overlap.
pub fn side_by_side<T: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap_or_else(|p| resume_unwind(p)));
    });
}

/// Deletes the keys that match a pattern, of which there must be some.
pub fn delete(redis: &Redis, pattern: &str) {
    let keys = redis.keys(pattern);
    redis.run(&["DEL"].into_iter().chain(keys.iter().map(String::as_str)).collect::<Vec<_>>());
}

/// A client that buffers nothing, so that each call reaches the store.
pub fn unbuffered(store: impl Into<String>) -> Builder {
    Client::builder(store).prefetch(Prefetch::NONE)
}

pub fn orders() -> Definition {
    Definition::new("orders")
}

/// Creates and opens [`orders`].
pub fn create(builder: Builder) -> (Client, Sequence) {
    create_and_open(builder, orders())
}

/// Opens [`orders`].
#[track_caller]
pub fn open(builder: Builder) -> (Client, Sequence) {
    let client = builder.connect_blocking().unwrap();
    let sequence = patiently(|| block_on(client.sequence("orders"))).unwrap();
    (client, sequence)
}

/// Gives [`orders`] a floor.
#[track_caller]
pub fn recover(client: &Client, floor: i64) {
    patiently(|| block_on(client.recover(orders(), None, floor))).unwrap();
}

/// Why a call needs a floor; panics if it does not.
#[track_caller]
pub fn stoppage<T: Debug>(call: impl FnMut() -> Result<T>) -> Cause {
    match patiently(call) {
        Err(Error::NeedsFloor { cause, .. }) => cause,
        other => panic!("a floor should be needed, but got {other:?}"),
    }
}

/// Asserts that a call failed with this code, and that its message has all these words.
#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, code: &str, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in: {error}");
    }
}

/// Runs `fault` while each sequence is taken from without a pause, and waits until each goes on.
pub fn under_load(running: &[(Sequence, Issued)], count: u64, fault: impl FnOnce()) {
    let advance = || {
        for (_, issued) in running {
            let goal = issued.highest() + 5 * count as i64;
            wait_until("IDs are handed out", PATIENCE, || issued.highest() > goal);
        }
    };
    let take = |(sequence, issued): &(Sequence, Issued)| _ = issued.take(sequence, count);
    repeat_during(running, take, || {
        advance();
        fault();
        advance();
    });
}

/// Repeats `step` for each item, on a thread of its own, until `work` ends.
pub fn repeat_during<T: Sync>(items: &[T], step: impl Fn(&T) + Sync, work: impl FnOnce()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for item in items {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    step(item);
                }
            });
        }
        let outcome = catch_unwind(AssertUnwindSafe(work));
        done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    });
}

/// Does all that needs a right of its own in the store: it creates, leases, lists and deletes.
pub fn use_fully(client: &Client) -> Result<()> {
    block_on(async {
        client.create_new(orders()).await?;
        client.create_new(Definition::new("rows").partitioned()).await?;
        let rows = client.sequence("rows").await?.partition("north").await?;
        for sequence in [client.sequence("orders").await?, rows] {
            assert_eq!(sequence.take(20_000).await?.next(), Some(1));
            assert_eq!(sequence.take(20_000).await?.next(), Some(20_001));
        }
        assert_eq!(client.list().await?.len(), 2);
        client.delete("rows").await
    })
}
