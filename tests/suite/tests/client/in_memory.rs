//! The client for users' own unit tests.

use std::time::Duration;

use idlease_client::{Client, Definition, Error, Prefetch};
use idlease_suite::{block_on, ids};

use crate::{on_threads, stats};

#[tokio::test(start_paused = true)]
async fn it_is_isolated_repeatable_and_never_lets_paused_time_run() {
    for _ in 0..2 {
        let client = Client::in_memory();
        client.ensure(Definition::new("orders")).await.unwrap();
        let taken = tokio::time::timeout(Duration::from_millis(1), async {
            let orders = client.sequence("orders").await?;
            let batch = orders.take(100_000).await?.last().unwrap();
            let (shared, blocking) = (orders.next().await?, orders.next_blocking()?);
            Ok::<_, Error>([
                batch,
                shared,
                blocking,
                orders.try_next()?,
                orders.cursor().next().await?,
            ])
        });
        assert_eq!(taken.await.unwrap(), Ok([100_000, 100_001, 100_002, 100_003, 100_004]));
    }
}

#[tokio::test]
async fn injected_errors_reach_callers_and_consume_nothing() {
    let client = Client::in_memory();
    client.ensure(Definition::new("orders")).await.unwrap();
    let orders = client.sequence("orders").await.unwrap();
    let down = Error::Unavailable { store: "test".into(), cause: "down".into() };
    client.memory().fail_always(Some(down.clone()));
    assert_eq!((orders.next().await, client.list().await), (Err(down.clone()), Err(down)));
    client.memory().fail_always(None);
    assert_eq!(orders.next().await, Ok(1));
    client.close().await;
    assert_eq!(orders.next().await, Err(Error::Closed));
}

#[tokio::test]
async fn its_dates_never_go_back() {
    let client = Client::in_memory();
    let daily = Definition::new("day").format("{yyyyMMdd}-{seq}").timezone("UTC");
    client.ensure(daily).await.unwrap();
    let numbers = client.numbers("day").await.unwrap();
    let next_at = |time: &str| {
        client.memory().set_time(time.parse().unwrap());
        numbers.next_blocking().map_or_else(|error| error.code().into(), |n| n.to_string())
    };
    assert_eq!(next_at("2019-02-28T23:59:00Z"), "20190228-1");
    assert_eq!(next_at("2019-03-01T00:00:00Z"), "20190301-1");
    assert_eq!(next_at("2019-02-28T23:56:00Z"), "20190301-2");
    assert_eq!(next_at("2019-02-28T23:54:00Z"), "conflict");
}

#[test]
fn threads_that_share_it_leave_no_gaps_whatever_the_prefetch() {
    let client = Client::in_memory().with_prefetch(Prefetch::pinned(100));
    block_on(client.ensure(Definition::new("orders"))).unwrap();
    let orders = block_on(client.sequence("orders")).unwrap();
    let mut taken = on_threads(4, || ids(&orders, 250)).concat();
    taken.sort();
    assert_eq!(taken, (1..=1000).collect::<Vec<_>>());
    assert_eq!(stats(&client).now.buffered, 0);
}
