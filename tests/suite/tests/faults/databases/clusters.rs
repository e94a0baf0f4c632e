//! Clients that write at once: on two nodes of a Galera cluster, or beside each other in InnoDB.

use futures_util::future::join_all;
use idlease_broker::store::{Change, CounterWrite, Value};
use idlease_rig::{Galera, MariaDb};
use idlease_suite::assert_distinct;
use tokio::join;

use super::*;

async fn on_both_nodes(galera: &Galera) -> ([Arc<dyn Store>; 2], LeaseRequest) {
    let (first, lease) = with_orders(&galera.nodes[0].url()).await;
    galera.nodes[1].sql("SET wsrep_sync_wait = 1; SELECT * FROM idlease_counters");
    ([first, open(&galera.nodes[1].url())], lease)
}

/// A write that makes the first counter of a partition, and is refused if there is one.
async fn first_use(store: &Arc<dyn Store>, lease: &LeaseRequest, partition: String) -> Write {
    let guard = read(store).await.unwrap().cell.guard.unwrap();
    let counter = CounterId { partition: Some(partition.into()), ..lease.counter.clone() };
    let change = Change::Put { revision: 0, guard, value: Value::Set(0) };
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
    let ([first, second], mut lease) = on_both_nodes(&galera).await;
    for round in 0..300 {
        let mut record = read(&second).await.unwrap().record.unwrap();
        record.revision = lease.revision + 1;
        let write = Write { record: Some(record), ..empty_write(&lease) };
        let change_and_read = async {
            assert_eq!(second.write(&write).await, Ok(true));
            read(&second).await.unwrap().cell.value
        };
        let (leased, seen) = join!(take(&first, &lease), change_and_read);
        assert!(leased.clone().unwrap() <= seen, "round {round}: {leased:?} came after {seen:?}");
        lease.revision += 1;
    }
}

#[tokio::test]
async fn a_galera_node_that_lags_is_not_read_until_it_has_caught_up() {
    let galera = Galera::start();
    let ([first, second], lease) = on_both_nodes(&galera).await;
    read(&second).await.unwrap();
    // While the lock is held, the node applies nothing that the other has committed.
    let url = galera.nodes[1].url();
    let mut backup = <sqlx::MySqlConnection as sqlx::Connection>::connect(&url).await.unwrap();
    sqlx::raw_sql("FLUSH TABLES WITH READ LOCK").execute(&mut backup).await.unwrap();
    let id = take(&first, &lease).await.unwrap();
    let unlock = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        sqlx::raw_sql("UNLOCK TABLES").execute(&mut backup).await.unwrap();
    };
    assert_eq!(join!(read(&second), unlock).0.unwrap().cell.value, id);
}

/// Sequences whose first counters lie side by side must not lock the gap that they share.
#[tokio::test]
async fn new_counters_cause_no_deadlock() {
    let mariadb = MariaDb::start();
    make_neighbours(&mariadb).await;
    assert_eq!(mariadb.sql("SHOW STATUS LIKE 'Innodb_deadlocks'"), "Innodb_deadlocks\t0");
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
