//! The lock-free files' own source, on loom's atomics, which explore their interleavings and memory
//! orderings.

#![allow(dead_code)]

#[path = "../../src/buffer/bell.rs"]
mod bell;
#[path = "../../src/buffer/date_cache.rs"]
mod date_cache;
#[path = "../../src/buffer/double.rs"]
mod double;
#[path = "../../src/buffer/periods.rs"]
mod periods;
#[path = "../../src/buffer/slot.rs"]
mod slot;

mod dates;
mod ids;
mod wakes;

use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::{AtomicBool, AtomicU64};

type Layout = u64;

/// Crossbeam's, for a value that fits a word.
#[derive(Debug)]
struct AtomicCell<T>(AtomicU64, std::marker::PhantomData<T>);

impl AtomicCell<Layout> {
    fn new(value: Layout) -> Self {
        AtomicCell(AtomicU64::new(value), Default::default())
    }

    fn load(&self) -> Layout {
        self.0.load(Acquire)
    }

    fn store(&self, value: Layout) {
        self.0.store(value, Release);
    }
}

/// Explores every run in which threads are interrupted at most twice.
fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(test);
}

/// Loom's, with the methods of the one from `futures`.
#[derive(Debug, Default)]
struct AtomicWaker(loom::future::AtomicWaker);

impl AtomicWaker {
    fn register(&self, waker: &std::task::Waker) {
        self.0.register_by_ref(waker);
    }

    fn wake(&self) {
        self.0.wake();
    }
}

/// Stands in for the client's clock: the store's time is fixed, and all happens within one tick.
mod clock {
    pub const MILLI: i64 = 1_000_000;

    pub struct Clock(pub idlease_broker::Millis);

    impl Clock {
        pub fn tick() -> u64 {
            1
        }

        pub fn moves_by_ticks(&self) -> bool {
            true
        }

        pub fn now(&self) -> Option<u64> {
            Some((self.0 * MILLI) as u64)
        }
    }
}
