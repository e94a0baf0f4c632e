//! The loops in which every taker runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::{task::yield_now, time::sleep};

use crate::{Outcome, Sink, Taker, outcome::histogram};

/// The resolution of the runtime's timer.
const TICK: Duration = Duration::from_millis(1);

/// A paced task sleeps no longer than this, so that it sees the stop flag.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Unserved calls are recorded in at most this many groups.
const GROUPS: u64 = 1000;

/// When calls are made. Rates are in IDs a second, over all tasks of a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pace {
    /// One after another, with no clock in the loop.
    Flat,
    /// One after another, each timed.
    Timed,
    /// On a fixed schedule, each timed from when it was due. So a stall counts against every call
    /// that it delays, not just against the one that met it.
    Paced(f64),
    /// On a fixed schedule, in one untimed burst each millisecond.
    Steady(f64),
}

/// Calls at even distances.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    start: Instant,
    rate: f64,
}

impl Schedule {
    /// `rate` calls a second, the first at `start`.
    pub fn new(start: Instant, rate: f64) -> Schedule {
        Schedule { start, rate }
    }

    /// How many calls are due by `now`.
    pub fn due(&self, now: Instant) -> u64 {
        ((now - self.start).as_secs_f64() * self.rate).ceil() as u64
    }

    fn time_of(&self, call: u64) -> Instant {
        self.start + Duration::from_secs_f64(call as f64 / self.rate)
    }
}

/// One task's part in a trial.
pub(crate) struct Part {
    pub pace: Pace,
    pub start: Instant,
    /// Each task looks at the clock itself: among hundreds of busy threads, the one that sets
    /// `stop` can wait seconds for its turn.
    pub end: Instant,
    pub stop: Arc<AtomicBool>,
    /// The task's place among the `tasks` of its process.
    pub index: usize,
    pub tasks: usize,
    pub shares_thread: bool,
    /// The IDs that one call yields.
    pub size: u64,
    /// Calls between two looks at the stop flag.
    pub burst: u64,
}

impl Part {
    pub async fn run(self, taker: impl Taker, sink: impl Sink) -> Outcome {
        let schedule = |rate: f64| {
            let calls = rate / self.size as f64;
            let stagger = Duration::from_secs_f64(self.index as f64 / calls);
            Schedule::new(self.start + stagger, calls / self.tasks as f64)
        };
        let schedule = match self.pace {
            Pace::Steady(rate) | Pace::Paced(rate) => Some(schedule(rate)),
            Pace::Flat | Pace::Timed => None,
        };
        let mut outcome = match self.pace {
            Pace::Flat | Pace::Steady(_) => self.untimed(schedule, taker, sink).await,
            Pace::Timed | Pace::Paced(_) => self.timed(schedule, taker, sink).await,
        };
        // On a schedule, the last call stands for all the time until the next one of any task.
        let last_call = (outcome.ids / self.size).checked_sub(1).zip(schedule);
        let covered = last_call.map(|(call, schedule)| {
            schedule.time_of(call)
                + Duration::from_secs_f64(1.0 / (schedule.rate * self.tasks as f64))
        });
        outcome.elapsed = Instant::now().max(covered.unwrap_or(self.start)) - self.start;
        outcome
    }

    /// The time, unless the trial is over.
    fn now(&self) -> Option<Instant> {
        Some(Instant::now()).filter(|&now| now < self.end && !self.stop.load(Relaxed))
    }

    async fn untimed(
        &self,
        schedule: Option<Schedule>,
        mut taker: impl Taker,
        mut sink: impl Sink,
    ) -> Outcome {
        let (mut outcome, mut calls) = (Outcome::default(), 0);
        while let Some(now) = self.now() {
            let due = schedule.map_or(u64::MAX, |schedule| schedule.due(now));
            let burst = (due - calls).min(self.burst);
            calls += outcome.count(burst, taker.take(burst, &mut sink).await);
            if calls == due {
                sleep(TICK).await;
            } else if self.shares_thread && burst > 1 {
                yield_now().await;
            }
        }
        Outcome { ids: (calls - outcome.failed) * self.size, ..outcome }
    }

    async fn timed(
        &self,
        schedule: Option<Schedule>,
        mut taker: impl Taker,
        mut sink: impl Sink,
    ) -> Outcome {
        let (mut outcome, mut calls, mut latencies) = (Outcome::default(), 0, histogram());
        while let Some(now) = self.now() {
            let due = schedule.map_or(now, |schedule| schedule.time_of(calls));
            if due > now {
                self.idle(due - now).await;
                continue;
            }
            let taken = taker.take(1, &mut sink).await;
            latencies.saturating_record(due.elapsed().as_nanos() as u64);
            calls += outcome.count(1, taken);
            if self.shares_thread && self.burst > 1 && calls % self.burst == 0 {
                yield_now().await;
            }
        }
        if let Some(schedule) = schedule {
            // A call that was never made has waited at least until now.
            let now = Instant::now();
            let due = schedule.due(now);
            outcome.unserved = due.saturating_sub(calls);
            let group = outcome.unserved.div_ceil(GROUPS).max(1);
            for call in (calls..due).step_by(group as usize) {
                let waited = (now - schedule.time_of(call)).as_nanos() as u64;
                latencies.saturating_record_n(waited, group.min(due - call));
            }
        }
        let recorded = latencies.iter_recorded();
        Outcome {
            ids: (calls - outcome.failed) * self.size,
            latencies: recorded.map(|at| (at.value_iterated_to(), at.count_at_value())).collect(),
            ..outcome
        }
    }

    /// Passes some of the time until a call is due. The last of it is spun, as the timer is coarse.
    async fn idle(&self, left: Duration) {
        if left > 3 * TICK {
            sleep((left - 2 * TICK).min(LONGEST_SLEEP)).await;
        } else if self.shares_thread {
            yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Plan, contender};

    #[test]
    fn a_stall_counts_against_every_call_that_was_due() {
        // Its first call outlasts the trial.
        let stalled = contender!(
            () = (),
            |_| tokio::spawn(sleep(Duration::from_secs(1))).await,
            |_sink, ()| {}
        );
        let plan = Plan { pace: Pace::Paced(1000.0), ..Plan::flat(1, Duration::from_millis(900)) };
        let outcome = stalled.run(&plan).unwrap();
        let latencies = outcome.histogram();
        assert!(latencies.len() >= 900, "{}", latencies.len());
        assert_eq!(latencies.len(), outcome.ids + outcome.unserved);
        assert!(latencies.value_at_quantile(0.5) > 400_000_000);
    }
}
