//! One call to a store, on behalf of all who wait for it together.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Result;

/// Each caller gets the outcome of a call that began after it asked.
pub(super) struct SharedCall<T> {
    begun: AtomicU64,
    /// The last call that ended, with its number.
    last: tokio::sync::Mutex<Option<(u64, Result<T>)>>,
}

impl<T: Clone> SharedCall<T> {
    pub fn new() -> SharedCall<T> {
        SharedCall { begun: AtomicU64::new(0), last: tokio::sync::Mutex::default() }
    }

    pub async fn run(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let asked = self.begun.load(Relaxed);
        let mut last = self.last.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(number, _)| *number >= asked) {
            return outcome.clone();
        }
        let number = self.begun.fetch_add(1, Relaxed);
        last.insert((number, call.await)).1.clone()
    }
}
