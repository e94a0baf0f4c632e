//! The SQL store is right on every database that speaks its protocol, however that is set up.

mod clusters;
mod files;
mod making;
mod text;
mod timelines;

use std::sync::Arc;

use idlease_broker::{
    Broker, Counter, Definition, Period, Result, Want,
    store::{
        Address, CounterId, LeaseReply, LeaseRequest, Proof, Registry, Snapshot, Store, Taker,
        Write,
    },
};

/// The store at `url`, which need not exist.
fn open(url: &str) -> Arc<dyn Store> {
    Address::open(url, "idlease").unwrap()
}

async fn make(url: &str) -> Arc<dyn Store> {
    let store = open(url);
    store.make().await.unwrap();
    store
}

fn broker(store: &Arc<dyn Store>) -> Broker {
    Broker::with_stores(store.clone(), None)
}

/// Makes the store, with a sequence `orders` that has handed out 1. Returns a lease of one more.
async fn with_orders(url: &str) -> (Arc<dyn Store>, LeaseRequest) {
    let store = make(url).await;
    let broker = broker(&store);
    broker.create_new(&Definition::new("orders")).await.unwrap();
    let counter = Counter::new(&broker.open("orders").await.unwrap(), None, Period::NONE);
    broker.lease(&counter, Want::exactly(1)).await.unwrap();
    let Snapshot { record, cell, .. } = read(&store).await.unwrap();
    let lease = LeaseRequest {
        counter: CounterId::of("orders"),
        lineage: None,
        revision: record.unwrap().revision,
        proof: Proof::Run(cell.guard.unwrap().run),
        last: 0,
        limit: i64::MAX,
        least: 1,
        most: 1,
        opening: None,
        reserve: None,
        taker: Taker::Client,
        may_be_locked: false,
    };
    (store, lease)
}

async fn read(store: &Arc<dyn Store>) -> Result<Snapshot> {
    store.read(&CounterId::of("orders")).await
}

/// The ID that a lease of one gives, unless it is refused.
async fn take(store: &Arc<dyn Store>, lease: &LeaseRequest) -> Result<Option<i64>> {
    Ok(match store.lease(lease.clone()).await? {
        LeaseReply::Leased(leased) => Some(leased.through),
        _ => None,
    })
}

/// A write that has the conditions of `lease`, and changes nothing.
fn empty_write(lease: &LeaseRequest) -> Write {
    Write {
        sequence: lease.counter.sequence.to_string(),
        lineage: lease.lineage.clone(),
        revision: lease.revision,
        record: None,
        registry: Registry::Keep,
        counters: Vec::new(),
        may_be_locked: false,
    }
}

/// The least that a user called `app` needs once the tables exist.
fn grants() -> String {
    let manual = include_str!("../../../../docs/stores.md");
    manual.lines().filter(|line| line.starts_with("GRANT ")).collect()
}
