//! Many sequences and many partitions: the time of their first use, and what they cost once open.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use idlease_bench::{baseline, contender, display, interrupt};
use idlease_client::{Definition, Sequence};
use idlease_rig::Redis;
use pollster::block_on;
use procfs::{
    WithCurrentSystemInfo,
    process::{FDTarget, Process},
};

use crate::{Bench, rate, site::Store};

const SEQUENCES: usize = 10_000;
const PARTITIONS: usize = 100_000;

/// Calls in flight while a crowd is made.
const CALLERS: usize = 64;

fn name(index: usize) -> String {
    format!("crowd-{index}")
}

pub fn first_use(bench @ &Bench { options, report, site }: &Bench) -> Result<()> {
    let (client, redis, count) = (&site.store.client, Redis::start(), options.size(SEQUENCES));
    let cold = site.store.create(Definition::new("cold"))?;
    let cold_start = || {
        let client = site.store.place.builder().connect_blocking()?;
        block_on(client.sequence(&cold))?.next_blocking()?;
        Ok(client)
    };
    let incr = ("connect and INCR", |_| rate(1, || Ok(redis.try_query::<i64>(&["INCR", "cold"])?)));
    report.ratio("connect, open and take one ID", None, |_| rate(1, cold_start), incr)?;

    let create = async |index| client.create_new(Definition::new(name(index))).await;
    each_once(bench, "sequences, creating", count, create)?;
    let open = async |index| client.sequence(&name(index)).await;
    let open: Arc<[Sequence]> = each_once(bench, "sequences, opening", count, open)?.into();

    // SQLite has no server to freeze.
    if options.store != Store::Sqlite {
        let measure = format!("{} sequences, all refilled after an outage", open.len());
        report.figure(&measure, refill(bench, &open)?.as_secs_f64(), None, display::time);
    }
    let measure = format!("{} sequences, one ID from each in turn", open.len());
    let in_turn = contender!((Arc<[Sequence]>, usize) = (open.clone(), 0), |(open, last)| {
        *last = last.checked_sub(1).unwrap_or(open.len() - 1);
        open[*last].next_blocking()
    });
    report.race(
        &measure,
        None,
        &options.plan(1),
        &in_turn,
        ("fetch_add", &baseline::fetch_add()),
    )?;

    let tenants = site.store.sequence(Definition::new("tenants").partitioned())?;
    let first = async |index| tenants.partition(&name(index)).await?.next().await;
    each_once(bench, "partitions, first ID of each", options.size(PARTITIONS), first).map(drop)
}

/// A row for calling `call` once with each index below `count`, beside one `INCR` of a new key
/// for each. Nothing can be used for the first time twice, so each trial gets its own indexes.
fn each_once<T>(
    &Bench { report, .. }: &Bench,
    what: &str,
    count: usize,
    call: impl AsyncFn(usize) -> idlease_client::Result<T>,
) -> Result<Vec<T>> {
    let (redis, mut results, share) = (Redis::start(), Vec::new(), count / report.turns());
    let indexes = |turn| stream::iter(turn * share..(turn + 1) * share);
    let mut ours = |turn| {
        let calls = indexes(turn).map(|index| call(index)).buffer_unordered(CALLERS);
        results.append(&mut block_on(calls.try_collect())?);
        Ok(())
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connection = runtime.block_on(baseline::connect(&redis::Client::open(redis.url())?))?;
    let incr = async |at| redis::Cmd::incr(name(at), 1).exec_async(&mut connection.clone()).await;
    let incrs = |turn| indexes(turn).map(incr).buffer_unordered(CALLERS).try_collect::<()>();
    let theirs = ("INCR", |turn| rate(share, || Ok(runtime.block_on(incrs(turn))?)));

    let measure = format!("{} {what}", share * report.turns());
    report.ratio(&measure, None, |turn| rate(share, || ours(turn)), theirs)?;
    Ok(results)
}

/// Empties every buffer during an outage, and times how soon after its end each has an ID again.
fn refill(bench: &Bench, sequences: &[Sequence]) -> Result<Duration> {
    bench.site.frozen(|| {
        sequences.iter().for_each(|sequence| while sequence.try_next().is_ok() {});
        interrupt::sleep(bench.options.seconds(2))
    })?;
    let mut dry = sequences.iter().peekable();
    let took = interrupt::time_until(Duration::from_secs(60), || {
        while dry.next_if(|sequence| sequence.try_next().is_ok()).is_some() {}
        dry.peek().is_none()
    })?;
    took.context("some sequences are still dry a minute after the outage")
}

pub fn footprint(&Bench { options, report, site }: &Bench) -> Result<()> {
    let count = options.size(SEQUENCES);
    for index in 0..=count {
        block_on(site.store.client.create_new(Definition::new(name(index))))?;
    }
    // The client that created them knows their records already, which would hide that memory.
    let client = site.store.place.builder().connect_blocking()?;
    let open = |index| {
        let sequence = block_on(client.sequence(&name(index)))?;
        sequence.next_blocking().map(|_| sequence)
    };
    let (_first, one) = (open(0)?, Usage::settled()?);
    let _others: Vec<_> = (1..=count).map(open).collect::<Result<_, _>>()?;
    let all = Usage::settled()?;

    let (what, each) = (format!("{count} open sequences"), (all.bytes - one.bytes) / count as f64);
    report.figure(&format!("{what}, resident memory of each"), each, Some(4096.0), display::bytes);
    report.count(&format!("{what}, threads: as with one"), all.threads, one.threads);
    report.count(&format!("{what}, sockets: as with one"), all.sockets, one.sockets);
    Ok(())
}

/// What this process holds.
struct Usage {
    bytes: f64,
    threads: u64,
    sockets: u64,
}

impl Usage {
    /// First waits long enough for every sequence to publish its metrics.
    fn settled() -> Result<Usage> {
        interrupt::sleep(Duration::from_secs(3))?;
        let process = Process::myself()?;
        let (stat, files) = (process.stat()?, process.fd()?.flatten());
        Ok(Usage {
            bytes: stat.rss_bytes().get() as f64,
            threads: stat.num_threads.try_into()?,
            sockets: files.filter(|file| matches!(file.target, FDTarget::Socket(_))).count() as u64,
        })
    }
}
