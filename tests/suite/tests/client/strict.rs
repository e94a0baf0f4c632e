//! Strict order.

use std::sync::{
    Arc,
    atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
};

use futures_util::future::join_all;
use idlease_broker::{Broker, store::MemoryStore};
use idlease_client::{Client, Definition, Error, Unit, jiff::Timestamp};
use idlease_rig::Redis;
use idlease_suite::{assert_distinct, block_on, create_and_open};

use crate::{leases, on_threads};

#[test]
fn a_later_call_gets_a_larger_id_through_any_client() {
    let redis = Redis::start();
    let (_, first) = create_and_open(Client::builder(redis.url()), Definition::new("v").strict());
    let second =
        block_on(async { Client::connect(redis.url()).await?.sequence("v").await }).unwrap();
    let (returned, turn) = (AtomicI64::new(0), AtomicUsize::new(0));
    let taken = on_threads(8, || {
        let call = |_| {
            let (turn, before) = (turn.fetch_add(1, SeqCst), returned.load(SeqCst));
            let batch: Vec<_> =
                [&first, &second][turn % 2].take_blocking(1 + turn as u64 % 3).unwrap().collect();
            assert!(batch[0] > before);
            returned.fetch_max(*batch.last().unwrap(), SeqCst);
            batch
        };
        (0..300).flat_map(call).collect::<Vec<_>>()
    });
    assert_eq!(assert_distinct(taken.concat()) as i64, returned.into_inner(), "and none is wasted");
    assert!(matches!(first.try_next(), Err(Error::Invalid(_))));
}

#[test]
fn callers_who_wait_together_share_a_lease_and_a_batch_is_one() {
    let redis = Redis::start();
    let (client, versions) =
        create_and_open(Client::builder(redis.url()), Definition::new("v").strict().max(1_000_000));
    assert_eq!(versions.take_blocking(998_999).unwrap().len(), 998_999);
    assert_eq!(leases(&client, "ok"), 1);
    redis.freeze();
    let mut calls = Box::pin(join_all((0..1002).map(|_| versions.next())));
    assert!(futures_util::FutureExt::now_or_never(&mut calls).is_none());
    redis.thaw();
    let (served, refused): (Vec<_>, Vec<_>) = block_on(calls).into_iter().partition(Result::is_ok);
    assert_eq!((served.len(), refused.len()), (1001, 1));
    assert!(leases(&client, "ok") < 50);
}

#[test]
fn dates_never_fall_back_for_a_client_that_starts_after_the_clock_did() {
    for reset in [Unit::Day, Unit::Never] {
        let store = Arc::new(MemoryStore::default());
        let next_at = |time: &str| {
            store.contents().now = time.parse::<Timestamp>().unwrap().as_millisecond();
            block_on(async {
                let client = Client::builder("")
                    .init()
                    .connect_to(Broker::with_stores(store.clone(), None))
                    .await?;
                client
                    .ensure(
                        Definition::new("v")
                            .format("{yyyyMMdd}{seq:6}")
                            .timezone("UTC")
                            .reset(reset)
                            .strict(),
                    )
                    .await?;
                client.numbers("v").await?.next().await?.as_i64()
            })
            .unwrap()
        };
        let versions =
            ["2019-02-17T23:59:00Z", "2019-02-18T00:00:01Z", "2019-02-17T23:59:30Z"].map(next_at);
        assert!(versions.is_sorted_by(|a, b| a < b), "{versions:?}");
        assert_eq!(versions[0], 20_190_217_000_001);
    }
}
