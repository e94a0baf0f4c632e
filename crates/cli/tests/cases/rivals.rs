//! Two stores, or two ledgers, that could each take a sequence for their own.

use std::fs;

use idlease_rig::Redis;

use crate::{
    CONFLICT, NEEDS_FLOOR, SETUP, assert_above, assert_says,
    site::{FILE, Site},
};

fn import(from: &Site) -> String {
    format!("import idlease {} orders --watch 0", from.file_url())
}

fn store_with_orders() -> Site {
    let site = Site::sqlite();
    site.ok("create orders");
    site.ok("next orders -n 5");
    site
}

#[test]
fn of_two_imports_at_once_only_one_gets_the_sequence() {
    let (source, targets) = (store_with_orders(), [Site::sqlite(), Site::sqlite()]);
    // Both make their plan before either retires the source.
    let line = format!("import idlease {} orders --watch 2", source.file_url());
    let imports = targets.each_ref().map(|target| target.start(&line));
    let codes = imports.map(|import| import.wait().code);
    assert!(codes.contains(&Some(0)) && codes.contains(&Some(CONFLICT)), "{codes:?}");
    let printed = targets.map(|target| target.run("next orders").printed);
    assert_eq!(printed.concat(), ["6"]);
}

#[test]
fn a_sequence_that_has_moved_on_is_not_brought_back_from_where_it_was_before() {
    let (first, second, third) = (store_with_orders(), Site::sqlite(), Site::sqlite());
    let backup = first.read(FILE);
    second.ok(&import(&first));
    third.ok(&import(&second));
    // As if the first import had been killed before its last step.
    first.sql("UPDATE idlease_sequences SET record = replace(record, 'arrived\":true', 'arrived\":false')");
    first.refuses("next orders", CONFLICT, "run it again");
    assert_says(&second.text(&import(&first)), "has since moved on");
    first.refuses("next orders", CONFLICT, "use it there");
    second.refuses("next orders", CONFLICT, "has moved");

    first.write(FILE, backup);
    second.refuses(&import(&first), CONFLICT, "earlier state");
    assert_eq!(third.ok("next orders"), ["6"]);
}

#[test]
fn a_sequence_can_come_back_by_a_detour() {
    let sites = [store_with_orders(), Site::sqlite(), Site::sqlite()];
    for round in 0..6 {
        let next = &sites[(round + 1) % 3];
        next.ok(&import(&sites[round % 3]));
        assert_eq!(next.ok("next orders"), [(6 + round).to_string()]);
    }
}

#[test]
fn a_repeated_import_leaves_a_sequence_deleted() {
    let (source, target) = (store_with_orders(), Site::sqlite());
    target.ok(&import(&source));
    target.ok("next orders");
    target.ok("delete orders");
    assert_says(&target.text(&import(&source)), "been deleted");
    target.ok("create orders");
    assert_eq!(target.ok("next orders"), ["7"]);
}

/// Sets the new ledger up while the old one is away, and takes five IDs with it.
fn replace(old: &Site, new: &Site) {
    fs::rename(old.path(FILE), old.path("away")).unwrap();
    new.ok("init");
    fs::rename(old.path("away"), old.path(FILE)).unwrap();
    new.ok("next orders -n 5");
}

/// Returns the clients of the old ledger and of the new one.
fn replace_ledger(redis: &Redis) -> (Site, Site) {
    let (old, new) = (Site::with_ledger(redis), Site::with_ledger(redis));
    old.ok("create orders");
    old.ok("create other");
    old.ok("next orders");
    replace(&old, &new);
    (old, new)
}

#[test]
fn a_replaced_ledger_is_refused_even_for_a_sequence_that_redis_has_lost() {
    let redis = Redis::start();
    let (old, new) = replace_ledger(&redis);
    redis.run(&["FLUSHALL"]);
    new.ok("next other");
    old.refuses("next orders", SETUP, "replaced");
    assert_above(&new.ok("next orders"), 6);
}

