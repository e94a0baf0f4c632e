//! Lists that are read through.

use std::{
    convert::Infallible,
    future::{pending, ready},
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use futures_util::{FutureExt, TryStreamExt, future::join};
use idlease_pool::{Key, List, MAX_ENTRY, MAX_TTL, ReadError, ReadThrough};
use idlease_rig::{Cluster, Proxy, wait_until};
use pollster::block_on;
use tokio::task::yield_now;

use crate::{
    assert_fails,
    site::{self, HOUR, PATIENCE, Site, answer, cached, entries, reload, version_of},
};

const SIZE: usize = 2500;

fn get_or(shelves: &ReadThrough, key: impl Into<Key>, list: &[&str]) -> Result<List, ReadError> {
    block_on(shelves.get_or_load(key, HOUR, || ready(Ok::<_, Infallible>(list))))
}

/// The version that a call gets, if its own loader would bring `version`.
fn version_or(shelves: &ReadThrough, version: usize) -> usize {
    version_of(&block_on(shelves.get_or_load("all", HOUR, || answer(version, SIZE))).unwrap(), SIZE)
}

/// Runs `meanwhile` during a load that never ends, and then cancels that.
fn during_a_load(site: &Site, shelves: &ReadThrough, meanwhile: impl FnOnce()) {
    let mut load = pin!(shelves.get_or_load("all", HOUR, pending::<Result<[&str; 0], Infallible>>));
    wait_until("the lock is taken", PATIENCE, || {
        assert!(load.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending());
        !site.keys("*:lock").is_empty()
    });
    meanwhile();
}

#[test]
fn order_repeats_odd_entries_and_an_empty_list_are_kept() {
    let site = Site::plain();
    let longest = "x".repeat(MAX_ENTRY);
    let odd = ["b", "a", "b", "", "line\nbreak", "货架\0", &longest, &longest];
    for (key, list) in [("odd", &odd[..]), ("empty", &[])] {
        get_or(&site.shelves(), key, list).unwrap();
        assert!(
            get_or(&site.shelves(), key, &["reloaded"]).unwrap().iter().eq(list.iter().copied())
        );
    }
    let size = |key: &String| site.redis.query::<usize>(&["STRLEN", key]);
    assert!(site.keys("*:chunk:*").iter().all(|key| size(key) <= 64 * 1024));
    assert_fails(get_or(&site.shelves(), "long", &[&(longest + "x")]), "the limit is 65000");
}

#[test]
fn keys_and_pools_do_not_clash() {
    let site = Site::plain();
    let client = site::connect(&site.redis.url(), None);
    let keys = [Key::new("Aa"), Key::new("BB"), Key::new("A").with("a"), Key::new("Aa").with("")];
    for name in ["a", "a:b", "b"] {
        let pool = block_on(ReadThrough::new(&client, name)).unwrap();
        for (number, key) in keys.into_iter().enumerate() {
            let own = format!("{name} {number}");
            assert_eq!(get_or(&pool, key, &[&own]).unwrap().get(0), Some(&*own));
        }
    }
    assert_fails(block_on(ReadThrough::new(&client, "a/b")), "the pool name \"a/b\" holds '/'");
}

#[test]
fn a_list_expires_and_leaves_no_key_without_a_ttl() {
    let site = Site::plain();
    let shelves = site.shelves();
    let load = |ttl| block_on(shelves.reload("all", ttl, || answer(1, SIZE)));
    for ttl in [Duration::ZERO, MAX_TTL + HOUR] {
        assert_fails(load(ttl), "not from 1 ms to ten years");
    }
    load(MAX_TTL).unwrap();
    load(Duration::from_millis(1)).unwrap();
    wait_until("the list is a miss", PATIENCE, || cached(&shelves, SIZE).is_none());
    for key in site.keys("*shelves*") {
        assert!((1..=30).contains(&site.redis.query::<i64>(&["TTL", &key])), "{key}");
    }
}

#[test]
fn a_repeated_read_moves_only_the_version_check() {
    let site = Site::plain();
    reload(&site.shelves(), 1, SIZE);
    let proxy = Proxy::to(site.redis.port());
    let shelves = site::shelves(&proxy.redis_url());
    assert_eq!(version_or(&shelves, 2), 1);
    let moved = || proxy.bytes().requests + proxy.bytes().replies;
    let before = moved();
    (0..100).for_each(|_| assert_eq!(version_or(&shelves, 2), 1));
    assert!((moved() - before) / 100 < 1000);
    reload(&site.shelves(), 3, SIZE);
    assert_eq!(version_or(&shelves, 2), 3);
}

#[test]
fn a_list_with_a_part_evicted_or_damaged_is_a_miss() {
    let site = Site::plain();
    for (part, is_evicted) in [("*:chunk:2", true), ("*:index", true), ("*:chunk:0", false)] {
        site.redis.run(&["FLUSHALL"]);
        reload(&site.shelves(), 1, SIZE);
        let key = &site.keys(part)[0];
        site.redis.run(&if is_evicted { vec!["DEL", key] } else { vec!["SET", key, "\x01"] });
        assert_eq!(version_or(&site.shelves(), 2), 2, "{part}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let site = Site::plain();
    reload(&site.shelves(), 1, SIZE);
    for (part, newer) in
        [("*:chunk:1", "\x02"), ("*:index", "\x02"), ("*:marker", r#"{"version":2}"#)]
    {
        site.redis.run(&["SET", &site.keys(part)[0], newer]);
        assert_fails(get_or(&site.shelves(), "all", &[]), "has format 2");
    }
}

#[test]
fn a_loaders_error_reaches_those_who_waited_and_is_not_cached() {
    let site = Site::plain();
    let shelves = site.shelves();
    // Replies come in order, so the follower has joined by the time that the loader fails.
    let loader = async || {
        yield_now().await;
        shelves.get("other").await.unwrap();
        yield_now().await;
        Err::<[&str; 0], _>("query timed out")
    };
    let call = || shelves.get_or_load("all", HOUR, loader);
    let (Err(ReadError::Loader(one)), Err(ReadError::Loader(other))) =
        block_on(join(call(), call()))
    else {
        panic!("both calls fail with the loader's error");
    };
    assert_eq!(one.to_string(), "query timed out");
    assert!(std::sync::Arc::ptr_eq(&one, &other));
    assert_eq!(version_or(&shelves, 1), 1);
}

#[test]
fn the_lock_outlives_a_loader_that_blocks_its_thread() {
    let site = Site::plain();
    let slow = || {
        let lock = site.keys("*:lock");
        std::thread::sleep(Duration::from_secs(6));
        assert_eq!((lock.len(), &site.keys("*:lock")), (1, &lock));
        answer(1, SIZE)
    };
    block_on(site.shelves().get_or_load("all", HOUR, slow)).unwrap();
    assert_eq!(cached(&site.shelves(), SIZE), Some(1));
}

#[test]
fn a_loader_that_lost_its_lock_cannot_publish() {
    let site = Site::plain();
    let overtaken = || {
        site.redis.run(&["DEL", &site.keys("*:lock")[0]]);
        reload(&site.shelves(), 2, SIZE);
        answer(1, SIZE)
    };
    let shelves = site.shelves();
    let own = block_on(shelves.get_or_load("all", HOUR, overtaken)).unwrap();
    assert_eq!((version_of(&own, SIZE), cached(&shelves, SIZE)), (1, Some(2)));
    assert_fails(block_on(shelves.reload("all", HOUR, overtaken)), "lost its lock");
}

#[test]
fn invalidation_reaches_every_process_and_a_load_under_way() {
    let site = Site::plain();
    let (one, other) = (site.shelves(), site.shelves());
    assert_eq!(version_or(&one, 1), 1);
    block_on(other.invalidate("all")).unwrap();
    let outdated = || {
        block_on(other.invalidate("all")).unwrap();
        answer(2, SIZE)
    };
    block_on(one.get_or_load("all", HOUR, outdated)).unwrap();
    assert_eq!(version_or(&one, 3), 3);

    block_on(one.delete("all")).unwrap();
    assert_eq!((site.keys("*shelves*"), one.memory()), (vec![], 0));
}

#[test]
fn the_last_copy_is_served_only_to_those_who_opt_for_it() {
    let mut site = Site::plain();
    let shelves = site.shelves();
    assert_eq!(version_or(&shelves, 1), 1);
    for loading in [&shelves, &site.shelves()] {
        block_on(shelves.invalidate("all")).unwrap();
        during_a_load(&site, loading, || assert_eq!(version_or(&shelves.serving_stale(), 9), 1));
    }
    assert_eq!(version_or(&shelves, 2), 2, "a cancelled load frees the lock");

    site.redis.kill();
    assert_eq!(version_or(&shelves.serving_stale(), 9), 2);
    assert_fails(get_or(&shelves, "all", &[]), "unavailable");
    assert_fails(get_or(&shelves.serving_stale(), "other", &[]), "unavailable");
}

#[test]
fn copies_stay_within_their_bound() {
    let site = Site::plain();
    let shelves = site.shelves().with_memory(120_000);
    for (key, size) in [("a", SIZE), ("b", SIZE), ("c", SIZE), ("large", 4 * SIZE)] {
        assert_eq!(
            block_on(shelves.get_or_load(key, HOUR, || answer(1, size))).unwrap().len(),
            size
        );
        assert!((50_000..=120_000).contains(&shelves.memory()));
    }
    site.keys("*:chunk:*").iter().for_each(|key| drop(site.redis.run(&["DEL", key])));
    let is_held = ["a", "b", "c", "large"].map(|key| block_on(shelves.get(key)).unwrap().is_some());
    assert_eq!(is_held, [false, true, true, false]);
}

#[test]
fn pages_and_streams_stay_on_one_version_in_a_cluster() {
    let (cluster, size) = (Cluster::start(), 40_000);
    let shelves = site::shelves(&cluster.url());
    assert!(block_on(shelves.reader("all")).unwrap().is_none());
    reload(&shelves, 1, size);
    let reader = block_on(shelves.reader("all")).unwrap().unwrap();
    reload(&shelves, 2, size);
    for range in [0..0, 990..2010, 39_999..50_000, 50_000..usize::MAX] {
        let wanted = entries(1, size).take(range.end).skip(range.start);
        assert!(block_on(reader.page(range)).unwrap().iter().eq(wanted));
    }
    let parts: Vec<List> = block_on(reader.stream().try_collect()).unwrap();
    assert!(parts.len() > 1 && parts.iter().flat_map(List::iter).eq(entries(1, size)));

    reload(&shelves, 3, size);
    assert_fails(block_on(reader.page(0..1)), "open it again");
    assert_eq!(cached(&shelves, size), Some(3));
}

#[test]
fn a_load_can_be_spawned_on_a_runtime() {
    let site = Site::plain();
    let (shelves, pool) = (site.shelves(), site.pool());
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let task = runtime.spawn(async move {
        let list = shelves.get_or_load("all", HOUR, || answer(1, SIZE)).await.unwrap();
        let again = shelves.reload("all", HOUR, || answer(1, SIZE)).await.unwrap();
        let codes = idlease_pool::Codes::new(again.iter()).unwrap();
        pool.load(&codes, idlease_pool::Origin::New).await.unwrap();
        assert_eq!(Some(&*pool.draw().await.unwrap()), list.get(0));
    });
    block_on(task).unwrap();
}
