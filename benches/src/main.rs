//! Times each feature of idlease beside a baseline, and checks its targets.
//!
//! Each group of rows is one function. To add a row, call [`Report::race`] there with a
//! [`contender!`](idlease_bench::contender!), or [`Report::ratio`] with a closure.

mod calls;
mod command;
mod crowds;
mod gapless;
mod http;
mod languages;
mod midnight;
mod numbers;
mod pools;
mod report;
mod site;
mod soak;
mod tenants;
mod upkeep;
mod waits;

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use idlease_bench::{Plan, display, interrupt, recorder};

use crate::{
    report::Report,
    site::{Site, Store},
};

/// Benchmarks of idlease, on servers that they start themselves. Build them with --release.
#[derive(Parser)]
#[command(max_term_width = 100)]
struct Options {
    /// Which groups of rows [default: all]
    groups: Vec<Group>,

    /// Which store
    #[arg(long, default_value = "redis")]
    store: Store,

    /// Pairs of trials, of whose ratios the median counts
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u8).range(1..=99))]
    pairs: u8,

    /// The length of one trial
    #[arg(long, default_value = "100ms", value_parser = display::parse_duration)]
    duration: Duration,

    /// Divide the sizes and the long runs by this, to check quickly that the benchmarks work
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=100))]
    shrink: u8,

    /// The idlease command to measure [default: build it with cargo build --release]
    #[arg(long, value_name = "PATH")]
    command: Option<PathBuf>,
}

/// Groups run in this order, whatever the order of the arguments.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Group {
    // First, since later groups free memory, which open sequences would then reuse unseen.
    Footprint,
    Next,
    Cursor,
    Handler,
    Dated,
    Numbers,
    Batch,
    Strict,
    FirstUse,
    Tenants,
    Gapless,
    Midnight,
    Waits,
    Command,
    Upkeep,
    Http,
    Resp,
    Python,
    Soak,
    Pool,
}

/// What a group works with.
struct Bench<'a> {
    options: &'a Options,
    report: &'a Report,
    /// A new store for each group, so that none inherits another's keys or open sequences.
    site: &'a Site,
}

impl Options {
    /// One trial, as fast as one task on each thread can.
    fn plan(&self, threads: usize) -> Plan {
        Plan::flat(threads, self.duration)
    }

    fn size(&self, full: usize) -> usize {
        full / usize::from(self.shrink)
    }

    fn seconds(&self, full: u64) -> Duration {
        Duration::from_secs(full) / self.shrink.into()
    }

    fn measure(&self, group: Group, report: &Report) -> Result<()> {
        let rows = match group {
            Group::Footprint => crowds::footprint,
            Group::Next => calls::next,
            Group::Cursor => calls::cursor,
            Group::Handler => calls::handler,
            Group::Dated => calls::dated,
            Group::Numbers => return numbers::rows(self, report),
            Group::Batch => calls::batch,
            Group::Strict => calls::strict,
            Group::FirstUse => crowds::first_use,
            Group::Tenants => tenants::rows,
            Group::Gapless => return gapless::rows(self, report),
            Group::Midnight => midnight::rows,
            Group::Waits => waits::rows,
            Group::Command => command::rows,
            Group::Upkeep => return upkeep::rows(self, report),
            Group::Http => http::speed,
            Group::Resp => languages::resp,
            Group::Python => languages::python,
            Group::Soak => return soak::rows(self, report),
            Group::Pool => pools::rows,
        };
        rows(&Bench { options: self, report, site: &Site::start(self.store)? })
    }
}

/// Runs `work`, which does `count` things, and returns how many that is a second.
fn rate<T>(count: usize, work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_result| count as f64 / start.elapsed().as_secs_f64())
}

fn main() -> ExitCode {
    let options = Options::parse();
    interrupt::main(|| {
        recorder::install(None)?;
        let report = Report::begin(options.pairs.into());
        let is_wanted =
            |group: &&Group| options.groups.is_empty() || options.groups.contains(group);
        let mut broken = Vec::new();
        for &group in Group::value_variants().iter().filter(is_wanted) {
            // A group that breaks must not cost the other groups' rows.
            if let Err(error) = options.measure(group, &report) {
                interrupt::check()?;
                eprintln!("{group:?}: {error:#}");
                broken.push(group);
            }
        }
        anyhow::ensure!(broken.is_empty(), "these groups were not finished: {broken:?}");
        Ok(report.is_all_met())
    })
}
