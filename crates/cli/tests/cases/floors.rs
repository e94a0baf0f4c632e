//! A floor binds, and answers only for the counters that it speaks of.

use idlease_client::{Definition, Error, Recovery};
use idlease_rig::Redis;
use pollster::block_on;

use crate::{
    INVALID, NEEDS_FLOOR, NOT_FOUND, assert_above, assert_says, for_each, serial, side_by_side,
    site::Site,
};

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) {
    match outcome {
        Err(Error::Invalid(reason)) => assert_says(&reason, words),
        other => panic!("it was not refused: {other:?}"),
    }
}

#[test]
fn a_running_server_hands_out_nothing_beneath_a_floor_once_it_is_given() {
    let by_command = ["Redis", "Redis with a ledger", "SQLite"].map(|store| (store, "command"));
    let others = [("SQLite", "HTTP"), ("Redis with a ledger", "library")];
    for_each(by_command.into_iter().chain(others), |(store, way)| {
        let redis = Redis::start();
        let site = match store {
            "Redis" => Site::on(redis.url()),
            "SQLite" => Site::sqlite(),
            _ => Site::with_ledger(&redis),
        };
        site.ok("create orders");
        let servers = [site.serve(), site.serve()];
        servers.iter().for_each(|server| drop(server.next("orders", "").ids()));
        match way {
            "command" => drop(site.ok("recover orders --above 5000")),
            "HTTP" => assert_eq!(servers[0].recover("orders", r#"{"above":"5000"}"#).status, 200),
            _ => {
                let client = site.client();
                let orders = block_on(client.sequence("orders")).unwrap();
                orders.next_blocking().unwrap();
                block_on(client.recover(Definition::new("orders"), None, 5000)).unwrap();
                assert_above(&[orders.next_blocking().unwrap().to_string()], 5000);
            }
        }
        for server in &servers {
            assert_above(&server.next("orders", "count=3").ids(), 5000);
        }
    });
}

#[test]
fn a_floor_binds_a_server_that_has_the_same_ledger_behind_another_redis() {
    let (first, second) = (Redis::start(), Redis::start());
    let site = Site::with_ledger(&first);
    site.ok("create orders");
    let server = site.with("IDLEASE_STORE", second.url()).serve();
    server.next("orders", "").ids();
    site.ok("recover orders --above 5000");
    assert_above(&server.next("orders", "count=3").ids(), 5000);
}

#[test]
fn last_years_number_is_no_floor_where_the_format_does_not_sort_by_date() {
    let mut redis = Redis::start();
    let site = Site::on(redis.url());
    site.ok("create invoice --format {seq:5}/{yyyy} --timezone UTC");
    let backup = redis.backup();
    let printed = site.ok("next invoice -n 12");
    redis.restart_from(&backup);
    let largest = format!("04711/{}", serial(&printed[0]) - 1);
    let attempt = site.run(&format!("recover invoice --above {largest}"));
    site.refuses("next invoice", NEEDS_FLOOR, "recover");
    attempt.refused(INVALID, "does not sort by date");

    site.write("used", format!("{largest}\n{}", printed.join("\n")));
    site.ok("recover invoice --from used");
    let next = site.text("next invoice");
    assert!(!printed.contains(&next) && next < largest, "{next}");
}

#[test]
fn a_lost_record_is_not_made_again_without_its_definition() {
    let lose = |redis: &Redis| {
        let site = Site::on(redis.url());
        site.ok("create orders --stride 2 --offset 1");
        assert_eq!(site.ok("next orders -n 100")[99], "199");
        redis.run(&["FLUSHALL"]);
        site
    };
    for_each(["command", "HTTP", "library", "with the definition"], |way| {
        let redis = Redis::start();
        let site = lose(&redis);
        match way {
            "command" => drop(site.refuses("recover orders --above 199", INVALID, "options")),
            "HTTP" => {
                site.serve().recover("orders", r#"{"above":"199"}"#).problem(404, "not_found");
            }
            "library" => {
                let outcome = block_on(site.client().recover(Definition::new("orders"), None, 199));
                assert_invalid(outcome, "definition is unknown");
            }
            _ => {
                site.ok("recover orders --above 199 --stride 2 --offset 1");
                let ids = site.ok("next orders -n 4");
                assert!(ids.iter().all(|id| serial(id) % 2 == 1), "{ids:?}");
                return assert_above(&ids, 199);
            }
        }
        site.refuses("next orders", NOT_FOUND, "no sequence");
    });
}

#[test]
fn the_library_does_not_make_a_lost_pool_again() {
    let redis = Redis::start();
    let site = Site::on(redis.url());
    site.write("codes", "A\nB\nC\n");
    site.ok("pool load gifts codes --new");
    site.ok("pool draw gifts");
    redis.run(&["FLUSHALL"]);
    let (client, bare) = (site.client(), Definition::new("pool:gifts"));
    for definition in [bare.clone(), bare.start(1)] {
        assert_invalid(block_on(client.recover(definition, None, 1)), "pool load gifts");
    }
    site.ok("pool load gifts codes --above 1");
    assert_eq!(site.ok("pool draw gifts"), ["B"]);
}

#[test]
fn raw_segments_need_a_store_that_does_not_forget() {
    const TINYID: &str = "GET /tinyid/id/nextSegmentId?bizType=orders";
    let alone = || {
        let redis = Redis::start();
        let site = Site::on(redis.url());
        site.ok("create orders");
        let server = site.serve();
        let reply = server.ask(TINYID, "").json();
        assert!(reply["data"].is_null(), "a segment was leased: {reply}");
        let reply = server.ask("POST /v1/sequences/orders/segments?count=10", "");
        assert_says(&reply.problem(409, "conflict"), "has no ledger");
        assert_eq!(server.next("orders", "").ids(), ["1"]);
    };
    let with_a_ledger = || {
        let mut redis = Redis::start();
        let site = Site::with_ledger(&redis);
        site.ok("create orders");
        let held = site.serve().ask(TINYID, "").json()["data"]["maxId"].as_i64().unwrap();
        redis.restart_empty();
        assert_above(&site.serve().next("orders", "").ids(), held);
    };
    side_by_side(&[&alone, &with_a_ledger]);
}

#[test]
fn one_floor_moves_every_partition_only_when_told_to() {
    for_each(["command", "HTTP", "library"], |way| {
        let site = Site::sqlite();
        site.ok("create tickets --partitioned");
        site.ok("next tickets --partition a -n 3");
        let (server, client) = (site.serve(), site.client());
        let recovery = || Recovery::above(Definition::new("tickets"), 900);
        let hint = "--all-partitions";
        match way {
            "command" => drop(site.refuses("recover tickets --above 900", INVALID, hint)),
            "HTTP" => drop(server.recover("tickets", r#"{"above":"900"}"#).problem(422, "invalid")),
            _ => assert_invalid(block_on(client.recover_with(recovery())), hint),
        }
        assert_eq!(site.ok("next tickets --partition a"), ["4"]);
        assert_eq!(site.ok("next tickets --partition b"), ["1"]);

        match way {
            "command" => drop(site.ok("recover tickets --above 900 --all-partitions")),
            "HTTP" => {
                let body = r#"{"above":"900","all_partitions":true}"#;
                assert_eq!(server.recover("tickets", body).status, 200);
            }
            _ => drop(block_on(client.recover_with(recovery().all_partitions())).unwrap()),
        }
        for partition in ["a", "b", "new"] {
            assert_above(&site.ok(&format!("next tickets --partition {partition}")), 900);
        }
    });
}
