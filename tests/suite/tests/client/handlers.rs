//! The calls that request handlers make: by a partition's name, from each thread's own block, and
//! alone on a strict sequence.

use futures_util::{FutureExt, future::join_all};
use idlease_client::{Client, Definition, Error, Prefetch};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::{assert_distinct, block_on, create_and_open};

use crate::{PATIENCE, on_threads};

#[test]
fn a_call_by_name_shares_the_partitions_buffer_and_allocates_nothing() {
    let redis = Redis::start();
    let builder = Client::builder(redis.url()).prefetch(Prefetch::pinned(10_000));
    let (client, tenants) = create_and_open(builder, Definition::new("tenants").partitioned());
    let handle = block_on(tenants.partition("acme")).unwrap();
    let taken = [
        tenants.next_for_blocking("acme"),
        handle.next_blocking(),
        block_on(tenants.next_for("ACME")),
    ];
    assert_eq!(taken, [Ok(1), Ok(2), Ok(3)]);
    assert!(matches!(tenants.next_for_blocking(" "), Err(Error::Invalid(_))));

    block_on(client.create_new(Definition::new("invoice").format("{partition}-{seq}"))).unwrap();
    let (invoices, long) = (block_on(client.numbers("invoice")).unwrap(), "x".repeat(100));
    let printed = ["acme", "ACME", &long, &long]
        .map(|name| invoices.next_for_blocking(name).unwrap().to_string());
    assert_eq!(
        printed,
        ["acme-1".into(), "ACME-2".into(), format!("{long}-1"), format!("{long}-2")]
    );
    let mut text = Vec::with_capacity(1000);
    let counted = allocation_counter::measure(|| {
        tenants.clone().next_for_blocking("ACME").unwrap();
        invoices.next_for("ACME").now_or_never().unwrap().unwrap().write_to(&mut text);
        invoices.take_for("acme", 2).now_or_never().unwrap().unwrap().write_to(&mut text, b" ", 2);
    });
    assert_eq!((counted.count_total, &text[..]), (0, &b"ACME-3acme-4 acme-5 "[..]));

    block_on(client.delete("tenants")).unwrap();
    wait_until("its buffer is gone", PATIENCE, || {
        matches!(tenants.next_for_blocking("acme"), Err(Error::NotFound { .. }))
    });
}

#[test]
fn ids_of_each_thread_rise_and_a_thread_wastes_no_more_than_it_used() {
    let redis = Redis::start();
    let builder = Client::builder(redis.url()).deadline(PATIENCE);
    let (_, orders) = create_and_open(builder, Definition::new("orders"));
    let taken = on_threads(4, || {
        // Tasks that wait are answered in another order than they take from the block.
        let (spread, taken) = (orders.per_thread(), std::cell::RefCell::new(Vec::new()));
        block_on(join_all((0..7).map(async |_| {
            for _ in 0..3000 {
                let id = spread.next().await.unwrap();
                taken.borrow_mut().push(id);
            }
        })));
        let mut taken = taken.into_inner();
        taken.extend((0..100).map(|_| orders.per_thread().next_blocking().unwrap()));
        assert!(taken.is_sorted_by(|a, b| a < b));
        taken
    });
    let count = assert_distinct(taken.concat()) as i64;
    assert!(orders.next_blocking().unwrap() <= 2 * count + 1000);
}

#[test]
fn a_thread_keeps_a_block_for_each_partition_until_a_floor_or_closing() {
    let redis = Redis::start();
    let builder = Client::builder(redis.url()).prefetch(Prefetch::pinned(10_000));
    let (client, tenants) = create_and_open(builder, Definition::new("tenants").partitioned());
    let open = |index| block_on(tenants.partition(&format!("t{index}"))).unwrap().per_thread();
    let all: Vec<_> = (0..40).map(open).collect();
    for expected in 1..=20 {
        assert!(all.iter().all(|each| each.next_blocking() == Ok(expected)));
    }
    block_on(client.set_partition("tenants", "t0", 25)).unwrap();
    assert_eq!([&all[0], &all[1]].map(|each| each.next_blocking()), [Ok(26), Ok(21)]);
    block_on(client.close());
    assert!(all.iter().all(|each| each.next_blocking() == Err(Error::Closed)));
}

#[test]
fn a_lone_strict_caller_has_a_connection_of_its_own_that_outlasts_faults() {
    let redis = Redis::start();
    redis.set_user("app", "on >secret ~* +@all");
    let proxy = Proxy::to(redis.port());
    let url = proxy.redis_url().replacen("://", "://app:secret@", 1) + "/3";
    let builder = Client::builder(url).deadline(PATIENCE);
    let (_client, versions) = create_and_open(builder, Definition::new("v").strict());
    let mut taken: Vec<_> = (0..50).map(|_| versions.next_blocking().unwrap()).collect();
    assert_eq!(taken, Vec::from_iter(1..=50));
    assert_eq!(redis.query::<String>(&["CLIENT", "LIST"]).matches(" db=3 ").count(), 2);

    // A caller who stops polling, before or after sending, holds up nobody.
    for polls in 1..=2 {
        proxy.hold_replies();
        let mut stalled = versions.next();
        (0..polls).for_each(|_| assert!((&mut stalled).now_or_never().is_none()));
        proxy.release();
        let other = versions.next_blocking().unwrap();
        taken.extend([block_on(stalled).unwrap(), other]);
    }
    let faults: [&dyn Fn(); 3] =
        [&|| proxy.cut(), &|| proxy.silence(), &|| _ = redis.run(&["SCRIPT", "FLUSH"])];
    for fault in faults {
        fault();
        taken.extend((0..5).map(|_| versions.next_blocking().unwrap()));
    }
    assert!(taken.is_sorted_by(|a, b| a < b), "{taken:?}");
}

#[test]
fn a_thread_that_is_ending_still_gets_ids() {
    struct AtExit(Box<dyn Fn()>);
    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local!(static AT_EXIT: std::cell::Cell<Option<AtExit>> = const { std::cell::Cell::new(None) });

    let redis = Redis::start();
    let (client, tenants) =
        create_and_open(Client::builder(redis.url()), Definition::new("t").partitioned());
    block_on(client.create_new(Definition::new("v").strict())).unwrap();
    let (strict, (sender, taken)) =
        (block_on(client.sequence("v")).unwrap(), std::sync::mpsc::channel());
    let spread = block_on(tenants.partition("b")).unwrap().per_thread();
    std::thread::spawn(move || {
        let take = move || {
            let ids =
                [tenants.next_for_blocking("a"), spread.next_blocking(), strict.next_blocking()];
            sender.send(ids.map(Result::unwrap)).unwrap();
        };
        AT_EXIT.set(Some(AtExit(Box::new(take.clone()))));
        take();
    });
    assert_eq!(taken.iter().collect::<Vec<_>>(), [[1; 3], [2; 3]]);
}
