//! The faults that the rig causes in Redis are real.

use std::process::{Command, Stdio};

use idlease_rig::{Cluster, Redis, Sentinels};

fn set(redis: &Redis, value: i64) {
    redis.run(&["SET", "counter", &value.to_string()]);
}

fn get(redis: &Redis) -> Option<i64> {
    redis.query(&["GET", "counter"])
}

#[test]
fn restarts_keep_only_what_is_on_disk() {
    for (appendonly, after_restart) in [("no", 1), ("yes", 2)] {
        let mut redis = Redis::with(&["--appendonly", appendonly]);
        set(&redis, 1);
        let backup = redis.backup();
        set(&redis, 2);

        redis.restart();
        assert_eq!(get(&redis), Some(after_restart));
        redis.restart_empty();
        assert_eq!(get(&redis), None);
        redis.restart_from(&backup);
        assert_eq!(get(&redis), Some(1));
    }
}

#[test]
fn a_remote_backup_changes_the_replication_id() {
    let mut redis = Redis::start();
    set(&redis, 1);
    let before = redis.info("master_replid");
    let backup = redis.take_remote_backup();
    assert_ne!(redis.info("master_replid"), before);

    set(&redis, 2);
    redis.restart_from(&backup);
    assert_eq!(get(&redis), Some(1));
}

#[test]
fn a_promoted_lagging_replica_lacks_a_write() {
    let (primary, replica) = (Redis::start(), Redis::start());
    set(&primary, 1);
    replica.replicate(&primary);
    replica.lag();
    set(&primary, 2);
    replica.promote();
    assert_eq!((get(&primary), get(&replica)), (Some(2), Some(1)));

    primary.replicate(&replica);
    assert_eq!(get(&primary), Some(1));
}

#[test]
fn tls_and_the_unix_socket_answer() {
    let redis = Redis::tls();
    let output = Command::new("openssl")
        .args(["s_client", "-verify_return_error", "-verify_ip", "127.0.0.1", "-CAfile"])
        .arg(redis.certificates().path("ca.crt"))
        .args(["-connect", redis.tls_url().trim_start_matches("rediss://")])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let mut socket = redis::Client::open(redis.unix_url()).unwrap();
    redis::cmd("PING").exec(&mut socket).unwrap();
}

#[test]
#[should_panic(expected = "no-such-setting")]
fn a_failed_start_quotes_the_log() {
    Redis::with(&["--no-such-setting", "yes"]);
}

#[test]
fn sentinels_promote_lagging_replicas() {
    let mut group = Sentinels::start();
    for round in 0..2 {
        set(group.primary(), round);
        group.heal();
        group.lag_replicas();
        set(group.primary(), -1);
        if round % 2 == 0 {
            let old = group.primary();
            group.fail_over();
            assert_eq!(get(old), Some(-1));
        } else {
            group.kill_primary();
        }
        assert_eq!(get(group.wait_for_primary()), Some(round));
        group.heal();
        assert!(group.nodes().iter().all(|node| get(node) == Some(round)));
    }
}

#[test]
fn a_cluster_moves_slots_and_fails_over() {
    let mut cluster = Cluster::with_replicas();
    let first = cluster.owner_of("counter");
    set(first, 1);
    let moving = cluster.begin_move("counter");
    assert_eq!(cluster.move_keys(&moving, 10), 1);
    assert_eq!(first.try_query::<i64>(&["GET", "counter"]).unwrap_err().code(), Some("ASK"));
    cluster.finish_move(moving);
    assert_ne!(cluster.owner_of("counter").port(), first.port());

    cluster.heal();
    cluster.replica_of("counter").lag();
    set(cluster.owner_of("counter"), 2);
    assert_eq!(get(cluster.fail_over("counter")), Some(1));

    cluster.heal();
    cluster.owner_of_mut("counter").kill();
    assert_eq!(get(cluster.owner_of("counter")), Some(1));
    cluster.heal();
}
