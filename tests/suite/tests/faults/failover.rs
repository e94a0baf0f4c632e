//! Following Sentinel or a cluster to a new primary: at a steady rate, no call fails.

use std::{thread, time::Duration};

use idlease_client::{Client, Prefetch};
use idlease_rig::{Cluster, Sentinels, wait_until};
use idlease_suite::SqliteFile;

use crate::support::*;

/// Takes IDs without retrying, from before `fail_over` until after the new primary has leased.
fn no_call_fails(store: &str, fail_over: impl FnOnce()) {
    let (ledger, issued) = (SqliteFile::new(), Issued::default());
    // The default deadline would do, but for a loaded machine's slow elections.
    let builder = || Client::builder(store).ledger(ledger.url()).deadline(PATIENCE);
    let sequences = [create(builder()).1, open(builder().prefetch(Prefetch::pinned(100))).1];
    let step = |sequence: &_| {
        issued.try_take(sequence, 10).unwrap();
        thread::sleep(Duration::from_millis(5));
    };
    let advance = || {
        let goal = issued.highest() + 2000;
        wait_until("IDs are handed out", PATIENCE, || issued.highest() > goal);
    };
    repeat_during(&sequences, step, || {
        advance();
        fail_over();
        advance();
    });
    for sequence in &sequences {
        issued.try_take(sequence, 10_000_000).unwrap();
    }
}

#[test]
fn sentinel_with_the_first_sentinel_dead_too() {
    let mut group = Sentinels::start();
    no_call_fails(&group.url(), || {
        group.kill_sentinel(0);
        group.kill_primary();
        group.wait_for_primary();
    });
}

#[test]
fn cluster() {
    let mut cluster = Cluster::with_replicas();
    no_call_fails(&cluster.url(), || {
        cluster.owner_of_mut("orders").kill();
        cluster.owner_of("orders");
    });
}

/// A Sentinel on the losing side of a network split goes on naming the old primary.
#[test]
fn one_sentinel_that_is_out_of_date_is_outvoted() {
    let (group, stale) = (Sentinels::with(0, &[]), Sentinels::with(0, &[]));
    let stale_url = stale.url();
    let (first, _) = stale_url.split_once(',').unwrap();
    let url = format!("{first},{}", group.url().split_once(',').unwrap().1);
    create(unbuffered(url)).1.next_blocking().unwrap();
    assert!(stale.primary().keys("*").is_empty());
    assert_eq!(open(unbuffered(group.url())).1.next_blocking(), Ok(2));
}
