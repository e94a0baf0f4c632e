//! Requests that wait at the same moment, and so go to the store together.

use futures_util::future::{join, join_all};
use idlease_broker::{Broker, Counter, Definition, Error, Period, Want};
use idlease_rig::{Cluster, MariaDb, Postgres, Redis};
use idlease_suite::SqliteFile;

const CROWD: u64 = 150;

/// Names and partitions that differ only in case, so that a loose comparison would show.
fn name(index: u64) -> String {
    format!("{}{}", ["n", "N"][index as usize % 2], index / 2)
}

/// Two processes create the same sequences at once, in opposite orders, and lease from them all.
async fn each_gets_its_own_answer(url: &str) {
    let [first, second] = [(); 2].map(|()| Broker::new(url, None, "crowd").unwrap());
    let take = async |broker: &Broker, index: u64, partition: u64| {
        let definition = Definition::new(name(index)).partitioned().start(1000 * index as i64);
        let created = broker.create_new(&definition).await;
        assert!(matches!(created, Ok(()) | Err(Error::Conflict { .. })), "{created:?}");
        let known = broker.open(&definition.name).await.unwrap();
        let counter = Counter::new(&known, Some(name(partition).into()), Period::NONE);
        let lease = broker.lease(&counter, Want::exactly(1 + partition)).await.unwrap().unwrap();
        (u64::from(created.is_ok()), lease.segment.start() as u64 - 1000 * index)
    };
    let keys: Vec<_> = (1..=CROWD).flat_map(|index| [(index, 0), (0, index)]).collect();
    let (forward, backward) = join(
        join_all(keys.iter().map(|&(index, partition)| take(&first, index, partition))),
        join_all(keys.iter().rev().map(|&(index, partition)| take(&second, index, partition))),
    )
    .await;
    let mut creations = 0;
    for ((key, one), other) in keys.iter().zip(forward).zip(backward.into_iter().rev()) {
        assert_eq!([one.1.min(other.1), one.1.max(other.1)], [0, 1 + key.1], "{key:?}");
        creations += one.0 + other.0;
    }
    assert_eq!(creations, CROWD + 1);
}

async fn damage_spares_the_others(url: &str, damage: impl FnOnce()) {
    let broker = Broker::new(url, None, "crowd").unwrap();
    damage();
    let opened = join_all(["n1", "n2", "n3"].map(|name| broker.open(name))).await;
    assert!(matches!(opened[..], [Ok(_), Err(Error::Unreadable(_)), Ok(_)]), "{opened:?}");
}

#[tokio::test]
async fn redis() {
    let redis = Redis::start();
    each_gets_its_own_answer(&redis.url()).await;
    damage_spares_the_others(&redis.url(), || _ = redis.run(&["SET", "crowd:{n2}:record", "x"]))
        .await;
}

#[tokio::test]
async fn cluster() {
    each_gets_its_own_answer(&Cluster::start().url()).await;
}

#[tokio::test]
async fn sqlite() {
    each_gets_its_own_answer(&SqliteFile::new().url()).await;
}

#[tokio::test]
async fn postgres() {
    let postgres = Postgres::start();
    each_gets_its_own_answer(&postgres.url()).await;
    let damage = "UPDATE idlease_sequences SET record = 'x' WHERE name = 'n2'";
    damage_spares_the_others(&postgres.url(), || _ = postgres.sql(damage)).await;
}

#[tokio::test]
async fn mariadb() {
    each_gets_its_own_answer(&MariaDb::start().url()).await;
}
