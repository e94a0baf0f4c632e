//! Pools that are drawn from, while Redis forgets.

use idlease_client::{Definition, Prefetch};
use idlease_pool::{Codes, Origin, Pool};
use idlease_rig::wait_until;
use pollster::block_on;

use crate::{
    assert_fails,
    site::{self, PATIENCE, Site, codes, entries},
};

/// Draws as a process that has ended by the time this returns.
fn draw(site: &Site, count: usize) -> idlease_client::Result<Vec<String>> {
    let client = site::connect(&site.redis.url(), site.ledger.as_deref());
    let drawn = block_on(site::pool(&client).with_prefetch(Prefetch::NONE).take(count));
    block_on(client.close());
    drawn
}

/// The position of a code of version 1, or of version 2 after 1,500 of those.
fn position(code: &str) -> usize {
    1500 * usize::from(code.starts_with("0002")) + code[4..].parse::<usize>().unwrap() + 1
}

fn both() -> Codes {
    Codes::new(entries(1, 1500).chain(entries(2, 1500))).unwrap()
}

fn loaded_twice(site: Site) -> Site {
    site.load(&codes(1, 1500), Origin::New).unwrap();
    site.load(&codes(2, 1500), Origin::Unknown).unwrap();
    site
}

/// Asserts that the next code lies above `last`, by no more than 1% of the pool.
#[track_caller]
fn assert_resumes(site: &Site, last: usize) -> usize {
    let next = position(&draw(site, 1).unwrap()[0]);
    assert!((last + 1..=last + 31).contains(&next), "{next} after {last}");
    next
}

#[test]
fn with_a_ledger_the_same_list_resumes_and_any_other_is_refused() {
    let site = loaded_twice(Site::with_ledger());
    draw(&site, 1600).unwrap();
    site.redis.run(&["FLUSHALL"]);
    assert_fails(draw(&site, 500), "load the same ones again");
    assert!(block_on(site.pool().status()).unwrap().needs_load);
    let swapped = Codes::new(entries(2, 1500).chain(entries(1, 1500))).unwrap();
    for other in [swapped, codes(1, 3000), codes(1, 1499), codes(2, 1500)] {
        assert_fails(site.load(&other, Origin::Unknown), "a different list");
    }
    assert_eq!(site.keys("*:chunk:*"), [""; 0]);
    assert_eq!(site.load(&both(), Origin::Unknown).unwrap().restored, 3000);
    let last = assert_resumes(&site, 1600);

    site.redis.run(&["FLUSHALL"]);
    assert_eq!(site.load(&codes(1, 1500), Origin::Unknown).unwrap().missing, 1500);
    let longer = site.load(&codes(2, 1600), Origin::Unknown).unwrap();
    assert_eq!((longer.restored, longer.added, longer.missing), (1500, 100, 0));
    assert_resumes(&site, last);
}

#[test]
fn the_latest_64_loads_can_be_restored_one_by_one() {
    let site = Site::with_ledger();
    let pool = site.pool();
    let load = |codes: Codes| block_on(pool.load(&codes, Origin::Unknown));
    (0..65).for_each(|version| assert_eq!(load(codes(version, 2)).unwrap().added, 2));
    site.redis.run(&["FLUSHALL"]);
    assert_fails(load(codes(0, 2)), "a different list");
    load(Codes::new(entries(0, 2).chain(entries(1, 2))).unwrap()).unwrap();
    (2..65).for_each(|version| {
        assert_eq!(load(codes(version, 2)).unwrap().missing, 128 - 2 * version)
    });
    assert_eq!(draw(&site, 130).unwrap().len(), 130);
}

#[test]
fn with_a_ledger_a_lost_append_cannot_give_its_positions_to_other_codes() {
    let mut site = Site::with_ledger();
    site.load(&codes(1, 1500), Origin::Unknown).unwrap();
    let backup = site.redis.backup();
    site.load(&codes(2, 1500), Origin::Unknown).unwrap();
    draw(&site, 1600).unwrap();
    site.redis.restart_from(&backup);
    assert_fails(site.load(&codes(3, 1500), Origin::Unknown), "a different list");
    site.load(&codes(2, 1500), Origin::Unknown).unwrap();
    assert_resumes(&site, 1600);
}

#[test]
fn a_lost_append_within_the_last_chunk_is_seen_before_any_position_is_leased() {
    let mut site = Site::with_ledger();
    site.load(&codes(1, 100), Origin::Unknown).unwrap();
    let backup = site.redis.backup();
    site.load(&codes(2, 500), Origin::Unknown).unwrap();
    site.redis.restart_from(&backup);
    (0..3).for_each(|_| assert_fails(draw(&site, 150), "lost or changed codes"));
    assert!(block_on(site.pool().status()).unwrap().needs_load);
    site.load(&codes(2, 500), Origin::Unknown).unwrap();
    assert_resumes(&site, 0);
}

