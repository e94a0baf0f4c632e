//! Targets for the `idlease` command.

use std::{
    io::{self, Read},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use idlease_bench::{
    Throwaway,
    display::{bytes, time},
    interleave,
};
use idlease_client::Definition;
use idlease_rig::Redis;
use procfs::process::Process;

use super::{Row, Targets};
use crate::command::{seconds, seq};

const MANY: u64 = 100_000_000;
const FEWER: u64 = MANY / 100;

/// Memory counts as constant if a hundred times the IDs need no more than this on top.
const SLACK_BYTES: f64 = 1e6;

pub(super) fn against_seq(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let (program, store) = (targets.program.program()?, Throwaway::connect(redis.url(), None)?);
    // A new sequence each time, so that both commands print the same text.
    let next = |count| {
        anyhow::Ok(program.next(&store.place, &store.create(Definition::new("many"))?, count))
    };
    let times = interleave(&[true, false], targets.rounds, |&is_ours| {
        seconds(&mut if is_ours { next(MANY)? } else { seq(MANY) })
    })?;
    let (small, large) = (peak_bytes(next(FEWER)?, FEWER)?, peak_bytes(next(MANY)?, MANY)?);
    let speed = Row {
        measure: format!("idlease next -n {MANY}"),
        measured: format!("{:.3}×", times[1] / times[0]),
        target: "≥ 1× seq".into(),
        met: times[0] <= times[1],
        detail: format!("{} against {}", time(times[0]), time(times[1])),
    };
    let memory = Row {
        measure: format!("peak memory of idlease next -n {MANY}"),
        measured: bytes(large),
        target: "constant".into(),
        met: large <= small + SLACK_BYTES,
        detail: format!("{} with -n {FEWER}", bytes(small)),
    };
    Ok(vec![speed, memory])
}

pub(super) fn start_to_finish(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let (program, store) = (targets.program.program()?, Throwaway::connect(redis.url(), None)?);
    let name = store.create(Definition::new("one"))?;
    let times = interleave(&[true, false], 5 * targets.rounds, |&is_ours| {
        seconds(&mut if is_ours { program.next(&store.place, &name, 1) } else { seq(1) })
    })?;
    Ok(vec![Row {
        measure: "idlease next, start to finish".into(),
        measured: time(times[0]),
        target: "< 20 ms".into(),
        met: times[0] < 0.020,
        detail: format!("seq 1 takes {}", time(times[1])),
    }])
}

/// The peak resident memory of a command that prints 1 to `count`, which is checked by its length.
/// A full pipe keeps the command alive for each reading but the last.
fn peak_bytes(mut command: Command, count: u64) -> Result<f64> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut output = child.stdout.take().context("the command has no output")?;
    let process = Process::new(child.id().try_into()?)?;
    let (mut peak_kib, mut printed) = (None, 0);
    while let read @ 1.. = io::copy(&mut (&mut output).take(1 << 20), &mut io::sink())? {
        printed += read;
        peak_kib = peak_kib.max(process.status().ok().and_then(|status| status.vmhwm));
    }
    let digits: u64 = (0..=count.ilog10()).map(|place| count + 1 - 10u64.pow(place)).sum();
    ensure!(child.wait()?.success() && printed == digits + count, "it printed {printed} bytes");
    Ok(peak_kib.context("the command's memory cannot be read")? as f64 * 1024.0)
}
