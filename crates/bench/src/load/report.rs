//! The load test's results, as a table or as JSON.

use anyhow::Result;
use idlease_bench::{
    Outcome, Pace, Runs,
    display::{count, print_table, time},
    median,
};
use serde::Serialize;

use super::{Load, mode::Mode};

/// The trials of one row so far.
pub struct Tally {
    pub mode: Mode,
    pub threads: usize,
    rates: Vec<f64>,
    all: Outcome,
}

impl Tally {
    pub fn new(mode: Mode, threads: usize) -> Tally {
        Tally { mode, threads, rates: Vec::new(), all: Outcome::default() }
    }

    /// Adds a trial at `pace`. Of a warm-up, which has none, only the failures count.
    pub fn add(&mut self, outcome: Outcome, pace: Option<Pace>) {
        if pace.is_some_and(|pace| pace != Pace::Timed) {
            self.rates.push(outcome.rate());
        }
        self.all.merge(match pace {
            Some(_) => Outcome { runs: Runs::default(), ..outcome },
            None => {
                Outcome { failed: outcome.failed, failure: outcome.failure, ..Outcome::default() }
            }
        });
    }
}

#[derive(Serialize)]
pub struct Report {
    store: String,
    processes: usize,
    tasks_per_thread: usize,
    pub rows: Vec<Row>,
    /// Empty without `--check`.
    checks: Vec<Checked>,
}

#[derive(Serialize)]
pub struct Row {
    pub mode: Mode,
    pub threads: usize,
    pub ids_per_second: f64,
    latency_ns: Latency,
    failed_calls: u64,
    failure: Option<String>,
    unserved_calls: u64,
}

#[derive(Serialize)]
struct Latency {
    p50: u64,
    p99: u64,
    p99_9: u64,
    p99_99: u64,
    max: u64,
}

#[derive(Serialize)]
struct Checked {
    mode: Mode,
    ids: u64,
    duplicates: u64,
}

impl Row {
    fn new(Tally { mode, threads, rates, all }: Tally) -> Row {
        let latencies = all.histogram();
        let [p50, p99, p99_9, p99_99, max] =
            [0.5, 0.99, 0.999, 0.9999, 1.0].map(|share| latencies.value_at_quantile(share));
        Row {
            mode,
            threads,
            ids_per_second: median(rates),
            latency_ns: Latency { p50, p99, p99_9, p99_99, max },
            failed_calls: all.failed,
            failure: all.failure,
            unserved_calls: all.unserved,
        }
    }

    fn cells(&self) -> Vec<String> {
        let Latency { p50, p99, p99_9, p99_99, max } = self.latency_ns;
        let rate = [self.mode.to_string(), self.threads.to_string(), count(self.ids_per_second)];
        let latencies = [p50, p99, p99_9, p99_99, max].map(|ns| time(ns as f64 / 1e9));
        let mishaps = [self.failed_calls, self.unserved_calls].map(|calls| calls.to_string());
        [&rate[..], &latencies, &mishaps].concat()
    }
}

impl Report {
    pub fn new(
        load: &Load,
        store: String,
        tallies: Vec<Tally>,
        seen: impl Iterator<Item = (Mode, Runs)>,
    ) -> Report {
        let checks = seen
            .filter(|(mode, _)| load.check && !mode.is_local())
            .map(|(mode, runs)| Checked { mode, ids: runs.ids(), duplicates: runs.duplicates() });
        Report {
            store,
            processes: load.processes,
            tasks_per_thread: load.tasks,
            rows: tallies.into_iter().map(Row::new).collect(),
            checks: checks.collect(),
        }
    }

    pub fn print(&self) -> Result<()> {
        let header = [
            "Mode", "Threads", "IDs/s", "p50", "p99", "p99.9", "p99.99", "Max", "Failed",
            "Unserved",
        ];
        print_table(header, self.rows.iter().map(Row::cells))?;
        if self.checks.is_empty() {
            return Ok(());
        }
        let checks = self.checks.iter().map(|Checked { mode, ids, duplicates }| {
            [mode.to_string(), ids.to_string(), duplicates.to_string()]
        });
        print_table(["Mode", "IDs checked", "Duplicates"], checks)
    }

    /// Says on stderr what went wrong, and returns whether nothing did.
    pub fn verdict(&self) -> bool {
        let failures = self.rows.iter().filter_map(|row| {
            Some(format!(
                "{}: {} calls failed: {}",
                row.mode,
                row.failed_calls,
                row.failure.as_ref()?
            ))
        });
        let repeats = self.checks.iter().filter(|checked| checked.duplicates > 0);
        let repeats = repeats.map(|each| format!("{}: {} duplicates", each.mode, each.duplicates));
        failures.chain(repeats).inspect(|complaint| eprintln!("{complaint}")).count() == 0
    }
}
