//! Recovery by floor: reports, hooks, and how much is skipped.

use std::{
    convert::Infallible,
    future::ready,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use idlease_client::{Builder, Cause, Client, Definition, Error, Prefetch};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::{SqliteFile, block_on, create_and_open};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    Ledger,
    Aof,
    Hook,
}

/// Runs a case on each setup that resumes by itself after a restart.
fn on_each_setup(case: impl Fn(&mut Redis, &dyn Fn() -> Builder, &Issued) + Sync) {
    side_by_side([Setup::Ledger, Setup::Aof, Setup::Hook], |setup| {
        let mut redis = if setup == Setup::Aof { Redis::with_aof() } else { Redis::start() };
        let (url, ledger, issued) = (redis.url(), SqliteFile::new(), Issued::default());
        let builder = || match (setup, issued.clone()) {
            (Setup::Ledger, _) => unbuffered(&url).ledger(ledger.url()),
            (Setup::Aof, _) => unbuffered(&url),
            (Setup::Hook, issued) => unbuffered(&url)
                .floor("orders", move |_| ready(Ok::<_, Infallible>(issued.highest()))),
        };
        case(&mut redis, &builder, &issued);
    });
}

#[test]
fn after_a_flush_restarted_clients_are_refused_or_go_on_above() {
    on_each_setup(|redis, builder, issued| {
        issued.take(&create(builder()).1, 1000);
        redis.run(&["FLUSHALL"]);
        let client = builder().connect_blocking().unwrap();
        if redis.info("aof_enabled") == "1" {
            assert_eq!(stoppage(|| block_on(client.ensure(orders()))), Cause::Unproven);
            assert_fails(block_on(client.sequence("orders")), "not_found", &[]);
        } else {
            block_on(client.ensure(orders())).unwrap();
            assert!(issued.take(&open(builder()).1, 1) > 1000);
        }
    });
}

#[test]
fn a_counter_that_returns_to_one_clients_segment_skips_the_others() {
    on_each_setup(|redis, builder, issued| {
        let (a, b) = (create(builder()).1, open(builder()).1);
        assert_eq!(issued.take(&a, 1000), 1);
        redis.run(&["SAVE"]);
        assert_eq!(issued.take(&b, 1000), 1001);
        redis.restart();
        assert!(issued.take(&a, 1000) > 2000);
    });
}

#[test]
fn a_recovery_skips_little() {
    // A quiet sequence, and a bounded one whose demand would use it up in minutes.
    let cases = [(i64::MAX, 10, 0..=64), (1_000_000, 300_000, 1..=10_000)];
    side_by_side(cases, |(max, taken, allowed)| {
        on_each_setup(|redis, builder, issued| {
            let builder = builder().prefetch(Prefetch::default());
            let (_, sequence) = create_and_open(builder, orders().max(max));
            for _ in 0..10 {
                issued.take(&sequence, taken / 10);
            }
            redis.run(&["SAVE"]);
            redis.restart();
            issued.take(&sequence, 50_000);
            let skipped = issued.highest() - taken as i64 - 50_000;
            assert!(allowed.contains(&skipped), "{skipped} skipped of {max}");
        });
    });
}

#[test]
fn buffered_ids_flow_and_a_floor_below_them_does_not_repeat_them() {
    let (redis, issued) = (Redis::start(), Issued::default());
    let (client, holder) =
        create(Client::builder(redis.url()).prefetch(Prefetch::pinned(1_000_000)));
    issued.take(&holder, 5);
    redis.run(&["FLUSHALL"]);
    wait_until("the loss is noticed", PATIENCE, || client.stats()[0].now.needs_floor);
    assert_eq!(issued.take(&holder, 5), 6);
    assert_eq!(stoppage(|| holder.take_blocking(5_000_000)), Cause::KeysLost);
    assert_eq!(issued.take(&holder, 5), 11, "a refused call consumed IDs");

    recover(&unbuffered(redis.url()).connect_blocking().unwrap(), issued.highest());
    assert!(issued.take(&open(unbuffered(redis.url())).1, 1_000_000) > 1_000_000);
    assert_eq!(issued.take(&holder, 5_000_000), 16);
}

#[test]
fn a_floor_only_raises() {
    on_each_setup(|_, builder, issued| {
        let (client, sequence) = create(builder());
        issued.take(&sequence, 1000);
        recover(&client, 10);
        assert_eq!(issued.take(&sequence, 1), 1001);
        recover(&client, 5_000_000);
        assert_eq!(issued.take(&sequence, 1), 5_000_001);
    });
}

#[test]
fn the_error_says_what_happened_and_what_to_do() {
    let mut redis = Redis::with(&["--user", "app", "on", ">hunter2", "~*", "+@all"]);
    let (client, sequence) = create(unbuffered(redis.url_as("app", "hunter2")).prefix("shop"));
    sequence.take_blocking(1000).unwrap();
    let ceiling = block_on(client.show("orders", None)).unwrap().ceiling;
    redis.run(&["SAVE"]);
    redis.restart();

    let error = patiently(|| sequence.next_blocking()).unwrap_err();
    let Error::NeedsFloor { last_known, .. } = error else { panic!("{error}") };
    assert!(last_known >= ceiling && !error.is_retryable());
    let store = redis.url_as("app", "***");
    let words = [
        "sequence \"orders\" needs a floor: the store restarted, failed over",
        &format!("The last value known is {}", last_known.unwrap()),
        &format!("`idlease --store '{store}' --prefix shop recover orders --above ID`"),
        "ledger",
        "floor hook",
    ];
    assert_fails(sequence.next_blocking(), "needs_floor", &words);
}

