//! Crowds, races and crashes.

use std::{fs, thread, time::Duration};

use idlease_pool::Origin;
use idlease_rig::{Proxy, wait_until};
use pollster::block_on;

use crate::{
    site::{HOUR, PATIENCE, Site, answer, cached, codes, entries, reload, version_of},
    worker::{CROWD, DRAWERS, Task, Worker},
};

const RELOADS: usize = 100;

fn start(site: &Site, task: Task, count: usize, size: usize) -> Vec<Worker> {
    (0..count).map(|number| Worker::start(site, site.redis.url(), task, number, size)).collect()
}

pub fn stampede(size: usize) {
    let site = Site::plain();
    start(&site, Task::Miss, CROWD, size).into_iter().for_each(Worker::finish);
    assert_eq!(fs::read(site.path("loads")).unwrap().len(), 1, "runs of the loader");
}

pub fn race_reloads(size: usize) {
    let site = Site::plain();
    let writer = site.shelves();
    reload(&writer, 0, size);
    thread::scope(|scope| {
        let readers = [site.shelves(), site.shelves().with_memory(0)].map(|shelves| {
            scope.spawn(move || {
                let mut last = 0;
                wait_until("the last version is read", 10 * PATIENCE, || {
                    match block_on(shelves.get_or_load("all", HOUR, || answer(9999, 1))) {
                        Ok(list) => {
                            let version = version_of(&list, size);
                            assert!(version >= last, "version {version} came after {last}");
                            last = version;
                        }
                        Err(error) => assert!(error.to_string().contains("faster than"), "{error}"),
                    }
                    last == RELOADS
                });
            })
        });
        (1..=RELOADS).for_each(|version| drop(reload(&writer, version, size)));
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    });
    assert_eq!(site.keys("*:chunk:0").len(), 2, "only the last two versions are left");
}

/// Kills a process that loads version 2 over a slow line, once some of its chunks are written.
fn kill_halfway(site: &Site, task: Task, size: usize) {
    let (proxy, chunks) = (Proxy::to(site.redis.port()), || site.keys("*:chunk:*").len());
    let before = chunks();
    let worker = Worker::start(site, proxy.redis_url(), task, 2, size);
    wait_until("the lock is taken", PATIENCE, || !site.keys("*:lock").is_empty());
    proxy.set_delay(Duration::from_millis(300));
    wait_until("chunks are written", PATIENCE, || chunks() > before);
    drop(worker);
    assert!(chunks() < before + size / 1000);
}

pub fn kill_reload(size: usize) {
    let site = Site::plain();
    reload(&site.shelves(), 1, size);
    kill_halfway(&site, Task::Reload, size);
    assert_eq!(cached(&site.shelves(), size), Some(1));

    reload(&site.shelves(), 3, size);
    assert_eq!(cached(&site.shelves(), size), Some(3));
    assert_eq!(site.keys("*:chunk:0").len(), 2, "the half-written version is removed");
}

pub fn kill_append(size: usize) {
    let site = Site::with_ledger();
    site.load(&codes(1, 1500), Origin::Unknown).unwrap();
    kill_halfway(&site, Task::Append, size);
    let pool = site.pool();
    assert!(block_on(pool.take(1500)).unwrap().into_iter().eq(entries(1, 1500)));
    assert_eq!(block_on(pool.draw()).unwrap_err().code(), "exhausted");

    site.load(&codes(3, 700), Origin::Unknown).unwrap();
    assert!(block_on(site.pool().take(700)).unwrap().into_iter().eq(entries(3, 700)));
    assert_eq!(site.keys("*:chunk:*").len(), 3, "the half-written chunks are removed");
}

/// Without an append-only file, Redis comes back as it was before the first draw.
pub fn draw_dry(mut site: Site, size: usize) {
    site.load(&codes(1, size), Origin::New).unwrap();
    site.redis.run(&["SAVE"]);
    let workers = start(&site, Task::DrawDry, DRAWERS, size);
    let file = |site: &Site, name: &str, number: usize| site.path(&format!("{name}-{number}"));
    wait_until("all draw", PATIENCE, || (0..DRAWERS).all(|n| file(&site, "drawing", n).exists()));
    site.redis.restart();
    fs::write(site.path("crashed"), "").unwrap();
    workers.into_iter().for_each(Worker::finish);

    let mut is_drawn = vec![false; size];
    for number in 0..DRAWERS {
        for code in fs::read_to_string(file(&site, "drawn", number)).unwrap().lines() {
            let index: usize = code.strip_prefix("0001").unwrap().parse().unwrap();
            assert!(!std::mem::replace(&mut is_drawn[index], true), "{code} was drawn twice");
        }
    }
    let skipped = is_drawn.iter().filter(|is_drawn| !**is_drawn).count();
    assert!(skipped <= size / 100, "{skipped} of {size} were skipped");
}
