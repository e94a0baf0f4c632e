//! The load test: each mode at each thread count, in interleaved rounds.

mod chart;
mod mode;
mod processes;
mod report;

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, builder::RangedU64ValueParser, value_parser};
use idlease_bench::{Pace, Plan, Runs, Throwaway, behind_proxy, display, recorder};
use idlease_broker::store::{Address, redact};
use idlease_rig::Redis;

pub use self::processes::serve;
use self::{
    mode::{Job, Mode},
    processes::Processes,
    report::{Report, Tally},
};

/// Threads and tasks are counted over all processes.
const MAX_THREADS: u64 = 4096;
const MAX_TASKS: usize = 20_000;

const WARM_UP: Duration = Duration::from_millis(200);

const NEEDS_INIT: &str = "a SQL store or a ledger must be set up for this run's own prefix. That \
    makes idlease's tables if they are missing, and leaves a few rows behind. Add --init to allow it";

#[derive(Args)]
pub struct Load {
    /// The store, as for idlease [default: a Redis server of its own]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// A SQL database behind Redis
    #[arg(long, value_name = "URL")]
    ledger: Option<String>,

    /// Let it set the SQL store or the ledger up, under a prefix of its own
    #[arg(long)]
    init: bool,

    /// What to call [default: all that suit the store]
    #[arg(long, value_delimiter = ',')]
    mode: Vec<Mode>,

    /// Threads in each process; each count gets its own rows
    #[arg(long, value_delimiter = ',', default_value = "1,2", value_parser = up_to(MAX_THREADS))]
    threads: Vec<usize>,

    /// Tasks on each thread
    #[arg(long, default_value_t = 1, value_parser = up_to(MAX_TASKS as u64))]
    tasks: usize,

    /// Processes, each with a client of its own
    #[arg(long, default_value_t = 1, value_parser = up_to(256))]
    processes: usize,

    /// Let each call name one of this many partitions, in turn
    #[arg(long, value_name = "N", value_parser = up_to(1_000_000))]
    partitions: Option<usize>,

    /// IDs in one call of the batch mode
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    batch: u64,

    /// The length of one trial
    #[arg(long, default_value = "250ms", value_parser = display::parse_duration)]
    duration: Duration,

    /// Interleaved rounds, of which the median rate counts
    #[arg(long, default_value_t = 3, value_parser = up_to(1000))]
    rounds: usize,

    /// Ask for this many IDs a second in all, and time each call from when it was due
    #[arg(long, value_parser = value_parser!(u64).range(1..=10_000_000_000))]
    rate: Option<u64>,

    /// Add this to each round trip to a store on this machine
    #[arg(long, value_name = "DURATION", value_parser = display::parse_duration)]
    latency: Option<Duration>,

    /// Check that no ID came twice, in any process; the rates then include that work
    #[arg(long)]
    check: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Write an SVG chart of the rates
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Serve the first process's Prometheus metrics [default address: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:9464")]
    metrics: Option<SocketAddr>,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

impl Load {
    pub fn run(&self) -> Result<bool> {
        let threads = self.processes * self.threads.iter().max().unwrap_or(&1);
        ensure!(
            threads as u64 <= MAX_THREADS,
            "{threads} threads in all; the limit is {MAX_THREADS}"
        );
        let tasks = threads * self.tasks;
        ensure!(tasks <= MAX_TASKS, "{tasks} tasks in all; the limit is {MAX_TASKS}");
        for mode in self.mode.iter().filter(|_| self.partitions.is_some()) {
            ensure!(mode.has_partitions(), "the mode {mode} takes no --partitions");
        }
        ensure!(self.init || !self.uses_sql(), NEEDS_INIT);
        recorder::install(self.metrics)?;

        let own = self.store.is_none().then(Redis::start);
        let url = self.store.clone().or(own.as_ref().map(Redis::url)).unwrap_or_default();
        let delayed = self.latency.map(|latency| behind_proxy(&url, latency)).transpose()?;
        let reached = delayed.as_ref().map_or(&url, |(_, url)| url);
        let store = Throwaway::connect(reached.clone(), self.ledger.clone())?;

        let report = self.measure(&store, redact(&url))?;
        if self.json { display::print_json(&report) } else { report.print() }?;
        if let Some(path) = &self.chart {
            let written = fs::write(path, chart::svg(&report.rows));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(report.verdict())
    }

    fn uses_sql(&self) -> bool {
        let is_sql = |url| Address::parse(url).is_ok_and(|at| !matches!(at, Address::Redis(_)));
        self.ledger.is_some() || self.store.as_deref().is_some_and(is_sql)
    }

    fn modes(&self, store: &Throwaway) -> Vec<Mode> {
        let is_wanted = |mode: &Mode| match self.mode.is_empty() {
            true if self.partitions.is_some() && !mode.has_partitions() => false,
            true => *mode != Mode::Incr || store.place.single_redis().is_some(),
            false => self.mode.contains(mode),
        };
        Mode::value_variants().iter().copied().filter(is_wanted).collect()
    }

    /// The trials of one row in one round. Without a rate, latency gets a trial of its own, since
    /// reading the clock takes longer than most calls.
    fn paces(&self) -> Vec<Pace> {
        match self.rate {
            Some(rate) => vec![Pace::Paced(rate as f64 / self.processes as f64)],
            None => vec![Pace::Flat, Pace::Timed],
        }
    }

    fn measure(&self, store: &Throwaway, shown: String) -> Result<Report> {
        let (modes, paces) = (self.modes(store), self.paces());
        let job = Job::create(store, &modes, self.batch, self.partitions)?;
        let mut processes = Processes::start(&job, &store.client, self.processes)?;

        let rows = |&threads| modes.iter().map(move |&mode| Tally::new(mode, threads));
        let mut tallies: Vec<_> = self.threads.iter().flat_map(rows).collect();
        // A mode keeps its sequence throughout, so all its trials are checked against each other.
        let mut seen = vec![Runs::default(); modes.len()];
        let progress = display::progress((tallies.len() * (self.rounds + 1)) as u64);
        for round in 0..=self.rounds {
            for (row, tally) in tallies.iter_mut().enumerate() {
                let (mode, threads, index) = (tally.mode, tally.threads, row % modes.len());
                progress.set_message(format!("{mode}, {}", display::plural(threads, "thread")));
                let (duration, paces) = match round {
                    0 => (self.duration.min(WARM_UP), &paces[..1]),
                    _ => (self.duration, &paces[..]),
                };
                for &pace in paces {
                    let check = self.check && !mode.is_local();
                    let plan = Plan { threads, tasks: self.tasks, pace, duration, check };
                    let outcome = processes.run(index, plan)?;
                    seen[index].merge(&outcome.runs);
                    tally.add(outcome, (round > 0).then_some(pace));
                }
                progress.inc(1);
            }
        }
        Ok(Report::new(self, shown, tallies, modes.into_iter().zip(seen)))
    }
}
