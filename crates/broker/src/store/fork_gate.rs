//! Keeps `fork` from copying a process in the middle of a SQLite transaction.
//!
//! SQLite keeps one table of file locks for the whole process. A child would find a lock in it that
//! no thread of its own will ever release.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

/// The longest wait for transactions to end; any statement has timed out by then.
const PATIENCE: Duration = Duration::from_secs(6);

const POLL: Duration = Duration::from_millis(1);

static INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static WAS_USED: AtomicBool = AtomicBool::new(false);

/// Waits until no SQLite transaction runs, and lets none begin. One thread at a time may call it.
pub fn close() {
    IS_CLOSED.store(true, SeqCst);
    let deadline = Instant::now() + PATIENCE;
    while INSIDE.load(SeqCst) > 0 && Instant::now() < deadline {
        thread::sleep(POLL);
    }
    // The driver's own thread tidies up after it has answered.
    if WAS_USED.swap(false, SeqCst) {
        thread::sleep(POLL);
    }
}

/// Lets transactions begin again.
pub fn open() {
    IS_CLOSED.store(false, SeqCst);
}

/// [`open`] for a new child, which lacks any thread that was at the gate. It uses only atomics.
pub fn open_in_child() {
    INSIDE.store(0, SeqCst);
    open();
}

/// Makes [`close`] wait until it is dropped.
#[cfg(feature = "sql")]
pub(super) struct Pass(());

#[cfg(feature = "sql")]
impl Pass {
    pub async fn get() -> Pass {
        loop {
            // Each side writes before it reads, so one of them sees the other.
            INSIDE.fetch_add(1, SeqCst);
            let pass = Pass(());
            if !IS_CLOSED.load(SeqCst) {
                WAS_USED.store(true, SeqCst);
                return pass;
            }
            drop(pass);
            tokio::time::sleep(POLL).await;
        }
    }
}

#[cfg(feature = "sql")]
impl Drop for Pass {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}
