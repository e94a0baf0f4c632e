//! The library's calls on a handle that is already open.

use std::{
    hint::black_box,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use anyhow::Result;
use idlease_bench::{
    Contender, Place, Plan, baseline, contender,
    display::plural,
    product::{self, Call},
};
use idlease_client::Definition;
use idlease_rig::Redis;
use pollster::block_on;

use crate::{Bench, site::Store};

pub const DATED: &str = "OP2_{yyyyMM}_{seq:10}";

/// A thread count, and the least ratio that meets the target there.
type Goal = (usize, Option<f64>);

/// A row for the async and for the blocking form of a call, at each goal's thread count.
fn both_forms(
    &Bench { options, report, .. }: &Bench,
    name: &str,
    goals: &[Goal],
    ours: impl Fn(Call) -> Result<Contender>,
    baseline: (&str, &Contender),
) -> Result<()> {
    for &(threads, least) in goals {
        for (call, form) in [(Call::Async, "async"), (Call::Blocking, "blocking")] {
            let measure = format!("{name}, {form}, {}", plural(threads, "thread"));
            report.race(&measure, least, &options.plan(threads), &ours(call)?, baseline)?;
        }
    }
    Ok(())
}

pub fn next(bench: &Bench) -> Result<()> {
    let (store, add) = (&bench.site.store, ("fetch_add", &baseline::fetch_add()));
    let plain = |call| Ok(product::next(store.sequence(Definition::new("next"))?, call));
    both_forms(bench, "next", &[1, 2, 8].map(|threads| (threads, Some(0.95))), plain, add)?;

    let tenants = store.sequence(Definition::new("tenants").partitioned())?;
    let partition = |call| Ok(product::next(block_on(tenants.partition("acme"))?, call));
    both_forms(bench, "next of a partition", &[(1, None)], partition, add)
}

pub fn cursor(bench: &Bench) -> Result<()> {
    let (store, add) = (&bench.site.store, ("fetch_add", &baseline::fetch_add()));
    let cursor = |call| Ok(product::cursor(store.sequence(Definition::new("cursor"))?, call));
    both_forms(bench, "cursor", &[(1, Some(2.0)), (2, Some(10.0)), (8, None)], cursor, add)
}

pub fn dated(bench: &Bench) -> Result<()> {
    let dated = |call| Ok(product::dated(bench.site.store.dated(DATED)?, call));
    let add = ("fetch_add", &baseline::fetch_add());
    both_forms(bench, "dated number", &[(1, None), (2, None), (8, None)], dated, add)?;

    // It is handed its date, so it pays for no clock or calendar.
    let format = contender!(
        (AtomicI64, u16, u8) = black_box((AtomicI64::new(0), 2020, 12)),
        |&mut (ref counter, year, month)| anyhow::Ok(counter.fetch_add(1, Relaxed)),
        |sink, serial| {
            sink.number(format!("OP2_{year:04}{month:02}_{serial:010}").as_bytes(), || (0, serial))
        }
    );
    both_forms(bench, "dated number", &[(1, Some(4.0))], dated, ("an add and format!", &format))
}

pub fn batch(bench: &Bench) -> Result<()> {
    let (store, add) = (&bench.site.store, ("fetch_add", &baseline::fetch_add()));
    for size in [1, 100, 10_000, bench.options.size(100_000_000) as u64] {
        let batch = |call| Ok(product::batch(store.sequence(Definition::new("many"))?, size, call));
        let goals: &[Goal] = if size == 100 { &[(1, None), (8, None)] } else { &[(1, None)] };
        both_forms(bench, &format!("IDs in batches of {size}"), goals, batch, add)?;
    }
    Ok(())
}

pub fn strict(bench @ &Bench { options, report, site }: &Bench) -> Result<()> {
    let redis = Redis::start();
    let incr = ("INCR", &baseline::incr(&Place::new(redis.url(), None))?);
    let sequence = site.store.sequence(Definition::new("strict").strict())?;
    let strict = |call| Ok(product::strict(sequence.clone(), call));
    // On SQL each call waits for a commit, so the targets are for Redis.
    let on_redis = |least| (options.store == Store::Redis).then_some(least);
    both_forms(bench, "strict", &[(1, on_redis(0.5)), (8, None), (64, None)], strict, incr)?;

    let crowd = Plan { tasks: 1000, ..options.plan(1) };
    report.race("strict, 1000 tasks", on_redis(5.0), &crowd, &strict(Call::Async)?, incr)
}
