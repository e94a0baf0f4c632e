//! The memory that all connections together may hold beyond their small buffers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// In bytes.
const BUDGET: usize = 128 << 20;

#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// One connection's part of the budget, which it returns when it is dropped.
pub(crate) struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn share(&self) -> Share {
        Share { budget: self.clone(), bytes: 0 }
    }
}

impl Share {
    /// Adds to the share, and returns whether the budget allows that.
    pub fn grow(&mut self, bytes: usize) -> bool {
        let grown = |held| Some(held + bytes).filter(|&held| held <= BUDGET);
        let is_allowed = self.budget.0.fetch_update(Relaxed, Relaxed, grown).is_ok();
        self.bytes += if is_allowed { bytes } else { 0 };
        is_allowed
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.budget.0.fetch_sub(std::mem::replace(&mut self.bytes, bytes) - bytes, Relaxed);
        }
    }

    pub fn release(&mut self) {
        self.shrink_to(0);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}
