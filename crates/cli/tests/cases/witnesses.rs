//! Witnesses are compared.

use idlease_rig::{Postgres, Redis};

use crate::{
    NEEDS_FLOOR, SETUP, assert_above, assert_no_repeats, assert_says, for_each, serial,
    site::{FILE, Site},
};

#[test]
fn a_copy_of_the_ledger_at_another_path_is_refused_and_doctor_tells() {
    let redis = Redis::start();
    let (production, staging) = (Site::with_ledger(&redis), Site::with_ledger(&redis));
    production.ok("create orders");
    let mut printed = production.ok("next orders -n 5");
    staging.write(FILE, production.read(FILE));
    let attempt = staging.run("next orders -n 20000");
    printed.extend(attempt.printed.clone());
    printed.extend(production.ok("next orders -n 100"));
    let diagnosis = production.text("doctor");
    redis.run(&["FLUSHALL"]);
    printed.extend(production.ok("next orders -n 30000"));
    assert_no_repeats(&printed);
    attempt.refused(SETUP, "A copy needs a Redis of its own");
    assert_says(&diagnosis, "a second ledger");
}

#[test]
fn a_copy_of_the_ledger_on_another_server_is_caught_by_the_next_lease() {
    let (redis, original, copy) = (Redis::start(), Postgres::start(), Postgres::start());
    let [production, staging] =
        [&original, &copy].map(|ledger| Site::on(redis.url()).with("IDLEASE_LEDGER", ledger.url()));
    let names = ["orders", "idle"];
    for name in names {
        production.ok(&format!("create {name}"));
        production.ok(&format!("next {name} -n 5"));
    }
    copy.restore(&original.dump(), "postgres");
    let mut printed = names.map(|name| staging.run(&format!("next {name} -n 20000")).printed);
    printed[0].extend(production.ok("next orders -n 100"));
    let diagnosis = production.text("doctor");
    redis.run(&["FLUSHALL"]);
    for (name, mut printed) in names.into_iter().zip(printed) {
        printed.extend(production.ok(&format!("next {name} -n 30000")));
        assert_no_repeats(&printed);
    }
    assert_says(&diagnosis, "a second ledger");
}

#[test]
fn the_first_client_raises_a_restored_ledger_for_every_sequence() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    for name in ["used", "idle"] {
        site.ok(&format!("create {name}"));
        site.ok(&format!("next {name} -n 5"));
    }
    let backup = site.read(FILE);
    site.ok("create later");
    let names = ["used", "idle", "later"];
    let highest = names.map(|name| serial(&site.ok(&format!("next {name} -n 20000"))[19_999]));
    site.write(FILE, backup);
    let diagnosis = site.text("doctor");
    site.ok("next used");
    redis.restart_empty();
    for (name, highest) in names.into_iter().zip(highest) {
        assert_above(&site.ok(&format!("next {name} --create")), highest);
    }
    assert_says(&diagnosis, "the ledger is behind Redis");
}

/// Backs the keys up, and returns what puts them back into the running server.
fn back_up(redis: &Redis, way: &str) -> impl FnOnce() {
    let mut restore = redis::pipe();
    if way == "RESTORE" {
        for key in redis.keys("*") {
            let value: Vec<u8> = redis.query(&["DUMP", &key]);
            restore.cmd("RESTORE").arg(key).arg(0).arg(value).arg("REPLACE");
        }
    } else {
        redis.run(&["SAVE"]);
        restore.cmd("DEBUG").arg(&["RELOAD", "NOSAVE"]);
    }
    let client = redis::Client::open(redis.url()).unwrap();
    move || restore.exec(&mut client.get_connection().unwrap()).unwrap()
}

#[test]
fn old_keys_that_are_put_into_a_running_redis_repeat_nothing() {
    let ways = ["DEBUG RELOAD", "RESTORE"];
    for_each(ways.into_iter().flat_map(|way| [(way, "commands"), (way, "serve")]), |(way, by)| {
        let redis = Redis::with_debug();
        let site = Site::with_ledger(&redis);
        site.ok("create orders");
        let server = (by == "serve").then(|| site.serve());
        let take = |count: u32| match &server {
            Some(server) => server.next("orders", &format!("count={count}")).ids(),
            None => site.ok(&format!("next orders -n {count}")),
        };
        let mut printed = take(2);
        let restore = back_up(&redis, way);
        printed.extend(take(2));
        // A running server is no witness of these.
        printed.extend(site.ok("next orders -n 2"));
        restore();
        printed.extend(site.ok("next orders -n 2"));
        printed.extend(take(20_000));
        assert_no_repeats(&printed);
    });
}

#[test]
fn old_keys_that_are_put_into_a_running_redis_without_a_ledger_need_a_floor() {
    for_each(["DEBUG RELOAD", "RESTORE"], |way| {
        let redis = Redis::with_debug();
        let site = Site::on(redis.url());
        site.ok("create orders");
        site.ok("next orders -n 2");
        let restore = back_up(&redis, way);
        site.ok("next orders -n 2");
        restore();
        site.refuses("next orders", NEEDS_FLOOR, "recover");
    });
}

#[test]
fn a_strict_sequence_rises_or_is_refused_where_its_ledger_is_also_used_alone() {
    let (redis, direct) = (Redis::start(), Site::sqlite());
    let through_redis = direct.with("IDLEASE_STORE", redis.url()).and_ledger();
    direct.ok("create version --strict");
    let mut printed = direct.ok("next version");
    for _ in 0..2 {
        printed.extend(through_redis.ok("next version"));
        printed.extend(direct.run("next version").printed);
    }
    assert!(printed.is_sorted_by(|a, b| serial(a) < serial(b)), "{printed:?}");
    direct.refuses("next version", SETUP, "--ledger");
}

#[test]
fn a_deletion_in_a_copy_does_not_erase_what_the_original_has_used_since() {
    let variants = [(false, false), (true, false), (false, true), (true, true)];
    for_each(variants, |(has_original_redis, is_made_anew)| {
        let redises = [(); 2].map(|()| Redis::start());
        let [production, staging] = redises.each_ref().map(Site::with_ledger);
        production.ok("create orders --format {partition}-{seq}");
        let mut printed = production.ok("next orders -n 5 --partition a");
        staging.write(FILE, production.read(FILE));
        staging.ok("recover --nothing-lost");
        staging.ok("delete orders");
        if is_made_anew {
            staging.ok("create orders --format {partition}-{seq}");
        }
        printed.extend(production.ok("next orders -n 50 --partition a"));

        let (of_redis, of_ledger) =
            if has_original_redis { (0, &staging) } else { (1, &production) };
        of_ledger.with("IDLEASE_STORE", redises[of_redis].url()).run("next orders --partition b");
        production.run("create orders --format {partition}-{seq}");
        let attempt = production.run("next orders -n 5 --partition a");
        printed.extend(attempt.printed);
        assert_no_repeats(&printed);
        production.write("in-use", printed.join("\n"));
        production.ok("recover orders --from in-use");
        assert_above(&production.ok("next orders --partition a"), 55);
    });
}
