//! What the load test can call.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use idlease_bench::{
    Contender, Place, Tenants, Throwaway, baseline,
    product::{self, Call},
};
use idlease_client::{Client, Definition};
use pollster::block_on;
use serde::{Deserialize, Serialize};

/// Wide enough for the longest run.
const FORMAT: &str = "OP2_{yyyyMM}_{seq:15}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// next().await on a shared handle
    Async,
    /// next_blocking() on a shared handle
    Blocking,
    /// next_blocking() on a cursor for each task
    Cursor,
    /// next_blocking() on a per_thread() handle
    PerThread,
    /// take(--batch).await, and a walk over its IDs
    Batch,
    /// A dated number, written into a buffer
    Dated,
    /// next().await on a strict sequence
    Strict,
    /// Baseline: a bare fetch_add
    FetchAdd,
    /// Baseline: a counter behind a mutex
    Mutex,
    /// Baseline: one INCR per ID, on a single Redis server
    Incr,
}

impl Mode {
    pub fn is_baseline(self) -> bool {
        matches!(self, Mode::FetchAdd | Mode::Mutex | Mode::Incr)
    }

    /// Whether each process counts by itself, which leaves nothing to check.
    pub fn is_local(self) -> bool {
        matches!(self, Mode::FetchAdd | Mode::Mutex)
    }

    /// Whether its calls can name a partition.
    pub fn has_partitions(self) -> bool {
        !matches!(self, Mode::Cursor | Mode::PerThread | Mode::Batch | Mode::Mutex)
    }

    /// The name in a chart.
    pub fn label(self) -> &'static str {
        match self {
            Mode::Async => "idlease next",
            Mode::Blocking => "idlease next_blocking",
            Mode::Cursor => "idlease cursor",
            Mode::PerThread => "idlease per_thread",
            Mode::Batch => "idlease batch",
            Mode::Dated => "idlease dated number",
            Mode::Strict => "idlease strict",
            Mode::FetchAdd => "bare fetch_add",
            Mode::Mutex => "mutex",
            Mode::Incr => "one INCR per ID",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What each process needs to set up the same contenders.
#[derive(Serialize, Deserialize)]
pub struct Job {
    place: Place,
    /// Each mode, and the name of its sequence.
    modes: Vec<(Mode, String)>,
    batch: u64,
    partitions: Option<usize>,
}

impl Job {
    /// Creates a sequence for each mode that needs one.
    pub fn create(
        store: &Throwaway,
        modes: &[Mode],
        batch: u64,
        partitions: Option<usize>,
    ) -> Result<Job> {
        let create = |&mode: &Mode| {
            let mut plain = Definition::new(mode.to_string());
            plain.partitioned = partitions.is_some();
            let name = match mode {
                Mode::Dated => store.create(plain.format(FORMAT).timezone("UTC"))?,
                Mode::Strict => store.create(plain.strict())?,
                _ if mode.is_baseline() => String::new(),
                _ => store.create(plain)?,
            };
            Ok((mode, name))
        };
        let modes = modes.iter().map(create).collect::<Result<_>>()?;
        Ok(Job { place: store.place.clone(), modes, batch, partitions })
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(self.place.builder().connect_blocking()?)
    }

    pub fn contenders(&self, client: &Client) -> Result<Vec<Contender>> {
        let names = self.partitions.map(Tenants::names);
        let contender = |(mode, name): &(Mode, String)| {
            let sequence = || block_on(client.sequence(name));
            let numbers = || block_on(client.numbers(name));
            Ok(match (mode, names.clone()) {
                (Mode::Async, None) => product::next(sequence()?, Call::Async),
                (Mode::Async, Some(names)) => {
                    product::by_name(sequence()?, names, Call::Async).remote_at_times()
                }
                (Mode::Blocking, None) => product::next(sequence()?, Call::Blocking),
                (Mode::Blocking, Some(names)) => {
                    product::by_name(sequence()?, names, Call::Blocking).remote_at_times()
                }
                (Mode::Cursor, _) => product::cursor(sequence()?, Call::Blocking),
                (Mode::PerThread, _) => product::per_thread(sequence()?, Call::Blocking),
                (Mode::Batch, _) => product::batch(sequence()?, self.batch, Call::Async),
                (Mode::Dated, None) => product::dated(numbers()?, Call::Async),
                (Mode::Dated, Some(names)) => {
                    product::dated_by_name(numbers()?, names).remote_at_times()
                }
                (Mode::Strict, None) => product::strict(sequence()?, Call::Async),
                (Mode::Strict, Some(names)) => {
                    product::by_name(sequence()?, names, Call::Async).remote()
                }
                (Mode::FetchAdd, None) => baseline::fetch_add(),
                (Mode::FetchAdd, Some(names)) => baseline::looked_up_add(names),
                (Mode::Mutex, _) => baseline::mutex(),
                (Mode::Incr, _) => baseline::incr(&self.place, self.partitions.unwrap_or(1))?,
            })
        };
        self.modes.iter().map(contender).collect()
    }
}
