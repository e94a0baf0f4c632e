//! The chaos test's results, as tables or as JSON.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use idlease_bench::{
    display::{print_table, time},
    median,
};
use serde::Serialize;

use super::{
    crew::{Log, Resumed},
    fault::Fault,
};

/// One fault, and how soon leasing resumed, if it did.
pub struct Episode {
    pub fault: Fault,
    pub resumed: Option<Resumed>,
}

#[derive(Serialize)]
pub struct Report {
    seed: u64,
    seconds: f64,
    faults: usize,
    worker_restarts: u64,
    ids: u64,
    duplicates: u64,
    failed_calls: u64,
    failed_starts: u64,
    last_failure: Option<String>,
    /// The fault after which leasing never resumed.
    stopped_by: Option<Fault>,
    /// The faults in the order of their dealing.
    order: Vec<Fault>,
    by_fault: Vec<Kind>,
}

/// Seconds from a writable primary to the next lease, after one kind of fault.
#[derive(Serialize)]
struct Kind {
    fault: Fault,
    count: usize,
    first_worker: Spread,
    every_worker: Spread,
}

#[derive(Serialize)]
struct Spread {
    median: f64,
    max: f64,
}

impl Kind {
    fn of(fault: Fault, episodes: &[Episode]) -> Option<Kind> {
        let ours = episodes.iter().filter(|episode| episode.fault == fault);
        let resumed: Vec<_> = ours.filter_map(|episode| episode.resumed).collect();
        let spread = |pick: fn(&Resumed) -> Duration| {
            let seconds = resumed.iter().map(|each| pick(each).as_secs_f64());
            Some(Spread { median: median(seconds.clone()), max: seconds.reduce(f64::max)? })
        };
        let (first_worker, every_worker) = (spread(|each| each.first)?, spread(|each| each.all)?);
        Some(Kind { fault, count: resumed.len(), first_worker, every_worker })
    }
}

impl Report {
    pub fn new(seed: u64, elapsed: Duration, episodes: &[Episode], log: Log) -> Report {
        let kinds = Fault::value_variants().iter().filter_map(|&fault| Kind::of(fault, episodes));
        Report {
            seed,
            seconds: elapsed.as_secs_f64(),
            faults: episodes.len(),
            worker_restarts: log.restarts,
            ids: log.runs.ids(),
            duplicates: log.runs.duplicates(),
            failed_calls: log.failed_calls,
            failed_starts: log.failed_starts,
            last_failure: log.last_failure,
            stopped_by: episodes.iter().find(|each| each.resumed.is_none()).map(|each| each.fault),
            order: episodes.iter().map(|episode| episode.fault).collect(),
            by_fault: kinds.collect(),
        }
    }

    pub fn print(&self) -> Result<()> {
        let kinds = self.by_fault.iter().map(|kind| {
            let show = |Spread { median, max }: &_| format!("{} / {}", time(*median), time(*max));
            let (fault, count) = (kind.fault.to_string(), kind.count.to_string());
            [fault, count, show(&kind.first_worker), show(&kind.every_worker)]
        });
        let header = ["Fault", "Count", "Next lease, median / max", "Every worker, median / max"];
        print_table(header, kinds)?;
        let totals = [
            ("Seed", self.seed),
            ("Seconds", self.seconds as u64),
            ("Faults", self.faults as u64),
            ("Worker restarts", self.worker_restarts),
            ("IDs", self.ids),
            ("Duplicates", self.duplicates),
            ("Failed calls", self.failed_calls),
            ("Failed starts", self.failed_starts),
        ];
        print_table(totals.map(|(name, _)| name), [totals.map(|(_, total)| total)])
    }

    /// Says on stderr what went wrong, and returns whether IDs stayed distinct and kept flowing.
    pub fn verdict(&self) -> bool {
        let complaints = [
            self.last_failure.as_ref().map(|cause| format!("the last failed call: {cause}")),
            self.stopped_by.map(|fault| format!("leasing did not resume after the fault {fault}")),
            (self.duplicates > 0).then(|| format!("{} duplicates", self.duplicates)),
        ];
        complaints.iter().flatten().for_each(|complaint| eprintln!("{complaint}"));
        self.duplicates == 0 && self.stopped_by.is_none()
    }
}
