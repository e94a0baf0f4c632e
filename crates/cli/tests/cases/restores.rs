//! A backup lacks all that came after it: names, imports and leases.

use std::{fs, time::Duration};

use idlease_rig::{Redis, wait_until};

use crate::{
    CONFLICT, NEEDS_FLOOR, SETUP, assert_above, assert_says, for_each, side_by_side,
    site::{FILE, Site},
};

/// Returns what copies the site's database, as it is now, back over itself.
fn back_up(site: &Site) -> impl FnOnce() {
    let bytes = site.read(FILE);
    move || site.write(FILE, &bytes)
}

/// A site whose Redis has handed out `orders` up to 6, and whose ledger knows only of 1.
fn with_ledger_behind(redis: &Redis) -> Site {
    let site = Site::with_ledger(redis);
    site.ok("create orders");
    site.ok("next orders");
    let restore = back_up(&site);
    site.ok("next orders -n 5");
    restore();
    site
}

#[test]
fn a_name_that_the_backup_shows_as_deleted_needs_a_floor() {
    let site = Site::sqlite();
    for name in ["orders", "refunds"] {
        site.ok(&format!("create {name}"));
        site.ok(&format!("delete {name}"));
    }
    let restore = back_up(&site);
    site.ok("next orders --create -n 5");
    site.ok("next refunds --create -n 5");
    restore();
    site.ok("recover --restored");

    site.ok("create refunds");
    site.refuses("next refunds", NEEDS_FLOOR, "recover");
    site.refuses("recover orders --above 5", CONFLICT, "--start 1");
    site.ok("recover orders --above 5 --start 1");
    assert_above(&site.ok("next orders"), 5);
}

#[test]
fn an_import_is_not_repeated_into_a_store_that_may_have_lost_it() {
    let (redis, site) = (Redis::start(), Site::sqlite());
    redis.query::<()>(&["SET", "orders", "100"]);
    site.ok("init");
    let restore = back_up(&site);
    let import = format!("import incr {} orders --watch 0", redis.url());
    site.ok(&import);
    site.ok("next orders -n 5");
    restore();
    site.ok("recover --restored");

    site.refuses(&import, CONFLICT, "recover orders");
    site.ok("recover orders --above 105 --start 1");
    site.ok(&import);
    assert_above(&site.ok("next orders"), 105);
}

#[test]
fn a_running_client_stops_a_sql_store_that_is_put_back_before_it_leases_again() {
    let site = Site::sqlite();
    site.ok("create orders");
    let restore = back_up(&site);
    let server = site.serve();
    assert_eq!(server.next("orders", "count=1").status, 200);
    restore();
    // An idle client would look at its counter after thirty seconds anyway.
    let patience = Duration::from_secs(25);
    wait_until("the store is stopped", patience, || {
        site.run("show orders").printed.concat().contains("floor")
    });
    site.refuses("next orders", NEEDS_FLOOR, "recover");
}

#[test]
fn a_ledger_that_is_rebuilt_from_a_restarted_redis_may_lack_names() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("init");
    site.ok("next orders --create");
    let backup = redis.backup();
    site.ok("next refunds --create");
    fs::remove_file(site.path(FILE)).unwrap();
    redis.restart_from(&backup);
    site.run("init");
    site.refuses("next refunds --create", NEEDS_FLOOR, "recover");
}

#[test]
fn a_copied_ledger_is_not_let_in_beside_its_original() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("init");
    site.ok("next orders --create");
    let original = site.path(FILE);
    fs::copy(&original, site.path("copy.db")).unwrap();
    let copy = site.with("IDLEASE_LEDGER", format!("sqlite:{}", site.path("copy.db").display()));
    copy.refuses("recover --nothing-lost", SETUP, "not lost");

    fs::remove_file(original).unwrap();
    copy.ok("recover --nothing-lost");
    assert_above(&copy.ok("next orders"), 1);
}

#[test]
fn a_delete_takes_from_redis_what_a_restored_ledger_lacks() {
    let redis = Redis::start();
    let site = with_ledger_behind(&redis);
    site.ok("delete orders");
    site.ok("create orders");
    assert_above(&site.ok("next orders"), 6);
}

#[test]
fn a_sequence_that_has_moved_stays_away_when_its_old_ledger_is_restored() {
    let redis = Redis::start();
    let (old, new) = (Site::with_ledger(&redis), Site::sqlite());
    old.ok("create orders");
    old.ok("next orders");
    let restore = back_up(&old);
    new.ok(&format!("import idlease {} --from-ledger {} --watch 0", redis.url(), old.file_url()));
    restore();
    old.ok("init");
    old.refuses("next orders", CONFLICT, "has moved");
}

#[test]
fn a_counter_that_has_lost_its_record_still_shows_that_the_ledger_went_back() {
    let redis = Redis::start();
    let site = with_ledger_behind(&redis);
    redis.query::<()>(&["DEL", "idlease:{orders}:record"]);
    site.refuses("next orders", NEEDS_FLOOR, "recover");
}

