//! The chaos test: worker processes take IDs while their servers, and they themselves, are broken.

mod crew;
mod fault;
mod incrby;
mod report;
mod worker;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use idlease_bench::{Place, display, interrupt};
use idlease_client::Definition;
use pollster::block_on;
use tempfile::TempDir;

pub use self::worker::serve;
use self::{
    crew::Crew,
    fault::{Fault, Servers},
    report::{Episode, Report},
    worker::{Job, SEQUENCE},
};

/// A segment holds this share of a second's demand: 50 ms.
const SEGMENTS_A_SECOND: u64 = 20;

/// The calm after one fault has healed, in milliseconds.
const CALM: std::ops::Range<u64> = 500..1500;

#[derive(Args)]
pub struct Chaos {
    /// For how long new faults begin
    #[arg(long, default_value = "1m", value_parser = display::parse_duration)]
    duration: Duration,

    /// Lease by plain INCRBY, to show what the faults do without idlease
    #[arg(long)]
    baseline: bool,

    /// Chooses the faults, the pauses and the restarts [default: random]
    #[arg(long)]
    seed: Option<u64>,

    /// Which faults [default: all]
    #[arg(long, value_delimiter = ',')]
    fault: Vec<Fault>,

    /// Worker processes
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u8).range(1..=64))]
    processes: u8,

    /// IDs a second, over all processes
    #[arg(long, default_value_t = 30_000_000, value_parser = value_parser!(u64).range(10_000..=10_000_000_000))]
    rate: u64,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Chaos {
    pub fn run(&self) -> Result<bool> {
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        eprintln!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);

        let (mut servers, folder) = (Servers::start(), TempDir::with_prefix("idlease-bench-")?);
        let ledger = format!("sqlite:{}", folder.path().join("ledger.db").display());
        let place = Place::new(servers.url(), Some(ledger));
        if !self.baseline {
            let client = place.builder().init().connect_blocking()?;
            block_on(client.create_new(Definition::new(SEQUENCE)))?;
            block_on(client.close());
        }
        let rate = self.rate / u64::from(self.processes);
        let job = Job { place, rate, step: rate / SEGMENTS_A_SECOND, is_baseline: self.baseline };

        let start = Instant::now();
        let (episodes, log) = Crew::employ(&job, self.processes.into(), random.fork(), |crew| {
            ensure!(crew.time_leases()?.is_some(), "the workers get no IDs, even before any fault");
            servers.back_up();
            self.torment(&mut servers, crew, random)
        })?;
        let report = Report::new(seed, start.elapsed(), &episodes, log);
        if self.json { display::print_json(&report) } else { report.print() }?;
        Ok(report.verdict())
    }

    /// Deals faults from a shuffled deck, so that even a short run meets every kind.
    fn torment(
        &self,
        servers: &mut Servers,
        crew: &Crew,
        mut random: fastrand::Rng,
    ) -> Result<Vec<Episode>> {
        let faults = if self.fault.is_empty() { Fault::value_variants() } else { &self.fault };
        let (start, progress) = (Instant::now(), display::progress(self.duration.as_secs()));
        let (mut deck, mut episodes) = (Vec::new(), Vec::new());
        while episodes.is_empty() || start.elapsed() < self.duration {
            let Some(fault) = deck.pop() else {
                deck = faults.to_vec();
                random.shuffle(&mut deck);
                continue;
            };
            progress.set_position(start.elapsed().as_secs());
            progress.set_message(format!("fault {}: {fault}", episodes.len() + 1));
            interrupt::sleep(Duration::from_millis(random.u64(CALM)))?;

            servers.inflict(fault, &mut random.fork())?;
            let broken = crew.time_leases()?;
            // Healing demotes an old primary, which clients must follow too.
            servers.heal();
            let resumed = broken.zip(crew.time_leases()?).map(|(a, b)| a.slower(b));
            episodes.push(Episode { fault, resumed });
            if resumed.is_none() {
                break;
            }
        }
        Ok(episodes)
    }
}
