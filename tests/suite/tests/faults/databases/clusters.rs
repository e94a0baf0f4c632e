//! Clients that write at once: on two nodes of a Galera cluster, or beside each other in InnoDB.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use idlease_broker::store::{Change, CounterWrite, Revision, Value};
use idlease_rig::{Galera, MariaDb};
use idlease_suite::assert_distinct;
use sqlx::{Connection, MySqlConnection};
use tokio::{
    join,
    time::{sleep, timeout},
};

use super::*;
use crate::support::PATIENCE;

async fn connect(node: &MariaDb) -> MySqlConnection {
    MySqlConnection::connect(&node.url()).await.unwrap()
}

async fn run(connection: &mut MySqlConnection, statements: &'static str) {
    sqlx::raw_sql(statements).execute(connection).await.unwrap();
}

async fn on_both_nodes(galera: &Galera) -> ([Arc<dyn Store>; 2], LeaseRequest) {
    let (first, lease) = with_orders(&galera.nodes[0].url()).await;
    galera.nodes[1].sql("SET wsrep_sync_wait = 1; SELECT * FROM idlease_counters");
    ([first, open(&galera.nodes[1].url())], lease)
}

/// A write that makes the first counter of a partition, and is refused if there is one.
async fn first_use(store: &Arc<dyn Store>, lease: &LeaseRequest, partition: String) -> Write {
    let guard = read(store).await.unwrap().cell.guard.unwrap();
    let counter = CounterId { partition: Some(partition.into()), ..lease.counter.clone() };
    let change = Change::Put { revision: Revision(0), guard, value: Value::Set(0) };
    Write { counters: vec![CounterWrite { counter, change }], ..empty_write(lease) }
}

#[tokio::test]
async fn two_galera_nodes_never_lease_the_same_id() {
    let galera = Galera::start();
    let (stores, lease) = on_both_nodes(&galera).await;
    let take_many = async |store| {
        let mut ids = Vec::new();
        for _ in 0..200 {
            ids.push(take(store, &lease).await.unwrap().unwrap());
        }
        ids
    };
    assert_eq!(assert_distinct(join_all(stores.iter().map(take_many)).await.concat()), 400);
}

#[tokio::test]
async fn one_of_two_galera_nodes_makes_a_row() {
    let galera = Galera::start();
    let ([first, second], lease) = on_both_nodes(&galera).await;
    for round in 0..100 {
        let write = first_use(&first, &lease, round.to_string()).await;
        let (here, there) = join!(first.write(&write), second.write(&write));
        assert_ne!(here.unwrap(), there.unwrap(), "round {round}");

        let old = second.header().await.unwrap();
        let [one, other] = ["one", "other"].map(|text| format!("{text} {round}"));
        let (here, there) = join!(
            first.put_header(old.as_deref(), &one),
            second.put_header(old.as_deref(), &other)
        );
        assert_ne!(here.unwrap(), there.unwrap(), "round {round}");
    }
}

/// Deleting a sequence relies on this: it closes the record, and then sums up the counters.
#[tokio::test]
async fn no_galera_node_leases_after_the_record_has_changed() {
    let galera = Galera::start();
    let ([first, second], lease) = on_both_nodes(&galera).await;
    let mut record = read(&second).await.unwrap().record.unwrap();
    record.revision.0 += 1;
    let write = Write { record: Some(record), ..empty_write(&lease) };

    // The lease checks the record, and is then held up at its counter. Meanwhile the record
    // changes on the second node, behind so many rows that the first is slow to learn of it.
    let (mut holder, mut bulk) = (connect(&galera.nodes[0]).await, connect(&galera.nodes[1]).await);
    run(&mut bulk, "CREATE TABLE bulk (a INT PRIMARY KEY)").await;
    run(&mut bulk, "BEGIN; INSERT INTO bulk SELECT seq FROM seq_1_to_100000").await;
    run(&mut holder, "BEGIN; SELECT * FROM idlease_counters FOR UPDATE").await;
    let change = async {
        let waiting = "SHOW STATUS WHERE Variable_name = 'Innodb_row_lock_waits' AND Value > 0";
        while sqlx::raw_sql(waiting).fetch_all(&mut holder).await.unwrap().is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        run(&mut bulk, "COMMIT").await;
        assert_eq!(second.write(&write).await, Ok(true));
        run(&mut holder, "ROLLBACK").await;
    };
    let (leased, ()) = join!(take(&first, &lease), timeout(PATIENCE, change).map(Result::unwrap));
    assert!(!matches!(leased, Ok(Some(_))), "{leased:?}");
    assert_eq!(read(&second).await.unwrap().cell.value, Some(1));
}

#[tokio::test]
async fn a_galera_node_that_lags_is_not_read_until_it_has_caught_up() {
    let galera = Galera::start();
    let ([first, second], lease) = on_both_nodes(&galera).await;
    read(&second).await.unwrap();
    // While the lock is held, the node applies nothing that the other has committed.
    let mut backup = connect(&galera.nodes[1]).await;
    run(&mut backup, "FLUSH TABLES WITH READ LOCK").await;
    let id = take(&first, &lease).await.unwrap();
    let unlock = async {
        sleep(Duration::from_millis(300)).await;
        run(&mut backup, "UNLOCK TABLES").await;
    };
    assert_eq!(join!(read(&second), unlock).0.unwrap().cell.value, id);
}

/// Sequences whose first counters lie side by side must not lock the gap that they share.
#[tokio::test]
async fn new_counters_cause_no_deadlock() {
    let mariadb = MariaDb::start();
    make_neighbours(&mariadb).await;
    let deadlocks =
        "SELECT count FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks'";
    assert_eq!(mariadb.sql(deadlocks), "0");
}

/// Such a server takes no writes at `READ COMMITTED`.
#[tokio::test]
async fn a_server_that_logs_statements_works() {
    make_neighbours(&MariaDb::with(&["--log-bin=log", "--binlog-format=STATEMENT"])).await;
}

async fn make_neighbours(mariadb: &MariaDb) {
    make(&mariadb.url()).await;
    let client = async |index| {
        let broker = broker(&open(&mariadb.url()));
        for round in 0..20 {
            let name = format!("s{round:02}-{index}");
            broker.create_new(&Definition::new(&name)).await.unwrap();
            let counter = Counter::new(&broker.open(&name).await.unwrap(), None, Period::NONE);
            broker.lease(&counter, Want::exactly(1)).await.unwrap();
        }
    };
    join_all((0..4).map(client)).await;
}
