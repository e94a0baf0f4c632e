//! The store's clock, as a client can know it between two readings.
//!
//! The estimate is never behind the store, so a period is left early rather than late. It rests
//! on the monotonic clock. The wall clock only serves to notice a suspension, during which the
//! monotonic one stands still: if the two drift apart, the estimate is void until the store has
//! been read again.

mod local;

use std::sync::atomic::{
    AtomicI64, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use idlease_broker::Millis;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::local::Local;

/// Nanoseconds in a millisecond.
pub(crate) const MILLI: i64 = 1_000_000;

/// How long an estimate holds unless it is renewed, which happens each second.
const VALIDITY: i64 = 5000 * MILLI;

/// Two clocks are taken to differ in speed by at most one part in this many.
const DRIFT: i64 = 5000;

/// Bounds on the store's time minus the local monotonic time, as of the local time `at`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bounds {
    low: i64,
    high: i64,
    at: i64,
}

impl Bounds {
    /// The store read `store` at some moment between `sent` and `received`.
    fn measured(store: Millis, sent: i64, received: i64) -> Bounds {
        let store = store.clamp(0, i64::MAX / 2 / MILLI) * MILLI;
        Bounds { low: store - received, high: store + MILLI - sent, at: received }
    }

    fn aged(self, at: i64) -> Bounds {
        let drift = (at - self.at).max(0) / DRIFT;
        Bounds { low: self.low - drift, high: self.high + drift, at }
    }

    /// Narrows the bounds to where old and new overlap, so a slow reply cannot make them worse. If
    /// they do not overlap, a clock has stepped, and only the new ones count.
    fn refined(self, new: Bounds) -> Bounds {
        let old = self.aged(new.at);
        let (low, high) = (old.low.max(new.low), old.high.min(new.high));
        if low <= high { Bounds { low, high, ..new } } else { new }
    }
}

/// The moment at which a reading of the store's clock was asked for.
pub(crate) struct Sent {
    at: i64,
    skew: i64,
}

#[derive(Debug)]
pub(crate) struct Clock {
    local: Local,
    /// How many times the store has been read.
    readings: AtomicU64,
    valid_until: AtomicI64,
    /// Wall time minus monotonic time, when the store was last read.
    skew: AtomicI64,
    offset: AtomicI64,
    /// How far the skew may seem to move, because a tick falls between reading the two clocks.
    tolerance: i64,
    bounds: Mutex<Option<Bounds>>,
}

impl Clock {
    /// With `simulated_from`, time passes by Tokio's clock, which a test can pause.
    pub fn new(simulated_from: Option<Instant>) -> Clock {
        let local = Local(simulated_from);
        Clock {
            readings: AtomicU64::new(0),
            valid_until: AtomicI64::new(i64::MIN),
            skew: AtomicI64::new(0),
            offset: AtomicI64::new(0),
            tolerance: local.resolution() + 2 * MILLI,
            bounds: Mutex::new(None),
            local,
        }
    }

    /// The latest time that the store's clock can show, in nanoseconds since 1970.
    pub fn now(&self) -> Option<u64> {
        self.at(self.local.steady(), self.local.wall())
    }

    /// Names the present tick of this machine's clocks. While it stays the same, so does
    /// [`Clock::now`], unless the store is read again.
    #[inline]
    pub fn tick() -> u64 {
        local::tick() as u64
    }

    /// Whether [`Clock::tick`] speaks for this clock. Simulated time moves within a tick.
    pub fn moves_by_ticks(&self) -> bool {
        self.local.0.is_none()
    }

    /// How many times the store's clock has been read.
    pub fn readings(&self) -> u64 {
        self.readings.load(Relaxed)
    }

    fn at(&self, steady: i64, wall: i64) -> Option<u64> {
        // Acquire: pairs with the Releases in `publish` and `observe`, which follow the offset.
        let is_valid = steady < self.valid_until.load(Acquire);
        let is_unmoved = (wall - steady - self.skew.load(Acquire)).abs() <= self.tolerance;
        (is_valid && is_unmoved).then(|| (steady + self.offset.load(Relaxed)) as u64)
    }

    /// Call this just before asking the store for its time.
    pub fn sent(&self) -> Sent {
        let steady = self.local.steady();
        Sent { skew: self.local.wall() - steady, at: self.local.precise() }
    }

    /// Takes in the store's answer.
    pub fn observe(&self, sent: Sent, store: Millis) {
        let new = Bounds::measured(store, sent.at, self.local.precise());
        let is_unmoved = (sent.skew - self.skew.load(Relaxed)).abs() <= self.tolerance;
        let mut bounds = self.bounds.lock();
        let refined = bounds.filter(|_| is_unmoved).map_or(new, |old| old.refined(new));
        self.publish(*bounds.insert(refined));
        self.skew.store(sent.skew, Release);
        self.readings.fetch_add(1, Relaxed);
    }

    /// Keeps the estimate valid while the store is away, by allowing for drift.
    pub fn renew(&self) {
        if let Some(bounds) = *self.bounds.lock() {
            self.publish(bounds.aged(self.local.precise()));
        }
    }

    fn publish(&self, bounds: Bounds) {
        let valid_until = bounds.at + VALIDITY;
        // The estimate must never be behind. The coarse clock lags by up to two ticks, and a
        // suspension that is shorter than the tolerance goes unnoticed, so add both.
        let margin = 2 * self.local.resolution() + self.tolerance;
        self.offset.store(bounds.aged(valid_until).high + margin, Relaxed);
        self.valid_until.store(valid_until, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1000 * MILLI;
    const STORE: Millis = 1_550_447_999_000;

    #[test]
    fn the_estimate_follows_the_store_whatever_the_wall_clock_says() {
        for wall_error in [-60 * SECOND, 0, 60 * SECOND] {
            let clock = Clock::new(None);
            let sent = clock.sent();
            let (steady, skew) = (sent.at, sent.skew + wall_error);
            clock.observe(Sent { skew, ..sent }, STORE);
            let ahead = clock.at(steady, steady + skew).unwrap() as i64 - STORE * MILLI;
            assert!((0..50 * MILLI).contains(&ahead), "{ahead}");
        }
    }

    #[test]
    fn a_suspension_a_step_or_a_long_stop_voids_the_estimate() {
        let clock = Clock::new(None);
        let sent = clock.sent();
        let (steady, wall) = (sent.at, sent.at + sent.skew);
        clock.observe(sent, STORE);
        assert!(clock.at(steady + SECOND, wall + SECOND).is_some());
        assert_eq!(clock.at(steady, wall + SECOND), None);
        assert_eq!(clock.at(steady, wall - 60 * SECOND), None);
        assert_eq!(clock.at(steady + 3600 * SECOND, wall + 3600 * SECOND), None);
    }

    #[test]
    fn a_slow_reply_keeps_good_bounds_and_a_step_replaces_them() {
        let good = Bounds::measured(STORE, 0, MILLI);
        let slow = good.refined(Bounds::measured(STORE + 1900, SECOND, 1900 * MILLI));
        assert!(slow.high - good.high < MILLI);
        let stepped = Bounds::measured(STORE - 60_000, SECOND, SECOND + MILLI);
        assert_eq!(good.refined(stepped), stepped);
    }
}
