//! A store that is away.

use std::time::Duration;

use futures_util::FutureExt;
use idlease_client::{Client, Definition, Error, Prefetch};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::{block_on, create_and_open, ids};

use crate::{PATIENCE, leases, stats};

#[test]
fn refill_resumes_after_failures_a_time_out_and_a_cancelled_caller() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let builder = Client::builder(proxy.redis_url()).prefetch(Prefetch::pinned(10));
    let (client, orders) = create_and_open(builder, Definition::new("orders"));
    proxy.refuse(true);
    proxy.cut();
    assert_eq!(ids(&orders, 10).last(), Some(&10));
    wait_until("three leases fail", PATIENCE, || leases(&client, "unavailable") >= 3);
    assert!(!orders.is_ready());

    proxy.hold_requests();
    proxy.refuse(false);
    let failed = leases(&client, "unavailable");
    assert!(orders.next().now_or_never().is_none() && orders.take(500).now_or_never().is_none());
    wait_until("a lease times out", PATIENCE, || leases(&client, "unavailable") > failed + 1);

    proxy.release();
    wait_until("the buffer refills with nobody waiting", PATIENCE, || {
        stats(&client).now.buffered > 0
    });
    assert!(orders.is_ready() && orders.try_next().unwrap() > 10);
}

#[test]
fn a_dry_caller_gets_the_cause_at_its_deadline_and_does_not_hold_up_a_smaller_one() {
    let mut redis = Redis::start();
    let builder = Client::builder(redis.url())
        .prefetch(Prefetch::pinned(10))
        .deadline(Duration::from_secs(2));
    let (_client, orders) = create_and_open(builder, Definition::new("orders"));
    redis.kill();
    let mut large = Box::pin(orders.take(50));
    assert!((&mut large).now_or_never().is_none());
    assert_eq!(ids(&orders, 5), [1, 2, 3, 4, 5]);

    let error = block_on(large).unwrap_err();
    assert!(error.is_retryable() && matches!(error, Error::Unavailable { .. }));
    assert!(
        error.to_string().contains("refused") && error.to_string().contains(&redis.url()),
        "{error}"
    );
    assert_eq!(ids(&orders, 5), [6, 7, 8, 9, 10], "the failed batch consumed nothing");
}

#[test]
fn closing_ends_the_wait_of_callers_and_does_not_wait_for_a_frozen_store() {
    let redis = Redis::start();
    let builder = Client::builder(redis.url()).deadline(Duration::MAX);
    let (client, orders) = create_and_open(builder, Definition::new("orders"));
    redis.freeze();
    let mut waiting = Box::pin(orders.take(1000));
    assert!((&mut waiting).now_or_never().is_none());
    block_on(client.close());
    assert_eq!(block_on(waiting).unwrap_err(), Error::Closed);
}
