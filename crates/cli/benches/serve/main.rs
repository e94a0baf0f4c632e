//! Puts `idlease serve` under `wrk`, and fails if it misses a target.
//!
//! `cargo bench -p idlease --bench serve [-- ROUND_SECONDS SOAK_SECONDS]`

#[allow(dead_code)]
#[path = "../../tests/serve/server.rs"]
mod server;

use std::{
    fs,
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

use axum::{Router, routing::post, serve::ListenerExt};
use idlease_rig::Redis;
use server::{Server, Site, output};

const ROUNDS: usize = 5;
const CONNECTIONS: u32 = 64;
const SOAK_CONNECTIONS: u32 = 1000;
const PATH: &str = "/v1/sequences/orders/next";

fn main() -> ExitCode {
    let seconds: Vec<u64> = std::env::args().flat_map(|argument| argument.parse()).collect();
    rlimit::increase_nofile_limit(4096).unwrap();
    let mut redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    site.run("create orders");
    let is_fast = speed(&site.serve(""), *seconds.first().unwrap_or(&4));
    let is_steady = soak(&site, &mut redis, *seconds.get(1).unwrap_or(&60));
    if is_fast && is_steady { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The three loads take turns, so that a busy spell of the machine meets them all.
fn speed(server: &Server, seconds: u64) -> bool {
    let loads = [
        ("empty axum handler", empty_handler(), std::process::id(), ""),
        ("1 ID a request", server.port, server.child.id(), ""),
        ("1,000 IDs a request", server.port, server.child.id(), "?count=1000"),
    ];
    let (mut runs, mut errors) = ([const { Vec::new() }; 3], 0);
    for _ in 0..ROUNDS {
        for (&(_, port, pid, query), runs) in loads.iter().zip(&mut runs) {
            let before = processor_seconds(pid);
            let run = wrk(port, query, CONNECTIONS, seconds, &[]);
            errors += run.errors;
            runs.push((run.rate, (processor_seconds(pid) - before) / run.requests as f64 * 1e6));
        }
    }
    println!("{CONNECTIONS} connections, the median of {ROUNDS} rounds of {seconds} s");
    let [empty, single, batch] = [0, 1, 2].map(|load| {
        runs[load].sort_by(|a, b| a.0.total_cmp(&b.0));
        let (name, (rate, cost)) = (loads[load].0, runs[load][ROUNDS / 2]);
        println!("  {name:20} {rate:8.0} requests/s, {cost:5.1} µs of the server's CPU each");
        rate
    });
    let (of_empty, of_single) = (single / empty, batch * 1000.0 / single);
    verdict(of_empty >= 0.9, format!("one ID: {of_empty:.2}× the empty handler; 0.9× wanted"))
        & verdict(of_single >= 200.0, format!("batches: {of_single:.0}× the IDs; 200× wanted"))
        & verdict(errors == 0, format!("{errors} errors"))
}

/// Redis is killed a third of the way in, and stays down for a tenth of the run.
fn soak(site: &Site, redis: &mut Redis, seconds: u64) -> bool {
    let server = site.serve("");
    let replies = site.dir.path().join("replies");
    let pause = |share| thread::sleep(Duration::from_secs(seconds).mul_f64(share));
    let (run, early, late) = thread::scope(|scope| {
        let keep = ["--header", "Accept: text/plain", "--", replies.to_str().unwrap()];
        let load = scope.spawn(move || wrk(server.port, "", SOAK_CONNECTIONS, seconds, &keep));
        pause(0.33);
        let early = resident_kib(&server);
        redis.kill();
        pause(0.1);
        redis.restart();
        server.await_metric("idlease_http_connections", |open| open > SOAK_CONNECTIONS.into());
        pause(0.5);
        let late = resident_kib(&server);
        (load.join().unwrap(), early, late)
    });
    let recoveries = r#"idlease_recoveries_total{sequence="orders",cause="#;
    let has_recovered = server.ask("GET /metrics").body.contains(recoveries);
    let text = fs::read_to_string(replies).unwrap();
    let mut ids: Vec<i64> = text.lines().flat_map(str::parse).collect();
    ids.sort_unstable();
    let twice = ids.windows(2).filter(|pair| pair[0] == pair[1]).count();

    println!("{SOAK_CONNECTIONS} connections for {seconds} s: {:.0} requests/s", run.rate);
    verdict(has_recovered, "the server resumed from the ledger after Redis restarted".to_owned())
        & verdict(run.errors == 0, format!("{} errors", run.errors))
        & verdict(
            twice == 0 && ids.len() as u64 == run.requests,
            format!("{twice} duplicates among the {} IDs of {} replies", ids.len(), run.requests),
        )
        & verdict(
            late <= early * 11 / 10,
            format!("{early} KiB before the restart, {late} KiB at the end"),
        )
}

struct Run {
    requests: u64,
    rate: f64,
    errors: u64,
}

fn wrk(port: u16, query: &str, connections: u32, seconds: u64, more: &[&str]) -> Run {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/serve/wrk.lua");
    let mut wrk = Command::new("wrk");
    wrk.args(["--threads=1", "--timeout=15", "--script", script]);
    wrk.arg(format!("--connections={connections}")).arg(format!("--duration={seconds}"));
    let printed = output(wrk.arg(format!("http://127.0.0.1:{port}{PATH}{query}")).args(more));
    let totals: Vec<u64> =
        printed.lines().last().unwrap().split(' ').flat_map(str::parse).collect();
    let [requests, micros, errors] = totals[..] else { panic!("wrk printed {printed}") };
    Run { requests, rate: requests as f64 / micros as f64 * 1e6, errors }
}

/// Starts axum as its own examples do, with the same route and nothing in its handler.
fn empty_handler() -> u16 {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    let router = Router::new().route("/v1/sequences/{name}/next", post(async || ()));
    thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
    port
}

fn processor_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn resident_kib(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

fn verdict(is_met: bool, finding: String) -> bool {
    println!("  {} {finding}", if is_met { "met:   " } else { "MISSED:" });
    is_met
}
