//! `/readyz`, `doctor` and errors say what is wrong, and whose fault it is.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    time::Duration,
};

use idlease_client::{Client, Definition, Error};
use idlease_rig::{Postgres, Redis, http::PATIENCE, wait_until};
use pollster::block_on;

use crate::{
    EXHAUSTED, NEEDS_FLOOR, SETUP, UNAVAILABLE, UNREADABLE, assert_says,
    site::{FILE, Site},
};

#[track_caller]
fn doctor_fails(site: &Site, code: i32, words: &str) {
    let ended = site.run("doctor");
    assert_eq!(ended.code, Some(code), "{}", ended.stderr);
    assert_says(&ended.stderr, words);
    assert!(!ended.printed.concat().contains("Nothing to improve"));
}

#[test]
fn the_wrong_ledger_fails_both_probes() {
    let (redis, other_redis) = (Redis::start(), Redis::start());
    let (site, other) = (Site::with_ledger(&redis), Site::with_ledger(&other_redis));
    site.ok("create orders");
    other.ok("create invoices");
    assert_says(&site.text("doctor"), "Nothing to improve");
    site.serve().await_readiness(200, "ready");

    let wrong = site.with("IDLEASE_LEDGER", other.file_url());
    doctor_fails(&wrong, SETUP, "different ledger");
    let server = wrong.serve();
    server.ask("GET /readyz", "").problem(503, "unavailable");
    server.next("orders", "").problem(500, "setup");
    let without = Site::on(redis.url());
    doctor_fails(&without, SETUP, "has a ledger");
    without.serve().ask("GET /readyz", "").problem(503, "unavailable");
}

#[test]
fn a_full_redis_is_not_ready() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create orders");
    redis.set("maxmemory", "1");
    doctor_fails(&site, UNAVAILABLE, "maxmemory");
    let server = site.serve();
    assert_says(&server.ask("GET /readyz", "").problem(503, "unavailable"), "the store");
    redis.set("maxmemory", "0");
    server.await_readiness(200, "ready");
    assert_eq!(server.next("orders", "").ids(), ["1"]);
}

#[test]
fn one_sequence_that_works_is_enough_for_a_server_but_not_for_the_doctor() {
    let mut redis = Redis::start();
    let site = Site::on(redis.url());
    site.ok("create orders");
    site.ok("create tickets --partitioned");
    site.ok("next tickets --partition acme");
    redis.run(&["SAVE"]);
    redis.restart();
    let server = site.serve();
    assert_says(&server.ask("GET /readyz", "").problem(503, "unavailable"), "floor");
    doctor_fails(&site, NEEDS_FLOOR, "\"orders\" needs a floor");

    site.ok("recover tickets --above 1 --partition acme");
    server.await_readiness(200, "ready");
    server.next("tickets", "partition=acme").ids();
    doctor_fails(&site, NEEDS_FLOOR, "\"tickets\" needs a floor");
    site.ok("recover --nothing-lost");
    site.ok("doctor");
}

#[test]
fn the_doctor_tells_of_a_sequence_that_is_used_up() {
    let site = Site::sqlite();
    site.ok("create small --max 2");
    site.ok("next small -n 2");
    doctor_fails(&site, EXHAUSTED, "\"small\" is exhausted");
    let report: serde_json::Value =
        serde_json::from_str(&site.run("doctor --json").printed.concat()).unwrap();
    assert_eq!(report["problems"][0]["code"], "exhausted");
}

#[test]
fn a_ledger_that_is_away_is_named() {
    let (redis, mut ledger) = (Redis::start(), Postgres::start());
    let site = Site::on(redis.url()).with("IDLEASE_LEDGER", ledger.url());
    site.ok("create orders");
    let address = format!("127.0.0.1:{}/postgres is unavailable", ledger.port());
    let client = Client::builder(redis.url()).ledger(ledger.url());
    let client = client.deadline(Duration::from_secs(2)).connect_blocking().unwrap();
    assert!(client.is_ready());

    ledger.freeze();
    assert_says(&block_on(client.sequence("orders")).unwrap_err().to_string(), &address);
    wait_until("it is not ready", PATIENCE, || !client.is_ready());
    assert_says(&block_on(client.check_ready()).unwrap_err().to_string(), &address);

    ledger.kill();
    doctor_fails(&site, UNAVAILABLE, &address);
    let server = site.serve();
    assert_says(&server.ask("GET /readyz", "").problem(503, "unavailable"), "the ledger");
    ledger.restart();
    server.await_readiness(200, "ready");
    wait_until("it is ready again", PATIENCE, || client.is_ready());
}

