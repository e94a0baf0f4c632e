//! Wakes one task from any thread, without a lock.

use std::{
    future::poll_fn,
    sync::atomic::Ordering::{AcqRel, Relaxed},
    task::Poll,
};

use super::{AtomicBool, AtomicWaker};

#[derive(Debug, Default)]
pub(crate) struct Bell {
    rung: AtomicBool,
    waker: AtomicWaker,
}

impl Bell {
    pub fn ring(&self) {
        // AcqRel: pairs with the swap in `wait`, which so sees all that was done before ringing.
        if !self.rung.swap(true, AcqRel) {
            self.waker.wake();
        }
    }

    /// Makes ringing do nothing until the next `wait`, which in a forked child never comes.
    pub fn mute(&self) {
        self.rung.store(true, Relaxed);
    }

    /// Returns once the bell has been rung since this last returned.
    pub async fn wait(&self) {
        poll_fn(|context| {
            self.waker.register(context.waker());
            if self.rung.swap(false, AcqRel) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
