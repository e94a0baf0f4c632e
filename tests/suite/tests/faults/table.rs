//! Every cell of the fault table. Each test is one fault on one kind of Redis, and states the
//! outcome without a ledger. Its [`Trial`] holds parties with a ledger to theirs as well.

use idlease_client::Outcome::{CarriesOn, NeedsFloor, RecoverFirst, Resumes};
use idlease_rig::{Cluster, MariaDb, Postgres, Proxy, Redis, Sentinels, wait_until};
use idlease_suite::SqliteFile;

use crate::{
    party::{Party, Remedy},
    support::{PATIENCE, delete},
    trial::{DATED, SEQUENCES, STRICT, Trial},
};

/// Makes a test of each `name: |servers, trial| steps`. The trial has worked once by then.
macro_rules! cells {
    ($setup:ident = $start:expr; $($name:ident: |$servers:pat_param, $trial:ident| $steps:expr,)*) => {
        mod $setup {
            use super::*;
            $(#[test]
            fn $name() {
                let (mut servers, ledger) = ($start, SqliteFile::new());
                let remedies = [Remedy::Ledger(ledger.url()), Remedy::Hook, Remedy::Recover];
                let $trial = &Trial::begin(&servers.url(), &remedies);
                $trial.work();
                let $servers = &mut servers;
                $steps;
            })*
        }
    };
}

cells! { stock = Redis::start();
    kill_9: |redis, trial| { crash(redis, trial); trial.expect(NeedsFloor) },
    failback: |redis, trial| { fail_back(redis, trial); trial.expect(NeedsFloor) },
    failback_after_backlog_expiry: |redis, trial| {
        fail_back(redis, trial);
        redis.expire_backlog();
        trial.expect(NeedsFloor)
    },
    failback_without_a_resync: |redis, trial| {
        let replica = lagging_replica(redis, trial);
        replica.promote();
        redis.lag();
        redis.follow(&replica);
        redis.promote();
        redis.expire_backlog();
        trial.expect(NeedsFloor)
    },
    old_backup: |redis, trial| { restore(redis, trial); trial.expect(NeedsFloor) },
    backup_taken_replica_attached_scripts_flushed: |redis, trial| {
        survive_the_harmless(redis, trial);
        redis.expire_backlog();
        trial.expect(CarriesOn)
    },
}

cells! { aof = Redis::with_aof();
    kill_9: |redis, trial| { crash(redis, trial); trial.expect(Resumes) },
    old_backup: |redis, trial| { restore(redis, trial); trial.expect(RecoverFirst) },
    backup_taken_replica_attached_scripts_flushed_and_healing_ends: |redis, trial| {
        survive_the_harmless(redis, trial);
        crash(redis, trial);
        trial.expect(NeedsFloor)
    },
}

/// The row of lost keys, which an append-only file does not change.
macro_rules! lost_keys {
    ($setup:ident = $start:expr) => {
        cells! { $setup = $start;
            flushall: |redis, trial| { flush(redis); trial.expect(NeedsFloor) },
            record_deleted: |redis, trial| { delete(redis, "*:record"); trial.expect(NeedsFloor) },
            counter_deleted: |redis, trial| { delete(redis, "*:counter*"); trial.expect(NeedsFloor) },
            registry_hash_deleted: |redis, trial| {
                delete_guards(redis);
                trial.expect_of(&[DATED, STRICT], NeedsFloor)
            },
            eviction: |redis, trial| { evict(redis); trial.expect(NeedsFloor) },
            restart_empty: |redis, trial| { redis.restart_empty(); trial.expect(NeedsFloor) },
        }
    };
}
lost_keys!(stock_loses_keys = Redis::start());
lost_keys!(aof_loses_keys = Redis::with_aof());

cells! { moving_address = Addressed::start();
    lagging_replica_promoted: |Addressed(redis, address), trial| {
        let replica = lagging_replica(redis, trial);
        redis.kill();
        replica.promote();
        address.redirect(replica.port());
        trial.expect(NeedsFloor)
    },
}

cells! { sentinel = Sentinels::with(1, &[]).unhurried();
    lagging_replica_promoted: |group, trial| {
        group.lag_replicas();
        trial.work();
        group.fail_over();
        group.nodes_mut()[0].kill();
        trial.expect(NeedsFloor)
    },
    old_primary_still_serving_then_failback: |group, trial| {
        for _ in 0..2 {
            group.lag_replicas();
            trial.work();
            group.fail_over();
            trial.expect(NeedsFloor);
            group.heal();
        }
    },
    flushall: |group, trial| { flush(group.primary()); trial.expect(NeedsFloor) },
    backup_taken_replica_attached_scripts_flushed: |group, trial| {
        survive_the_harmless(group.primary(), trial)
    },
}

