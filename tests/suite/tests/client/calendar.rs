//! Periods, by a store clock that the tests set, and by a real one.

use std::{sync::Arc, time::Duration};

use idlease_broker::{Broker, store::MemoryStore};
use idlease_client::{Alteration, Client, Definition, Error, Numbers, Unit, jiff::Timestamp};
use idlease_rig::{Redis, wait_until};
use idlease_suite::{assert_distinct, block_on, stock_server};

use crate::{PATIENCE, on_threads};

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

/// The numbers that one sequence gives at these times.
fn numbers_at(definition: Definition, times: &[&str]) -> Vec<String> {
    let client = Client::in_memory();
    block_on(client.ensure(definition)).unwrap();
    let numbers = block_on(client.numbers("n")).unwrap();
    let next = |time: &&str| {
        client.memory().set_time(at(time));
        numbers
            .next_blocking()
            .map_or_else(|error| error.code().to_owned(), |number| number.to_string())
    };
    times.iter().map(next).collect()
}

fn dated(format: &str, zone: &str) -> Definition {
    Definition::new("n").format(format).timezone(zone)
}

fn open(client: &Client, definition: &Definition) -> Numbers {
    let _ = block_on(client.create_new(definition.clone()));
    block_on(client.numbers("n")).unwrap()
}

#[test]
fn date_and_counter_change_together_in_the_sequences_zone() {
    let daily = |zone| dated("{yyyyMMdd}-{seq}", zone);
    let leap = [
        "2024-02-28T15:59:59Z",
        "2024-02-28T16:00:00Z",
        "2024-02-29T15:59:59Z",
        "2024-02-29T16:00:00Z",
    ];
    assert_eq!(
        numbers_at(daily("Asia/Shanghai"), &leap),
        ["20240228-1", "20240229-1", "20240229-2", "20240301-1"]
    );
    let long = ["2026-10-24T22:00:00Z", "2026-10-25T22:59:59Z", "2026-10-25T23:00:00Z"];
    assert_eq!(
        numbers_at(daily("Europe/Berlin"), &long),
        ["20261025-1", "20261025-2", "20261026-1"]
    );
    // 30 December 2024 lies in the first week of 2025.
    let new_year = ["2024-12-30T12:00:00Z", "2025-01-01T04:59:59Z", "2025-01-01T05:00:00Z"];
    let yearly = daily("America/New_York").reset(Unit::Year).start(0);
    assert_eq!(numbers_at(yearly, &new_year), ["20241230-0", "20241231-1", "20250101-0"]);
}

#[test]
fn fiscal_years_quarters_and_weeks_restart_on_their_first_days() {
    let times = [
        "2026-12-31T18:29:59Z",
        "2027-01-03T18:29:59Z",
        "2027-01-03T18:30:00Z",
        "2027-03-31T18:29:59Z",
        "2027-03-31T18:30:00Z",
    ];
    for (format, expected) in [
        ("{FY2}-{FYE2}/{seq}", ["26-27/1", "26-27/2", "26-27/3", "26-27/4", "27-28/1"]),
        ("{FY}Q{Q}/{seq}", ["2026Q3/1", "2026Q4/1", "2026Q4/2", "2026Q4/3", "2027Q1/1"]),
        ("{GG}W{ww}/{seq}", ["26W53/1", "26W53/2", "27W01/1", "27W13/1", "27W13/2"]),
    ] {
        let definition = dated(format, "Asia/Kolkata").year_starts("04-01");
        assert_eq!(numbers_at(definition.clone(), &times), expected);
        assert_eq!(numbers_at(definition.strict(), &times), expected);
    }
}

#[test]
fn a_repeated_hour_repeats_no_number() {
    let twice = ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z", "2026-10-25T02:00:00Z"];
    let numbers = numbers_at(dated("{yyMMddHHmm}-{seq}", "Europe/Berlin"), &twice);
    assert_eq!(numbers, ["2610250230-1", "2610250259-1", "2610250300-1"]);
}

