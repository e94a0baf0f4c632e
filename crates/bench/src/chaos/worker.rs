//! A worker of the chaos test. It takes IDs one at a time, at a steady rate, until it is killed.
//!
//! It reports its IDs before it sleeps or waits, so a kill can hide only those of the burst in hand.

use std::{
    io::{self, StdoutLock},
    mem,
    time::{Duration, Instant},
};

use anyhow::Result;
use idlease_bench::{Place, Run, Schedule, interrupt};
use idlease_client::{Prefetch, Sequence};
use serde::{Deserialize, Serialize};

use super::incrby::Incrby;
use crate::child;

pub const SEQUENCE: &str = "chaos";

const TICK: Duration = Duration::from_millis(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// A burst is at most this fraction of a segment.
const BURSTS_A_SEGMENT: u64 = 8;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub place: Place,
    /// IDs a second, for one worker.
    pub rate: u64,
    pub step: u64,
    pub is_baseline: bool,
}

impl Job {
    /// The most IDs that a worker can report without another lease: two segments and a burst.
    pub fn most_held(&self) -> u64 {
        2 * self.step + self.burst()
    }

    fn burst(&self) -> u64 {
        self.step.div_ceil(BURSTS_A_SEGMENT)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    HandedOut(Run),
    CallFailed(String),
    /// The worker could not connect or open its sequence, and will try again.
    StartFailed,
}

/// Where a worker gets its IDs.
pub trait Supply {
    fn buffered(&mut self) -> Option<i64>;
    fn wait(&mut self) -> Result<i64>;
}

impl Supply for Sequence {
    #[inline]
    fn buffered(&mut self) -> Option<i64> {
        self.try_next().ok()
    }

    fn wait(&mut self) -> Result<i64> {
        Ok(self.next_blocking()?)
    }
}

pub fn serve() -> Result<()> {
    let job: Job = child::expect(&mut io::stdin().lock())?;
    let mut worker = Worker { output: io::stdout().lock(), run: Run::default() };
    if job.is_baseline {
        return worker.work(&job, Incrby::new(&job));
    }
    let open = || {
        let client = job.place.builder().prefetch(Prefetch::pinned(job.step)).connect_blocking()?;
        pollster::block_on(client.sequence(SEQUENCE))
    };
    loop {
        match open() {
            Ok(sequence) => return worker.work(&job, sequence),
            Err(_) => worker.fail(Event::StartFailed)?,
        }
    }
}

struct Worker {
    output: StdoutLock<'static>,
    /// What is not yet reported.
    run: Run,
}

impl Worker {
    fn work(&mut self, job: &Job, mut supply: impl Supply) -> Result<()> {
        let (schedule, mut calls) = (Schedule::new(Instant::now(), job.rate as f64), 0);
        loop {
            let due = schedule.due(Instant::now());
            let burst = (due - calls).min(job.burst());
            for _ in 0..burst {
                match supply.buffered() {
                    Some(id) => self.note(id)?,
                    None => self.wait(&mut supply)?,
                }
            }
            self.report()?;
            calls += burst;
            if calls == due {
                interrupt::sleep(TICK)?;
            }
        }
    }

    #[inline]
    fn note(&mut self, id: i64) -> Result<()> {
        self.run.extend(0, id).map_or(Ok(()), |ended| self.send(ended))
    }

    #[cold]
    fn wait(&mut self, supply: &mut impl Supply) -> Result<()> {
        self.report()?;
        match supply.wait() {
            Ok(id) => self.note(id),
            Err(error) => self.fail(Event::CallFailed(format!("{error:#}"))),
        }
    }

    fn report(&mut self) -> Result<()> {
        let run = mem::take(&mut self.run);
        self.send(run)
    }

    fn send(&mut self, run: Run) -> Result<()> {
        if run.count == 0 { Ok(()) } else { child::send(&mut self.output, &Event::HandedOut(run)) }
    }

    fn fail(&mut self, event: Event) -> Result<()> {
        child::send(&mut self.output, &event)?;
        interrupt::sleep(PAUSE_AFTER_FAILURE)
    }
}