cells! { cluster = Cluster::start();
    kill_9: |cluster, trial| {
        crash(cluster.owner_of_mut(DATED), trial);
        cluster.heal();
        trial.expect(NeedsFloor)
    },
    slot_moved: |cluster, trial| {
        cluster.move_slot(DATED);
        trial.expect_of(&[DATED], NeedsFloor)
    },
    slot_moved_half_way: |cluster, trial| {
        let moves = SEQUENCES.map(|name| cluster.begin_move(name));
        for keys in [3, 10_000] {
            moves.iter().for_each(|moving| assert!(cluster.move_keys(moving, keys) > 0));
            trial.each(Party::try_to_work);
        }
        moves.into_iter().for_each(|moving| cluster.finish_move(moving));
        trial.expect(NeedsFloor)
    },
    flushall: |cluster, trial| { flush(cluster.owner_of(DATED)); trial.expect(NeedsFloor) },
}

cells! { replicated_cluster = Cluster::with(true, &["--cluster-replica-no-failover", "yes"]);
    lagging_replica_promoted_then_failback: |cluster, trial| {
        for _ in 0..2 {
            cluster.replica_of(DATED).lag();
            trial.work();
            cluster.fail_over(DATED);
            trial.expect(NeedsFloor);
            cluster.heal();
        }
    },
    backup_taken_replica_attached_scripts_flushed: |cluster, trial| {
        survive_the_harmless(cluster.owner_of(DATED), trial)
    },
}

#[test]
fn a_postgres_ledger_heals_each_fault() {
    heals_each_fault(Postgres::start().url());
}

#[test]
fn a_mariadb_ledger_heals_each_fault() {
    heals_each_fault(MariaDb::start().url());
}

fn heals_each_fault(ledger: String) {
    let faults: [fn(&mut Redis, &Trial); 9] = [
        crash,
        restore,
        |redis, trial| fail_back(redis, trial),
        |redis, _| flush(redis),
        |redis, _| evict(redis),
        |redis, _| redis.restart_empty(),
        |redis, _| delete(redis, "*:record"),
        |redis, _| delete(redis, "*:counter*"),
        |redis, _| delete_guards(redis),
    ];
    let mut redis = Redis::start();
    let trial = Trial::begin(&redis.url(), &[Remedy::Ledger(ledger)]);
    for fault in faults {
        fault(&mut redis, &trial);
        trial.expect(Resumes);
    }
    survive_the_harmless(&redis, &trial);
}

/// A server behind an address that can be moved to another.
struct Addressed(Redis, Proxy);

impl Addressed {
    fn start() -> Addressed {
        let redis = Redis::start();
        let address = Proxy::to(redis.port());
        Addressed(redis, address)
    }

    fn url(&self) -> String {
        self.1.redis_url()
    }
}

fn crash(redis: &mut Redis, trial: &Trial) {
    redis.run(&["SAVE"]);
    trial.work();
    redis.restart();
}

fn restore(redis: &mut Redis, trial: &Trial) {
    let backup = redis.backup();
    trial.work();
    redis.restart_from(&backup);
}

fn lagging_replica(primary: &Redis, trial: &Trial) -> Redis {
    let replica = Redis::start();
    replica.replicate(primary);
    replica.lag();
    trial.work();
    replica
}

/// The same process is the primary again, with the data of a replica that had lagged.
fn fail_back(redis: &Redis, trial: &Trial) {
    let replica = lagging_replica(redis, trial);
    replica.promote();
    redis.replicate(&replica);
    redis.promote();
}

fn flush(redis: &Redis) {
    redis.run(&["FLUSHALL"]);
}

fn evict(redis: &Redis) {
    redis.set("maxmemory-policy", "allkeys-lru");
    redis.set("maxmemory", "1");
    wait_until("all keys are evicted", PATIENCE, || redis.keys("*{*").is_empty());
    redis.set("maxmemory", "0");
}

/// Of each registry, deletes the one hash that it has: that of the trial's partition.
fn delete_guards(redis: &Redis) {
    delete(redis, "*:guards:*");
}

fn survive_the_harmless(redis: &Redis, trial: &Trial) {
    redis.take_remote_backup();
    trial.expect(CarriesOn);
    let replica = Redis::start();
    replica.replicate(redis);
    trial.expect(CarriesOn);
    redis.run(&["SCRIPT", "FLUSH"]);
    trial.expect(CarriesOn);
}
