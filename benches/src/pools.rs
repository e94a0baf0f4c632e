//! What a long list of codes costs Redis, the network and its callers.
//!
//! The baselines use plain lists in a Redis of their own, so that they stay out of the slow log.

use std::{convert::Infallible, fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use idlease_bench::{
    behind_proxy,
    display::{bytes, count, plural, time},
};
use idlease_pool::{Codes, Origin, Pool, ReadThrough};
use idlease_rig::{Redis, Server};
use pollster::block_on;
use redis::{Commands, Connection, Value};

use crate::{
    Bench,
    command::{Program, peak_bytes, runs_a_second},
    http::Caller,
    rate,
};

const HOUR: Duration = Duration::from_secs(3600);

/// Entries in one list of a baseline, and in one command.
const SUB_LIST: usize = 1000;

pub fn rows(bench @ &Bench { options, report, site }: &Bench) -> Result<()> {
    // Pools live in Redis.
    let Some(redis) = &site.redis else { return Ok(()) };
    let program = Program::find(options, &site.store.place)?;
    redis.set("save", "");
    redis.set("slowlog-log-slower-than", "50");
    redis.set("slowlog-max-len", "100000");
    for size in [600_000, 6_000_000].map(|size| options.size(size)) {
        let codes: Vec<_> = (0..size).map(|index| format!("{index:020}")).collect();
        let (case, plain) =
            (format!("pool of {}", count(size as f64)), Redis::with(&["--save", ""]));
        let lists = &mut redis::Client::open(plain.url())?.get_connection()?;
        redis.run(&["SLOWLOG", "RESET"]);
        load(bench, &program, &case, &codes, lists)?;
        read(bench, &case, &codes, lists)?;
        draw(bench, &program, &case, &codes, lists)?;

        // The third field of an entry is its time, in microseconds.
        let log: Vec<(Value, Value, u32, Value, Value, Value)> =
            redis.query(&["SLOWLOG", "GET", "100000"]);
        let slowest = f64::from(log.iter().map(|entry| entry.2).max().unwrap_or(50)) / 1e6;
        report.figure(&format!("{case}, slowest command"), slowest, Some(0.002), time);
        let mut sizes = redis::pipe();
        redis.keys("*").iter().for_each(|key| _ = sizes.cmd("MEMORY").arg("USAGE").arg(key));
        let sizes: Vec<Option<u32>> = sizes.query(&mut redis::Client::open(redis.url())?)?;
        let largest = sizes.into_iter().flatten().max().context("Redis has no key")?;
        report.figure(&format!("{case}, largest key"), largest.into(), Some(1e6), bytes);
    }
    Ok(())
}

/// Leaves the codes in the lists `0`, `1` and so on, for the baseline of [`read`].
fn load(
    &Bench { report, site, .. }: &Bench,
    program: &Program,
    case: &str,
    codes: &[String],
    lists: &mut Connection,
) -> Result<()> {
    let file = site.folder.path().join("codes.txt");
    fs::write(&file, codes.join("\n"))?;
    // Each pool is deleted to free Redis's memory, after which its name cannot be used again.
    let load = |turn: usize, measure: fn(&mut Command) -> Result<f64>| {
        let name = format!("loaded-{}-{turn}", codes.len());
        let figure = measure(program.with(&format!("pool load --new {name}")).arg(&file))?;
        block_on(block_on(Pool::new(&site.store.client, &name))?.delete())?;
        Ok(figure)
    };
    let push = |_| {
        redis::cmd("FLUSHALL").exec(lists)?;
        let mut chunks = codes.chunks(SUB_LIST).enumerate();
        rate(1, || Ok(chunks.try_for_each(|(key, codes)| lists.rpush(key, codes))?))
    };
    let ours = |turn| load(turn, runs_a_second);
    report.ratio(&format!("{case}, idlease pool load"), None, ours, ("RPUSH", push))?;
    let peak = load(report.turns(), peak_bytes)?;
    report.figure(&format!("{case}, idlease pool load, peak memory"), peak, None, bytes);
    Ok(())
}

fn read(
    &Bench { report, site, .. }: &Bench,
    case: &str,
    codes: &[String],
    lists: &mut Connection,
) -> Result<()> {
    let cache = |client| block_on(ReadThrough::new(client, "shelves"));
    let get = |cache: &ReadThrough| {
        let list = block_on(cache.get("all"))?.context("the list is not cached")?;
        ensure!(list.len() == codes.len(), "the list has {} entries", list.len());
        Ok(list)
    };
    let client = &site.store.client;
    block_on(cache(client)?.reload("all", HOUR, async || Ok::<_, Infallible>(codes)))?;
    // A new cache has no copy of the list.
    let cold = |_| cache(client).map(|cache| rate(1, || get(&cache)))?;
    let keys: Vec<_> = (0..codes.len().div_ceil(SUB_LIST)).collect();
    let mut lrange = |depth| {
        let read = |keys: &[usize]| {
            let mut reads = redis::pipe();
            keys.iter().for_each(|key| _ = reads.lrange(key, 0, -1));
            Ok(reads.query::<Vec<Vec<String>>>(lists)?)
        };
        rate(1, || keys.chunks(depth).map(read).collect::<Result<Vec<_>>>())
    };
    // One by one or pipelined, whichever is faster.
    let lrange = ("LRANGE", |_| Ok(lrange(1)?.max(lrange(16)?)));
    report.ratio(&format!("{case}, cold read"), Some(3.0), cold, lrange)?;

    let mut watched = site.store.place.clone();
    let (proxy, url) = behind_proxy(&watched.store, Duration::ZERO)?;
    watched.store = url;
    let watched = watched.builder().connect_blocking()?;
    let cache = cache(&watched)?;
    let bytes_after_a_read =
        || get(&cache).map(|_| proxy.bytes()).map(|all| all.requests + all.replies);
    let (first, second) = (bytes_after_a_read()?, bytes_after_a_read()?);
    report.figure(&format!("{case}, repeated read"), (second - first) as f64, Some(1000.0), bytes);
    Ok(())
}

/// Codes run out, so each trial draws a fixed number of them.
fn draw(
    &Bench { report, site, .. }: &Bench,
    program: &Program,
    case: &str,
    codes: &[String],
    lists: &mut Connection,
) -> Result<()> {
    let name = format!("drawn-{}", codes.len());
    let pool = block_on(Pool::new(&site.store.client, &name))?;
    block_on(pool.load(&Codes::new(codes)?, Origin::New))?;
    codes.chunks(SUB_LIST).try_for_each(|codes| lists.rpush::<_, _, ()>("drawn", codes))?;

    // The rows together draw about half of the pool.
    let share = codes.len() / 8 / report.turns();
    let round_trips = share.min(1000);
    let mut row = |how: &str, size: usize, calls: usize, call: &mut dyn FnMut() -> Result<()>| {
        let ours = |_| rate(calls * size, || (0..calls).try_for_each(|_| call()));
        let pops = calls.min(round_trips);
        let mut pop =
            |_| Ok(lists.lpop::<_, Vec<String>>("drawn", size.try_into().ok()).map(drop)?);
        let theirs = ("LPOP", |_| rate(pops * size, || (0..pops).try_for_each(&mut pop)));
        report.ratio(&format!("{case}, {how}, {} a call", plural(size, "code")), None, ours, theirs)
    };
    for size in [1, share.min(1000)] {
        row("library", size, share / size, &mut || Ok(block_on(pool.take(size)).map(drop)?))?;
    }
    for size in [1, share] {
        let mut draw = program.with(&format!("pool draw {name} -n {size}"));
        row("command", size, 1, &mut || runs_a_second(&mut draw).map(drop))?;
    }
    let server = Server::start(program.with("serve"));
    let (mut caller, request) = (Caller::to(server.port), format!("POST /v1/pools/{name}/draw"));
    row("HTTP", 1, round_trips, &mut || caller.ask(&request, &[]).map(drop))
}
