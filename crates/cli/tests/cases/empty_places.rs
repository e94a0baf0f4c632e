//! An empty place proves nothing.

use std::fs;

use idlease_rig::{Postgres, Redis, http::PATIENCE, wait_until};

use crate::{
    CONFLICT, NEEDS_FLOOR, NOT_FOUND, SETUP, assert_above, assert_says, for_each, side_by_side,
    site::{FILE, Running, Site},
};

/// Asserts that no command which merely connects takes this place for a store.
#[track_caller]
fn assert_no_store(site: &Site) {
    site.write("codes", "A\nB\n");
    let before = site.files();
    for line in ["next orders --create -n 2", "serve", "pool load gifts codes", "list"] {
        let complaint = site.refuses(line, SETUP, "there is no such");
        assert_says(&complaint, " init`");
        assert_says(&complaint, "If it is not");
    }
    assert_eq!(site.files(), before);
}

fn with_orders(site: Site) -> Site {
    site.ok("create orders");
    site.ok("next orders -n 100");
    site
}

#[test]
fn a_store_or_ledger_that_is_not_there_is_refused_and_not_made() {
    let second_folder = || {
        let mut redis = Redis::start();
        let in_a_folder = |url| Site::on(url).with("IDLEASE_LEDGER", "sqlite:ledger.db");
        let first = with_orders(in_a_folder(redis.url()));
        redis.restart_empty();
        assert_no_store(&in_a_folder(redis.url()));
        assert_no_store(&Site::on("sqlite:ledger.db"));
        assert_above(&first.ok("next orders --create"), 100);
    };
    let new_prefix = || {
        let redis = Redis::start();
        for site in [Site::with_ledger(&redis), Site::sqlite()] {
            let other = with_orders(site).with("IDLEASE_PREFIX", "other");
            assert_no_store(&other);
            other.init();
            assert_eq!(other.ok("next orders --create"), ["1"]);
        }
    };
    let other_search_path = || {
        let postgres = Postgres::start();
        with_orders(Site::on(postgres.url()));
        postgres.sql("CREATE ROLE app LOGIN PASSWORD 'secret'");
        postgres.sql("CREATE SCHEMA own AUTHORIZATION app; ALTER ROLE app SET search_path = own");
        assert_no_store(&Site::on(postgres.url_as("app", "secret")));
        assert_eq!(postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'own'"), "0");
    };
    side_by_side(&[&second_folder, &new_prefix, &other_search_path]);
}

#[test]
fn the_embedded_store_says_once_that_it_is_made() {
    for_each(["next orders --create", "create orders"], |line| {
        let site = Site::embedded();
        let first = site.run(line);
        assert_says(&first.stderr, "made a new store");
        first.ok();
        let second = site.run("next orders --create");
        assert_eq!(second.stderr, "");
        second.ok();
    });
}

#[test]
fn a_new_ledger_is_given_the_sequences_that_are_idle_too() {
    for_each(["init", "create"], |word| {
        let mut redis = Redis::start();
        let alone = with_orders(Site::on(redis.url()));
        alone.ok("create busy");
        let site = alone.and_ledger();
        match word {
            "init" => site.init(),
            _ => drop(site.ok("create new")),
        }
        site.ok("next busy");
        redis.restart_empty();
        assert_above(&site.ok("next orders --create"), 100);
    });
}

#[test]
fn init_rebuilds_a_lost_ledger_from_a_whole_redis() {
    let mut redis = Redis::start();
    let site = with_orders(Site::with_ledger(&redis));
    site.ok("create invoice --format {partition}-{seq:6}");
    site.ok("next invoice --partition SH -n 7");
    site.ok("create gone");
    site.ok("next gone -n 9");
    site.ok("delete gone");
    fs::remove_file(site.path(FILE)).unwrap();
    site.init();
    redis.restart_empty();
    assert_above(&site.ok("next orders --create"), 100);
    assert_above(&site.ok("next invoice --partition SH"), 7);
    site.ok("recover --nothing-lost");
    assert_above(&site.ok("next gone --create"), 9);
}

/// What a service gets that is started again and again, until `command` has succeeded.
fn crash_loop(site: &Site, mut command: Running) -> Vec<String> {
    let mut printed = Vec::new();
    wait_until("the command ends", PATIENCE, || {
        printed.extend(site.run("next orders --create").printed);
        command.has_ended()
    });
    command.wait().ok();
    printed
}

#[test]
fn a_service_that_keeps_ensuring_cannot_get_ahead_of_a_recovery() {
    let with_other_ledger = |redis: &Redis| {
        with_orders(Site::with_ledger(redis));
        let other = Site::sqlite();
        other.ok("create unrelated");
        other.with("IDLEASE_STORE", redis.url()).and_ledger()
    };
    let by_the_advice = || {
        let redis = Redis::start();
        let site = with_other_ledger(&redis);
        let advice = site.refuses("next orders --create", SETUP, "different ledger");
        assert!(!advice.contains("delete"), "{advice}");
        assert_says(&advice, " init`");
        let printed = crash_loop(&site, site.start("init"));
        assert_above(&[printed, site.ok("next orders --create")].concat(), 100);
    };
    let with_the_keys_deleted = || {
        let redis = Redis::start();
        let site = with_other_ledger(&redis);
        redis.run(&["FLUSHALL"]);
        let recover = site.start("recover orders --above 100 --start 1");
        wait_until("recover calls for reports", PATIENCE, || !redis.keys("*:changes").is_empty());
        let printed = crash_loop(&site, recover);
        assert_above(&[printed, site.ok("next orders --create")].concat(), 100);
    };
    let with_both_lost = || {
        let redis = Redis::start();
        with_orders(Site::with_ledger(&redis));
        redis.run(&["FLUSHALL"]);
        let site = Site::with_ledger(&redis);
        assert_eq!(crash_loop(&site, site.start("recover --restored")), [""; 0]);
        site.refuses("next orders --create", NEEDS_FLOOR, "recover");
    };
    side_by_side(&[&by_the_advice, &with_the_keys_deleted, &with_both_lost]);
}

#[test]
fn a_name_that_a_lone_redis_lacks_may_be_lost_and_the_error_says_so() {
    let mut redis = Redis::start();
    let site = with_orders(Site::on(redis.url()));
    redis.restart();
    let complaint = site.refuses("next orders", NOT_FOUND, "Redis may have lost it");
    assert_says(&complaint, "`recover`");
    site.refuses("next orders --create", NEEDS_FLOOR, "recover orders");
    assert_says(&site.serve().next("orders", "").problem(404, "not_found"), "may have lost it");
}

#[test]
fn a_sequence_that_was_imported_elsewhere_is_refused_where_it_was() {
    let (old, new) = (with_orders(Site::sqlite()), Site::sqlite());
    new.ok(&format!("import idlease {} --watch 0", old.file_url()));
    for line in ["next orders --create -n 2", "next orders", "create orders"] {
        old.refuses(line, CONFLICT, &format!("has moved to {}", new.file_url()));
    }
    old.run("delete orders");
    old.refuses("next orders --create", CONFLICT, "has moved");
    assert_eq!(new.ok("next orders"), ["101"]);
}

#[test]
fn a_pool_moves_with_its_position() {
    let (from, to) = (Redis::start(), Redis::start());
    let (old, new) = (with_orders(Site::with_ledger(&from)), Site::with_ledger(&to));
    for site in [&old, &new] {
        site.write("codes", "A\nB\nC\nD\n");
    }
    old.ok("pool load gifts codes");
    assert_eq!(old.ok("pool draw gifts -n 2"), ["A", "B"]);
    new.ok(&format!("import idlease {} --from-ledger {} --watch 0", from.url(), old.file_url()));
    new.ok("pool load gifts codes");
    assert_eq!(new.ok("pool draw gifts"), ["C"]);
    old.refuses("pool draw gifts", CONFLICT, "has moved");
    from.run(&["FLUSHALL"]);
    old.refuses("pool load gifts codes", CONFLICT, "has moved");
    old.refuses("next orders --create", CONFLICT, "has moved");
}
