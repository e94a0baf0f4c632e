//! Running the `idlease` command, and `seq` beside it.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use idlease_bench::{Place, interrupt};
use serde_json::Value;

#[derive(Args)]
pub struct ProgramArgs {
    /// The idlease command to measure [default: build it with cargo build --release]
    #[arg(long, value_name = "PATH")]
    command: Option<PathBuf>,
}

impl ProgramArgs {
    pub fn program(&self) -> Result<Program> {
        self.command.clone().map_or_else(build, Ok).map(Program)
    }
}

/// Builds the command from this tree, so that no stale one is measured.
fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit());
    cargo.args(["build", "--release", "-p", "idlease", "--message-format=json-render-diagnostics"]);
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot build the idlease command");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut programs =
        messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    programs.next().context("cargo built no idlease command")
}

/// The path of the `idlease` command.
pub struct Program(PathBuf);

impl Program {
    /// `idlease`, with this place and these arguments.
    pub fn at(&self, place: &Place, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.0);
        command.env_clear().args(["--store", &place.store, "--prefix", &place.prefix]);
        command.args(place.ledger.iter().flat_map(|ledger| ["--ledger", ledger]));
        command.args(arguments);
        command
    }

    /// `idlease next NAME -n COUNT`
    pub fn next(&self, place: &Place, name: &str, count: u64) -> Command {
        self.at(place, &["next", name, "-n", &count.to_string()])
    }
}

/// `seq COUNT`
pub fn seq(count: u64) -> Command {
    let mut command = Command::new("seq");
    command.arg(count.to_string());
    command
}

/// Seconds from start to finish, with the output thrown away.
pub fn seconds(command: &mut Command) -> Result<f64> {
    interrupt::check()?;
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output();
    let took = start.elapsed().as_secs_f64();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(took)
}
