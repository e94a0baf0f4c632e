//! Keeps the worker processes running, kills them at random, and collects every ID they report.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use idlease_bench::{Runs, interrupt};
use parking_lot::Mutex;

use super::worker::{Event, Job};
use crate::child::{self, Child, Replies};

/// How long a worker lives, in milliseconds.
const LIFE: std::ops::Range<u64> = 2000..30_000;

/// Leasing that has not resumed by then has stopped for good.
const PATIENCE: Duration = Duration::from_secs(30);

/// What the workers have reported.
#[derive(Default)]
pub struct Log {
    pub runs: Runs,
    pub failed_calls: u64,
    pub failed_starts: u64,
    pub last_failure: Option<String>,
    pub restarts: u64,
    /// The IDs from each seat, which one worker after another fills.
    by_seat: Vec<u64>,
}

/// How long it took until the first worker, and until all of them, had leased.
#[derive(Clone, Copy)]
pub struct Resumed {
    pub first: Duration,
    pub all: Duration,
}

impl Resumed {
    pub fn slower(self, other: Resumed) -> Resumed {
        Resumed { first: self.first.max(other.first), all: self.all.max(other.all) }
    }
}

pub struct Crew<'a> {
    job: &'a Job,
    log: Mutex<Log>,
    is_dismissed: AtomicBool,
}

impl Crew<'_> {
    /// Has `seats` workers running for as long as `work` does.
    pub fn employ<T>(
        job: &Job,
        seats: usize,
        mut random: fastrand::Rng,
        work: impl FnOnce(&Crew) -> Result<T>,
    ) -> Result<(T, Log)> {
        let log = Mutex::new(Log { by_seat: vec![0; seats], ..Log::default() });
        let crew = Crew { job, log, is_dismissed: AtomicBool::new(false) };
        let done = thread::scope(|scope| {
            let fill = |seat| {
                let (crew, random) = (&crew, random.fork());
                scope.spawn(move || crew.fill(seat, random))
            };
            let seats: Vec<_> = (0..seats).map(fill).collect();
            let dismissal = Dismissal(&crew.is_dismissed);
            let done = work(&crew);
            drop(dismissal);
            seats.into_iter().try_for_each(|seat| seat.join().expect("a seat panicked")).and(done)
        })?;
        Ok((done, crew.log.into_inner()))
    }

    /// Times the next leases, from above: a worker has surely leased once it has handed out more
    /// than the two segments that it can hold. Returns `None` if some worker never does.
    pub fn time_leases(&self) -> Result<Option<Resumed>> {
        let (start, before) = (Instant::now(), self.log.lock().by_seat.clone());
        let mut first = None;
        let all = interrupt::time_until(PATIENCE, || {
            let log = self.log.lock();
            let taken = log.by_seat.iter().zip(&before).map(|(now, before)| now - before);
            let leased = taken.filter(|&taken| taken > self.job.most_held()).count();
            first = first.or((leased > 0).then(|| start.elapsed()));
            leased == before.len()
        })?;
        Ok(first.zip(all).map(|(first, all)| Resumed { first, all }))
    }

    fn fill(&self, seat: usize, mut random: fastrand::Rng) -> Result<()> {
        loop {
            let life = Duration::from_millis(random.u64(LIFE));
            let (mut worker, replies) = Child::spawn("chaos-worker", self.job)?;
            thread::scope(|scope| {
                let listener = scope.spawn(|| self.listen(seat, replies));
                let lived = interrupt::time_until(life, || self.is_dismissed.load(Relaxed));
                let has_exited = worker.has_exited();
                drop(worker);
                listener.join().expect("a listener panicked")?;
                lived?;
                ensure!(!has_exited?, "a worker ended by itself");
                Ok(())
            })?;
            if self.is_dismissed.load(Relaxed) {
                return Ok(());
            }
            self.log.lock().restarts += 1;
        }
    }

    /// Reads to the end, so that what a killed worker left in its pipe is checked too.
    fn listen(&self, seat: usize, mut replies: Replies) -> Result<()> {
        while let Some(event) = child::receive(&mut replies)? {
            let mut log = self.log.lock();
            match event {
                Event::HandedOut(run) => {
                    log.by_seat[seat] += run.count;
                    log.runs.insert(run);
                }
                Event::CallFailed(cause) => {
                    log.failed_calls += 1;
                    log.last_failure = Some(cause);
                }
                Event::StartFailed => log.failed_starts += 1,
            }
        }
        Ok(())
    }
}

/// Ends the workers even if the rig panics.
struct Dismissal<'a>(&'a AtomicBool);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
