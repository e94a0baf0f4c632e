//! Outages, shutdown, and servers that share a store.

use std::{collections::HashSet, net::TcpStream, thread};

use idlease_rig::{
    Redis,
    http::{Connection, PATIENCE},
    wait_until,
};

use crate::server::Site;

#[test]
fn sigterm_answers_what_is_in_flight_and_gives_the_tail_back() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    site.run("create orders");
    let mut server = site.serve("");
    let [mut idle, mut busy] = [(); 2].map(|()| Connection::to(server.port));
    assert_eq!(idle.ask("POST /v1/sequences/orders/next", &[], "").ids(), ["1"]);
    busy.write("POST /v1/sequences/orders/next HTTP/1.1\r\n");
    busy.write("Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    assert_eq!(busy.reply().unwrap().status, 100);

    server.terminate();
    assert!(idle.reply().is_none());
    assert!(TcpStream::connect(("127.0.0.1", server.port)).is_err());
    busy.write("{}");
    assert_eq!(busy.reply().unwrap().ids(), ["2"]);
    server.await_clean_exit();
    assert_eq!(site.run("next orders"), "3");
}

#[test]
fn it_is_ready_while_its_buffer_lasts() {
    let mut redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    site.run("create orders");
    let server = site.serve("");
    assert_eq!(server.ask("GET /readyz").status, 200);
    server.next("orders", 1).ids();
    redis.kill();
    wait_until("the outage is logged", PATIENCE, || server.log().contains("unavailable"));
    assert_eq!(server.ask("GET /readyz").status, 200);
    wait_until("the page shows it", PATIENCE, || {
        server.ask("GET /").body.contains("serving from its buffer")
    });

    let mut replies = std::iter::repeat_with(|| server.next("orders", 1));
    let refusal = replies.find(|reply| reply.status != 200).unwrap();
    refusal.problem(503, "unavailable");
    assert_eq!(refusal.header("retry-after"), Some("1"));
    server.ask("GET /readyz").problem(503, "unavailable");
    assert_eq!(server.ask("GET /healthz").status, 200);

    redis.restart();
    wait_until("it is ready again", PATIENCE, || server.ask("GET /readyz").status == 200);
    server.next("orders", 1).ids();
}

#[test]
fn a_sequence_that_needs_a_floor_is_recovered_over_http() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    site.run("create orders");
    let server = site.serve("");
    server.next("orders", 1).ids();
    redis.run(&["FLUSHALL"]);
    let refusal = server.next("orders", 10_000);
    assert!(refusal.problem(503, "needs_floor").contains("recover"));
    assert_eq!(refusal.header("retry-after"), None);
    assert!(server.ask("GET /").body.contains(r#"<span class="bad">needs a floor"#));

    let recovered =
        server.ask_with("POST /v1/sequences/orders/recover", &[], r#"{"above":"5000000"}"#);
    assert!(recovered.status == 200 && recovered.json()["needs_floor"].is_null(), "{recovered:?}");
    assert!(server.next("orders", 10_000).ids()[9999].parse::<i64>().unwrap() > 5_000_000);
}

#[test]
fn servers_share_a_store_through_its_restart() {
    let mut redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    site.run("create orders");
    let servers = [site.serve(""), site.serve(""), site.serve("")];
    let mut ids: HashSet<_> =
        servers.iter().flat_map(|each| each.next("orders", 1).ids()).collect();
    for count in [1, 10, 1000] {
        thread::scope(|scope| {
            let callers = servers.iter().cycle().take(6).map(|server| {
                scope.spawn(move || {
                    (0..20).flat_map(|_| server.next("orders", count).ids()).collect()
                })
            });
            let callers: Vec<thread::ScopedJoinHandle<Vec<_>>> = callers.collect();
            redis.restart();
            ids.extend(callers.into_iter().flat_map(|caller| caller.join().unwrap()));
        });
    }
    assert_eq!(ids.len(), 3 + 6 * 20 * 1011);
}
