//! The ledger goes back, and Redis cannot make up for it: it has lost data too, or is not the one
//! that the leases went through.

use std::fs;

use idlease_rig::Redis;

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