#[test]
fn any_client_of_a_replaced_ledger_stops_it() {
    let redis = Redis::start();
    let (old, _new) = replace_ledger(&redis);
    old.refuses("list", SETUP, "replaced");
    redis.run(&["FLUSHALL"]);
    old.refuses("next orders", NEEDS_FLOOR, "floor");
}

#[test]
fn init_puts_a_redis_from_before_the_replacement_under_the_new_ledger_again() {
    let mut redis = Redis::start();
    let (old, new) = (Site::with_ledger(&redis), Site::with_ledger(&redis));
    old.ok("create orders");
    old.ok("next orders");
    redis.run(&["SAVE"]);
    replace(&old, &new);
    redis.restart();
    new.ok("init");
    new.refuses("next orders", NEEDS_FLOOR, "floor");
    new.ok("recover orders --above 6");
    assert_above(&new.ok("next orders"), 6);
    old.refuses("next orders", SETUP, "replaced");
}

#[test]
fn a_ledger_whose_init_did_not_finish_is_not_believed_after_a_flush() {
    let redis = Redis::start();
    let site = Site::on(redis.url());
    site.ok("create orders");
    site.ok("next orders");
    let site = site.and_ledger();
    site.ok("init");
    site.sql("UPDATE idlease_sequences SET record = replace(record, '\"all\"', '\"arriving\"')");
    redis.run(&["FLUSHALL"]);
    site.refuses("next orders", NEEDS_FLOOR, "floor");
}

#[test]
fn a_frozen_server_drops_what_was_leased_again_without_its_ledger() {
    let redis = Redis::start();
    let (site, alone) = (Site::with_ledger(&redis), Site::on(redis.url()));
    site.ok("create orders");
    let server = site.serve();
    assert_eq!(server.next("orders", "count=100").ids()[99], "100");
    server.0.await_metric("idlease_buffered_ids{sequence=\"orders\"}", |count| count > 20.0);
    server.0.freeze();
    redis.run(&["FLUSHALL"]);
    alone.ok("recover orders --above 100 --start 1");
    let last: i64 = alone.ok("next orders -n 10")[9].parse().unwrap();
    server.0.thaw();
    server.0.await_metric("idlease_ids_skipped_total{sequence=\"orders\"}", |count| count >= 10.0);
    assert_above(&server.next("orders", "").ids(), last);
}

/// Returns the clients with and without the ledger, once Redis has lost all that `lines` did.
fn flushed_after(redis: &Redis, lines: &[&str]) -> (Site, Site) {
    let site = Site::with_ledger(redis);
    lines.iter().for_each(|line| drop(site.ok(line)));
    redis.run(&["FLUSHALL"]);
    (site, Site::on(redis.url()))
}

#[test]
fn a_sequence_made_without_the_ledger_begins_above_what_its_name_has_printed() {
    let redis = Redis::start();
    let lines = ["create s --format 1{seq:3}", "next s -n 5", "delete s"];
    let (site, alone) = flushed_after(&redis, &lines);
    alone.ok("create s --start 1000");
    assert_above(&site.ok("next s"), 1005);
}

#[test]
fn a_sequence_made_without_the_ledger_is_refused_if_nothing_keeps_it_apart() {
    let redis = Redis::start();
    let lines = ["create s --format {seq:6} --scrambled", "next s", "delete s"];
    let (site, alone) = flushed_after(&redis, &lines);
    alone.ok("create s --format {seq:6}");
    site.refuses("next s", CONFLICT, "another definition");
    alone.ok("delete s");
    site.refuses("create s --format {seq:6}", CONFLICT, "other text");
    site.ok("create s --format S{seq:6}");
}

#[test]
fn a_format_that_was_given_without_the_ledger_stays_printed() {
    let redis = Redis::start();
    let (site, alone) = flushed_after(&redis, &["create s --format A{seq:3}", "next s"]);
    alone.ok("recover s --above A001 --format A{seq:3}");
    alone.ok("alter s --format 1{seq:3}");
    let last = alone.ok("next s -n 3")[2].parse().unwrap();
    site.refuses("next s", CONFLICT, "another definition");
    alone.ok("delete s");
    site.ok("init");
    site.ok("next s");
    site.ok("delete s");
    site.ok("create s --start 1000");
    assert_above(&site.ok("next s"), last);
}

