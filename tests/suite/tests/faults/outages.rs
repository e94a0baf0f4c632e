//! A Redis that cannot serve for a while, and loses nothing.

use std::time::Duration;

use idlease_client::{Client, Prefetch, Sequence};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::SqliteFile;

use crate::support::*;

/// A server with a ledger behind a proxy, and two clients of it.
struct Scene {
    redis: Redis,
    proxy: Proxy,
    buffered: Sequence,
    unbuffered: Sequence,
    issued: Issued,
    _ledger: SqliteFile,
}

impl Scene {
    fn new(args: &[&str]) -> Scene {
        let (redis, ledger, issued) = (Redis::with(args), SqliteFile::new(), Issued::default());
        let proxy = Proxy::to(redis.port());
        let builder = |step| {
            let builder = Client::builder(proxy.redis_url()).ledger(ledger.url());
            builder.prefetch(Prefetch::pinned(step)).deadline(Duration::from_secs(3))
        };
        let (buffered, unbuffered) = (create(builder(1000)).1, open(builder(0)).1);
        issued.take(&unbuffered, 1);
        Scene { redis, proxy, buffered, unbuffered, issued, _ledger: ledger }
    }

    /// Buffered IDs flow, and a call that needs a lease fails in time, with its cause.
    #[track_caller]
    fn is_out(&self, cause: &str) {
        self.issued.try_take(&self.buffered, 10).unwrap();
        wait_until(&format!("a call fails with {cause:?}"), PATIENCE, || {
            let error = self.unbuffered.next_blocking().unwrap_err();
            assert!(error.is_retryable(), "{error}");
            error.to_string().contains(cause)
        });
    }

    #[track_caller]
    fn is_back(&self) {
        self.issued.take(&self.unbuffered, 100_000);
        self.issued.take(&self.buffered, 100_000);
    }
}

#[test]
fn out_of_memory() {
    let scene = Scene::new(&[]);
    scene.redis.set("maxmemory", "1");
    scene.is_out("maxmemory");
    scene.redis.set("maxmemory", "0");
    scene.is_back();
}

#[test]
fn a_snapshot_that_failed() {
    let scene = Scene::new(&["--rdb-key-save-delay", "100000000"]);
    scene.redis.run(&["BGSAVE"]);
    scene.redis.kill_children();
    let failed = || scene.redis.info("rdb_last_bgsave_status") == "err";
    wait_until("the snapshot fails", PATIENCE, failed);
    scene.is_out("MISCONF");
    scene.redis.set("stop-writes-on-bgsave-error", "no");
    scene.is_back();
}

#[test]
fn demoted_to_a_replica_even_a_writable_one() {
    side_by_side(["yes", "no"], |read_only| {
        let (scene, successor) = (Scene::new(&["--replica-read-only", read_only]), Redis::start());
        successor.replicate(&scene.redis);
        successor.promote();
        scene.redis.replicate(&successor);
        scene.is_out("replica");
        scene.proxy.redirect(successor.port());
        scene.is_back();
    });
}

#[test]
fn loading() {
    // A minute of commands to replay, with a look at the clients after each thousand.
    let mut scene = Scene::new(&["--appendonly", "yes", "--key-load-delay", "300"]);
    scene.redis.run(&["EVAL", "for _ = 1, 200000 do redis.call('INCR', 'filler') end", "0"]);
    scene.issued.take(&scene.unbuffered, 100_000);
    scene.redis.begin_restart();
    scene.is_out("loading");
    scene.redis.restart_empty();
    scene.is_back();
}

#[test]
fn frozen() {
    let scene = Scene::new(&[]);
    scene.redis.freeze();
    scene.is_out("timed out");
    scene.redis.thaw();
    scene.is_back();
}

#[test]
fn replies_that_come_too_late() {
    let scene = Scene::new(&[]);
    scene.proxy.hold_replies();
    scene.is_out("timed out");
    scene.proxy.release();
    scene.is_back();
}

#[test]
fn a_silent_connection_is_replaced() {
    let scene = Scene::new(&[]);
    let before = scene.proxy.connections().accepted;
    scene.proxy.silence();
    scene.is_back();
    assert!(scene.proxy.connections().accepted >= before + 2);
}
