//! What a fault skips is in proportion to that counter's own use.

use idlease_rig::{Redis, http::PATIENCE, wait_until};

use crate::{await_heartbeats, for_each, site::Site};

#[test]
fn quiet_tenants_skip_nothing_when_redis_with_a_ledger_restarts() {
    for_each(["commands", "serve"], |way| {
        let mut redis = Redis::start();
        let site = Site::with_ledger(&redis);
        site.ok("create invoice --format {seq:5} --strict --partitioned");
        let server = (way == "serve").then(|| site.serve());
        let take = |tenant: u32, count: u32| match &server {
            Some(server) => {
                server.next("invoice", &format!("partition={tenant}&count={count}")).ids()
            }
            None => site.ok(&format!("next invoice --partition {tenant} -n {count}")),
        };
        let tenants = 0..36;
        tenants.clone().for_each(|tenant| assert_eq!(take(tenant, 18)[17], "00018"));
        redis.restart();
        let next: Vec<_> = tenants.flat_map(|tenant| take(tenant, 1)).collect();
        assert_eq!(next, ["00019"; 36]);
    });
}

#[test]
fn an_idle_server_uses_nothing_however_often_redis_restarts_and_its_gauges_follow_the_store() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis);
    site.ok("create invoice --format {seq:6}");
    let server = site.serve();
    server.next("invoice", "").ids();
    await_heartbeats(&redis, 1);
    let granted = || site.sql("SELECT CAST(counter AS TEXT) FROM idlease_counters");
    let before = granted();
    for _ in 0..10 {
        redis.restart_empty();
        wait_until("the record is back", PATIENCE, || !redis.keys("*:record").is_empty());
        await_heartbeats(&redis, 1);
    }
    assert_eq!(granted(), before);

    // An idle server reads its counter at once when the store changes, and otherwise only seldom.
    site.ok("next invoice -n 500000");
    redis.restart_empty();
    wait_until("the gauge shows what another process took", PATIENCE, || {
        server.metric("idlease_used_ratio", "invoice") >= Some(0.5)
    });
}
