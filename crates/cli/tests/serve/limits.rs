//! What one peer can cost.

use std::{thread, time::Instant};

use idlease_rig::{
    Redis,
    http::{Connection, PATIENCE},
    wait_until,
};

use crate::server::Site;

#[test]
fn counts_bodies_and_headers_have_limits() {
    let site = Site::sqlite();
    site.run("create orders");
    let server = site.serve("");
    server.next("orders", 100_001).problem(422, "invalid");
    assert_eq!(server.next("orders", 100_000).ids()[99_999], "100000");
    let lease = |count| server.ask(&format!("POST /v1/sequences/orders/segments?count={count}"));
    lease(100_000_001).problem(422, "invalid");
    assert_eq!(lease(100_000_000).json()["segments"][0]["last"], "100100000");

    let next = "POST /v1/sequences/orders/next";
    let padded = |length| server.ask_with(next, &[], &format!("{:length$}", "{}"));
    assert_eq!(padded(16_384).status, 200);
    padded(16_385).problem(413, "too_large");
    let header = |length| server.ask_with(next, &[&format!("Padding: {}", "x".repeat(length))], "");
    assert_eq!((header(30_000).status, header(70_000).status), (200, 431));
}

#[test]
fn a_slow_peer_is_dropped() {
    let site = Site::sqlite();
    site.run(&format!("create long --format {}{{seq}}", "x".repeat(200)));
    let server = site.serve("--peer-timeout 2");
    let [mut silent, mut no_headers, mut no_body, mut deaf] =
        [(); 4].map(|()| Connection::to(server.port));
    no_headers.write("GET /healthz HTTP/1.1\r\n");
    no_body.write("POST /v1/sequences HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
    deaf.send("POST /v1/sequences/long/next?count=100000", &[], "");

    assert!(silent.reply().is_none() && no_headers.reply().is_none());
    no_body.reply().unwrap().problem(408, "too_slow");
    server.await_metric("idlease_http_connections", |open| open == 1.0);
    assert!(deaf.reply().is_none());
}

#[test]
fn a_connection_over_the_limit_is_told_to_retry() {
    let site = Site::sqlite();
    let server = site.serve("--max-connections 2");
    let mut held = [(); 2].map(|()| Connection::to(server.port));
    let refusal = Connection::to(server.port).reply().unwrap();
    refusal.problem(503, "busy");
    assert_eq!(refusal.header("retry-after"), Some("1"));
    assert_eq!(held[1].ask("GET /healthz", &[], "").status, 200);
    drop(held);
    wait_until("there is room again", PATIENCE, || server.ask("GET /healthz").status == 200);
}

#[test]
fn unknown_names_cost_little_and_hide_no_new_sequence() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    let server = site.serve("");
    let commands = || redis.info("total_commands_processed").parse::<u64>().unwrap();
    let before = commands();
    server.next("ghost", 1).problem(404, "not_found");
    let (each, began) = (commands() - before, Instant::now());

    thread::scope(|scope| {
        for caller in 0..200 {
            let server = &server;
            scope.spawn(move || {
                for round in 0..3 {
                    server.next(&format!("ghost-{caller}-{round}"), 1).problem(404, "not_found");
                }
            });
        }
        site.run("create fresh");
        assert_eq!(server.next("fresh", 1).ids(), ["1"]);
    });
    // Ten look-ups and a listing a second, and as much again for `fresh` and the client's checks.
    let allowed = 22 * each * (began.elapsed().as_secs() + 2);
    assert!(commands() - before < allowed, "{} of {allowed}", commands() - before);
    server.await_metric(r#"idlease_ids_issued_total{sequence="fresh"}"#, |issued| issued == 1.0);
    assert!(!server.ask("GET /metrics").body.contains("ghost"));
}

#[test]
fn a_stalled_request_does_not_hold_up_a_shutdown_for_good() {
    let site = Site::sqlite();
    let mut server = site.serve("--peer-timeout 3600");
    let mut stalled = Connection::to(server.port);
    stalled
        .write("POST /v1/sequences HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    assert_eq!(stalled.reply().unwrap().status, 100);
    server.terminate();
    server.await_clean_exit();
    assert!(server.log().contains("still busy after 15s"));
}

#[test]
fn the_status_page_says_how_many_rows_it_leaves_out() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    let server = site.serve("");
    let mut connection = Connection::to(server.port);
    for index in 0..502 {
        let body = format!(r#"{{"name":"s{index}"}}"#);
        assert_eq!(connection.ask("POST /v1/sequences", &[], &body).status, 201);
    }
    wait_until("the page is cut", PATIENCE, || {
        let page = server.ask("GET /").body;
        page.contains(">2 more are not shown") && page.matches(">sound<").count() == 500
    });
}