#[test]
fn a_monthly_counter_continues_on_the_31st_and_two_digit_years_end() {
    let times = ["2020-12-01T00:00:00Z", "2020-12-31T23:59:59Z", "2100-01-01T00:00:00Z"];
    assert_eq!(numbers_at(dated("{yyMM}{seq:2}", "UTC"), &times), ["201201", "201202", "invalid"]);
}

#[test]
fn a_full_serial_is_an_error_until_the_next_period_which_can_be_wider() {
    let client = Client::in_memory();
    let numbers = open(&client, &dated("{yyyyMMdd}{seq:3}", "UTC"));
    assert_eq!(numbers.take_blocking(999).unwrap().last().unwrap().to_string(), "20200101999");
    let widened = block_on(client.alter("n", Alteration::Width(4))).unwrap();
    assert!(matches!(numbers.next_blocking(), Err(Error::Exhausted { max: 999, .. })));
    assert_eq!(block_on(client.show("n", None)).unwrap().used, 1.0);

    client.memory().set_time(at("2020-01-02T00:00:00Z"));
    assert_eq!(numbers.next_blocking().unwrap().to_string(), "202001020001");
    assert_eq!(
        [widened.parse("20200101999"), widened.parse("202001020001")].map(|n| n.unwrap().serial()),
        [999, 1]
    );
    assert!(widened.parse("202001010999").is_err());
}

#[test]
fn a_series_is_adopted_in_mid_period_and_starts_anew_in_the_next() {
    let definition = dated("OP2_{yyyyMM}_{seq:7}", "UTC").above("OP2_202001_0000012");
    let numbers = numbers_at(definition.clone(), &["2020-01-15T00:00:00Z", "2020-02-01T00:00:00Z"]);
    assert_eq!(numbers, ["OP2_202001_0000013", "OP2_202002_0000001"]);
    let later = block_on(Client::in_memory().create_new(definition.above("OP2_202002_0000001")));
    assert!(later.unwrap_err().to_string().contains("lies after the period 2020-01"));
}

#[test]
fn buffering_clients_cross_midnight_under_load_and_a_clock_that_steps_back_repeats_nothing() {
    let store = Arc::new(MemoryStore::default());
    let set_time = |time| store.contents().now = at(time).as_millisecond();
    let start = || {
        let client = block_on(
            Client::builder("").init().connect_to(Broker::with_stores(store.clone(), None)),
        )
        .unwrap();
        open(&client, &dated("{yyyyMMdd}{seq:9}", "UTC"))
    };
    set_time("2019-02-17T23:59:00Z");
    let mut clients = vec![start(), start(), start()];
    let mut all = Vec::new();
    let mut take_until = |clients: &[Numbers], day: i64| {
        let turn = std::sync::atomic::AtomicUsize::new(0);
        all.extend(
            on_threads(clients.len(), || {
                let numbers = &clients[turn.fetch_add(1, std::sync::atomic::Ordering::Relaxed)];
                let mut taken = Vec::new();
                while taken.len() < 500 || taken.last() < Some(&(day * 1_000_000_000)) {
                    taken.push(numbers.next_blocking().unwrap().as_i64().unwrap());
                    std::thread::sleep(Duration::from_micros(100));
                }
                assert!(taken.is_sorted());
                taken
            })
            .concat(),
        );
    };
    take_until(&clients, 20190217);
    set_time("2019-02-18T00:00:00Z");
    take_until(&clients, 20190218);
    set_time("2019-02-17T23:59:00Z");
    clients.push(start());
    take_until(&clients, 20190217);
    assert!(clients[0].next_blocking().unwrap().to_string().starts_with("20190218"));
    assert!(all.contains(&20_190_218_000_000_001), "the new day has a counter of its own");
    assert_distinct(all);
}

