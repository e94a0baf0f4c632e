//! The load test and the chaos test of idlease.

mod chaos;
mod child;
mod load;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use idlease_bench::interrupt;

const AFTER_HELP: &str = "\
Examples:
  idlease-bench --threads 1,2,8 --chart speed.svg
  idlease-bench --store redis://127.0.0.1 --mode async,strict --processes 4 --check
  idlease-bench --mode async --rate 1000000 --latency 50ms --duration 10s
  idlease-bench chaos --duration 10m

Exit codes: 0 success; 1 a duplicate, or a failed check; 2 the run could not be finished";

/// Measures IDs a second and latency, beside baselines, on throwaway sequences.
#[derive(Parser)]
#[command(version, max_term_width = 100, args_conflicts_with_subcommands = true)]
#[command(after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    load: load::Load,
}

#[derive(Subcommand)]
enum Command {
    /// Break servers of its own at random under load, and check every ID
    Chaos(chaos::Chaos),
    #[command(hide = true)]
    LoadWorker,
    #[command(hide = true)]
    ChaosWorker,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    interrupt::main(|| match cli.command {
        None => cli.load.run(),
        Some(Command::Chaos(chaos)) => chaos.run(),
        Some(Command::LoadWorker) => load::serve().map(|()| true),
        Some(Command::ChaosWorker) => chaos::serve().map(|()| true),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_in_the_manual_and_the_help_are_accepted() {
        let lines = include_str!("../../../docs/load-test.md").lines().chain(AFTER_HELP.lines());
        let examples: Vec<_> = lines.filter(|l| l.trim().starts_with("idlease-bench ")).collect();
        assert_eq!(examples.len(), 10);
        for example in examples {
            let words = example.split_whitespace().take_while(|&word| word != "#");
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