#[test]
fn recover_does_not_make_a_lost_pool_anew_without_its_length() {
    let site = loaded_twice(Site::plain());
    site.redis.run(&["FLUSHALL"]);
    let client = site::connect(&site.redis.url(), None);
    let refused = block_on(client.recover(Definition::new("pool:codes"), None, 10));
    assert_fails(refused, "pool load codes FILE --above");
    site.load(&both(), Origin::Above(10)).unwrap();
    assert_resumes(&site, 10);
}

#[test]
fn without_a_ledger_a_total_loss_needs_the_users_word() {
    let site = loaded_twice(Site::plain());
    draw(&site, 1600).unwrap();
    assert_fails(site.load(&codes(3, 1), Origin::New), "already exists");
    site.redis.run(&["FLUSHALL"]);
    assert_fails(site.load(&both(), Origin::Unknown), "--above POSITION");
    assert_fails(draw(&site, 1), "no sequence");
    site.load(&both(), Origin::Above(1600)).unwrap();
    assert_resumes(&site, 1600);
}

#[test]
fn without_a_ledger_nothing_is_appended_where_an_append_may_be_lost() {
    let mut site = Site::plain();
    site.load(&codes(1, 1500), Origin::New).unwrap();
    draw(&site, 1).unwrap();
    let backup = site.redis.backup();
    site.load(&codes(2, 1500), Origin::Unknown).unwrap();
    draw(&site, 1599).unwrap();
    site.redis.restart_from(&backup);
    assert_fails(site.load(&codes(3, 10), Origin::Unknown), "needs a floor");

    let client = site::connect(&site.redis.url(), None);
    block_on(client.recover(Definition::new("pool:codes"), None, 1600)).unwrap();
    assert_fails(site.load(&codes(3, 10), Origin::Unknown), "--above POSITION");
    site.load(&codes(2, 1500), Origin::Above(1600)).unwrap();
    assert_resumes(&site, 1600);
}

#[test]
fn a_list_that_may_have_been_replaced_resumes_only_when_it_is_shown() {
    let mut site = Site::plain();
    site.load(&codes(1, 1500), Origin::New).unwrap();
    let backup = site.redis.backup();
    site.redis.restart_from(&backup);

    let client = site::connect(&site.redis.url(), None);
    let refused = block_on(client.recover(Definition::new("pool:codes"), None, 2));
    assert_fails(refused, "pool load codes FILE --above");
    let all: Vec<_> = entries(1, 1500).collect();
    for other in
        [Codes::new(all.iter().rev()).unwrap(), Codes::new(&all[1..]).unwrap(), codes(2, 9)]
    {
        assert!(site.load(&other, Origin::Above(2)).is_err());
        assert_fails(draw(&site, 1), "needs a floor");
    }
    assert_eq!(site.load(&codes(1, 1500), Origin::Above(2)).unwrap().added, 0);
    assert!(position(&draw(&site, 1).unwrap()[0]) > 2);
}

#[test]
fn without_a_ledger_a_running_process_puts_the_digest_back() {
    let site = loaded_twice(Site::plain());
    let running = site.pool();
    block_on(running.take(1600)).unwrap();
    site.redis.run(&["FLUSHALL"]);
    wait_until("the record is back", PATIENCE, || block_on(site.pool().status()).is_ok());
    assert_fails(site.load(&codes(3, 3000), Origin::Above(0)), "a different list");
    site.load(&both(), Origin::Above(0)).unwrap();
    assert!(position(&draw(&site, 1).unwrap()[0]) > 1600);
}

#[test]
fn an_evicted_or_changed_chunk_gives_no_code_and_wastes_no_position() {
    let site = loaded_twice(Site::plain());
    let key = |number: usize| format!("idlease:{{pool:codes}}:chunk:{number}");
    let running: Pool = site.pool().with_prefetch(Prefetch::NONE);
    block_on(running.take(1000)).unwrap();
    site.redis.run(&["SETRANGE", &key(1), "0", "9"]);
    (0..3).for_each(|_| assert_fails(block_on(running.take(10)), "lost or changed codes"));
    site.redis.run(&["DEL", &key(2)]);
    assert_fails(draw(&site, 10), "lost or changed codes");

    site.load(&both(), Origin::Unknown).unwrap();
    assert_eq!(position(&block_on(running.take(10)).unwrap()[0]), 1001);
    site.redis.run(&["DEL", &key(0)]);
    assert_eq!(position(&draw(&site, 1).unwrap()[0]), 1011, "a spent chunk is not needed");
    assert_eq!(site.load(&codes(1, 1500), Origin::Unknown).unwrap().missing, 0);
}
