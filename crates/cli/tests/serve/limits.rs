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

#[test]
fn peers_that_never_read_their_replies_hold_a_bounded_amount() {
    let site = Site::sqlite();
    site.run(&format!("create long --format {}{{seq}}", "x".repeat(200)));
    site.run("create orders");
    let server = site.serve("");
    let mut deaf = [(); 100].map(|()| Connection::to(server.port));
    for each in &mut deaf {
        each.send("POST /v1/sequences/long/next?count=100000", &[], "");
    }
    deaf.iter_mut().for_each(Connection::await_reply);
    assert!(server.peak_memory() < 400, "{} MB", server.peak_memory());

    server.next("long", 100_000).problem(503, "busy");
    assert_eq!(server.next("orders", 2).ids(), ["1", "2"]);
    drop(deaf);
    let mut reply = None;
    wait_until("there is room again", PATIENCE, || {
        reply.insert(server.next("long", 100_000)).status == 200
    });
    assert!(reply.unwrap().ids()[0].ends_with("x500001"), "a refusal takes nothing");
}

#[test]
fn a_hangup_reads_the_tokens_again_unless_they_are_bad() {
    let site = Site::sqlite();
    site.run("create orders");
    site.write("tokens", "old take orders # the shop\n\"kept\" take orders\n");
    let server = site.serve("--tokens tokens");
    let status = |token: &str| {
        let login = format!("Authorization: Bearer {token}");
        server.ask_with("POST /v1/sequences/orders/next", &[&login], "").status
    };
    let [mut old, mut kept] = ["old", "kept"].map(|token| {
        let url = format!("redis://:{token}@127.0.0.1:{}", server.resp_port);
        redis::Client::open(url).unwrap().get_connection().unwrap()
    });
    assert_eq!(["old", "kept", "new"].map(status), [200, 200, 401]);

    site.write("tokens", "new take orders\n'kept' take orders\n");
    server.hang_up();
    wait_until("the new token works", PATIENCE, || status("new") == 200);
    assert_eq!(["old", "kept"].map(status), [401, 200]);
    let take = redis::cmd("INCR").arg("orders").clone();
    assert!(take.exec(&mut old).is_err() && take.exec(&mut kept).is_ok());

    site.write("tokens", "new orders\n");
    server.hang_up();
    wait_until("it warns", PATIENCE, || server.log().contains("keeping the tokens"));
    assert_eq!(["old", "new"].map(status), [401, 200]);

    site.write("tokens", "# all revoked\n");
    server.hang_up();
    wait_until("the last token is revoked", PATIENCE, || status("new") == 401);
    assert_eq!(server.next("orders", 1).status, 401, "the server is not open to all");
    assert!(server.log().contains("read the tokens again"));
}
