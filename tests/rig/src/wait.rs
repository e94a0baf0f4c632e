//! Polling, so that nothing sleeps for a fixed time.

use std::thread;
use std::time::{Duration, Instant};

/// How long the rig waits for a server. Generous, because tests share a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// Polls until `done` is true. `what` completes the sentence "timed out waiting until …".
///
/// # Panics
/// If `timeout` passes first.
#[track_caller]
pub fn wait_until(what: &str, timeout: Duration, mut done: impl FnMut() -> bool) {
    let finished = poll(timeout, || done().then_some(())).is_some();
    assert!(finished, "timed out after {timeout:?} waiting until {what}");
}

/// Polls for a value, and panics with the servers' `logs` if none comes.
#[track_caller]
pub(crate) fn wait_for<T>(
    what: &str,
    logs: impl FnOnce() -> String,
    attempt: impl FnMut() -> Option<T>,
) -> T {
    match poll(PATIENCE, attempt) {
        Some(value) => value,
        None => panic!("timed out after {PATIENCE:?} waiting until {what}\n{}", logs()),
    }
}

pub(crate) fn poll<T>(timeout: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let outcome = attempt();
        if outcome.is_some() || started.elapsed() >= timeout {
            return outcome;
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
