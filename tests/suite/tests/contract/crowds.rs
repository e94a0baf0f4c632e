//! Requests that wait at the same moment, and so go to the store together.

use futures_util::future::{join, join_all};
use idlease_broker::{Broker, Counter, Definition, Error, Period, Want};
use idlease_rig::{Cluster, MariaDb, Postgres, Redis};
use idlease_suite::SqliteFile;
use sqlx::{Connection, Executor, MySqlConnection, PgConnection};

const CROWD: u64 = 150;

/// Names and partitions that differ only in case, so that a loose comparison would show.
fn name(index: u64) -> String {
    format!("{}{}", ["n", "N"][index as usize % 2], index / 2)
}

async fn first_id(broker: &Broker, name: &str, partition: Option<String>, count: u64) -> u64 {
    let known = broker.open(name).await.unwrap();
    let counter = Counter::new(&known, partition.map(Into::into), Period::NONE);
    broker.lease(&counter, Want::exactly(count)).await.unwrap().unwrap().segment.start() as u64
}

/// Two processes create the same sequences and partitions at once, in opposite orders.
async fn each_gets_its_own_answer(url: &str) {
    let [first, second] = [(); 2].map(|()| Broker::new(url, None, "crowd").unwrap());
    first
        .create_new(&Definition::new("tenants").partitioned().fold_partitions(false))
        .await
        .unwrap();
    let take = async |broker: &Broker, index: u64| {
        let created = broker.create_new(&Definition::new(name(index)).start(index as i64)).await;
        assert!(matches!(created, Ok(()) | Err(Error::Conflict { .. })), "{created:?}");
        let of_partition = first_id(broker, "tenants", Some(name(index)), index).await;
        (of_partition, first_id(broker, &name(index), None, 1).await, created.is_ok())
    };
    let (forward, backward) = join(
        join_all((1..=CROWD).map(|index| take(&first, index))),
        join_all((1..=CROWD).rev().map(|index| take(&second, index))),
    )
    .await;
    let sorted = |a: u64, b: u64| [a.min(b), a.max(b)];
    for ((index, one), other) in (1..).zip(forward).zip(backward.into_iter().rev()) {
        assert_eq!(sorted(one.0, other.0), [1, 1 + index]);
        assert_eq!(sorted(one.1, other.1), [index, index + 1]);
        assert!(one.2 != other.2, "one of the two creates {}", name(index));
    }
}

async fn damage_spares_the_others(url: &str, damage: impl FnOnce()) {
    let broker = Broker::new(url, None, "crowd").unwrap();
    damage();
    let opened = join_all(["n1", "n2", "n3"].map(|name| broker.open(name))).await;
    assert!(matches!(opened[..], [Ok(_), Err(Error::Unreadable(_)), Ok(_)]), "{opened:?}");
}

/// Takes an ID from three sequences at once, while `holder` has locked the row of the second.
async fn a_locked_row_spares_the_others<Holder: Connection>(url: &str, mut holder: Holder)
where
    for<'a> &'a mut Holder: Executor<'a>,
{
    let (broker, mut counters) = (Broker::new(url, None, "crowd").unwrap(), Vec::new());
    for name in ["n4", "n5", "n6"] {
        let counter = Counter::new(&broker.open(name).await.unwrap(), None, Period::NONE);
        broker.lease(&counter, Want::exactly(1)).await.unwrap();
        counters.push(counter);
    }
    let lock =
        "BEGIN; SELECT 1 FROM idlease_sequences WHERE prefix = 'crowd' AND name = 'n5' FOR UPDATE";
    holder.execute(lock).await.unwrap();
    let leased = join_all(counters.iter().map(|each| broker.lease(each, Want::exactly(1)))).await;
    assert!(matches!(leased[..], [Ok(_), Err(Error::Unavailable { .. }), Ok(_)]), "{leased:?}");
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
    let holder = PgConnection::connect(&postgres.url()).await.unwrap();
    a_locked_row_spares_the_others(&postgres.url(), holder).await;
    let damage = "UPDATE idlease_sequences SET record = 'x' WHERE name = 'n2'";
    damage_spares_the_others(&postgres.url(), || _ = postgres.sql(damage)).await;
}

#[tokio::test]
async fn mariadb() {
    let mariadb = MariaDb::start();
    each_gets_its_own_answer(&mariadb.url()).await;
    let holder = MySqlConnection::connect(&mariadb.url()).await.unwrap();
    a_locked_row_spares_the_others(&mariadb.url(), holder).await;
}
