//! The Redis protocol under `redis-benchmark`, and the Python package.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use idlease_client::Definition;
use idlease_rig::{Redis, Server, tools};

use crate::{
    Bench,
    calls::DATED,
    command::{Program, build},
};

/// How many of `command` a second `redis-benchmark` gets, on its 50 connections.
fn benchmark(port: u16, command: &str, depth: usize, count: usize) -> Result<f64> {
    let numbers = [("-p", port.into()), ("-P", depth), ("-n", count)];
    let mut benchmark = Command::new("redis-benchmark");
    benchmark.args(numbers.iter().flat_map(|(flag, value)| [flag.to_string(), value.to_string()]));
    let output = benchmark.arg("--csv").args(command.split(' ')).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout)?;
    let rate = text.lines().last().and_then(|row| row.split('"').nth(3)?.parse().ok());
    rate.context("redis-benchmark gave no rate")
}

pub fn resp(&Bench { options, report, site }: &Bench) -> Result<()> {
    let server = Server::start(Program::find(options, &site.store.place)?.with("serve"));
    let (redis, plain) = (Redis::start(), || Definition::new("ids"));
    let [ids, strict, dated] = [plain(), plain().strict(), plain().format(DATED).timezone("UTC")]
        .map(|definition| site.store.create(definition));
    let (ids, strict, dated) = (ids?, strict?, dated?);
    for (what, command, depth, least) in [
        ("INCR", format!("INCR {ids}"), 1, Some(0.95)),
        ("INCR", format!("INCR {ids}"), 64, Some(1.5)),
        ("INCR", format!("INCR {ids}"), 1000, Some(4.0)),
        ("INCR, strict", format!("INCR {strict}"), 1, None),
        ("INCR, strict", format!("INCR {strict}"), 64, None),
        ("INCRBY 100", format!("INCRBY {ids} 100"), 64, None),
        ("NEXT, dated", format!("NEXT {dated}"), 1, None),
        ("NEXT, dated", format!("NEXT {dated}"), 64, None),
    ] {
        // About a second each: its clock counts in milliseconds, and it looks up four times a second.
        let count = options.size(if depth == 1 { 100_000 } else { 3_000_000 });
        report.ratio(
            &format!("Redis protocol, {what}, depth {depth}"),
            least,
            |_| benchmark(server.resp_port, &command, depth, count),
            ("Redis's INCR", |_| benchmark(redis.port(), "INCR ids", depth, count)),
        )?;
    }
    Ok(())
}

/// It needs the tools that `scripts/install-test-servers` installs.
pub fn python(&Bench { options, report, site }: &Bench) -> Result<()> {
    let (package, redis) = (tools::python_package(&build("idlease-python")?), Redis::start());
    let (mut python, place) = (tools::python(), &site.store.place);
    python.env("PYTHONPATH", package.path());
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/calls.py"));
    python.args([&place.store, &redis.url(), &place.prefix]).args(&place.ledger);
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take().map(|out| BufReader::new(out).lines()));
    let pipes = RefCell::new(pipes.context("Python has no pipes")?);
    let rate = |call: &str| {
        let (requests, replies) = &mut *pipes.borrow_mut();
        writeln!(requests, "{call} {}", options.duration.as_secs_f64())?;
        anyhow::Ok(replies.next().context("Python has ended")??.parse()?)
    };
    for (measure, call, baseline, least) in [
        ("next()", "next", "uuid4", Some(30.0)),
        ("next()", "next", "incr", Some(1000.0)),
        ("a dated number", "number", "uuid4", None),
        ("IDs by take(1000)", "take", "uuid4", None),
        ("await anext()", "anext", "uuid4", None),
        ("strict next()", "strict", "incr", None),
        ("strict await anext()", "strict-anext", "incr", None),
    ] {
        report.ratio(
            &format!("Python, {measure}"),
            least,
            |_| rate(call),
            (baseline, |_| rate(baseline)),
        )?;
    }
    drop(pipes);
    ensure!(child.wait()?.success(), "Python failed");
    Ok(())
}
