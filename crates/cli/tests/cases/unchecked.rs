//! What cannot be checked is unsafe.

use idlease_rig::{Proxy, Redis, http::PATIENCE, wait_until};

use crate::{
    NEEDS_FLOOR, SETUP, assert_above, assert_no_repeats, assert_says, await_heartbeats, for_each,
    side_by_side, site::Site,
};

fn await_rewrite(redis: &Redis) {
    wait_until("the append-only file is rewritten", PATIENCE, || {
        let is_idle = |field| redis.info(field) == "0";
        is_idle("aof_rewrite_scheduled") && is_idle("aof_rewrite_in_progress")
    });
}

#[test]
fn a_server_that_hides_part_of_its_lineage_is_refused() {
    // Each is a section of INFO, a Lua pattern, and what the scripts see in its place.
    let no_id = ("replication", "master_replid:%x+", "");
    let no_process = ("server", "run_id:%x+", "");
    let zeros = ("replication", "master_replid:%x+", &*format!("master_replid:{:040}", 0));
    let no_role = ("replication", "role:%a+", "");
    let variants = [&[no_id, no_process][..], &[no_id], &[no_process], &[zeros], &[no_role]];
    for_each(variants, |hidden| {
        let mut redis = Redis::start();
        let proxy = Proxy::to(redis.port());
        for (section, pattern, shown) in hidden {
            let info = format!("redis.call('INFO', '{section}')");
            proxy.rewrite_scripts(&info, &format!("(string.gsub({info}, '{pattern}', '{shown}'))"));
        }
        let alone = Site::on(proxy.redis_url());
        let site = alone.and_ledger();
        let created = site.run("create orders");
        let mut printed = site.run("next orders -n 2").printed;
        let backup = redis.backup();
        printed.extend(site.run("next orders -n 3").printed);
        redis.restart_from(&backup);
        printed.extend(site.run("next orders -n 3").printed);
        assert_no_repeats(&printed);

        let instead = format!("--store {}", site.file_url());
        created.refused(SETUP, &instead);
        for line in ["next orders --create", "list", "serve", "doctor", "init"] {
            site.refuses(line, SETUP, &instead);
            alone.refuses(line, SETUP, "--store");
        }
        assert_eq!((site.files(), redis.keys("*")), (vec![], vec![]));
    });
}

#[test]
fn a_file_that_is_switched_on_after_each_boot_is_not_trusted() {
    let mut redis = Redis::start();
    let switch_on = |redis: &Redis| {
        redis.set("appendonly", "yes");
        await_rewrite(redis);
    };
    switch_on(&redis);
    let site = Site::on(redis.url());
    site.ok("create orders");
    site.ok("next orders -n 5");
    redis.run(&["SAVE"]);
    site.ok("next orders -n 50000");
    redis.restart();
    switch_on(&redis);
    site.refuses("next orders", NEEDS_FLOOR, "recover");
    assert_says(&site.run("doctor").printed.concat(), "switched on after Redis started");
}

#[test]
fn a_file_that_may_never_be_synced_is_not_trusted_and_doctor_says_why() {
    for_each(
        [("-config", "may not run CONFIG GET"), ("+config", "does not sync")],
        |(rule, why)| {
            let settings = format!(
                "--appendonly yes --appendfsync no --user default on nopass ~* &* +@all {rule}"
            );
            let mut redis = Redis::with(&settings.split(' ').collect::<Vec<_>>());
            let site = Site::on(redis.url());
            site.ok("create orders");
            site.ok("next orders -n 5");
            let diagnosis = site.text("doctor");
            redis.restart();
            site.refuses("next orders", NEEDS_FLOOR, "recover");
            assert_says(&diagnosis, "any other Redis");
            assert_says(&diagnosis, why);
        },
    );
}

#[test]
fn a_lagging_replica_that_is_started_as_the_primary_needs_a_floor() {
    for_each(["no client", "a client of another sequence"], |meanwhile| {
        let (mut primary, mut replica) = (Redis::with_aof(), Redis::with_aof());
        let address = Proxy::to(primary.port());
        let site = Site::on(address.redis_url());
        site.ok("create orders");
        site.ok("create other");
        site.ok("next orders -n 5");
        let server = (meanwhile != "no client").then(|| site.serve());
        server.iter().for_each(|server| drop(server.next("other", "").ids()));

        replica.replicate(&primary);
        await_rewrite(&replica);
        server.iter().for_each(|_| await_heartbeats(&primary, 2));
        replica.wait_in_sync(&primary);
        replica.lag();
        drop(server);
        site.ok("next orders -n 50000");

        primary.kill();
        replica.restart();
        address.redirect(replica.port());
        site.refuses("next orders", NEEDS_FLOOR, "recover");
    });
}

#[test]
fn a_lone_redis_that_boots_from_its_own_file_still_resumes() {
    let twice = |is_used_between: bool| {
        let mut redis = Redis::with_aof();
        let site = Site::on(redis.url());
        site.ok("create orders");
        let mut printed = site.ok("next orders -n 500");
        redis.restart();
        if is_used_between {
            printed.extend(site.ok("next orders -n 500"));
        }
        redis.restart();
        printed.extend(site.ok("next orders -n 500"));
        assert_no_repeats(&printed);
        assert_says(&site.text("doctor"), "one Redis, AOF on");
    };
    let after_a_rewrite = || {
        let mut redis = Redis::with_aof();
        let site = Site::on(redis.url());
        site.ok("create orders");
        let server = site.serve();
        server.next("orders", "count=500").ids();
        redis.run(&["BGREWRITEAOF"]);
        await_rewrite(&redis);
        await_heartbeats(&redis, 2);
        redis.restart();
        assert_above(&site.ok("next orders"), 500);
        assert_above(&server.next("orders", "count=50000").ids(), 500);
    };
    side_by_side(&[&|| twice(true), &|| twice(false), &after_a_rewrite]);
}

#[test]
fn a_restart_does_not_hide_that_old_keys_came_back() {
    for_each(["failback", "RESTORE"], |fault| {
        let (mut redis, mut other) = (Redis::with_aof(), Redis::start());
        let site = Site::on(redis.url());
        site.ok("create orders");
        site.ok("create other");
        site.ok("next orders -n 3");
        other.restart_from(&redis.backup());
        site.ok("next orders -n 300");
        if fault == "failback" {
            redis.replicate(&other);
            await_rewrite(&redis);
            redis.run(&["REPLICAOF", "NO", "ONE"]);
        } else {
            let (port, keys) = (redis.port().to_string(), other.keys("*"));
            let migrate = ["MIGRATE", "127.0.0.1", &port, "", "0", "9000", "REPLACE", "KEYS"];
            let keys = keys.iter().map(String::as_str);
            other.run(&migrate.into_iter().chain(keys).collect::<Vec<_>>());
        }
        site.refuses("next other", NEEDS_FLOOR, "recover");
        site.ok("recover other --above 7");
        site.ok("next other");
        redis.restart();
        site.refuses("next orders", NEEDS_FLOOR, "recover");
        assert_above(&site.ok("next other"), 8);
    });
}
