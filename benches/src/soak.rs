//! `idlease serve` under many connections of each protocol: through a restart of Redis, and with
//! callers that never read.

use std::{io::Write, net::TcpStream, thread};

use anyhow::{Context, Result};
use idlease_bench::{Contender, Plan, contender, display, interrupt};
use idlease_client::Definition;
use idlease_rig::Server;
use procfs::{WithCurrentSystemInfo, process::Process};

use crate::{
    Options,
    command::Program,
    http::Caller,
    report::Report,
    site::{Site, Store},
};

pub fn rows(options: &Options, report: &Report) -> Result<()> {
    // Each caller has a socket, and a runtime that needs a few more files.
    rlimit::increase_nofile_limit(8192)?;
    callers_that_never_read(options, report)?;
    soak(options, report, "HTTP", |&Server { port, .. }| {
        contender!(Caller = Caller::to(port), |caller| {
            let reply = caller.ask("POST /v1/sequences/soak/next", &["Accept: text/plain"]);
            reply.and_then(|id| Ok(id.trim().parse()?))
        })
    })?;
    soak(
        options,
        report,
        "RESP",
        |&Server { resp_port, .. }| contender!((Option<redis::Connection>, u16) = (None, resp_port), |(connection, port)| incr(connection, *port)),
    )
}

/// As many connections as the server takes, each of which asks for the longest reply there is.
fn callers_that_never_read(options: &Options, report: &Report) -> Result<()> {
    let (site, count) = (Site::start(options.store)?, options.size(4096));
    let long = site.store.create(Definition::new("long").format("x".repeat(250) + "{seq}"))?;
    let http =
        format!("POST /v1/sequences/{long}/next?count=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n");
    for (protocol, request) in [("HTTP", http), ("RESP", format!("NEXT {long} 100000\r\n"))] {
        let server = Server::start(Program::find(options, &site.store.place)?.with("serve"));
        let port = if protocol == "HTTP" { server.port } else { server.resp_port };
        let ask = |_| {
            let mut caller = TcpStream::connect(("127.0.0.1", port))?;
            caller.write_all(request.as_bytes()).map(|()| caller)
        };
        let callers = (0..count).map(ask).collect::<Result<Vec<_>, _>>()?;
        for caller in &callers {
            caller.peek(&mut [0])?;
        }
        let peak_kib = Process::new(server.child.id().try_into()?)?.status()?.vmhwm;
        let peak = peak_kib.context("the server's memory cannot be read")? as f64 * 1024.0;
        let measure = format!("{protocol}, {count} connections that never read, memory");
        report.figure(&measure, peak, Some(500e6), display::bytes);
    }
    Ok(())
}

fn incr(connection: &mut Option<redis::Connection>, port: u16) -> Result<i64> {
    let connection = match connection {
        Some(connection) => connection,
        None => connection.insert(redis::Client::open(("127.0.0.1", port))?.get_connection()?),
    };
    Ok(redis::cmd("INCR").arg("soak").query(connection)?)
}

/// Many connections, while Redis is killed a third of the way in and stays down for a tenth of
/// the run. It always has a ledger, without which leasing would not resume.
fn soak(
    options: &Options,
    report: &Report,
    protocol: &str,
    callers_of: fn(&Server) -> Contender,
) -> Result<()> {
    let (connections, duration) = (options.size(1000), options.seconds(60));
    let mut site = Site::start(Store::Ledger)?;
    let server = Server::start(Program::find(options, &site.store.place)?.with("serve"));
    pollster::block_on(site.store.client.create_new(Definition::new("soak")))?;
    let callers = callers_of(&server);

    let process = Process::new(server.child.id().try_into()?)?;
    let memory_after = |share| {
        interrupt::sleep(duration.mul_f64(share))?;
        anyhow::Ok(process.stat()?.rss_bytes().get() as f64)
    };
    let redis = site.redis.as_mut().expect("a ledger has a Redis in front");
    let (outcome, before, after) = thread::scope(|scope| {
        let plan = Plan { check: true, ..Plan::flat(connections, duration) };
        let load = scope.spawn(move || callers.remote().run(&plan));
        let before = memory_after(0.33)?;
        redis.kill();
        let down = memory_after(0.1);
        redis.restart();
        let after = down.and_then(|_| memory_after(0.5))?;
        anyhow::Ok((load.join().expect("a caller panicked")?, before, after))
    })?;
    // A server whose buffer outlasted the run has shown nothing.
    let metrics = server.ask("GET /metrics").body;
    let is_unnoticed = !metrics.contains(r#"idlease_recoveries_total{sequence="soak",cause="#);

    let case = format!("{protocol}, {connections} connections, a restart");
    outcome.failure.iter().for_each(|cause| eprintln!("{case}: {cause}"));
    report.figure(&format!("{case}, IDs"), outcome.ids as f64, None, display::count);
    report.count(&format!("{case}, restarts not noticed"), is_unnoticed.into(), 0);
    report.count(&format!("{case}, errors"), outcome.failed, 0);
    report.count(&format!("{case}, duplicates"), outcome.runs.duplicates(), 0);
    report.figure(&format!("{case}, memory before"), before, None, display::bytes);
    report.figure(&format!("{case}, memory after"), after, Some(1.1 * before), display::bytes);
    Ok(())
}
