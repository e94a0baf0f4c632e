//! Trying again, within bounds.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};

/// The `tracing` target that says what a call has begun to wait for, or may have to.
pub const WAIT_LOG: &str = "idlease::waiting";

/// Repeats `attempt` while waiting can help, and `deadline` has not passed. None is cut short.
pub async fn retry_until<T, Attempt>(deadline: Duration, attempt: impl Fn() -> Attempt) -> Result<T>
where
    Attempt: Future<Output = Result<T>>,
{
    let (began, mut failures) = (Instant::now(), 0);
    loop {
        match attempt().await {
            Err(error) if error.is_retryable() && began.elapsed() < deadline => {
                if failures == 0 {
                    tracing::info!(target: WAIT_LOG, "waiting up to {deadline:?}: {error}");
                }
            }
            outcome => return outcome,
        }
        sleep(backoff(failures).min(deadline.saturating_sub(began.elapsed()))).await;
        failures += 1;
    }
}

/// A pause that doubles from 10 ms to half a second, spread so that clients do not move in step.
pub fn backoff(failures: u32) -> Duration {
    let longest = (10_u64 << failures.min(6)).min(500);
    Duration::from_millis(fastrand::u64(longest / 2..=longest))
}

/// Bounds a loop that reads, decides and writes, and starts over after each write or lost race.
pub(crate) struct Rounds<'a> {
    store: &'a str,
    done: u32,
}

impl<'a> Rounds<'a> {
    /// The longest recovery takes about ten rounds; more mean that others are writing too.
    const UNHURRIED: u32 = 16;
    const MOST: u32 = 48;

    pub fn new(store: &'a str) -> Rounds<'a> {
        Rounds { store, done: 0 }
    }

    pub async fn next(&mut self) -> Result<()> {
        self.done += 1;
        if self.done > Self::MOST {
            return Err(Error::unavailable(self.store, "other clients keep writing first"));
        }
        if self.done > Self::UNHURRIED {
            // Boxed, so that a lease which needs no pause has a smaller future.
            Box::pin(sleep(backoff((self.done - Self::UNHURRIED) / 8))).await;
        }
        Ok(())
    }
}
