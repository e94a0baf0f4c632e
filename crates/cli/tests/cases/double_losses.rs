//! The ledger goes back, and Redis cannot make up for it: it has lost data too, or is not the one
//! that the leases went through.

use std::fs;

use idlease_rig::{Postgres, Redis};

use crate::{
    NEEDS_FLOOR, assert_above, assert_says, for_each,
    site::{FILE, Site},
};

const CREATE: &str = "create invoice --format {partition}-{seq:3}";

#[test]
fn an_old_primary_does_not_resume_what_a_restore_has_stopped() {
    for_each(["created", "created again"], |history| {
        let (old, new) = (Redis::start(), Redis::start());
        let stale = Site::with_ledger(&old);
        let site = stale.with("IDLEASE_STORE", new.url());
        stale.ok("init");
        if history == "created again" {
            stale.ok("create orders");
        }
        let backup = site.read(FILE);
        stale.run("delete orders");
        stale.ok("create orders");
        stale.ok("next orders -n 3");
        site.ok("next orders -n 3");
        new.run(&["FLUSHALL"]);
        site.write(FILE, backup);
        site.ok("recover --restored");

        stale.refuses("next orders", NEEDS_FLOOR, "recover");
        site.ok("recover orders --above 6");
        assert_above(&stale.ok("next orders"), 6);
    });
}

#[test]
fn what_a_rebuilt_ledger_lacks_cannot_be_said_not_to_be_lost() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok(CREATE);
    site.ok("next invoice --partition quiet");
    redis.run(&["FLUSHALL"]);
    site.ok("next invoice --partition busy");
    fs::remove_file(site.path(FILE)).unwrap();
    site.ok("init");
    assert_says(&site.text("recover --nothing-lost"), "invoice: needs a floor");
    site.refuses("next invoice --partition quiet", NEEDS_FLOOR, "recover");
}

#[test]
fn a_ledger_from_before_a_loss_is_noticed_whatever_is_asked_first() {
    let firsts = ["next invoice --partition quiet", "next orders", "next refunds --create"];
    for_each(firsts, |first| {
        let redis = Redis::start();
        let site = Site::with_ledger(&redis);
        site.ok(CREATE);
        site.ok("create orders");
        let backup = site.read(FILE);
        site.ok(first);
        redis.run(&["FLUSHALL"]);
        site.ok("next invoice --partition busy");
        site.write(FILE, backup);
        site.refuses(first, NEEDS_FLOOR, "recover");
    });
}

#[test]
fn so_is_one_from_before_a_restart_from_a_snapshot() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok(CREATE);
    site.ok("create orders");
    let (backup, snapshot) = (site.read(FILE), redis.backup());
    site.ok("next orders");
    redis.restart_from(&snapshot);
    site.ok("next invoice --partition busy");
    site.write(FILE, backup);
    site.refuses("next orders", NEEDS_FLOOR, "recover");
    site.ok("recover orders --above 1");
    assert_above(&site.ok("next orders"), 1);
}

#[test]
fn a_ledger_from_after_the_last_loss_is_raised_from_redis() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create orders");
    redis.run(&["FLUSHALL"]);
    site.ok("next orders");
    let backup = site.read(FILE);
    site.ok("next orders -n 5");
    site.write(FILE, backup);
    assert_eq!(site.ok("next orders"), ["7"]);
    assert_eq!(site.ok("next refunds --create"), ["1"]);
}

#[test]
fn a_restore_replaces_a_lost_ledger_that_redis_still_names() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create orders");
    site.ok("next orders -n 5");
    fs::remove_file(site.path(FILE)).unwrap();
    assert_says(&site.text("recover --restored"), "orders: needs a floor");
    site.ok("recover orders --above 5");
    assert_above(&site.ok("next orders"), 5);
}

#[test]
fn a_server_that_has_lost_its_ledger_drops_what_it_cannot_report() {
    let (redis, old) = (Redis::start(), Postgres::start());
    let site = Site::on(redis.url()).with("IDLEASE_LEDGER", old.url());
    site.ok("create orders");
    let server = site.serve();
    assert_eq!(server.next("orders", "count=3").ids(), ["1", "2", "3"]);
    old.freeze();
    redis.run(&["FLUSHALL"]);

    let site = site.and_ledger();
    site.ok("recover --restored");
    site.ok("recover orders --above 3 --start 1");
    site.ok("next orders -n 20");
    old.thaw();
    assert_ne!(server.next("orders", "count=3").status, 200);
}

#[test]
fn a_floor_that_shows_a_loss_keeps_the_other_partitions_stopped() {
    for_each(["{partition}-{seq:3}", "{partition}-{yyyy}-{seq:3} --timezone UTC"], |format| {
        let mut redis = Redis::start();
        let site = Site::on(redis.url());
        site.ok(&format!("create invoice --format {format}"));
        let snapshot = redis.backup();
        let used = site.text("next invoice --partition a");
        site.ok("next invoice --partition b");
        redis.restart_from(&snapshot);
        site.ok(&format!("recover invoice --above {used} --partition a"));
        let whole = redis.backup();
        redis.restart_from(&whole);
        site.ok("recover --nothing-lost");
        site.refuses("next invoice --partition b", NEEDS_FLOOR, "recover");
    });
}

#[test]
fn a_widening_that_is_repeated_after_a_restore_holds_where_serials_need_it() {
    let site = Site::sqlite();
    site.ok("create invoice --format {yyyy}-{seq:2} --timezone UTC");
    let year = site.text("next invoice")[..4].to_owned();
    site.ok("recover --restored");
    site.ok("alter invoice --width 3");
    site.write("in-use.txt", format!("{year}-120"));
    site.ok("recover invoice --from in-use.txt");
    assert!(site.text("next invoice") > format!("{year}-120"));
}
