//! A range of keys and a value, which one thread replaces while others read it without a lock.
//!
//! Each new range begins at or after the end of the last, so no version number is needed. The
//! writer stores `start`, `value`, `end` in that order, and readers load them in the opposite
//! one. A reader that meets a newer `value` than its `end` also meets a `start` at or beyond that
//! `end`, so a torn range is always empty.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;

#[derive(Debug, Default)]
pub(crate) struct Slot {
    start: AtomicU64,
    value: AtomicU64,
    end: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
    pub value: u64,
}

impl Span {
    #[inline]
    pub fn contains(self, key: u64) -> bool {
        self.start <= key && key < self.end
    }

    /// How many of its keys are `key` or later.
    #[inline]
    pub fn left_from(self, key: u64) -> u64 {
        self.end.saturating_sub(key.max(self.start))
    }
}

impl Slot {
    #[inline]
    pub fn read(&self) -> Span {
        // Acquire: each pairs with its Release in `write`, and so shows the stores before that.
        let end = self.end.load(Acquire);
        let value = self.value.load(Acquire);
        Span { start: self.start.load(Acquire), end, value }
    }

    pub fn write(&self, span: Span) {
        debug_assert!(span.start >= self.end.load(Relaxed));
        // Release: each pairs with its Acquire in `read`.
        self.start.store(span.start, Release);
        self.value.store(span.value, Release);
        self.end.store(span.end, Release);
    }
}
