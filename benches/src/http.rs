//! `idlease serve`, called from a thread for each connection.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post, serve::ListenerExt};
use idlease_bench::{Contender, Plan, contender, display::plural};
use idlease_client::Definition;
use idlease_rig::{Server, http::Connection};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    Bench,
    command::{Program, kinds},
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
