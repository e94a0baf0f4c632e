//! Loading and drawing while nothing fails.

use std::thread;

use idlease_broker::store::redis::ACL_COMMANDS;
use idlease_client::{Definition, Prefetch};
use idlease_pool::{Codes, MAX_DRAW, MAX_POOL_NAME, Origin, Pool};
use idlease_rig::{Cluster, wait_until};
use metrics_exporter_prometheus::PrometheusBuilder;
use pollster::block_on;

use crate::{
    assert_fails,
    site::{self, PATIENCE, Site, codes, entries},
};

#[test]
fn an_empty_pool_says_so_until_codes_are_appended() {
    let cluster = Cluster::start();
    let pool = site::pool(&site::connect(&cluster.url(), None));
    assert_fails(block_on(pool.draw()), "no sequence \"pool:codes\"");
    block_on(pool.load(&codes(1, 1500), Origin::New)).unwrap();
    assert_fails(block_on(pool.take(1501)), "pool \"codes\" is exhausted");
    assert_fails(block_on(pool.take(MAX_DRAW + 1)), "above the limit");
    assert!(block_on(pool.take(1500)).unwrap().into_iter().eq(entries(1, 1500)));
    assert_fails(block_on(pool.draw()), "`idlease pool load` adds codes");

    block_on(pool.load(&codes(2, 900), Origin::Unknown)).unwrap();
    assert!(block_on(pool.take(900)).unwrap().into_iter().eq(entries(2, 900)));
}

#[test]
fn repeats_are_refused_by_line_and_change_nothing() {
    let site = Site::with_ledger();
    let load = |list: &[&str]| site.load(&Codes::new(list).unwrap(), Origin::Unknown);
    assert_fails(load(&["a", "b", "a"]), "line 3 repeats line 1");
    assert_eq!(site.keys("*pool:*"), [""; 0]);
    load(&["secret-1", "secret-2"]).unwrap();
    let error = load(&["c", "secret-2"]).unwrap_err().to_string();
    assert_eq!(error, "codes are repeated: line 2 is already in the pool, at position 2");
    assert_fails(load(&["x"; 100]), "line 21 repeats line 1; and 79 more");
    assert_eq!(block_on(site.pool().status()).unwrap().length, 2);
    assert!(site.keys("*pool:*").iter().all(|key| site.redis.query::<i64>(&["TTL", key]) == -1));
}

#[test]
fn loads_at_the_same_time_each_land_once() {
    let site = Site::with_ledger();
    let added = thread::scope(|scope| {
        let load = |(version, pool): (usize, Pool)| {
            scope.spawn(move || block_on(pool.load(&codes(version, 1300), Origin::Unknown)))
        };
        let loads = [1, 2, 2, 3].map(|version| (version, site.pool())).map(load);
        loads.into_iter().filter_map(|load| load.join().unwrap().ok()).count()
    });
    let mut drawn = block_on(site.pool().take(3900)).unwrap();
    drawn.sort();
    assert!(added == 3 && drawn.into_iter().eq((1..=3).flat_map(|version| entries(version, 1300))));
}

#[test]
fn a_load_that_lost_its_lock_cannot_write_over_its_successor() {
    let site = Site::plain();
    site.load(&codes(1, 10), Origin::New).unwrap();
    let overtake = |_, _| {
        site.redis.run(&["DEL", &site.keys("*:lock")[0]]);
        site.load(&codes(3, 40_000), Origin::Unknown).unwrap();
    };
    let pool = site.pool();
    let overtaken = block_on(pool.load_with_progress(&codes(2, 40_000), Origin::Unknown, overtake));
    assert_fails(overtaken, "lost its lock");
    let wanted = entries(1, 10).chain(entries(3, 40_000));
    assert!(block_on(pool.take(40_010)).unwrap().into_iter().eq(wanted));
}

#[test]
fn steps_stay_small_and_closing_gives_the_tail_back() {
    let site = Site::plain();
    site.load(&codes(1, 200_000), Origin::New).unwrap();
    let client = site::connect(&site.redis.url(), None);
    let pool = site::pool(&client);
    (0..5000).for_each(|_| drop(block_on(pool.draw()).unwrap()));
    let remaining = || block_on(site.pool().status()).unwrap().remaining;
    assert!((194_400..195_000).contains(&remaining()));
    block_on(client.close());
    assert_eq!(remaining(), 195_000);
}

#[test]
fn what_remains_is_a_gauge() {
    let site = Site::plain();
    let client = site::connect(&site.redis.url(), None);
    let pool = block_on(Pool::new(&client, "gauged")).unwrap().with_prefetch(Prefetch::NONE);
    block_on(pool.load(&codes(1, 10), Origin::New)).unwrap();
    block_on(pool.take(3)).unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    let page = recorder.handle();
    metrics::set_global_recorder(recorder).unwrap();
    let line = "idlease_pool_remaining_codes{pool=\"gauged\"} 7\n";
    wait_until("the gauge shows", PATIENCE, || page.render().contains(line));
}

#[test]
fn a_deleted_pool_frees_its_codes_but_not_its_name() {
    let site = Site::with_ledger();
    site.load(&codes(1, 2500), Origin::Unknown).unwrap();
    block_on(site.pool().draw()).unwrap();
    block_on(site.pool().delete()).unwrap();
    assert_eq!(site.keys("*pool:*"), ["idlease:{pool:codes}:record"]);
    assert_fails(block_on(site.pool().draw()), "no sequence");
    site.redis.run(&["FLUSHALL"]);
    assert_fails(site.load(&codes(1, 2500), Origin::New), "use another name");
}

#[test]
fn what_is_not_a_pool_is_refused() {
    let site = Site::with_ledger();
    let sql = site::connect(site.ledger.as_deref().unwrap(), None);
    assert_fails(block_on(Pool::new(&sql, "codes")), "pools are kept in Redis only");

    let client = site::connect(&site.redis.url(), site.ledger.as_deref());
    block_on(client.create_new(Definition::new("pool:codes").start(0))).unwrap();
    assert_fails(block_on(site::pool(&client).load(&codes(1, 5), Origin::New)), "is not a pool's");
    let named = |length| block_on(Pool::new(&client, &"x".repeat(length)));
    block_on(named(MAX_POOL_NAME).unwrap().load(&codes(1, 5), Origin::New)).unwrap();
    assert_fails(named(MAX_POOL_NAME + 1), "the limit is 123");
}

#[test]
fn the_smallest_acl_serves_both_kinds_of_pool() {
    let site = Site::plain();
    let rules = format!("ACL SETUSER app reset on >secret ~idlease:* {ACL_COMMANDS}");
    site.redis.run(&rules.split_whitespace().collect::<Vec<_>>());
    let url = site.redis.url().replace("://", "://app:secret@");
    let pool = site::pool(&site::connect(&url, None));
    block_on(pool.load(&codes(1, 1500), Origin::New)).unwrap();
    assert!(block_on(pool.take(1500)).unwrap().into_iter().eq(entries(1, 1500)));
    block_on(pool.delete()).unwrap();

    let shelves = site::shelves(&url);
    (1..=3).for_each(|version| drop(site::reload(&shelves, version, 1500)));
    assert_eq!(site::cached(&site::shelves(&url), 1500), Some(3));
    block_on(shelves.delete("all")).unwrap();
    assert_eq!(site.redis.query::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
}
