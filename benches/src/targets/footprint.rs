//! What many open sequences cost. A fresh process measures it, as it has no freed memory to reuse.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;
use idlease_bench::{Place, display, interrupt, recorder};
use idlease_client::Definition;
use idlease_rig::Redis;
use pollster::block_on;
use procfs::{
    WithCurrentSystemInfo,
    process::{FDTarget, Process},
};
use serde::{Deserialize, Serialize};

use super::Row;

const SEQUENCES: u64 = 10_000;
const MOST_BYTES: f64 = 4096.0;

/// Long enough for every sequence to publish its metrics.
const SETTLE: Duration = Duration::from_secs(3);

pub(super) fn rows(redis: &Redis) -> Result<Vec<Row>> {
    let place = Place::new(redis.url(), None);
    let client = place.builder().connect_blocking()?;
    (0..=SEQUENCES).try_for_each(|at| block_on(client.create_new(Definition::new(name(at)))))?;
    block_on(client.close());

    let ([one, all], bare) = (probe(&place, &["--recorder"])?, probe(&place, &[])?);
    let each = |[one, all]: [Usage; 2]| (all.bytes as f64 - one.bytes as f64) / SEQUENCES as f64;
    let level = |what: &str, one: u64, all: u64| Row {
        measure: format!("{what} with 10,000 open sequences"),
        measured: all.to_string(),
        target: "as with one".into(),
        met: all <= one,
        detail: format!("{one} with one"),
    };
    let memory = Row {
        measure: "resident memory for each of 10,000 open sequences".into(),
        measured: display::bytes(each([one, all])),
        target: "≤ 4 KiB".into(),
        met: each([one, all]) <= MOST_BYTES,
        detail: format!("{} without the Prometheus recorder", display::bytes(each(bare))),
    };
    let threads = level("threads", one.threads, all.threads);
    Ok(vec![memory, threads, level("sockets", one.sockets, all.sockets)])
}

fn probe(place: &Place, options: &[&str]) -> Result<[Usage; 2]> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["footprint", &place.store, &place.prefix]).args(options);
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the measuring process failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn name(index: u64) -> String {
    format!("open-{index}")
}

/// Prints this process's usage with one open sequence, and with all of them.
#[derive(Args)]
pub struct Probe {
    store: String,
    prefix: String,
    #[arg(long)]
    recorder: bool,
}

impl Probe {
    pub fn run(self) -> Result<()> {
        if self.recorder {
            recorder::install(None)?;
        }
        let place = Place { store: self.store, ledger: None, prefix: self.prefix };
        let client = place.builder().connect_blocking()?;
        let open = |index| {
            let sequence = block_on(client.sequence(&name(index)))?;
            sequence.next_blocking().map(|_| sequence)
        };
        let (_first, one) = (open(0)?, Usage::settled()?);
        let _others: Vec<_> = (1..=SEQUENCES).map(open).collect::<Result<_, _>>()?;
        display::print_json(&[one, Usage::settled()?])
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Usage {
    bytes: u64,
    threads: u64,
    sockets: u64,
}

impl Usage {
    fn settled() -> Result<Usage> {
        interrupt::sleep(SETTLE)?;
        let process = Process::myself()?;
        let (stat, files) = (process.stat()?, process.fd()?.flatten());
        Ok(Usage {
            bytes: stat.rss_bytes().get(),
            threads: stat.num_threads.try_into()?,
            sockets: files.filter(|file| matches!(file.target, FDTarget::Socket(_))).count() as u64,
        })
    }
}
