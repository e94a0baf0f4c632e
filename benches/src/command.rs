//! The `idlease` command: running it, and its rows beside `seq`.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use idlease_bench::{Place, display, interrupt, median};
use idlease_client::Definition;
use procfs::process::Process;
use serde_json::Value;

use crate::{Bench, Options, calls::DATED, rate, site::Store};

/// The command, and the store that it is pointed at.
pub struct Program(PathBuf, Place);

impl Program {
    pub fn find(options: &Options, place: &Place) -> Result<Program> {
        Ok(Program(options.command.clone().map_or_else(|| build("idlease"), Ok)?, place.clone()))
    }

    /// `idlease` with `words`, which are split at spaces.
    pub fn with(&self, words: &str) -> Command {
        let (mut command, place) = (Command::new(&self.0), &self.1);
        command.env_clear().args(["--store", &place.store, "--prefix", &place.prefix]);
        command.args(place.ledger.iter().flat_map(|ledger| ["--ledger", ledger]));
        command.args(words.split_whitespace());
        command
    }
}

/// Builds a package from this tree, so that no stale one is measured. Returns its program or library.
pub fn build(package: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit());
    cargo.args(["build", "--quiet", "--release", "-p", package]);
    let output = cargo.arg("--message-format=json-render-diagnostics").output()?;
    ensure!(output.status.success(), "cannot build {package}");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let files = messages.filter_map(|message| Some(message.ok()?["filenames"][0].as_str()?.into()));
    files.last().with_context(|| format!("cargo built nothing of {package}"))
}

/// Runs a command with its output thrown away, and returns how many such runs fit into a second.
pub fn runs_a_second(command: &mut Command) -> Result<f64> {
    rate(1, || {
        let output = command.stdout(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
        Ok(())
    })
}

/// Runs a command with its output thrown away, and returns the most memory that it held.
pub fn peak_bytes(command: &mut Command) -> Result<f64> {
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let (process, mut peak_kib) = (Process::new(child.id().try_into()?)?, None);
    while child.try_wait()?.is_none() {
        peak_kib = peak_kib.max(process.status().ok().and_then(|status| status.vmhwm));
        interrupt::sleep(Duration::from_millis(1))?;
    }
    ensure!(child.wait()?.success(), "the command failed");
    Ok(peak_kib.context("the command's memory cannot be read")? as f64 * 1024.0)
}

/// Each kind of sequence by name, with the partition to ask for if it needs one.
pub fn kinds() -> [(&'static str, Definition, Option<&'static str>); 4] {
    let plain = || Definition::new("ids");
    [
        ("plain", plain(), None),
        ("dated", plain().format(DATED).timezone("UTC"), None),
        ("partitioned", plain().partitioned(), Some("acme")),
        ("strict", plain().strict(), None),
    ]
}

pub fn rows(&Bench { options, report, site }: &Bench) -> Result<()> {
    let program = Program::find(options, &site.store.place)?;
    let seq = |count: usize| runs_a_second(Command::new("seq").arg(count.to_string()));
    let mut times = Vec::new();
    for (kind, definition, partition) in kinds() {
        let mut next = program.with(&format!("next {}", site.store.create(definition)?));
        next.args(partition.iter().flat_map(|partition| ["--partition", partition]));
        let ours = |_| runs_a_second(&mut next).inspect(|rate| times.push(1.0 / rate));
        report.ratio(&format!("idlease next, {kind}"), None, ours, ("seq", |_| seq(1)))?;
    }
    let most = (options.store == Store::Redis).then_some(0.020);
    report.figure("idlease next, start to finish", median(times), most, display::time);

    // A new sequence each time, so that it prints the same text as `seq` does.
    let next = |count: usize| {
        let name = site.store.create(Definition::new("many"))?;
        anyhow::Ok(program.with(&format!("next {name} -n {count}")))
    };
    let many = options.size(100_000_000);
    for (count, least) in [(10_000, None), (many, Some(1.0))] {
        let (measure, ours) =
            (format!("idlease next -n {count}"), |_| runs_a_second(&mut next(count)?));
        report.ratio(&measure, least, ours, ("seq", |_| seq(count)))?;
    }
    // Memory counts as constant if ten times the IDs need at most a megabyte more.
    let (most, peak) = (peak_bytes(&mut next(many / 10)?)? + 1e6, peak_bytes(&mut next(many)?)?);
    report.figure(
        &format!("idlease next -n {many}, peak memory"),
        peak,
        Some(most),
        display::bytes,
    );
    Ok(())
}