#[test]
fn a_hook_that_fails_panics_or_is_slow_is_outlasted_and_stops_nothing_else() {
    type Hook = fn() -> Result<i64, &'static str>;
    // Each with the words that name it in an error, and the caller's deadline.
    let hooks: [(Hook, &str, Duration); 3] = [
        (|| Err("the table is locked"), "the table is locked", PATIENCE),
        (|| panic!("a bug in the hook"), "a bug in the hook", PATIENCE),
        (
            || {
                thread::sleep(Duration::from_secs(3));
                Err("too late")
            },
            "deadline",
            Duration::from_secs(1),
        ),
    ];
    side_by_side(hooks, |(broken, cause, deadline)| {
        let (redis, issued) = (Redis::start(), Issued::default());
        let (table, calls) = (issued.clone(), AtomicU32::new(0));
        let (creator, _) = create(unbuffered(redis.url()));
        block_on(creator.create_new(Definition::new("others"))).unwrap();
        drop(creator);

        let builder = unbuffered(redis.url()).deadline(deadline);
        let builder = builder.floor("orders", move |_| {
            ready(if calls.fetch_add(1, Relaxed) < 1 { broken() } else { Ok(table.highest()) })
        });
        let (client, sequence) = open(builder);
        let others = patiently(|| block_on(client.sequence("others"))).unwrap();
        issued.take(&sequence, 1000);
        redis.run(&["DEL", "idlease:{orders}:counter"]);

        if let Err(error) = issued.try_take(&sequence, 1) {
            assert!(error.is_retryable() && error.to_string().contains(cause), "{error}");
        }
        assert_eq!(patiently(|| others.next_blocking()), Ok(1));
        assert!(issued.take(&sequence, 1) > 1000);
    });
}

#[test]
fn a_hook_that_gives_no_floor_is_named_and_resumes_nothing() {
    for (answer, code, cause) in
        [(Err("no table"), "unavailable", "no table"), (Ok("twelve"), "needs_floor", "twelve")]
    {
        let redis = Redis::start();
        let builder = unbuffered(redis.url()).deadline(Duration::from_secs(2));
        let (_, sequence) = create(builder.floor("orders", move |_| ready(answer)));
        patiently(|| sequence.next_blocking()).unwrap();
        redis.run(&["DEL", "idlease:{orders}:counter"]);
        assert_fails(sequence.next_blocking(), code, &["floor hook", cause]);
    }
}

#[test]
fn a_lost_partition_is_not_mistaken_for_a_new_one() {
    let redis = Redis::start();
    let definition =
        Definition::new("versions").format("{yyyy}{seq:9}").timezone("UTC").partitioned();
    let connect = || unbuffered(redis.url()).connect_blocking().unwrap();
    let next = |partition| {
        let numbers = block_on(connect().numbers("versions"))?;
        block_on(numbers.partition(partition))?
            .take_blocking(500)
            .map(|batch| batch.last().unwrap())
    };
    block_on(connect().create_new(definition.clone())).unwrap();
    let [north, south] = ["north", "south"].map(|partition| next(partition).unwrap());
    delete(&redis, "*:guards:*");
    delete(&redis, "*:counter*");
    let command = ["partition \"south\", period 2", "--above NUMBER --partition=south`"];
    assert_fails(next("south"), "needs_floor", &command);

    block_on(connect().recover(definition.clone(), Some("north"), north.to_string())).unwrap();
    assert!(next("north").unwrap().serial() > 1000);
    for partition in ["south", "never used"] {
        assert_eq!(stoppage(|| next(partition)), Cause::KeysLost);
    }
    block_on(connect().recover(definition, None, south.to_string())).unwrap();
    assert!(next("south").unwrap().serial() > 1000);
    next("never used").unwrap();
}

#[test]
fn a_number_of_a_later_period_is_no_floor_for_this_one() {
    const LATER: &str = "2999-000000003";
    let redis = Redis::start();
    let definition = orders().format("{yyyy}-{seq:9}").timezone("UTC");
    let builder = unbuffered(redis.url()).floor("orders", |_| ready(Ok::<_, Infallible>(LATER)));
    let client = builder.connect_blocking().unwrap();
    block_on(client.create_new(definition.clone())).unwrap();
    let numbers = block_on(client.numbers("orders")).unwrap();
    numbers.take_blocking(1000).unwrap();
    delete(&redis, "*:counter*");

    assert_fails(patiently(|| numbers.next_blocking()), "needs_floor", &["floor hook", LATER]);
    assert_fails(block_on(client.recover(definition, None, LATER)), "invalid", &[LATER]);
}

#[test]
fn a_client_that_was_cut_off_throughout_a_recovery_drops_its_buffer_when_it_returns() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let (away, holder) =
        create(Client::builder(proxy.redis_url()).prefetch(Prefetch::pinned(1000)));
    assert_eq!(holder.next_blocking(), Ok(1));
    proxy.refuse(true);
    proxy.cut();
    redis.run(&["FLUSHALL"]);
    let other = unbuffered(redis.url()).connect_blocking().unwrap();
    block_on(other.recover(orders().start(1), None, 1)).unwrap();
    proxy.refuse(false);
    wait_until("the buffer is dropped", PATIENCE, || away.stats()[0].totals.rollbacks > 0);
    assert_eq!(stoppage(|| holder.next_blocking()), Cause::Rollback);
}
