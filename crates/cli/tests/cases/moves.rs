//! A sequence that moves, or gets a ledger, brings all that it has printed.

use idlease_rig::Redis;

use crate::{
    CONFLICT, NEEDS_FLOOR, assert_above, for_each,
    site::{FILE, Site},
};

fn import(from: &str) -> String {
    format!("import idlease {from} --watch 0")
}

#[test]
fn a_counter_that_outlasts_the_date_it_prints_moves_too() {
    for_each([("year", "new"), ("year", "used"), ("never", "new")], |(reset, target)| {
        let (old, new) = (Site::sqlite(), Site::sqlite());
        let create = format!(
            "create n --format {{yyyyMMdd}}-{{seq:4}} --timezone UTC --strict --reset {reset}"
        );
        old.ok(&create);
        old.ok("next n -n 50");
        if target == "used" {
            new.ok(&create);
            new.ok("next n");
        }
        new.ok(&import(&old.file_url()));
        assert_above(&new.ok("next n"), 50);
        old.refuses("delete n", CONFLICT, "has moved");
    });
}

#[test]
fn a_name_of_which_redis_has_lost_a_part_is_not_taken_for_new() {
    let (names, record) = ("idlease:names", "idlease:{orders}:record");
    let losses = [vec![names], vec![record], vec![names, record]];
    for_each(
        losses.iter().flat_map(|lost| [(lost, "init"), (lost, "import")]),
        |(lost, command)| {
            let redis = Redis::start();
            let old = Site::on(redis.url());
            for line in ["create orders", "next orders -n 50", "create other"] {
                old.ok(line);
            }
            lost.iter().for_each(|key| _ = redis.run(&["DEL", key]));
            let new = if command == "init" { old.and_ledger() } else { Site::sqlite() };
            new.ok(&if command == "init" { command.into() } else { import(&redis.url()) });
            match lost.contains(&record) {
                true => _ = new.refuses("next orders --create", NEEDS_FLOOR, "recover"),
                false => assert_above(&new.ok("next orders --create"), 50),
            }
            assert_eq!(new.ok("next new --create"), ["1"]);
        },
    );
}

#[test]
fn a_store_that_an_import_has_made_shows_no_name_to_be_new_until_that_is_done() {
    let (redis, new) = (Redis::start(), Site::sqlite());
    let old = Site::on(redis.url());
    old.ok("create orders");
    old.ok("next orders -n 50");
    // Retiring the source is the first step after setting the target up, and it fails.
    redis.set_user("reader", "on >secret ~* +@all -set -sadd");
    new.run(&format!("{} orders", import(&redis.url_as("reader", "secret")))).refused(8, "");
    new.refuses("next orders --create", NEEDS_FLOOR, "recover");
    let other = Site::sqlite();
    other.ok("create other");
    new.ok(&import(&other.file_url()));
    new.refuses("next orders --create", NEEDS_FLOOR, "recover");
    new.ok(&import(&redis.url()));
    assert_eq!(new.ok("next new --create"), ["1"]);
    assert_above(&new.ok("next orders --create"), 50);
}

#[test]
fn a_sequence_that_two_stores_each_place_in_the_other_comes_back_with_a_floor() {
    let (home, away) = (Site::sqlite(), Site::sqlite());
    home.ok("create n");
    away.ok(&import(&home.file_url()));
    let backup = home.read(FILE);
    home.ok(&import(&away.file_url()));
    home.ok("next n -n 50");
    home.write(FILE, backup);
    home.ok("recover --restored");
    home.ok(&import(&away.file_url()));
    home.refuses("next n", NEEDS_FLOOR, "recover");
    home.ok("recover n --above 50");
    assert_above(&home.ok("next n"), 50);
    away.refuses("next n", CONFLICT, "has moved");
}

#[test]
fn a_ledger_that_replaces_another_takes_no_name_for_new_until_the_user_says_so() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create forgotten");
    site.ok("next forgotten");
    redis.restart_empty();
    site.ok("next later --create");
    std::fs::remove_file(site.path(FILE)).unwrap();
    site.ok("init");
    site.refuses("next forgotten --create", NEEDS_FLOOR, "recover");
}

#[test]
fn a_ledger_from_before_a_name_was_created_again_is_repaired_whole() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create n --partitioned");
    site.ok("next n --partition old -n 5");
    let backup = site.read(FILE);
    for line in [
        "next n --partition old -n 45",
        "delete n",
        "create n --partitioned",
        "next n --partition new",
    ] {
        site.ok(line);
    }
    site.write(FILE, backup);
    site.ok("init");
    redis.run(&["FLUSHALL"]);
    assert_above(&site.ok("next n --partition old"), 50);
}
