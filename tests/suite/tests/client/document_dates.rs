//! Numbers by a document's date, and looking at the next number.

use idlease_client::{
    Client, Definition, Numbers, Recovery, Result, Unit,
    jiff::{Timestamp, ToSpan, tz::TimeZone},
};
use idlease_rig::{Postgres, Redis};
use idlease_suite::{SqliteFile, block_on};

use crate::{assert_refused, go_to, next, opened_on};

fn monthly() -> Definition {
    let definition = Definition::new("n").format("{yyMMdd}-{seq}").timezone("UTC");
    definition.reset(Unit::Month).backdate("45d")
}

fn on(numbers: &Numbers, day: &str) -> Result<String> {
    numbers.next_on_blocking(day.parse().unwrap()).map(|number| number.to_string())
}

#[test]
fn a_period_goes_on_until_its_days_are_over() {
    for definition in [monthly(), monthly().strict()] {
        let (client, numbers) = opened_on("2026-12-30", definition);
        assert_eq!(next(&numbers), "261230-1");
        assert_eq!(on(&numbers, "2026-12-01").unwrap(), "261201-2");
        assert_eq!(on(&numbers, "2026-11-30").unwrap(), "261130-1");
        assert_refused(
            on(&numbers, "2026-12-31"),
            "future: sequence \"n\" takes dates from 2026-11-01 to 2026-12-30",
        );

        for (today, serial) in [("2027-01-04", 3), ("2027-02-14", 4)] {
            go_to(&client, today);
            assert!(next(&numbers).ends_with("-1"));
            assert_eq!(on(&numbers, "2026-12-31").unwrap(), format!("261231-{serial}"));
        }
        go_to(&client, "2027-02-15");
        assert_refused(
            on(&numbers, "2026-12-31"),
            "closed: sequence \"n\" takes dates from 2027-01-01 to 2027-02-15",
        );
        let batch = block_on(numbers.take_on("2027-01-31".parse().unwrap(), 2)).unwrap();
        assert_eq!(
            batch.map(|each| each.to_string()).collect::<Vec<_>>(),
            ["270131-2", "270131-3"]
        );
    }
}

#[test]
fn a_period_whose_counter_was_removed_stays_closed_when_the_clock_steps_back() {
    let (client, numbers) = opened_on("2026-12-30", monthly());
    next(&numbers);
    go_to(&client, "2027-06-01");
    next(&numbers);
    go_to(&client, "2027-01-04");
    assert!(on(&numbers, "2026-12-31").is_err());
}

#[test]
fn without_backdating_only_the_present_period_is_open() {
    let mut definition = monthly();
    definition.backdate = None;
    let (_client, numbers) = opened_on("2027-01-04", definition);
    assert_eq!(on(&numbers, "2027-01-01").unwrap(), "270101-1");
    assert_refused(
        on(&numbers, "2026-12-31"),
        "from 2027-01-01 to 2027-01-04; only a sequence with",
    );
    let (_client, numbers) = opened_on("2027-01-04", Definition::new("n"));
    assert_refused(on(&numbers, "2027-01-01"), "prints no date");
}

#[test]
fn periods_of_which_an_adopted_or_deleted_series_says_nothing_are_closed() {
    let (_client, numbers) = opened_on("2027-01-04", monthly().above("serial:7"));
    assert_eq!(next(&numbers), "270104-8");
    assert_refused(on(&numbers, "2026-12-31"), "closed");

    let (client, numbers) = opened_on("2027-01-04", monthly());
    on(&numbers, "2026-12-31").unwrap();
    block_on(client.delete("n")).unwrap();
    block_on(client.create_new(monthly())).unwrap();
    assert_refused(on(&block_on(client.numbers("n")).unwrap(), "2026-12-31"), "closed");
}

#[test]
fn after_a_loss_each_open_period_needs_its_own_floor() {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let (mut redis, earlier) = (Redis::start(), (today - 40.days()).to_string());
    let connect = |redis: &Redis| Client::builder(redis.url()).connect_blocking().unwrap();
    let client = connect(&redis);
    block_on(client.create_new(monthly().strict())).unwrap();
    let (backup, numbers) = (redis.backup(), block_on(client.numbers("n")).unwrap());
    let mut used: Vec<_> = (0..5).map(|_| on(&numbers, &earlier).unwrap()).collect();
    used.push(next(&numbers));
    block_on(client.close());

    redis.restart_from(&backup);
    let client = connect(&redis);
    let numbers = block_on(client.numbers("n")).unwrap();
    assert_refused(on(&numbers, &earlier), "needs a floor");
    assert_refused(block_on(client.recover(monthly(), None, &*used[5])), "earlier periods");
    block_on(client.recover_with(Recovery::listed(monthly(), used.join("\n")))).unwrap();
    assert!(on(&numbers, &earlier).unwrap().ends_with("-6"));
    assert!(next(&numbers).ends_with("-2"));
}

#[tokio::test]
async fn a_rollback_returns_a_number_of_an_earlier_period() {
    let postgres = Postgres::start();
    let client = Client::builder(postgres.url()).init().connect().await.unwrap();
    client.ensure(monthly().strict()).await.unwrap();
    let (numbers, pool) =
        (client.numbers("n").await.unwrap(), sqlx::PgPool::connect(&postgres.url()).await.unwrap());
    numbers.next().await.unwrap();
    let day = TimeZone::UTC.to_datetime(Timestamp::now()).date() - 40.days();
    for (commits, serial) in [(false, 1), (true, 1), (true, 2)] {
        let mut transaction = pool.begin().await.unwrap();
        let number = numbers.next_in_on(&mut transaction, day).await.unwrap();
        assert_eq!(number.to_string(), format!("{}-{serial}", day.strftime("%y%m%d")));
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
}

#[test]
fn peek_shows_what_next_then_gives_also_after_a_fault() {
    let (mut redis, file) = (Redis::start(), SqliteFile::new());
    let client = Client::builder(redis.url()).ledger(file.url()).init().connect_blocking().unwrap();
    block_on(client.ensure(Definition::new("n").format("{partition}-{seq:2}").strict())).unwrap();
    let whole = block_on(client.numbers("n")).unwrap();
    let numbers = block_on(whole.partition("A")).unwrap();
    for serial in 1..=5 {
        if serial == 4 {
            redis.restart_empty();
        }
        let twice = [(); 2].map(|()| crate::patiently(|| block_on(numbers.peek())).to_string());
        assert_eq!(twice, [next(&numbers), format!("A-0{serial}")]);
    }
    numbers.take_blocking(94).unwrap();
    assert_refused(block_on(numbers.peek()), "exhausted");
    assert_refused(block_on(whole.peek()), "name a partition");
    block_on(client.ensure(Definition::new("buffered"))).unwrap();
    assert_refused(block_on(client.peek("buffered", None)), "not strict");
}
