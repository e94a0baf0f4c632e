//! Handing IDs out, and refilling.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use idlease_client::{Client, Definition, Error, MAX_BATCH, Prefetch};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::{assert_distinct, block_on, create_and_open, ids};

use crate::{PATIENCE, leases, on_threads, stats};

fn pinned(url: String, step: u64) -> idlease_client::Builder {
    Client::builder(url).prefetch(Prefetch::pinned(step))
}

#[tokio::test]
async fn callers_who_outrun_a_small_step_and_a_distant_store_share_leases() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    proxy.set_delay(Duration::from_millis(50));
    let (client, orders) =
        create_and_open(pinned(proxy.redis_url(), 10), Definition::new("orders"));
    let callers = (0..500).map(|_| async {
        let mut taken = Vec::new();
        for _ in 0..20 {
            taken.push(orders.next().await.unwrap());
        }
        taken
    });
    assert_eq!(assert_distinct(join_all(callers).await.concat()), 10_000);
    assert!(leases(&client, "ok") < 100, "waiting callers are served together");
    assert!(stats(&client).totals.waits <= 10_000, "no caller comes back to ask again");
}

#[test]
fn sixteen_threads_get_distinct_leased_ids() {
    for step in [10_000, 100, 2, 1] {
        let redis = Redis::start();
        let (_client, orders) =
            create_and_open(pinned(redis.url(), step), Definition::new("orders"));
        let taken = on_threads(16, || ids(&orders, 4001));
        assert!(taken.iter().all(|ids| ids.is_sorted()));
        let leased: i64 = redis.query(&["GET", "idlease:{orders}:counter"]);
        assert!(taken.iter().flatten().all(|id| (1..=leased).contains(id)));
        assert_eq!(assert_distinct(taken.concat()), 16 * 4001);
    }
}

#[test]
fn ids_rise_when_a_reply_comes_after_the_segment_is_spent() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let (client, orders) =
        create_and_open(pinned(proxy.redis_url(), 100), Definition::new("orders"));
    proxy.hold_replies();
    let mut taken = ids(&orders, 100);
    assert_eq!(orders.try_next(), Err(Error::Dry));
    let waits = stats(&client).totals.waits;
    std::thread::scope(|scope| {
        let later = scope.spawn(|| ids(&orders, 300));
        wait_until("the caller waits", PATIENCE, || stats(&client).totals.waits > waits);
        proxy.release();
        taken.extend(later.join().unwrap());
    });
    assert!(taken.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_batch_is_exact_whatever_the_step() {
    let redis = Redis::start();
    let (_client, orders) = create_and_open(pinned(redis.url(), 100), Definition::new("orders"));
    ids(&orders, 30);
    let batch = orders.take_blocking(250).unwrap();
    assert_eq!(batch.len(), 250);
    assert_eq!(batch.collect::<Vec<_>>(), (31..=280).collect::<Vec<_>>());
    assert_eq!(orders.take_blocking(0).unwrap().len(), 0);
    for count in [MAX_BATCH + 1, u64::MAX] {
        assert!(matches!(orders.take_blocking(count), Err(Error::Invalid(_))));
    }
    let largest = orders.take_blocking(MAX_BATCH).unwrap();
    assert_eq!(
        largest.segments().map(|s| (s.start(), s.size())).collect::<Vec<_>>(),
        [(281, MAX_BATCH)]
    );
}

#[test]
fn the_last_ids_are_handed_out_and_a_failed_batch_consumes_none() {
    let redis = Redis::start();
    let (_client, orders) =
        create_and_open(pinned(redis.url(), 100), Definition::new("orders").max(100_005));
    assert_eq!(orders.take_blocking(100_000).unwrap().last(), Some(100_000));
    assert!(matches!(orders.take_blocking(6), Err(Error::Exhausted { .. })));
    assert_eq!(ids(&orders, 5), [100_001, 100_002, 100_003, 100_004, 100_005]);
    for outcome in [orders.next_blocking(), orders.try_next(), orders.cursor().next_blocking()] {
        assert!(matches!(outcome, Err(Error::Exhausted { left: 0, .. })), "{outcome:?}");
    }
}

#[test]
fn cursors_rise_and_never_meet_each_other_or_the_shared_path() {
    let redis = Redis::start();
    let (_client, orders) =
        create_and_open(Client::builder(redis.url()), Definition::new("orders").stride(3, 2));
    let taken = on_threads(4, || {
        let mut cursor = orders.cursor();
        let private: Vec<_> = (0..100_000).map(|_| cursor.next_blocking().unwrap()).collect();
        assert!(private.is_sorted());
        [private, ids(&orders, 1000), vec![block_on(cursor.next()).unwrap()]].concat()
    });
    assert!(taken.iter().flatten().all(|id| id % 3 == 2));
    assert_eq!(assert_distinct(taken.concat()), 4 * 101_001);
}

#[test]
fn refills_happen_while_every_worker_is_in_a_hot_loop() {
    let redis = Redis::start();
    let (client, orders) = create_and_open(pinned(redis.url(), 1000), Definition::new("orders"));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let mut taken = 0;
        while taken < 20_000 {
            taken += u64::from(orders.try_next().is_ok());
        }
        assert!(orders.next_blocking().unwrap() < orders.next().await.unwrap());
    });
    assert!(leases(&client, "ok") >= 20);
}

