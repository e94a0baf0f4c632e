//! Loading the wrong file, or one that is too large.

use idlease_rig::Redis;

use crate::{
    CONFLICT, EXHAUSTED, NOT_FOUND, SETUP, UNREADABLE, assert_says,
    site::{FILE, Site},
};

fn codes(count: u32) -> String {
    (0..count).map(|number| format!("CODE-{number:015}\n")).collect()
}

#[test]
fn a_name_is_retired_only_once_a_code_was_drawn() {
    let [alone, with_ledger] = [(); 2].map(|()| Redis::start());
    for site in [Site::on(alone.url()), Site::with_ledger(&with_ledger)] {
        site.init();
        site.write("wrong", codes(2500));
        site.write("right", "A1\nB2\n");
        for _ in 0..2 {
            site.ok("pool load gifts wrong --new");
            site.ok("pool show gifts");
            site.ok("pool delete gifts");
        }
        site.ok("pool load gifts right --new");
        assert_eq!(site.ok("pool draw gifts"), ["A1"]);
        site.ok("pool delete gifts");
        site.refuses("pool load gifts right --new", CONFLICT, "another name");
        site.ok("create pool:gifts --max 9");
        site.refuses("pool load gifts right", CONFLICT, "another name");
    }
}

#[test]
fn a_load_that_does_not_fit_leaves_redis_as_it_was() {
    let redis = Redis::start();
    let site = Site::on(redis.url());
    site.ok("create orders");
    site.write("codes", codes(200_000));
    let limit = redis.info("used_memory").parse::<u64>().unwrap() + 2_000_000;
    redis.set("maxmemory", &limit.to_string());
    site.refuses("pool load gifts codes --new", SETUP, "maxmemory");
    assert_eq!(redis.keys("*pool:*"), [""; 0]);

    // Nothing is evicted for it, though it would fit in an empty Redis.
    redis.set("maxmemory", "0");
    redis.run(&["SET", "ballast", &"x".repeat(9_000_000), "EX", "1000"]);
    let limit = redis.info("used_memory").parse::<u64>().unwrap() + 2_000_000;
    redis.set("maxmemory", &limit.to_string());
    for policy in ["volatile-lru", "allkeys-lru"] {
        redis.set("maxmemory-policy", policy);
        site.refuses("pool load gifts codes --new", SETUP, "maxmemory");
    }
    assert_eq!(redis.info("evicted_keys"), "0");
    assert_eq!(redis.keys("*chunk*"), [""; 0]);
    assert_eq!(site.ok("next orders"), ["1"]);
}

#[test]
fn a_pool_can_be_deleted_while_redis_is_full() {
    let redises = [Redis::start(), Redis::with_aof(), Redis::start()];
    let sites =
        [Site::on(redises[0].url()), Site::on(redises[1].url()), Site::with_ledger(&redises[2])];
    for (redis, site) in redises.iter().zip(sites) {
        site.init();
        site.write("codes", codes(2500));
        site.ok("pool load gifts codes --new");
        site.ok("pool draw gifts");
        redis.set("maxmemory", "1");
        assert_says(&site.text("pool delete gifts"), "deleted");
        assert_eq!(redis.keys("*chunk*"), [""; 0]);
        site.refuses("pool show gifts", NOT_FOUND, "gifts");
    }
}

#[test]
fn the_probes_tell_of_a_pool_that_is_lost_or_empty() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.init();
    site.write("codes", codes(2));
    site.ok("pool load gifts codes");
    let server = site.serve();
    server.await_readiness(200, "ready");
    let doctor_says = |code, words| {
        let ended = site.run("doctor");
        assert_eq!(ended.code, Some(code), "{}", ended.stderr);
        assert_says(&ended.stderr, words);
    };

    redis.run(&["FLUSHALL"]);
    doctor_says(UNREADABLE, "lost or changed codes");
    server.await_readiness(503, "codes");
    site.ok("pool load gifts codes");
    site.ok("doctor");
    server.await_readiness(200, "ready");

    site.ok("pool draw gifts -n 2");
    doctor_says(EXHAUSTED, "pool load");
}

#[test]
fn a_pool_that_a_backup_shows_as_deleted_undrawn_resumes_above_its_position() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.init();
    site.write("codes", "A1\nB2\nC3\n");
    site.ok("pool load gifts codes");
    site.ok("pool delete gifts");
    let backup = site.read(FILE);
    site.ok("pool load gifts codes");
    site.ok("pool draw gifts -n 2");

    redis.run(&["FLUSHALL"]);
    site.write(FILE, backup);
    site.ok("recover --restored");
    site.ok("pool load gifts codes --above 2");
    assert_eq!(site.ok("pool draw gifts"), ["C3"]);
}

#[test]
fn a_list_that_is_shorter_than_an_unfinished_load_can_be_drawn_behind_a_ledger() {
    let redis = Redis::start();
    let site = Site::with_ledger(&redis);
    // A load makes the sequence first, with the length of its list.
    site.ok("create pool:gifts --max 2500");
    let backup = site.read(FILE);
    site.write("codes", "A1\nB2\n");
    site.ok("pool load gifts codes");
    assert_eq!(site.ok("pool draw gifts"), ["A1"]);

    site.write(FILE, backup);
    site.ok("init");
    assert_eq!(site.ok("pool draw gifts"), ["B2"]);
}
