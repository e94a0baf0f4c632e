//! Many partitions that each take a few numbers, and managing single ones.

use futures_util::future::try_join_all;
use idlease_client::{Builder, Client, Definition, Error, Numbers, Prefetch};
use idlease_rig::{MariaDb, Postgres, Redis};
use idlease_suite::{SqliteFile, assert_distinct, block_on};

use crate::PATIENCE;

fn invoices() -> Definition {
    Definition::new("invoice").format("INV-{yyyy}-{seq:4}").timezone("UTC").partitioned()
}

fn open(builder: Builder, definition: Definition) -> (Client, Numbers) {
    let client = builder.init().deadline(PATIENCE).connect_blocking().unwrap();
    let name = definition.name.clone();
    block_on(client.create_new(definition)).unwrap();
    let numbers = block_on(client.numbers(&name)).unwrap();
    (client, numbers)
}

fn serial(numbers: &Numbers, partition: &str) -> i64 {
    block_on(numbers.partition(partition)).unwrap().next_blocking().unwrap().serial()
}

/// Takes one number of each of `count` partitions at once.
fn crowd(numbers: &Numbers, count: usize) -> Vec<i64> {
    let take = async |index| numbers.partition(&format!("t{index}")).await?.next().await;
    block_on(try_join_all((0..count).map(take))).unwrap().iter().map(|each| each.serial()).collect()
}

/// Runs `test` on each kind of store at once. It is given a way to connect under a prefix.
fn on_each_store(test: impl Fn(&dyn Fn(&str) -> Builder) + Sync) {
    let on = |url: String| test(&|prefix| Client::builder(&url).prefix(prefix));
    std::thread::scope(|scope| {
        scope.spawn(|| on(Redis::start().url()));
        scope.spawn(|| on(SqliteFile::new().url()));
        scope.spawn(|| on(Postgres::start().url()));
        scope.spawn(|| on(MariaDb::start().url()));
        let (redis, ledger) = (Redis::start(), SqliteFile::new());
        test(&|prefix| Client::builder(redis.url()).ledger(ledger.url()).prefix(prefix));
    });
}

#[test]
fn partitions_are_listed_started_and_deleted() {
    on_each_store(|builder| {
        let (client, numbers) = open(builder("strict"), invoices().strict());
        let set =
            |partition, above: &str| block_on(client.set_partition("invoice", partition, above));
        let delete = |partition| block_on(client.delete_partition("invoice", partition)).unwrap();
        let all = || {
            let (mut all, mut after) = (Vec::new(), None);
            loop {
                let page =
                    block_on(client.list_partitions("invoice", after.as_deref(), 64)).unwrap();
                assert!(page.partitions.len() == 64 || page.next.is_none());
                all.extend(page.partitions.into_iter().map(|each| (each.name, each.counter)));
                let Some(next) = page.next else { return all };
                after = Some(next);
            }
        };
        assert_eq!(crowd(&numbers, 300), [1; 300]);
        assert_eq!(crowd(&numbers, 300), [2; 300]);
        assert_eq!(assert_distinct(all()), 300);
        assert!(all().iter().all(|(_, counter)| *counter == Some(2)));

        set("New", "500").unwrap();
        set("t1", "70").unwrap();
        set("t2", "1").unwrap();
        assert_eq!(["new", "t1", "t2", "t3"].map(|each| serial(&numbers, each)), [501, 71, 3, 3]);
        for bad in ["9999", "-1", "INV-2001-0005", "soon"] {
            assert!(matches!(set("t1", bad), Err(Error::Invalid(_))), "{bad}");
        }

        assert_eq!([delete("T1"), delete("t1"), delete("never")], [true, false, false]);
        assert_eq!(all().len(), 300);
        assert_eq!(block_on(client.show("invoice", None)).unwrap().partitions, Some(300));
        assert_eq!(["t1", "t4"].map(|each| serial(&numbers, each)), [72, 3]);
        assert!(all().contains(&("t1".into(), Some(72))));

        assert_eq!(serial(&numbers, "𠮷田"), 1);
        assert!(all().contains(&("𠮷田".into(), Some(1))));

        // Another process has IDs of the partition in its buffer.
        let (_, buffered) = open(builder("buffered"), invoices());
        assert_eq!(serial(&buffered, "acme"), 1);
        let other = builder("buffered").connect_blocking().unwrap();
        block_on(other.set_partition("invoice", "acme", 500)).unwrap();
        assert_eq!(["acme", "other"].map(|each| serial(&buffered, each)), [501, 1]);
    });
}

#[test]
fn spellings_of_a_partition_share_a_counter_unless_the_sequence_is_exact() {
    let redis = Redis::start();
    let printed = |name| Definition::new(name).format("{partition}-{seq}");
    for (definition, expected) in [
        (printed("buffered"), "ACME-1 acme-2 Café-1 CAFE\u{301}-2"),
        (printed("strict").strict(), "ACME-1 acme-2 Café-1 CAFE\u{301}-2"),
        (printed("exact").fold_partitions(false), "ACME-1 acme-1 Café-1 CAFE\u{301}-1"),
    ] {
        let (_, numbers) = open(Client::builder(redis.url()), definition);
        let next = |name| block_on(numbers.partition(name)).unwrap().next_blocking().unwrap();
        let taken = ["ACME", "acme", "Café", "CAFE\u{301}"].map(|name| next(name).to_string());
        assert_eq!(taken.join(" "), expected);
    }
}

#[test]
fn cold_partitions_share_round_trips_and_a_few_take_a_few_keys() {
    let redis = Redis::start();
    let (_client, numbers) = open(Client::builder(redis.url()), invoices().strict());
    assert_eq!(crowd(&numbers, 2), [1, 1]);
    assert_eq!(redis.keys("*{invoice}*").len(), 5, "a record, two counters, and their guards");

    let scripts = || -> u64 {
        let stats = redis.info("cmdstat_evalsha");
        stats.trim_start_matches("calls=").split(',').next().unwrap().parse().unwrap()
    };
    let before = scripts();
    redis.freeze();
    std::thread::scope(|scope| {
        let taken = scope.spawn(|| crowd(&numbers, 1000));
        std::thread::sleep(std::time::Duration::from_millis(200));
        redis.thaw();
        assert_eq!(taken.join().unwrap().len(), 1000);
    });
    assert!(scripts() - before < 250, "{} scripts", scripts() - before);
}

#[test]
fn a_process_holds_little_more_of_a_bounded_sequence_than_it_has_used() {
    let redis = Redis::start();
    let (client, ids) = open(Client::builder(redis.url()), Definition::new("n").max(9_999_999));
    for used in 1..=3000 {
        ids.next_blocking().unwrap();
        if used % 100 == 1 {
            let leased = block_on(client.show("n", None)).unwrap().counter.unwrap();
            assert!(leased <= 2 * used + 16, "{leased} leased, {used} used");
        }
    }

    let (client, few) = open(Client::builder(redis.url()), Definition::new("few").max(9999));
    let other = client.with_prefetch(Prefetch::NONE);
    few.take_blocking(9000).unwrap();
    let left = block_on(other.show("few", None)).unwrap().left;
    assert!(left >= 990, "{left}");
    let error = few.take_blocking(2000).unwrap_err();
    assert!(error.to_string().contains("other processes may still hold some"), "{error}");
}
