//! A real `fork`. It has a test binary to itself, so that the child copies no other test's locks.

#![cfg(unix)]

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fork::Fork;
use futures_util::FutureExt;
use idlease_client::{Client, Definition, Error, Prefetch, Result};
use idlease_rig::Redis;
use pollster::block_on;

/// Runs `work` on the child's copy of `state`, and returns the parent's if it succeeded.
fn in_child<State>(state: State, work: impl FnOnce(State)) -> State {
    match fork::fork().unwrap() {
        Fork::Parent(child) => assert_eq!(fork::waitpid(child).unwrap(), 0, "the child failed"),
        Fork::Child => {
            // A hang must fail the test rather than stall it.
            thread::spawn(|| {
                thread::sleep(Duration::from_secs(60));
                process::abort();
            });
            // The test harness would capture the message in memory that the parent never sees.
            std::panic::set_hook(Box::new(|panic| _ = writeln!(std::io::stderr(), "{panic}")));
            process::exit(catch_unwind(AssertUnwindSafe(|| work(state))).is_err().into());
        }
    }
    state
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>) {
    let error = outcome.err().expect("the child was served");
    assert!(matches!(error, Error::Setup { .. }) && error.to_string().contains("fork"), "{error}");
}

#[test]
fn a_forked_child_holds_no_ids() {
    let redis = Redis::start();
    let connect = || Client::builder(redis.url()).prefetch(Prefetch::pinned(1000));
    let client = connect().connect_blocking().unwrap();
    for definition in [
        Definition::new("orders"),
        Definition::new("spread"),
        Definition::new("busy").strict(),
        Definition::new("invoice").format("{partition}-{yyyy}-{seq:7}").timezone("UTC"),
    ] {
        block_on(client.create_new(definition)).unwrap();
    }
    every_call_fails_at_once_and_the_parent_carries_on(&redis, connect().connect_blocking());

    // Another thread keeps this client's locks busy, so some children copy them locked.
    let (busy, is_done) = (block_on(client.sequence("busy")).unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                (0..100).for_each(|_| _ = (busy.is_ready(), client.stats()));
                busy.next_blocking().unwrap();
            }
        });
        let forks = scope.spawn(|| {
            for _ in 0..100 {
                in_child((), |()| {
                    assert_refused(busy.next_blocking());
                    assert!(!busy.is_ready() && client.stats().is_empty());
                    block_on(client.close());
                });
            }
        });
        let outcome = forks.join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn every_call_fails_at_once_and_the_parent_carries_on(redis: &Redis, client: Result<Client>) {
    let client = client.unwrap();
    let orders = block_on(client.sequence("orders")).unwrap();
    let invoices = block_on(client.numbers("invoice")).unwrap();
    let acme = block_on(invoices.partition("acme")).unwrap();
    let mut cursor = orders.cursor();
    assert_eq!((0..20).map(|_| cursor.next_blocking().unwrap()).last(), Some(20));
    assert_eq!(acme.next_blocking().unwrap().serial(), 1);
    let leased = || redis.query::<i64>(&["GET", "idlease:{orders}:counter"]);
    let before = leased();

    // A call that is under way at the fork.
    let busy = block_on(client.sequence("busy")).unwrap();
    redis.freeze();
    let mut waiting = Box::pin(async move { busy.next().await });
    assert!((&mut waiting).now_or_never().is_none());
    redis.thaw();

    let spread = block_on(client.sequence("spread")).unwrap().per_thread();
    (1..=20).for_each(|id| assert_eq!(spread.next_blocking(), Ok(id)));
    in_child((), |()| {
        assert_refused(spread.next_blocking());
        assert_refused(invoices.next_for_blocking("acme"));
    });
    assert_eq!(spread.next_blocking(), Ok(21));

    let state = (client, orders, invoices, acme, cursor, waiting);
    let (client, orders, _, acme, mut cursor, waiting) = in_child(state, |state| {
        let (client, orders, invoices, acme, mut cursor, waiting) = state;
        assert_refused(block_on(waiting));
        assert_refused(orders.next_blocking());
        assert_refused(orders.try_next());
        assert_refused(block_on(orders.next()));
        assert_refused(orders.take_blocking(0));
        assert_refused(orders.take_blocking(5));
        assert_refused(cursor.next_blocking());
        assert_refused(orders.cursor().next_blocking());
        assert_refused(acme.next_blocking());
        assert_refused(block_on(invoices.partition("acme")));
        assert_refused(block_on(client.sequence("orders")));
        assert_refused(block_on(client.list()));
        assert!(!orders.is_ready() && !acme.is_ready());
        block_on(client.close());
        drop((client, orders, invoices, acme, cursor));

        let fresh = block_on(Client::connect(redis.url())).unwrap().with_prefetch(Prefetch::NONE);
        assert_eq!(block_on(fresh.sequence("orders")).unwrap().next_blocking(), Ok(before + 1));
        block_on(fresh.close());
    });

    assert_eq!(leased(), before + 1, "the child gave nothing back");
    assert_eq!((block_on(waiting), cursor.next_blocking()), (Ok(1), Ok(21)));
    assert_eq!(acme.next_blocking().unwrap().serial(), 2);
    assert!(orders.take_blocking(5000).unwrap().all(|id| id > 21 && id != before + 1));
    block_on(client.close());
}