#[test]
fn no_more_than_a_hundredth_of_a_bounded_sequence_is_held() {
    let redis = Redis::start();
    let (_client, orders) =
        create_and_open(Client::builder(redis.url()), Definition::new("orders").max(100_000));
    for _ in 0..50 {
        let last = *ids(&orders, 1000).last().unwrap();
        assert!(redis.query::<i64>(&["GET", "idlease:{orders}:counter"]) - last <= 1000);
    }
}

#[test]
fn old_segments_are_dropped_from_buffer_and_cursor() {
    let redis = Redis::start();
    let prefetch = Prefetch::pinned(1000).max_age(Duration::from_millis(200));
    let (client, orders) =
        create_and_open(Client::builder(redis.url()).prefetch(prefetch), Definition::new("orders"));
    let mut cursor = orders.cursor();
    let last = (0..20).map(|_| cursor.next_blocking().unwrap()).last().unwrap();
    let skipped = stats(&client).totals.skipped;
    wait_until("the segment is too old", PATIENCE, || stats(&client).totals.skipped > skipped);
    assert!(cursor.next_blocking().unwrap() > last + 100);
    assert!(orders.next_blocking().unwrap() > 1000);
}

#[test]
fn the_step_follows_the_load_and_shows_in_a_recorder_installed_late() {
    let redis = Redis::start();
    let (_client, orders) =
        create_and_open(Client::builder(redis.url()), Definition::new("measured"));
    ids(&orders, 10);
    let recorder =
        metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder().unwrap();
    let metric = |name: &str| {
        let (text, name) = (recorder.render(), format!("idlease_{name}{{sequence=\"measured\"}} "));
        text.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok()).unwrap_or(0.0_f64)
    };
    wait_until("a quiet step shows", PATIENCE, || metric("step_ids") > 0.0);
    let quiet = metric("step_ids");

    ids(&orders, 100_000);
    wait_until("the step grows", PATIENCE, || metric("step_ids") > 100.0 * quiet);
    let mut highest = 0.0_f64;
    wait_until("the step shrinks", PATIENCE, || {
        highest = highest.max(metric("step_ids"));
        metric("step_ids") < 0.9 * highest
    });
    assert!((100_000.0..=100_010.0).contains(&metric("ids_issued_total")));
    assert!(
        metric("buffered_ids") > 0.0 && metric("used_ratio") > 0.0 && metric("waits_total") > 0.0
    );
}

#[test]
fn a_buffered_call_allocates_nothing() {
    let redis = Redis::start();
    let (client, orders) = create_and_open(pinned(redis.url(), 100_000), Definition::new("orders"));
    let invoice = Definition::new("invoice").format("{partition}_{yyyy}_{seq:9}").timezone("UTC");
    block_on(client.create_new(invoice)).unwrap();
    let numbers = block_on(async { client.numbers("invoice").await?.partition("OP2").await });
    let (numbers, mut cursor, mut text) =
        (numbers.unwrap(), orders.cursor(), Vec::with_capacity(64));
    let counted = allocation_counter::measure(|| {
        for _ in 0..1000 {
            orders.next_blocking().unwrap();
            orders.next().now_or_never().unwrap().unwrap();
            orders.take_blocking(10).unwrap();
            cursor.next_blocking().unwrap();
            text.clear();
            numbers.next_blocking().unwrap().write_to(&mut text);
        }
    });
    assert_eq!((counted.count_total, text.ends_with(b"_000001000")), (0, true));
}
