//! How much to lease ahead.

use std::time::Duration;

use idlease_broker::MAX_STEP;

/// The step of a process that has taken next to nothing.
const QUIET_STEP: u64 = 16;

/// How much demand a step holds at a steady rate.
const HORIZON: Duration = Duration::from_secs(600);

/// The seconds after which an ID counts 1/e as much towards the rate.
const MEMORY: f64 = 20.0;

/// A young process leases this many times what it has used, for each second of its age. So a
/// burst is met within a few round trips, and a process that stops early wastes little.
const GROWTH: f64 = 4.0;

/// How far a client leases ahead of need. The default sizes itself, and suits nearly everyone.
///
/// Whatever is chosen, a client holds at most 1% of a bounded sequence, and callers who are
/// already waiting get their IDs on top of the step.
///
/// ```
/// # use std::time::Duration;
/// # use idlease_client::Prefetch;
/// let close_to_time = Prefetch::default().max_age(Duration::from_secs(5));
/// let bounded = Prefetch::between(100, 10_000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Prefetch {
    least: u64,
    most: u64,
    pub(crate) max_age: Option<Duration>,
}

impl Default for Prefetch {
    fn default() -> Prefetch {
        Prefetch::between(QUIET_STEP, MAX_STEP)
    }
}

impl Prefetch {
    /// Leases only what callers ask for, which suits a process that takes IDs once.
    pub const NONE: Prefetch = Prefetch::pinned(0);

    /// Always leases `step` IDs ahead.
    pub const fn pinned(step: u64) -> Prefetch {
        Prefetch::between(step, step)
    }

    /// Lets the step size itself from `least` to `most`. If they cross, `most` holds.
    pub const fn between(least: u64, most: u64) -> Prefetch {
        Prefetch { least, most, max_age: None }
    }

    /// Drops IDs that were leased longer ago than this, so that IDs follow time closely. An
    /// outage is then noticed as soon.
    pub const fn max_age(self, age: Duration) -> Prefetch {
        Prefetch { max_age: Some(age), ..self }
    }

    /// The step for this demand, in a period of `span` IDs that lasts `period`.
    pub(crate) fn step(&self, demand: &Demand, span: u64, period: Duration) -> u64 {
        let horizon = self.max_age.map_or(period, |age| period.min(age / 2));
        // A client holds up to a step and a half.
        demand.over(horizon).max(self.least).min(self.most).min(span / 200).min(MAX_STEP)
    }
}

/// How fast a process takes IDs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// The IDs taken, each faded by its age.
    weight: f64,
    /// Seconds since the first was taken.
    age: f64,
}

impl Demand {
    /// Notes that `taken` IDs were taken in the last `elapsed`.
    pub fn record(&mut self, taken: u64, elapsed: Duration) {
        let elapsed = if self.weight > 0.0 { elapsed.as_secs_f64() } else { 0.0 };
        self.age += elapsed;
        self.weight = self.weight * (-elapsed / MEMORY).exp() + taken as f64;
    }

    /// IDs a second. What was taken within the first second counts as a second's worth.
    pub fn rate(&self) -> f64 {
        self.weight / (MEMORY * (1.0 - (-self.age.max(1.0) / MEMORY).exp()))
    }

    /// The room to keep under a ceiling, which is what a recovery skips: a step and a half, or
    /// about fifteen minutes of demand.
    pub fn reserve(&self, step: u64, period: Duration) -> u64 {
        let step = self.over(period).max(step);
        step.saturating_add(step / 2)
    }

    /// The IDs to expect in the next ten minutes, or in `horizon` if that is shorter.
    fn over(&self, horizon: Duration) -> u64 {
        let expected = self.rate() * horizon.min(HORIZON).as_secs_f64().max(1e-3);
        expected.min(self.weight * GROWTH * self.age.max(1.0)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn run(demand: &mut Demand, rate: u64, seconds: u32) -> u64 {
        (0..seconds * 10).for_each(|_| demand.record(rate / 10, SECOND / 10));
        Prefetch::default().step(demand, u64::MAX, Duration::MAX)
    }

    #[test]
    fn a_quiet_process_has_a_tiny_step() {
        let mut demand = Demand::default();
        demand.record(3, SECOND);
        assert_eq!(run(&mut demand, 0, 0), QUIET_STEP);
    }

    #[test]
    fn a_steady_rate_gets_about_ten_minutes_and_a_reserve_of_fifteen() {
        let mut demand = Demand::default();
        let step = run(&mut demand, 1000, 60);
        assert!((570_000..630_000).contains(&step), "{step}");
        assert!((855_000..945_000).contains(&demand.reserve(step, Duration::MAX)));
    }

    #[test]
    fn after_ten_steady_seconds_half_a_step_outlasts_a_minute() {
        let mut once_quiet = Demand::default();
        run(&mut once_quiet, 10, 3600);
        for mut demand in [Demand::default(), once_quiet] {
            assert!(run(&mut demand, 1000, 10) / 2 > 100_000);
        }
    }

    #[test]
    fn the_step_grows_within_a_second_and_shrinks_afterwards() {
        let mut demand = Demand::default();
        let before = run(&mut demand, 100, 600);
        assert!(run(&mut demand, 10_000, 1) > 5 * before);
        assert_eq!(run(&mut demand, 0, 600), QUIET_STEP);
    }

    #[test]
    fn bounds_age_and_range_limit_the_step() {
        let mut demand = Demand::default();
        run(&mut demand, 1000, 60);
        let step = |prefetch: Prefetch, span| prefetch.step(&demand, span, Duration::MAX);
        assert_eq!(step(Prefetch::pinned(10), u64::MAX), 10);
        assert_eq!(step(Prefetch::between(1, 500), u64::MAX), 500);
        assert_eq!(step(Prefetch::pinned(1 << 30), 1_000_000), 5000);
        assert!(step(Prefetch::default().max_age(2 * SECOND), u64::MAX) < 1100);
    }
}