#[test]
fn a_new_ledger_is_given_sequences_that_redis_no_longer_lists() {
    let redis = Redis::start();
    let lone = Site::on(redis.url());
    lone.ok("create orders");
    lone.ok("next orders -n 5");
    redis.query::<()>(&["DEL", "idlease:names"]);
    let site = lone.and_ledger();
    site.ok("init");
    redis.query::<()>(&["FLUSHALL"]);
    assert_above(&site.ok("next orders --create"), 5);
}

#[test]
fn a_restore_says_what_it_has_not_stopped() {
    let (redis, site) = (Redis::start(), Site::sqlite());
    site.ok("create orders");
    site.ok("--prefix shop create orders");
    side_by_side(&[&|| assert_says(&site.text("recover --restored"), "--prefix shop"), &|| {
        Site::on(redis.url()).refuses("recover --restored", SETUP, "--ledger");
    }]);
}

#[test]
fn a_store_at_another_path_is_refused_until_it_is_explained() {
    let site = Site::sqlite();
    site.ok("create orders");
    fs::copy(site.path(FILE), site.path("backup.db")).unwrap();
    site.ok("next orders -n 5");
    let backup = site.with("IDLEASE_STORE", format!("sqlite:{}", site.path("backup.db").display()));
    backup.refuses("next orders", SETUP, "recover --restored");
    backup.ok("recover --nothing-lost");
    assert_eq!(backup.ok("next orders"), ["1"]);
}

#[test]
fn a_move_takes_along_that_its_source_may_lack_names() {
    let (old, new) = (Site::sqlite(), Site::sqlite());
    old.ok("create orders");
    old.ok("recover --restored");
    old.ok("recover orders --above 5");
    new.ok(&format!("import idlease {} --watch 0", old.file_url()));
    assert_above(&new.ok("next orders"), 5);
    new.refuses("next refunds --create", NEEDS_FLOOR, "recover");
}

#[test]
fn a_move_that_was_cut_short_keeps_the_name_from_being_made_anew() {
    let (old, new) = (Site::sqlite(), Site::sqlite());
    old.ok("create orders");
    old.ok("next orders -n 5");
    new.ok("init");
    new.sql("CREATE TRIGGER cut BEFORE INSERT ON idlease_sequences BEGIN SELECT RAISE(FAIL, 'cut'); END");
    let import = format!("import idlease {} --watch 0", old.file_url());
    assert_says(&new.run(&import).stderr, "cut");
    new.sql("DROP TRIGGER cut");

    old.refuses("next orders", CONFLICT, "did not finish");
    new.refuses("next orders --create", NEEDS_FLOOR, "recover");
    new.ok(&import);
    assert_above(&new.ok("next orders"), 5);
    assert_eq!(new.ok("next refunds --create"), ["1"]);
}

#[test]
fn a_list_adds_to_what_an_earlier_format_has_printed() {
    let site = Site::sqlite();
    let redefine = |letter| {
        site.run("delete orders");
        site.ok(&format!("create orders --format {letter}-{{seq:4}}"));
    };
    let mut printed = Vec::new();
    for letter in ['A', 'B'] {
        redefine(letter);
        printed.extend(site.ok("next orders"));
    }
    let restore = back_up(&site);
    redefine('A');
    printed.extend(site.ok("next orders -n 3"));
    restore();
    site.write("in-use.txt", printed.join("\n"));
    site.ok("recover orders --from in-use.txt");
    redefine('A');
    assert_above(&site.ok("next orders"), 5);
}

#[test]
fn what_an_old_snapshot_hides_is_not_made_anew_in_another_store_or_a_ledger() {
    for_each(["import", "ledger"], |way| {
        let mut redis = Redis::start();
        let lone = Site::on(redis.url());
        lone.ok("create orders");
        lone.ok("delete orders");
        let backup = redis.backup();
        for name in ["orders", "refunds"] {
            lone.ok(&format!("create {name}"));
            lone.ok(&format!("next {name} -n 5"));
        }
        redis.restart_from(&backup);
        let (site, command) = match way {
            "import" => (Site::sqlite(), format!("import idlease {} --watch 0", redis.url())),
            _ => (lone.and_ledger(), "init".to_owned()),
        };
        site.ok(&command);
        site.refuses("next orders --create", NEEDS_FLOOR, "recover");
        site.refuses("next refunds --create", NEEDS_FLOOR, "recover");
    });
}

#[test]
fn a_ledger_that_is_rebuilt_from_a_redis_without_sequences_may_lack_names() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("init");
    let backup = redis.backup();
    site.ok("next orders --create");
    redis.restart_from(&backup);
    fs::remove_file(site.path(FILE)).unwrap();
    site.ok("init");
    site.refuses("next orders --create", NEEDS_FLOOR, "recover");
}

#[test]
fn a_server_whose_file_was_replaced_hands_out_nothing_more() {
    for_each(["store", "ledger"], |role| {
        let redis = Redis::start();
        let site = if role == "store" { Site::sqlite() } else { Site::with_ledger(&redis) };
        site.ok("create orders");
        let (backup, server) = (site.read(FILE), site.serve());
        let used = server.next("orders", "count=100").ids();
        std::fs::remove_file(site.path(FILE)).unwrap();
        site.write(FILE, backup);
        redis.run(&["FLUSHALL"]);
        site.ok("recover --restored");
        site.ok(&format!("recover orders --above {}", used[99]));
        server.next("orders", "count=1").problem(500, "setup");
    });
}
