//! What a running client does when it learns that the store has moved: a floor, or a clock that was
//! wrong. Time is paused, so the waits take none.

use std::{sync::Arc, time::Duration};

use idlease_broker::{Broker, store::MemoryStore};
use idlease_client::{Client, Definition, Error, Prefetch, Recovery, jiff::Timestamp};
use idlease_suite::stock_server;
use tokio::time::sleep;

use crate::stats;

async fn connect(store: &Arc<MemoryStore>) -> Client {
    let broker = Broker::with_stores(store.clone(), None);
    broker.set_up_if_missing().await.unwrap();
    let client = Client::simulated(broker, None).await;
    client.unwrap().with_prefetch(Prefetch::pinned(1000))
}

/// Waits until every client has read the store's clock and mark, and acted on them.
async fn heartbeats() {
    sleep(Duration::from_millis(2500)).await;
}

/// Sets a floor for all partitions, as another process would.
async fn set_floor(store: &Arc<MemoryStore>, floor: i64) {
    let recovery = Recovery::above(Definition::new("n"), floor).all_partitions();
    connect(store).await.recover_with(recovery).await.unwrap();
    heartbeats().await;
}

fn set_time(store: &MemoryStore, time: &str) {
    store.contents().now = time.parse::<Timestamp>().unwrap().as_millisecond();
}

fn daily() -> Definition {
    Definition::new("n").format("{yyyyMMdd}-{seq}").timezone("UTC")
}

#[tokio::test(start_paused = true)]
async fn a_floor_drops_the_ids_beneath_it_from_buffer_and_cursor_and_no_others() {
    let store = Arc::default();
    let client = connect(&store).await;
    client.create_new(Definition::new("n").partitioned()).await.unwrap();
    let ids = client.sequence("n").await.unwrap().partition("a").await.unwrap();
    // Blocks double, so the cursor then holds 33 to 63.
    let mut cursor = ids.cursor();
    for expected in 1..=32 {
        assert_eq!(cursor.next().await, Ok(expected));
    }

    set_floor(&store, 40).await;
    assert_eq!((cursor.next().await, ids.try_next()), (Ok(41), Ok(64)));
    set_floor(&store, 700).await;
    assert_eq!((ids.try_next(), cursor.next().await), (Ok(701), Ok(702)));
    heartbeats().await;
    assert_eq!(stats(&client).totals.skipped, 700 - 32 - 2);

    set_floor(&store, 50_000).await;
    assert_eq!(ids.next().await, Ok(50_001));
    assert!(cursor.next().await.unwrap() > 50_001);
}

#[tokio::test(start_paused = true)]
async fn all_partitions_skip_to_the_highest_serial_though_an_earlier_period_printed_it() {
    let store = Arc::default();
    set_time(&store, "2027-01-02T12:00:00Z");
    let client = connect(&store).await;
    client.create_new(daily().partitioned()).await.unwrap();
    client.recover_with(Recovery::above(daily(), "20270101-9").all_partitions()).await.unwrap();
    let numbers = client.numbers("n").await.unwrap();
    assert_eq!(numbers.next_for("a").await.unwrap().to_string(), "20270102-10");
}

#[tokio::test(start_paused = true)]
async fn the_gauges_of_an_idle_client_follow_the_store() {
    let store = Arc::new(MemoryStore::default());
    store.contents().server = Some(stock_server("only"));
    let client = connect(&store).await;
    client.create_new(Definition::new("n").partitioned().max(1_000_000)).await.unwrap();
    client.sequence("n").await.unwrap().partition("a").await.unwrap();
    heartbeats().await;
    let before = stats(&client);

    set_floor(&store, 1_000_000).await;
    let after = stats(&client);
    assert!(before.now.used < 0.01);
    assert_eq!((after.now.used, after.now.headroom), (1.0, Some(0)));
    assert_eq!(after.totals.leases, before.totals.leases, "it took no lease to learn that");
}

#[tokio::test(start_paused = true)]
async fn a_date_far_ahead_of_a_corrected_clock_closes_the_sequence() {
    // Entering a day closes those before the day before, so only a small error leaves today open.
    for (wrong, named, reopened) in [
        ("2027-01-03", "reached 2027-01-03", Ok("20270102-1")),
        ("2027-02-01", "closed before 2027-01-31", Err("needs_floor")),
    ] {
        let store = Arc::default();
        set_time(&store, "2027-01-02T12:00:00Z");
        connect(&store).await.create_new(daily().partitioned()).await.unwrap();
        set_time(&store, &format!("{wrong}T12:00:00Z"));
        let client = connect(&store).await;
        let whole = client.numbers("n").await.unwrap();
        let numbers = whole.partition("a").await.unwrap();
        assert_eq!(numbers.next().await.unwrap().period().unwrap().to_string(), wrong);

        set_time(&store, "2027-01-02T12:00:00Z");
        heartbeats().await;
        assert!(numbers.try_next().is_err());
        let error = numbers.next().await.unwrap_err();
        assert_eq!(error.code(), reopened.err().unwrap_or("conflict"));
        assert!(
            [named, "2027-01-02"].iter().all(|date| error.to_string().contains(date)),
            "{error}"
        );
        assert_eq!(whole.partition("b").await.unwrap_err(), error);

        let next = async { client.numbers("n").await?.partition("a").await?.next().await };
        let next = next.await.map(|number| number.to_string());
        assert_eq!(next.as_deref().map_err(Error::code), reopened);
    }
}

#[tokio::test(start_paused = true)]
async fn a_strict_lease_prints_a_later_date_only_if_the_store_has_reached_it() {
    for is_clock_put_back in [false, true] {
        let store = Arc::default();
        set_time(&store, "2027-01-02T12:00:00Z");
        let client = connect(&store).await;
        client.create_new(daily().strict()).await.unwrap();
        let numbers = client.numbers("n").await.unwrap();
        assert_eq!(numbers.next().await.unwrap().to_string(), "20270102-1");

        // All this happens between two of the first client's heartbeats.
        set_time(&store, "2027-02-01T12:00:00Z");
        let other = connect(&store).await.numbers("n").await.unwrap();
        assert_eq!(other.next().await.unwrap().to_string(), "20270201-1");
        if is_clock_put_back {
            set_time(&store, "2027-01-02T12:00:01Z");
        }
        let next = numbers.next().await.map(|number| number.to_string());
        let expected = if is_clock_put_back { Err("needs_floor") } else { Ok("20270201-2") };
        assert_eq!(next.as_deref().map_err(Error::code), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_clients_gauge_shows_what_others_have_taken() {
    let store = std::sync::Arc::new(idlease_broker::store::MemoryStore::default());
    let broker = || idlease_broker::Broker::with_stores(store.clone(), None);
    broker().create_new(&Definition::new("n").max(10_000)).await.unwrap();
    let mut clients = Vec::new();
    for count in [1, 6000] {
        let client = Client::simulated(broker(), None).await.unwrap();
        client.sequence("n").await.unwrap().take(count).await.unwrap();
        clients.push(client);
    }
    assert!(clients[0].stats()[0].now.used < 0.1);
    tokio::time::sleep(std::time::Duration::from_secs(35)).await;
    assert!(clients[0].stats()[0].now.used > 0.6);
}
