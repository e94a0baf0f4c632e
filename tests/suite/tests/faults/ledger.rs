//! Redis in front of a ledger: whose it is, how it is added, and doing without it.

use std::time::Duration;

use idlease_client::{Cause, Client, Definition, MAX_BATCH, Sequence};
use idlease_rig::{Postgres, Redis, wait_until};
use idlease_suite::{SqliteFile, block_on};

use crate::support::*;

/// Takes IDs steadily, until that demand has earned this much room under the ceiling.
fn earn_room(client: &Client, sequence: &Sequence, issued: &Issued, room: i64) {
    wait_until("there is room under the ceiling", PATIENCE, || {
        issued.take(sequence, 1000);
        let status = patiently(|| block_on(client.show("orders", None))).unwrap();
        status.ceiling.unwrap() - issued.highest() >= room
    });
}

#[test]
fn two_primaries_that_both_serve_never_overlap() {
    let (old, new, ledger) = (Redis::start(), Redis::start(), SqliteFile::new());
    let (_, at_old) = create(unbuffered(old.url()).ledger(ledger.url()));
    let issued = Issued::default();
    issued.take(&at_old, 1000);
    new.replicate(&old);
    new.promote();
    let (_, at_new) = open(unbuffered(new.url()).ledger(ledger.url()));
    side_by_side([&at_old, &at_new], |sequence| {
        for round in 1..40 {
            issued.take(sequence, round * round * round);
        }
    });
}

#[test]
fn an_outage_goes_unnoticed_while_the_ceiling_lasts() {
    let (redis, mut ledger, issued) = (Redis::start(), Postgres::start(), Issued::default());
    let url = ledger.url();
    let builder = || unbuffered(redis.url()).ledger(&url).deadline(Duration::from_secs(3));
    let (client, running) = create(builder());
    earn_room(&client, &running, &issued, 8000);
    let before = issued.highest();
    ledger.kill();

    let (client, started_since) = open(builder());
    block_on(client.ensure(orders())).unwrap();
    for sequence in [&running, &started_since].repeat(40) {
        issued.try_take(sequence, 100).unwrap();
    }
    assert_fails(running.take_blocking(MAX_BATCH), "unavailable", &["postgres://"]);
    ledger.restart();
    assert_eq!(issued.take(&running, MAX_BATCH), before + 8001);
}

#[test]
fn a_different_ledger_is_refused() {
    let (redis, ledger, other) = (Redis::start(), SqliteFile::new(), SqliteFile::new());
    create(unbuffered(redis.url()).ledger(ledger.url())).1.next_blocking().unwrap();
    unbuffered(other.url()).init().connect_blocking().unwrap();
    let client = unbuffered(redis.url()).ledger(other.url()).connect_blocking().unwrap();
    let words = ["has a different ledger"];
    assert_fails(block_on(client.sequence("orders")), "setup", &words);
    assert_fails(block_on(client.ensure(orders())), "setup", &words);
    assert_fails(block_on(client.recover(orders(), None, 5)), "setup", &words);
    assert_fails(block_on(client.delete("orders")), "setup", &words);
}

#[test]
fn a_client_without_the_ledger_can_neither_raise_a_ceiling_nor_recover() {
    let (redis, ledger, issued) = (Redis::start(), SqliteFile::new(), Issued::default());
    let (with_ledger, with) = create(unbuffered(redis.url()).ledger(ledger.url()));
    earn_room(&with_ledger, &with, &issued, 1);
    block_on(with_ledger.close());
    let ((client, without), before) = (open(unbuffered(redis.url())), issued.highest());
    assert_eq!(issued.take(&without, 1), before + 1);

    let words = ["has a ledger", "--ledger URL"];
    assert_fails(without.take_blocking(MAX_BATCH), "setup", &words);
    assert_fails(block_on(client.recover(orders(), None, 1_000_000)), "setup", &words);
    redis.run(&["FLUSHALL"]);
    assert_fails(without.next_blocking(), "setup", &words);

    let (with_ledger, with) = open(unbuffered(redis.url()).ledger(ledger.url()));
    earn_room(&with_ledger, &with, &issued, 1);
    issued.take(&without, 1);
}

#[test]
fn a_ledger_is_added_to_sequences_in_use_without_a_gap() {
    side_by_side([Redis::start(), Redis::with_aof()], |redis| {
        let (ledger, issued) = (SqliteFile::new(), Issued::default());
        let with_ledger = || unbuffered(redis.url()).ledger(ledger.url());
        let (client, without) = create(unbuffered(redis.url()));
        issued.take(&without, 1000);
        block_on(client.create_new(Definition::new("rows").partitioned())).unwrap();
        let next_row = |builder: idlease_client::Builder| {
            let rows = block_on(builder.connect_blocking()?.sequence("rows"))?;
            block_on(rows.partition("north"))?.next_blocking()
        };
        assert_eq!(next_row(unbuffered(redis.url())), Ok(1));

        let (client, with) = open(with_ledger().init());
        assert_eq!(issued.take(&with, 1000), 1001);
        earn_room(&client, &with, &issued, 1000);
        let before = issued.highest();
        assert_eq!(issued.take(&without, 1000), before + 1);
        assert_eq!(issued.take(&with, 1_000_000), before + 1001);

        // Setting the ledger up gave it the sequence that has not been used since, too.
        drop((client, with, without));
        redis.run(&["FLUSHALL"]);
        issued.take(&open(with_ledger()).1, 2_000_000);
        assert!(next_row(with_ledger()).unwrap() > 1);
    });
}

#[test]
fn a_ledger_that_is_added_after_a_fault_does_not_stand_in_for_the_floor() {
    let (mut redis, ledger, issued) = (Redis::start(), SqliteFile::new(), Issued::default());
    issued.take(&create(unbuffered(redis.url())).1, 1);
    redis.run(&["SAVE"]);
    issued.take(&open(unbuffered(redis.url())).1, 1_000_000);
    redis.restart();

    let client = unbuffered(redis.url()).ledger(ledger.url()).init().connect_blocking().unwrap();
    let next = || issued.try_take(&block_on(client.sequence("orders"))?, 1);
    assert_eq!(stoppage(next), Cause::NewLineage);
    recover(&client, issued.highest());
    patiently(next).unwrap();
}

#[test]
fn a_sqlite_store_can_become_the_ledger() {
    let (redis, file, issued) = (Redis::start(), SqliteFile::new(), Issued::default());
    let (_, direct) = create(unbuffered(file.url()));
    issued.take(&direct, 1000);
    let (_, through_redis) = open(unbuffered(redis.url()).ledger(file.url()));
    assert_eq!(issued.take(&through_redis, 1), 1001);
    for round in 1..10 {
        issued.take(&direct, round * 5000);
        issued.take(&through_redis, round * 5000);
    }
    redis.run(&["FLUSHALL"]);
    issued.take(&through_redis, 1_000_000);
}
