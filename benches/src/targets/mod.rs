//! Each target that idlease has set itself: measured, and met or not.
//!
//! Every group runs on a stock Redis of its own, with default settings.

mod command;
pub mod footprint;
mod speed;
mod steady;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use idlease_bench::display;
use idlease_rig::Redis;
use serde::Serialize;

use crate::command::ProgramArgs;

#[derive(Args)]
pub struct Targets {
    /// Which groups of rows [default: all]
    groups: Vec<Group>,

    /// Interleaved rounds, of which the median counts
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,

    /// The length of one trial of speed
    #[arg(long, default_value = "200ms", value_parser = display::parse_duration)]
    duration: Duration,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    program: ProgramArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Group {
    /// Shared `next` against a bare fetch_add
    Next,
    /// Cursors against a bare fetch_add
    Cursor,
    /// A dated number against an atomic add plus format!
    Dated,
    /// A strict sequence against one INCR per ID
    Strict,
    /// Waits at a steady rate, with the store far away
    Distant,
    /// Waits across period boundaries
    Boundary,
    /// Failed calls while Redis is frozen for a minute
    Frozen,
    /// Memory, threads and connections with 10,000 open sequences
    Footprint,
    /// The command against seq, and its memory
    Seq,
    /// The command from start to finish
    Start,
}

#[derive(Serialize)]
struct Row {
    measure: String,
    measured: String,
    target: String,
    met: bool,
    /// The figures behind `measured`.
    detail: String,
}

impl Targets {
    pub fn run(&self) -> Result<bool> {
        let groups = if self.groups.is_empty() { Group::value_variants() } else { &self.groups };
        let progress = display::progress(groups.len() as u64);
        let mut rows = Vec::new();
        for &group in groups {
            progress.set_message(format!("{group:?}"));
            // A group that breaks is a missed target, and must not cost the other groups' rows.
            rows.extend(self.measure(group, &Redis::start()).unwrap_or_else(|error| {
                let (measure, detail) = (format!("{group:?}"), format!("{error:#}"));
                vec![Row {
                    measure,
                    measured: "error".into(),
                    target: "".into(),
                    met: false,
                    detail,
                }]
            }));
            idlease_bench::interrupt::check()?;
            progress.inc(1);
        }
        drop(progress);

        if self.json {
            display::print_json(&rows)?;
        } else {
            let cells = rows.iter().map(|Row { measure, measured, target, met, detail }| {
                [measure.as_str(), measured, target, if *met { "yes" } else { "NO" }, detail]
            });
            display::print_table(["Measure", "Measured", "Target", "Met", "Detail"], cells)?;
        }
        Ok(rows.iter().all(|row| row.met))
    }

    fn measure(&self, group: Group, redis: &Redis) -> Result<Vec<Row>> {
        match group {
            Group::Next => speed::next(self, redis),
            Group::Cursor => speed::cursor(self, redis),
            Group::Dated => speed::dated(self, redis),
            Group::Strict => speed::strict(self, redis),
            Group::Distant => steady::distant(redis),
            Group::Boundary => steady::boundary(redis),
            Group::Frozen => steady::frozen(redis),
            Group::Footprint => footprint::rows(redis),
            Group::Seq => command::against_seq(self, redis),
            Group::Start => command::start_to_finish(self, redis),
        }
    }
}
