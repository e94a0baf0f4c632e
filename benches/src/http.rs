//! `idlease serve`, called from a thread for each connection.

use std::{sync::Arc, thread};

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post, serve::ListenerExt};
use idlease_bench::{
    Contender, Plan, contender,
    display::{self, plural},
    interrupt,
};
use idlease_client::Definition;
use idlease_rig::{Server, http::Connection};
use procfs::{WithCurrentSystemInfo, process::Process};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    Bench, Options,
    command::{Program, kinds},
    report::Report,
    site::{Site, Store},
};

/// One connection to a port on loopback, which is opened by its first request.
pub struct Caller {
    port: u16,
    connection: Option<Connection>,
}

impl Caller {
    pub fn to(port: u16) -> Caller {
        Caller { port, connection: None }
    }

    /// Sends a request such as `GET /healthz`, and returns the body of a successful reply.
    pub fn ask(&mut self, request: &str, headers: &[&str]) -> Result<String> {
        let connection = self.connection.get_or_insert_with(|| Connection::to(self.port));
        connection.send(request, headers, "");
        let reply = connection.reply().context("the server closed the connection")?;
        ensure!(reply.status == 200, "{}", reply.body);
        Ok(reply.body)
    }
}

/// Callers that repeat `next` on a sequence, and do not look into the replies.
pub fn callers(port: u16, name: &str, query: &str) -> Contender {
    let request: Arc<str> = format!("POST /v1/sequences/{name}/next{query}").into();
    let callers = contender!(
        (Caller, Arc<str>) = (Caller::to(port), request.clone()),
        |(caller, request)| caller.ask(request, &[]).map(|body| body.len() as i64)
    );
    callers.remote()
}

pub fn speed(&Bench { options, report, site }: &Bench) -> Result<()> {
    let server = Server::start(Program::find(options, &site.store.place)?.with("serve"));
    // Each trial opens its connections anew, so it is longer than others.
    let plan = |connections| Plan::flat(connections, 5 * options.duration);

    // axum as its own examples start it, with the same route and nothing in its handler.
    let runtime = Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let empty = ("an empty axum handler", &callers(listener.local_addr()?.port(), "ids", ""));
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).expect("set TCP_NODELAY"));
    let router = Router::new().route("/v1/sequences/{name}/next", post(async || ()));
    runtime.spawn(axum::serve(listener, router).into_future());

    for (kind, definition, partition) in kinds() {
        let query = partition.map(|name| format!("?partition={name}")).unwrap_or_default();
        let ours = callers(server.port, &site.store.create(definition)?, &query);
        for connections in [1, 64] {
            let measure = format!("HTTP, {kind}, {}", plural(connections, "connection"));
            let least = (kind == "plain" && connections == 64).then_some(0.9);
            report.race(&measure, least, &plan(connections), &ours, empty)?;
        }
    }

    let name = site.store.create(Definition::new("batches"))?;
    let batches = callers(server.port, &name, "?count=1000").of_size(1000);
    let single = ("one ID a request", &callers(server.port, &name, ""));
    let measure = "HTTP, IDs in batches of 1000, 64 connections";
    report.race(measure, Some(200.0), &plan(64), &batches, single)
}

/// Many connections, while Redis is killed a third of the way in and stays down for a tenth of
/// the run. It always has a ledger, without which leasing would not resume.
pub fn soak(options: &Options, report: &Report) -> Result<()> {
    let (connections, duration) = (options.size(1000), options.seconds(60));
    // Each caller has a socket, and a runtime that needs a few more files.
    rlimit::increase_nofile_limit(8192)?;
    let mut site = Site::start(Store::Ledger)?;
    let server = Server::start(Program::find(options, &site.store.place)?.with("serve"));
    pollster::block_on(site.store.client.create_new(Definition::new("soak")))?;
    let port = server.port;
    let callers = contender!(Caller = Caller::to(port), |caller| {
        let reply = caller.ask("POST /v1/sequences/soak/next", &["Accept: text/plain"]);
        reply.and_then(|id| Ok(id.trim().parse()?))
    });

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

    let case = format!("{connections} connections through a restart");
    outcome.failure.iter().for_each(|cause| eprintln!("{case}: {cause}"));
    report.figure(&format!("{case}, IDs"), outcome.ids as f64, None, display::count);
    report.count(&format!("{case}, restarts not noticed"), is_unnoticed.into(), 0);
    report.count(&format!("{case}, errors"), outcome.failed, 0);
    report.count(&format!("{case}, duplicates"), outcome.runs.duplicates(), 0);
    report.figure(&format!("{case}, memory before"), before, None, display::bytes);
    report.figure(&format!("{case}, memory after"), after, Some(1.1 * before), display::bytes);
    Ok(())
}