#[test]
fn a_pool_that_was_loaded_otherwise_without_the_ledger_is_refused() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.init();
    site.write("codes", "A1\nB2\n");
    site.ok("pool load gifts codes");
    redis.run(&["FLUSHALL"]);
    let alone = Site::on(redis.url());
    alone.write("codes", "A1\nC3\n");
    alone.ok("pool load gifts codes --above 1");
    site.refuses("pool draw gifts", CONFLICT, "another definition");
}

/// Loads a pool, runs `line` and deletes the pool. A store with other codes must refuse its import.
fn assert_deleted_pool_is_refused_after(line: &str) {
    let redises = [Redis::start(), Redis::start()];
    let [old, new] = redises.each_ref().map(|redis| Site::on(redis.url()));
    old.write("codes", "A1\nB2\n");
    for line in ["pool load gifts codes --new", line, "pool delete gifts", "create orders"] {
        old.ok(line);
    }
    new.write("codes", "B2\nA1\n");
    new.ok("pool load gifts codes --new");
    let import = format!("import idlease {} --watch 0", redises[0].url());
    new.refuses(&import, CONFLICT, "other contents");
    assert_eq!(old.ok("next orders"), ["1"]);
}

#[test]
fn a_deleted_pool_is_not_imported_beside_another_of_its_name() {
    assert_deleted_pool_is_refused_after("pool draw gifts");
}

#[test]
fn nor_is_one_that_was_deleted_while_it_lacked_a_floor() {
    assert_deleted_pool_is_refused_after("recover --restored");
}

#[test]
fn a_sequence_is_not_imported_into_one_that_lacks_a_format_of_it() {
    let (source, target) = (Site::sqlite(), Site::sqlite());
    for (site, format) in [(&source, "1{seq:3}"), (&target, "B{seq:3}")] {
        site.ok("create orders --format A{seq:3}");
        site.ok(&format!("alter orders --format {format}"));
    }
    target.refuses(&import(&source), CONFLICT, "1{seq:3}");
    assert_eq!(source.ok("next orders"), ["1001"]);
}

#[test]
fn a_database_that_was_set_up_alone_does_not_take_the_sequences_of_its_redis_for_new() {
    let redis = Redis::start();
    let alone = Site::on(redis.url());
    for line in ["create orders", "create other", "next orders"] {
        alone.ok(line);
    }
    let site = alone.and_ledger();
    alone.with("IDLEASE_STORE", alone.file_url()).ok("init");
    site.ok("next other");
    redis.run(&["FLUSHALL"]);
    site.refuses("next orders --create", NEEDS_FLOOR, "floor");
    assert_eq!(site.ok("next new --create"), ["1"]);
}

#[test]
fn an_import_does_not_report_a_sequence_whose_deletion_only_redis_remembered() {
    let redis = Redis::start();
    let (source, target) = (Site::with_ledger(&redis), Site::sqlite());
    source.ok("create orders");
    source.ok("next orders");
    let backup = source.read(FILE);
    source.ok("next orders -n 3");
    source.ok("delete orders");
    source.write(FILE, backup);
    let (url, ledger) = (redis.url(), source.file_url());
    let report = target.text(&format!("import idlease {url} --from-ledger {ledger} --watch 0"));
    assert_says(&report, "only deleted names");
    target.ok("create orders");
    assert_above(&target.ok("next orders"), 4);
}

#[test]
fn a_source_that_has_leased_again_is_imported_over_its_own_tombstone() {
    let (source, target) = (store_with_orders(), Site::sqlite());
    let backup = source.read(FILE);
    target.ok(&import(&source));
    target.ok("delete orders");
    source.write(FILE, backup);
    source.ok("next orders -n 5");
    target.ok(&import(&source));
    assert_eq!(target.ok("next orders"), ["11"]);
}
