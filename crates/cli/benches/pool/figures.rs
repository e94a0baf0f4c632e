//! What one list costs Redis, the network and its callers.

use std::{
    fs,
    process::{Command, Stdio},
    time::Instant,
};

use idlease_pool::{MAX_DRAW, ReadThrough};
use idlease_rig::Proxy;
use pollster::block_on;
use redis::{Commands, Value};

use crate::{
    Report,
    site::{self, HOUR, Site, answer, entries, version_of},
};

/// Figures that should grow no faster than the list.
pub type Costs = Vec<(&'static str, f64)>;

const RUNS: usize = 7;
const SUB_LIST: usize = 1000;
const MEGABYTE: f64 = 1e6;

fn millis<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = work();
    (began.elapsed().as_secs_f64() * 1000.0, outcome)
}

fn median(mut run: impl FnMut() -> f64) -> f64 {
    let mut times: Vec<f64> = (0..RUNS).map(|_| run()).collect();
    times.sort_by(f64::total_cmp);
    times[RUNS / 2]
}

fn redis_megabytes(site: &Site) -> f64 {
    site.redis.info("used_memory").parse::<f64>().unwrap() / MEGABYTE
}

fn watch(site: Site) -> Site {
    site.redis.run(&["CONFIG", "SET", "slowlog-log-slower-than", "50"]);
    site.redis.run(&["CONFIG", "SET", "slowlog-max-len", "100000"]);
    site
}

/// Checks the slowest command and the largest key, before any of the benchmark's own are slow.
fn check_redis(report: &mut Report, site: &Site, using: &str) {
    type Entry = (Value, Value, u64, Vec<Vec<u8>>, Value, Value);
    let log: Vec<Entry> = site.redis.query(&["SLOWLOG", "GET", "100000"]);
    let log = log.into_iter().map(|entry| (entry.2, entry.3[0].escape_ascii().to_string()));
    let (micros, command) = log.max().unwrap_or((50, "or less".to_owned()));
    let what = format!("{using}: slowest command (at most 2,000 µs)");
    report.check(&what, format!("{micros} µs {command}"), micros <= 2000);

    let mut sizes = redis::pipe();
    site.keys("*").iter().for_each(|key| _ = sizes.cmd("MEMORY").arg("USAGE").arg(key));
    let sizes: Vec<Option<u64>> = sizes.query(&mut connection(site)).unwrap();
    let largest = sizes.into_iter().flatten().max().unwrap();
    let what = format!("{using}: largest key (at most 1 MB)");
    report.check(&what, format!("{largest} bytes"), largest <= 1_000_000);
}

fn connection(site: &Site) -> redis::Connection {
    redis::Client::open(site.redis.url()).unwrap().get_connection().unwrap()
}

pub fn read_through(report: &mut Report, size: usize) -> Costs {
    let site = watch(Site::plain());
    let (empty, source) = (redis_megabytes(&site), entries(1, size).collect::<Vec<_>>());
    let shelves = site.shelves();
    let load = || block_on(shelves.reload("all", HOUR, || async { Ok::<_, String>(&source) }));
    load().unwrap();
    let stored = redis_megabytes(&site) - empty;
    let load = median(|| millis(|| load().unwrap()).0);

    let get = |shelves: &ReadThrough| block_on(shelves.get_or_load("all", HOUR, || answer(2, 1)));
    let cold = median(|| {
        let fresh = site.shelves();
        let (time, list) = millis(|| get(&fresh).unwrap());
        assert_eq!(version_of(&list, size), 1);
        time
    });

    let proxy = Proxy::to(site.redis.port());
    let (watched, moved) = (site::shelves(&proxy.redis_url()), || proxy.bytes());
    get(&watched).unwrap();
    let repeated = median(|| {
        let before = moved();
        get(&watched).unwrap();
        (moved().requests + moved().replies - before.requests - before.replies) as f64
    });
    report.check("repeated read (under 1 KB)", format!("{repeated} bytes"), repeated < 1000.0);
    block_on(shelves.delete("all")).unwrap();
    site::reload(&shelves, 1, size);
    check_redis(report, &site, "read through");

    let lrange = sub_lists(&site, &source);
    let ratio = format!("{:.1} times ({cold:.1} ms against {lrange:.1} ms)", lrange / cold);
    report.check("cold read against LRANGE (at least 3 times)", ratio, lrange >= 3.0 * cold);
    vec![
        ("read through: load, ms", load),
        ("read through: cold read, ms", cold),
        ("read through: memory in Redis, MB", stored),
        ("read through: memory of a copy, MB", watched.memory() as f64 / MEGABYTE),
    ]
}