#[tokio::test(start_paused = true)]
async fn a_period_that_begins_well_after_the_first_floor_needs_none() {
    let store = Arc::new(MemoryStore::default());
    let definition = dated("{yyyyMMddHHmm}-{seq}", "UTC").partitioned();
    let set_time = |time| store.contents().now = at(time).as_millisecond();
    let connect = || Client::simulated(Broker::with_stores(store.clone(), None), None);
    let next_at = async |time| {
        set_time(time);
        let numbers = connect().await?.numbers("n").await?.partition("a").await?;
        Ok::<_, Error>(numbers.next().await?.to_string())
    };
    store.contents().server = Some(stock_server("first"));
    set_time("2020-01-01T00:00:10Z");
    connect().await.unwrap().create_new(definition.clone()).await.unwrap();
    assert_eq!(next_at("2020-01-01T00:00:10Z").await.unwrap(), "202001010000-1");

    store.contents().server = Some(stock_server("second"));
    for time in ["2020-01-01T00:00:30Z", "2020-01-01T00:01:10Z", "2020-01-01T00:02:10Z"] {
        assert!(matches!(next_at(time).await, Err(Error::NeedsFloor { .. })), "{time}");
    }
    // The floor is another partition's, so it shows only that the clock can be believed.
    set_time("2020-01-01T00:02:30Z");
    connect().await.unwrap().recover(definition, Some("b"), 0).await.unwrap();
    for time in ["2020-01-01T00:02:40Z", "2020-01-01T00:03:10Z"] {
        assert!(matches!(next_at(time).await, Err(Error::NeedsFloor { .. })), "{time}");
    }
    assert_eq!(next_at("2020-01-01T00:04:10Z").await.unwrap(), "202001010004-1");
}

#[test]
fn a_lone_client_begins_each_real_period_at_1_and_old_keys_go_away() {
    let redis = Redis::start();
    let client = Client::builder(redis.url()).connect_blocking().unwrap();
    let numbers = open(&client, &dated("{yyyyMMddHHmmss}{seq:6}", "UTC"));
    let (mut last, mut periods) = (None, 0);
    while periods < 6 {
        let began = Timestamp::now().strftime("%Y%m%d%H%M%S").to_string();
        let batch: Vec<_> = numbers.take_blocking(3).unwrap().collect();
        assert!(batch[0].to_string() > began, "{} was taken after {began}", batch[0]);
        assert_eq!(batch[0].period(), batch[2].period());
        if last.replace(batch[0].period()) != Some(batch[0].period()) {
            assert_eq!(batch[0].serial(), 1);
            periods += 1;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let keys = || redis.query::<Vec<String>>(&["KEYS", "idlease:{n}:*"]);
    wait_until("closed periods are removed", PATIENCE, || keys().len() <= 4);
    assert!(keys().iter().all(|key| redis.query::<i64>(&["TTL", key]) < 0), "no key expires");
}

#[test]
fn no_serial_of_an_ended_period_is_handed_out_while_redis_is_down() {
    let redis = Redis::start();
    let client = Client::builder(redis.url()).connect_blocking().unwrap();
    let numbers = open(&client, &dated("{yyyyMMddHHmmss}{seq:6}", "UTC"));
    numbers.next_blocking().unwrap();
    redis.freeze();
    std::thread::sleep(Duration::from_millis(2100));
    assert_eq!(numbers.try_next(), Err(Error::Dry));
    let thawed = Timestamp::now().strftime("%Y%m%d%H%M%S").to_string();
    redis.thaw();
    assert!(numbers.next_blocking().unwrap().to_string() > thawed);
}

#[test]
fn periods_shorter_than_a_wait_for_the_disk_still_get_numbers() {
    let redis = Redis::with(&["--appendonly", "yes"]);
    let client = Client::builder(redis.url()).connect_blocking().unwrap();
    let numbers = open(&client, &dated("{yyyyMMddHHmmss}{seq:6}", "UTC"));
    let taken: Vec<_> = (0..3).map(|_| numbers.next_blocking().unwrap().to_string()).collect();
    assert!(taken.is_sorted_by(|a, b| a < b), "{taken:?}");
}

#[test]
fn a_thousand_threads_get_a_thousand_numbers_on_one_connection() {
    let redis = Redis::start();
    let proxy = idlease_rig::Proxy::to(redis.port());
    let client = Client::builder(proxy.redis_url()).connect_blocking().unwrap();
    let numbers = open(&client, &dated("OP2_{yyyyMM}_{seq:7}", "Asia/Shanghai"));
    assert_eq!(
        assert_distinct(on_threads(1000, || numbers.next_blocking().unwrap().to_string())),
        1000
    );
    assert_eq!(proxy.connections().open, 1);
}
