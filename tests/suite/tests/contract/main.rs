//! One contract for every store, and for the model of Redis that the simulation runs on.

mod broker;
mod crowds;
mod store;

use std::sync::Arc;

use idlease_broker::{
    Broker,
    store::{Address, MemoryStore, Store},
};
use idlease_rig::{Cluster, MariaDb, Postgres, Redis};
use idlease_suite::{SqliteFile, stock_server};

/// A store, and its ledger if it has one.
#[derive(Clone)]
pub struct Subject(Arc<dyn Store>, Option<Arc<dyn Store>>);

impl Subject {
    /// A broker that has seen nothing yet, as another process would have.
    fn broker(&self) -> Broker {
        Broker::with_stores(self.0.clone(), self.1.clone())
    }
}

fn open(url: &str) -> Arc<dyn Store> {
    Address::open(url, "contract").unwrap()
}

fn model(is_redis: bool) -> Arc<dyn Store> {
    let store = MemoryStore::default();
    store.contents().server = is_redis.then(|| stock_server("first"));
    store.contents().now = 1_800_000_000_000;
    Arc::new(store)
}

async fn hold_to_contract(store: Arc<dyn Store>, ledger: Option<Arc<dyn Store>>) {
    let subject = Subject(store, ledger);
    store::leases_check_every_condition(&subject).await;
    store::a_lease_opens_only_a_counter_that_is_as_expected(&subject).await;
    store::writes_check_every_condition(&subject).await;
    store::a_record_is_created_once(&subject).await;
    broker::leases_never_overlap(&subject).await;
    broker::values_are_exact(&subject).await;
    broker::the_maximum_holds_until_it_is_raised(&subject).await;
    broker::a_tail_goes_back_only_if_nobody_leased_since(&subject).await;
    broker::deleted_ids_do_not_return(&subject).await;
    broker::names_and_partitions_are_exact_text(&subject).await;
    broker::closed_periods_stay_closed(&subject).await;
    broker::ensure_accepts_only_the_same_definition(&subject).await;
}

#[tokio::test]
async fn redis() {
    let redis = Redis::start();
    hold_to_contract(open(&redis.url()), None).await;
}

#[tokio::test]
async fn redis_with_a_ledger() {
    let (redis, ledger) = (Redis::start(), SqliteFile::new());
    hold_to_contract(open(&redis.url()), Some(open(&ledger.url()))).await;
}

#[tokio::test]
async fn redis_with_its_own_file() {
    let redis = Redis::with(&["--appendonly", "yes", "--appendfsync", "always"]);
    hold_to_contract(open(&redis.url()), None).await;
}

#[tokio::test]
async fn cluster() {
    let cluster = Cluster::start();
    hold_to_contract(open(&cluster.url()), None).await;
}

#[tokio::test]
async fn sqlite() {
    let file = SqliteFile::new();
    hold_to_contract(open(&file.url()), None).await;
}

#[tokio::test]
async fn postgres() {
    let postgres = Postgres::start();
    hold_to_contract(open(&postgres.url()), None).await;
}

#[tokio::test]
async fn mariadb() {
    let mariadb = MariaDb::start();
    hold_to_contract(open(&mariadb.url()), None).await;
}

#[tokio::test]
async fn the_model_of_redis() {
    hold_to_contract(model(true), None).await;
}

#[tokio::test]
async fn the_model_of_sql() {
    hold_to_contract(model(false), None).await;
}
