//! Runs takers on threads and tasks.

use std::{
    panic::resume_unwind,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::{self, Runtime};

use crate::{
    Outcome, Pace, Runs, Taker, interrupt,
    pace::Part,
    taker::{Check, Discard},
};

/// One trial, in one process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Threads, each with a runtime of its own, so that none lies idle.
    pub threads: usize,
    /// Tasks on each thread.
    pub tasks: usize,
    /// When calls are made.
    pub pace: Pace,
    /// For how long.
    pub duration: Duration,
    /// Whether to keep every ID, in [`Outcome::runs`].
    pub check: bool,
}

impl Plan {
    /// As fast as one task on each thread can.
    pub fn flat(threads: usize, duration: Duration) -> Plan {
        Plan { threads, tasks: 1, pace: Pace::Flat, duration, check: false }
    }
}

/// Calls between two looks at the stop flag, for a call that takes nanoseconds.
const BURST: u64 = 1 << 14;

/// A way to get IDs, ready for trials.
pub struct Contender {
    trials: Box<Trials>,
    /// The IDs that one call yields.
    size: u64,
    /// Calls between two looks at the stop flag.
    burst: u64,
}

type Trials = dyn Fn(Trial) -> Result<Outcome> + Send + Sync;

impl Contender {
    /// Gives each task the taker that `taker` makes, on the task's thread, before the trial starts.
    pub fn each<T: Taker>(taker: impl Fn() -> T + Send + Sync + 'static) -> Contender {
        Contender::by_thread(move |_, tasks| Ok((0..tasks).map(|_| taker()).collect()))
    }

    /// Lets `takers` make the takers for all tasks of one thread, so that they can share something.
    pub fn by_thread<T: Taker>(
        takers: impl Fn(&Runtime, usize) -> Result<Vec<T>> + Send + Sync + 'static,
    ) -> Contender {
        Contender { trials: Box::new(move |trial| trial.run(&takers)), size: 1, burst: BURST }
    }

    /// Says that each call yields `size` IDs.
    pub fn of_size(self, size: u64) -> Contender {
        Contender { size, burst: (self.burst / size).max(1), ..self }
    }

    /// Says that each call makes a round trip, so that a trial can end after any one of them.
    pub fn remote(self) -> Contender {
        Contender { burst: 1, ..self }
    }

    /// Says that a call may have to open its partition first.
    pub fn remote_at_times(self) -> Contender {
        Contender { burst: 64, ..self }
    }

    /// Runs one trial. Calls that fail are counted in its outcome.
    pub fn run(&self, plan: &Plan) -> Result<Outcome> {
        (self.trials)(Trial {
            contender: self,
            plan,
            start: OnceLock::new(),
            stop: Arc::default(),
            runs: Arc::default(),
        })
    }

    /// Runs one trial in which no call may fail, and returns its IDs a second.
    pub fn rate(&self, plan: &Plan) -> Result<f64> {
        let outcome = self.run(plan)?;
        if let Some(failure) = &outcome.failure {
            bail!("{} calls failed: {failure}", outcome.failed);
        }
        Ok(outcome.rate())
    }
}

struct Trial<'a> {
    contender: &'a Contender,
    plan: &'a Plan,
    start: OnceLock<Instant>,
    stop: Arc<AtomicBool>,
    runs: Arc<Mutex<Runs>>,
}

impl Trial<'_> {
    fn run<T: Taker>(
        &self,
        takers: &(impl Fn(&Runtime, usize) -> Result<Vec<T>> + Sync),
    ) -> Result<Outcome> {
        thread::scope(|scope| {
            // Each thread drops its sender once it is prepared.
            let (preparing, all_prepared) = mpsc::channel::<()>();
            let spawn = |index| {
                let preparing = preparing.clone();
                scope.spawn(move || self.thread(index, takers, preparing))
            };
            let threads: Vec<_> = (0..self.plan.threads).map(spawn).collect();
            drop(preparing);
            let _ = all_prepared.recv();
            let end = *self.start.get_or_init(Instant::now) + self.plan.duration;
            let slept = interrupt::sleep(end - Instant::now());
            self.stop.store(true, Relaxed);

            let mut all = Outcome::default();
            for thread in threads {
                all.merge(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            slept.map(|()| Outcome { runs: std::mem::take(&mut self.runs.lock()), ..all })
        })
    }

    fn thread<T: Taker>(
        &self,
        thread: usize,
        takers: impl Fn(&Runtime, usize) -> Result<Vec<T>>,
        preparing: mpsc::Sender<()>,
    ) -> Result<Outcome> {
        let Plan { threads, tasks, pace, duration, check } = *self.plan;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let takers = takers(&runtime, tasks)?;
        drop(preparing);
        let start = *self.start.wait();
        let end = start + duration;

        let Contender { size, burst, .. } = *self.contender;
        let (shares_thread, all_tasks) = (tasks > 1, tasks * threads);
        let spawn = |(task, taker)| {
            let (index, stop) = (task * threads + thread, self.stop.clone());
            let part = Part {
                pace,
                start,
                end,
                stop,
                index,
                tasks: all_tasks,
                shares_thread,
                size,
                burst,
            };
            match check {
                true => runtime.spawn(part.run(taker, Check::new(self.runs.clone()))),
                false => runtime.spawn(part.run(taker, Discard)),
            }
        };
        let running: Vec<_> = takers.into_iter().enumerate().map(spawn).collect();
        runtime.block_on(async {
            let mut all = Outcome::default();
            for task in running {
                all.merge(task.await?);
            }
            Ok(all)
        })
    }
}
