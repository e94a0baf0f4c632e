//! What an operator runs, on a small and a large store. Each is timed once, as most change it.

use std::{fs, time::Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use idlease_bench::display;
use idlease_client::Definition;
use idlease_rig::Server;
use pollster::block_on;

use crate::{
    Options,
    command::{Program, runs_a_second},
    report::Report,
    site::Site,
};

/// Times commands and requests on one store.
struct Operator<'a> {
    report: &'a Report,
    program: Program,
    /// What the store holds, for the rows' names.
    size: String,
}

impl Operator<'_> {
    fn runs(&self, words: &str) -> Result<()> {
        let time = 1.0 / runs_a_second(&mut self.program.with(words))?;
        let shown: Vec<_> = words.split(' ').filter(|word| !word.contains('/')).collect();
        self.row(&shown.join(" "), time);
        Ok(())
    }

    /// Each request is the first of its kind to a new server.
    fn asks(&self, requests: &[&str]) -> Result<()> {
        let server = Server::start(self.program.with("serve"));
        for request in requests {
            let (began, reply) = (Instant::now(), server.ask(request));
            self.row(request, began.elapsed().as_secs_f64());
            ensure!(reply.status == 200, "{request}: {}", reply.body);
        }
        Ok(())
    }

    fn row(&self, what: &str, seconds: f64) {
        self.report.figure(&format!("{what}, {}", self.size), seconds, None, display::time);
    }
}

pub fn rows(options: &Options, report: &Report) -> Result<()> {
    let begin = |size| {
        let site = Site::start(options.store)?;
        let program = Program::find(options, &site.store.place)?;
        anyhow::Ok((site, Operator { report, program, size }))
    };
    for count in [10, options.size(10_000)] {
        let (site, operator) = begin(format!("{count} sequences"))?;
        let create = |index| site.store.client.create_new(Definition::new(format!("s{index}")));
        block_on(stream::iter(0..count).map(create).buffer_unordered(256).try_collect::<()>())?;
        operator.asks(&["GET /readyz", "GET /v1/sequences"])?;
        for words in ["list", "doctor", "init", "recover --nothing-lost", "recover --restored"] {
            operator.runs(words)?;
        }
    }
    for count in [100, options.size(100_000)] {
        let (site, operator) = begin(format!("{count} partitions"))?;
        operator.runs("create tenants --format {partition}-{seq:6} --strict")?;
        let list = site.folder.path().join("in-use");
        let lines = (0..10 * count).map(|line| format!("t{}-{:06}\n", line / 10, line % 10 + 1));
        fs::write(&list, lines.collect::<String>())?;
        operator.runs(&format!("recover tenants --from {}", list.display()))?;
        for words in [
            "show tenants",
            "doctor",
            "partition list tenants",
            "partition set tenants new --above 500",
            "partition delete tenants t1",
            "peek tenants --partition t2",
            "parse tenants t2-000007",
            "alter tenants --width 7",
        ] {
            operator.runs(words)?;
        }
        operator.asks(&[
            "GET /readyz",
            "GET /v1/sequences/tenants/partitions?limit=1000",
            "GET /v1/sequences/tenants/peek?partition=t2",
            "GET /v1/sequences/tenants/parse?number=t2-000007",
        ])?;
        operator.runs("delete tenants")?;
    }
    Ok(())
}