/// The time to read the same entries from Redis lists: one by one or pipelined, whichever is faster.
fn sub_lists(site: &Site, source: &[String]) -> f64 {
    let mut redis = connection(site);
    let keys: Vec<_> = (0..source.len().div_ceil(SUB_LIST)).map(|n| format!("sub:{n}")).collect();
    for (key, entries) in keys.iter().zip(source.chunks(SUB_LIST)) {
        redis.rpush::<_, _, ()>(key, entries).unwrap();
    }
    let mut read = |depth: usize| {
        let (time, lists) = millis(|| {
            let mut lists: Vec<Vec<String>> = Vec::new();
            for keys in keys.chunks(depth) {
                let mut reads = redis::pipe();
                keys.iter().for_each(|key| _ = reads.lrange(key, 0, -1));
                lists.extend(reads.query::<Vec<Vec<String>>>(&mut redis).unwrap());
            }
            lists
        });
        assert!(lists.iter().flatten().eq(source));
        time
    };
    median(|| read(1)).min(median(|| read(16)))
}

/// Runs the command, and returns the most memory that Linux saw it hold, in megabytes.
fn run(command: &mut Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let (status, mut peak) = (format!("/proc/{}/status", child.id()), f64::NAN);
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(&status).unwrap_or_default();
        let kilobytes = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_once("kB"));
        peak = kilobytes.map_or(peak, |(number, _)| number.trim().parse::<f64>().unwrap() / 1000.0);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success());
    peak
}

pub fn draw(report: &mut Report, size: usize) -> Costs {
    let site = watch(Site::with_ledger());
    let (empty, file) = (redis_megabytes(&site), site.path("codes.txt"));
    fs::write(&file, entries(1, size).map(|code| code + "\n").collect::<String>()).unwrap();
    let (load, peak) = millis(|| run(site.command().args(["load", "codes"]).arg(&file)));
    let stored = redis_megabytes(&site) - empty;
    let (read, _) = millis(|| run(site.command().args(["read", "codes"])));

    let (pool, share) = (site.pool(), (size / 4).min(MAX_DRAW) / 1000 * 1000);
    let rate = |what: &str, work: &dyn Fn()| {
        let rate = share as f64 / millis(work).0 * 1000.0;
        report.show(what, format!("{rate:.0} codes a second"));
    };
    let command =
        |count: usize| run(site.command().args(["draw", "codes", "-n", &count.to_string()]));
    rate("draw: library, one by one", &|| {
        (0..share).for_each(|_| _ = block_on(pool.draw()).unwrap())
    });
    rate("draw: library, by thousands", &|| {
        (0..share / 1000).for_each(|_| _ = block_on(pool.take(1000)).unwrap());
    });
    rate(&format!("draw: command, -n {share}"), &|| _ = command(share));
    report.show("draw: command, one code", format!("{:.1} ms", median(|| millis(|| command(1)).0)));
    check_redis(report, &site, "draw");
    vec![
        ("pool load, ms", load),
        ("pool load: peak memory, MB", peak),
        ("pool load: memory in Redis, MB", stored),
        ("pool read, ms", read),
    ]
}