#[test]
fn a_server_is_ready_without_its_ledger_while_a_grant_lasts() {
    let (redis, mut ledger) = (Redis::start(), Postgres::start());
    let site = Site::on(redis.url()).with("IDLEASE_LEDGER", ledger.url());
    site.ok("create versions --strict");
    let busy = site.serve();
    wait_until("the counter has room", PATIENCE, || {
        busy.next("versions", "count=100").ids();
        busy.metric("idlease_ceiling_headroom_ids", "versions") > Some(1000.0)
    });
    ledger.kill();
    let fresh = site.serve();
    assert_eq!(fresh.ask("GET /readyz", "").status, 200);
    fresh.next("versions", "").ids();
}

#[test]
fn a_slow_hook_is_named() {
    let redis = Redis::start();
    let client = Client::builder(redis.url()).deadline(Duration::from_secs(1));
    let client = client.floor("orders", |_| std::future::pending::<Result<i64, Error>>());
    let client = client.connect_blocking().unwrap();
    block_on(client.ensure(Definition::new("orders"))).unwrap();
    wait_until("the hook is blamed", PATIENCE, || {
        let error = block_on(client.sequence("orders")).unwrap_err();
        error.to_string().starts_with("the floor hook of sequence \"orders\" is unavailable")
    });
}

#[test]
fn a_partitioned_handle_and_its_client_are_ready_until_they_close() {
    let site = Site::sqlite();
    site.ok("create tickets --partitioned");
    let client = site.client();
    let tickets = block_on(client.sequence("tickets")).unwrap();
    assert!(tickets.is_ready() && client.is_ready());
    assert_eq!(tickets.next_for_blocking("acme"), Ok(1));
    assert!(tickets.is_ready());
    block_on(client.close());
    assert!(!tickets.is_ready() && !client.is_ready());
}

#[test]
fn a_damaged_file_is_not_worth_another_try() {
    let site = Site::sqlite();
    site.ok("create orders");
    let mut bytes = site.read(FILE);
    bytes[4096..].fill(0x55);
    site.write(FILE, bytes);
    site.refuses("next orders", UNREADABLE, "is damaged");
    site.write(FILE, "not a database, but long enough to look for a header in".repeat(9));
    site.refuses("next orders", SETUP, "not a database");
}

#[test]
fn a_folder_that_is_read_only_is_not_worth_another_try() {
    const NOBODY: u32 = 65_534;
    let site = Site::sqlite();
    site.ok("create orders");
    // Another user may not be able to reach the build's folder.
    fs::copy(site.command("").get_program(), site.path("idlease")).unwrap();
    let set_mode = |file, mode| fs::set_permissions(site.path(file), Permissions::from_mode(mode));
    set_mode(FILE, 0o666).and(set_mode("", 0o555)).unwrap();
    for line in ["next orders", "doctor"] {
        let mut command = std::process::Command::new(site.path("idlease"));
        command.env_clear().env("IDLEASE_STORE", site.file_url()).args(line.split(' '));
        if fs::metadata(site.path("")).unwrap().uid() == 0 {
            command.uid(NOBODY);
        }
        // A child that another test forked during the copy keeps it busy for a moment.
        let mut output = None;
        wait_until("it runs", PATIENCE, || output.insert(command.output()).is_ok());
        let output = output.unwrap().unwrap();
        assert_eq!(output.status.code(), Some(SETUP), "{output:?}");
        assert_says(&String::from_utf8_lossy(&output.stderr), "and its folder");
    }
    set_mode("", 0o755).unwrap();
}
