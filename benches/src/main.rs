//! Measures idlease against its targets, and times every feature on every store.

mod command;
mod matrix;
mod targets;

use std::process::ExitCode;

use clap::Parser;
use idlease_bench::{interrupt, recorder};

/// Benchmarks of idlease, on servers that they start themselves. Build them with --release.
#[derive(Parser)]
#[command(max_term_width = 100)]
enum Cli {
    /// Measure each target, and say whether it is met; exits with 1 if one is not
    Targets(targets::Targets),
    /// Time every feature through every interface on every store
    Matrix(matrix::Matrix),
    #[command(hide = true)]
    Footprint(targets::footprint::Probe),
}

fn main() -> ExitCode {
    interrupt::main(|| match Cli::parse() {
        Cli::Targets(targets) => recorder::install(None).and_then(|()| targets.run()),
        Cli::Matrix(matrix) => recorder::install(None).and_then(|()| matrix.run()),
        Cli::Footprint(probe) => probe.run().map(|()| true),
    })
}
