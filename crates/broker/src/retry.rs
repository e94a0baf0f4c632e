//! Trying again, within bounds.

use std::time::Duration;

use crate::error::{Error, Result};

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
            Box::pin(tokio::time::sleep(backoff((self.done - Self::UNHURRIED) / 8))).await;
        }
        Ok(())
    }
}
