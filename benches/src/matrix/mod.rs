//! Every feature through every interface on every store, at small and large sizes, as one table.
//!
//! Each cell is one short trial. The table shows where to look; `targets` has the careful ratios.

mod calls;
mod crowds;
mod http;
mod pools;
mod stores;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use idlease_bench::{display, interrupt};
use idlease_rig::Redis;

use self::stores::{Kind, Store};
use crate::command::ProgramArgs;

#[derive(Args)]
pub struct Matrix {
    /// Which stores [default: all]
    stores: Vec<Kind>,

    /// Only these rows [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Rows>,

    /// The length of one trial
    #[arg(long, default_value = "200ms", value_parser = display::parse_duration)]
    duration: Duration,

    /// How long to spend on reaching 10,000 sequences or 100,000 partitions; a cell that falls
    /// short says how far it got
    #[arg(long, default_value = "10m", value_parser = display::parse_duration)]
    patience: Duration,

    #[command(flatten)]
    program: ProgramArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Rows {
    /// One sequence, through each interface
    Calls,
    Pools,
    /// Many sequences, and many partitions
    Crowds,
}

/// The cells of one store, or of the baselines, each under its row's name.
#[derive(Default)]
struct Column {
    cells: Vec<(String, String)>,
    has_failed: bool,
}

impl Column {
    /// A cell that fails is reported, and the others are still measured.
    fn push(&mut self, row: impl Into<String>, cell: Result<String>) -> Result<()> {
        interrupt::check()?;
        let row = row.into();
        let cell = cell.unwrap_or_else(|error| {
            eprintln!("{row}: {error:#}");
            self.has_failed = true;
            "failed".to_owned()
        });
        self.cells.push((row, cell));
        Ok(())
    }

    fn cell(&self, row: &str) -> &str {
        self.cells.iter().find(|(name, _)| name == row).map_or("", |(_, cell)| cell)
    }
}

impl Matrix {
    pub fn run(&self) -> Result<bool> {
        let kinds = if self.stores.is_empty() { Kind::value_variants() } else { &self.stores };
        let groups = if self.only.is_empty() { Rows::value_variants() } else { &self.only };
        let program = self.program.program()?;
        let progress = display::progress(kinds.len() as u64);
        let mut columns = Vec::new();
        for &kind in kinds {
            progress.set_message(kind.title());
            let (store, mut column) = (Store::start(kind)?, Column::default());
            groups.iter().try_for_each(|rows| match rows {
                Rows::Calls => calls::measure(&store, &program, self.duration, &mut column),
                Rows::Pools => pools::measure(&store, &program, &mut column),
                Rows::Crowds => crowds::measure(&store, self, &mut column),
            })?;
            columns.push(column);
            progress.inc(1);
        }
        let (redis, mut baselines) = (Redis::start(), Column::default());
        groups.iter().try_for_each(|rows| match rows {
            Rows::Calls => calls::baselines(&redis, &program, self.duration, &mut baselines),
            Rows::Pools => pools::baselines(&redis, &mut baselines),
            Rows::Crowds => crowds::baselines(&redis, &mut baselines),
        })?;
        columns.push(baselines);
        drop(progress);

        let header = ["Case"].into_iter().chain(kinds.iter().map(|kind| kind.title()));
        let rows = columns[0].cells.iter().map(|(row, _)| {
            let cells = columns.iter().map(|column| column.cell(row));
            [row.as_str()].into_iter().chain(cells).collect::<Vec<_>>()
        });
        display::print_table(header.chain(["Baseline"]).collect::<Vec<_>>(), rows)?;
        Ok(columns.iter().all(|column| !column.has_failed))
    }
}

fn per_second(rate: f64) -> String {
    format!("{}/s", display::count(rate))
}
