//! Partitions.

use futures_util::{StreamExt, stream};
use idlease_client::{Client, Definition, Error, MAX_OPEN_PARTITIONS, Prefetch};
use idlease_rig::{Redis, wait_until};
use idlease_suite::{block_on, create_and_open};

use crate::{PATIENCE, stats};

#[test]
fn a_partition_is_named_if_and_only_if_the_sequence_has_them() {
    let redis = Redis::start();
    let (client, plain) = create_and_open(Client::builder(redis.url()), Definition::new("plain"));
    assert!(matches!(block_on(plain.partition("a")), Err(Error::Invalid(_))));

    block_on(client.create_new(Definition::new("tenant").format("{partition}-{seq:3}"))).unwrap();
    let whole = block_on(client.numbers("tenant")).unwrap();
    assert!(whole.next_blocking().unwrap_err().to_string().contains("name a partition"));
    for bad in ["", " a", "a\n", &"x".repeat(129)] {
        assert!(matches!(block_on(whole.partition(bad)), Err(Error::Invalid(_))), "{bad:?}");
    }
    let next = |partition| {
        block_on(whole.partition(partition)).unwrap().next_blocking().unwrap().to_string()
    };
    assert_eq!(["a", "b", "a"].map(next), ["a-001", "b-001", "a-002"]);
}

#[test]
fn open_partitions_are_bounded_and_closed_ones_carry_on() {
    let redis = Redis::start();
    let builder = Client::builder(redis.url()).prefetch(Prefetch::pinned(10)).deadline(PATIENCE);
    let (client, tenants) = create_and_open(builder, Definition::new("tenants").partitioned());
    let held = block_on(tenants.partition("held")).unwrap();
    let count = MAX_OPEN_PARTITIONS + 1000;
    let first_ids = stream::iter(0..count)
        .map(async |index| tenants.partition(&format!("t{index}")).await?.next().await);
    assert!(block_on(first_ids.buffered(32).all(async |id| id == Ok(1))));

    assert!(stats(&client).now.buffered <= 10 * MAX_OPEN_PARTITIONS as u64);
    wait_until("closed partitions give back", PATIENCE, || {
        stats(&client).totals.given_back >= 9 * 900
    });
    assert_eq!(block_on(tenants.partition("t0")).unwrap().next_blocking(), Ok(2));
    assert_eq!(held.next_blocking(), Ok(1));
    assert_eq!(block_on(client.show("tenants", None)).unwrap().partitions, Some(count + 1));

    // The keys of a tenth of the 100,000 that must fit under a megabyte each.
    let size = |shard| {
        redis.query::<u64>(&[
            "MEMORY",
            "USAGE",
            &format!("idlease:{{tenants}}:guards:{shard}"),
            "SAMPLES",
            "0",
        ])
    };
    assert!((0..256).map(size).max() < Some(100_000));
}
