//! How fast IDs are taken, and so how many to lease ahead and to keep in reserve.

use std::time::Duration;

use idlease_broker::MAX_STEP;

use crate::{prefetch::Prefetch, stats::MEMORY};

/// How much demand a step holds at a steady rate.
const HORIZON: Duration = Duration::from_secs(600);

/// Caps the step while there is little history: at most this many times the IDs taken so far, for
/// each second since the first. A burst is still met within a few round trips, and a process that
/// stops early wastes little.
const GROWTH: f64 = 4.0;

/// A counter gets a reserve once this many IDs were taken from it in one streak of use.
const ESTABLISHED: u64 = 32;

/// A pause this long ends a streak.
const LONG_PAUSE: Duration = Duration::from_secs(60);

/// How fast a process takes IDs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// How many IDs were taken, where each counts for less the older it is.
    weight: f64,
    /// Seconds since the first was taken.
    age: f64,
    /// How long ago the last was taken.
    pause: Duration,
    /// The IDs of the present streak, and the most of them that came in one measurement.
    streak: u64,
    largest: u64,
}

impl Demand {
    /// Notes that `taken` IDs were taken in the last `elapsed`.
    pub fn record(&mut self, taken: u64, elapsed: Duration) {
        self.pause = self.pause.saturating_add(elapsed);
        if self.pause >= LONG_PAUSE {
            (self.streak, self.largest) = (0, 0);
        }
        if taken > 0 {
            self.pause = Duration::ZERO;
            self.streak = self.streak.saturating_add(taken);
            self.largest = self.largest.max(taken);
        }
        let elapsed = if self.weight > 0.0 { elapsed.as_secs_f64() } else { 0.0 };
        self.age += elapsed;
        self.weight = self.weight * (-elapsed / MEMORY).exp() + taken as f64;
    }

    /// IDs a second. What was taken within the first second counts as a second's worth.
    pub fn rate(&self) -> f64 {
        self.weight / (MEMORY * (1.0 - (-self.age.max(1.0) / MEMORY).exp()))
    }

    /// The rate after `pause`, if nothing is taken meanwhile.
    pub fn rate_after(&self, pause: Duration) -> f64 {
        let mut later = *self;
        later.record(0, pause);
        later.rate()
    }

    /// The step for this demand, in a period that lasts `period` and has `span` IDs, of which the
    /// store can still lease `left`.
    pub fn step(&self, prefetch: Prefetch, (span, left): (u64, u64), period: Duration) -> u64 {
        let horizon = prefetch.max_age.map_or(period, |age| period.min(age / 2));
        // A client holds up to a step and a half, which must stay below 1% of what is left.
        let share = (left / 200).max(1).min(span / 200);
        self.over(horizon).max(prefetch.least).min(prefetch.most).min(share).min(MAX_STEP)
    }

    /// The room to keep under a ceiling: a step and a half, or about fifteen minutes of demand.
    /// A recovery skips that room, so there is none until the counter is in steady use. One call,
    /// however large, does not show that.
    pub fn reserve(&self, step: u64, period: Duration) -> u64 {
        if self.streak - self.largest < ESTABLISHED {
            return 0;
        }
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
    use crate::prefetch::QUIET_STEP;

    const SECOND: Duration = Duration::from_secs(1);

    fn run(demand: &mut Demand, rate: u64, seconds: u32) -> u64 {
        (0..seconds * 10).for_each(|_| demand.record(rate / 10, SECOND / 10));
        demand.step(Prefetch::default(), (u64::MAX, u64::MAX), Duration::MAX)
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
    fn only_a_streak_of_use_earns_a_reserve() {
        let reserve = |calls: &[u64], pause| {
            let mut demand = Demand::default();
            calls.iter().for_each(|&taken| demand.record(taken, pause));
            demand.reserve(0, Duration::MAX)
        };
        assert_eq!(reserve(&[1_000_000], SECOND), 0);
        assert_eq!(reserve(&[1; 18], SECOND), 0);
        assert_eq!(reserve(&[100; 100], 61 * SECOND), 0);
        assert!((1..100).contains(&reserve(&[1; 100], 30 * SECOND)));
        assert!(reserve(&[8; 5], Duration::ZERO) >= 40);
        assert_eq!(reserve(&[100, 100, 0, 0], 30 * SECOND), 0);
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
        let step = |prefetch: Prefetch, span| demand.step(prefetch, (span, span), Duration::MAX);
        assert_eq!(step(Prefetch::pinned(10), u64::MAX), 10);
        assert_eq!(step(Prefetch::between(1, 500), u64::MAX), 500);
        assert_eq!(step(Prefetch::pinned(1 << 30), 1_000_000), 5000);
        let near_the_end =
            |left| demand.step(Prefetch::default(), (1_000_000, left), Duration::MAX);
        assert_eq!([100_000, 1000, 3].map(near_the_end), [500, 5, 1]);
        assert!(step(Prefetch::default().max_age(2 * SECOND), u64::MAX) < 1100);
    }
}
