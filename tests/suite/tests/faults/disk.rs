//! When a lone Redis's append-only file is believed, and when it is not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use idlease_client::Cause;
use idlease_rig::{Redis, wait_until};
use idlease_suite::block_on;

use crate::support::*;

fn with_aof(settings: &str) -> Redis {
    Redis::with(&format!("--appendonly yes {settings}").split_whitespace().collect::<Vec<_>>())
}

#[test]
fn a_restart_heals_only_if_the_file_is_synced() {
    let cases = [
        ("--appendfsync always", true),
        ("--appendfsync everysec --no-appendfsync-on-rewrite yes", true),
        ("--appendfsync always --no-appendfsync-on-rewrite yes", false),
        ("--appendfsync no", false),
    ];
    side_by_side(cases, |(settings, heals)| {
        let (mut redis, issued) = (with_aof(settings), Issued::default());
        issued.take(&create(unbuffered(redis.url())).1, 1_000_000);
        redis.restart();
        let client = unbuffered(redis.url()).connect_blocking().unwrap();
        let next = || issued.try_take(&block_on(client.sequence("orders"))?, 1);
        match heals {
            true => drop(patiently(next).unwrap()),
            false => assert_eq!(stoppage(next), Cause::NewLineage, "{settings}"),
        }
    });
}

#[test]
fn a_ceiling_is_not_used_until_an_fsync_was_due() {
    let redis = Redis::with_aof();
    let (_, sequence) = create(unbuffered(redis.url()));
    let started = Instant::now();
    patiently(|| sequence.take_blocking(1_000_000)).unwrap();
    assert!(started.elapsed() > Duration::from_secs(1));
}

#[test]
fn no_ceiling_is_raised_while_fsync_yields_to_a_snapshot() {
    let redis = with_aof("--no-appendfsync-on-rewrite yes --rdb-key-save-delay 100000000");
    let (_, sequence) = create(unbuffered(redis.url()).deadline(Duration::from_secs(3)));
    let issued = Issued::default();
    issued.take(&sequence, 1);
    redis.run(&["BGSAVE"]);
    assert_fails(sequence.take_blocking(1_000_000), "unavailable", &[]);
    assert_eq!(issued.take(&sequence, 1), 2);
    redis.set("stop-writes-on-bgsave-error", "no");
    redis.kill_children();
    issued.take(&sequence, 1_000_000);
}

/// The replica is connected for some seconds before it has any data.
#[test]
fn an_idle_client_notices_a_replica_that_comes_online_slowly() {
    let (mut redis, replica) = (with_aof("--repl-diskless-sync yes"), Redis::start());
    redis.set("repl-diskless-sync-delay", "4");
    let (_, sequence) = create(unbuffered(redis.url()));
    patiently(|| sequence.next_blocking()).unwrap();
    replica.replicate(&redis);
    wait_until("the record tells of the replica", PATIENCE, || {
        redis.query::<String>(&["HGET", "idlease:{orders}:record", "record"]).contains("replicated")
    });
    drop(replica);
    redis.restart();
    assert_eq!(stoppage(|| sequence.next_blocking()), Cause::NewLineage);
}

#[test]
fn no_setting_is_changed_and_no_snapshot_is_forced() {
    side_by_side([Redis::start(), Redis::with_aof()], |redis| {
        let settings = || redis.query::<BTreeMap<String, String>>(&["CONFIG", "GET", "*"]);
        let before = settings();
        let client = unbuffered(redis.url()).connect_blocking().unwrap();
        use_fully(&client).unwrap();
        block_on(client.doctor()).unwrap();
        redis.run(&["DEL", "idlease:{orders}:record"]);
        block_on(client.recover(orders().start(1), None, 20_000)).unwrap();

        assert_eq!(settings(), before);
        let commands: String = redis.query(&["INFO", "commandstats"]);
        for command in ["config|set", "save", "bgsave", "bgrewriteaof", "sync", "psync", "wait"] {
            assert!(!commands.contains(&format!("cmdstat_{command}:")), "{command} was sent");
        }
    });
}
