//! This machine's clocks, in nanoseconds. They measure how much time has passed, never the date.

pub(super) use platform::wall as tick;
use tokio::time::Instant;

/// The machine's clocks or, given an instant to count from, Tokio's clock in place of them all.
#[derive(Debug)]
pub(super) struct Local(pub Option<Instant>);

impl Local {
    pub fn steady(&self) -> i64 {
        self.read(platform::steady)
    }

    pub fn wall(&self) -> i64 {
        self.read(platform::wall)
    }

    pub fn precise(&self) -> i64 {
        self.read(platform::precise)
    }

    pub fn resolution(&self) -> i64 {
        self.0.map_or_else(platform::resolution, |_| 0)
    }

    fn read(&self, machine: fn() -> i64) -> i64 {
        self.0.map_or_else(machine, |origin| origin.elapsed().as_nanos() as i64)
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

    #[inline]
    fn nanos(time: Timespec) -> i64 {
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }

    /// The monotonic clock as of its last tick, which is ten times as cheap to read.
    #[inline]
    pub fn steady() -> i64 {
        nanos(clock_gettime(ClockId::MonotonicCoarse))
    }

    /// The wall clock as of its last tick. Unlike the other, it runs on through a suspension.
    #[inline]
    pub fn wall() -> i64 {
        nanos(clock_gettime(ClockId::RealtimeCoarse))
    }

    pub fn precise() -> i64 {
        nanos(clock_gettime(ClockId::Monotonic))
    }

    pub fn resolution() -> i64 {
        nanos(clock_getres(ClockId::MonotonicCoarse))
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{
        sync::LazyLock,
        time::{Instant, UNIX_EPOCH},
    };

    pub use precise as steady;

    pub fn wall() -> i64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
    }

    pub fn precise() -> i64 {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed().as_nanos() as i64
    }

    pub fn resolution() -> i64 {
        1_000_000
    }
}
