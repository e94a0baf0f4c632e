//! The library's calls on a handle that is already open.

use std::{
    hint::black_box,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use anyhow::Result;
use idlease_bench::{
    Contender, Place, Plan, Tenants, baseline, contender,
    display::plural,
    product::{self, Call},
};
use idlease_client::{Client, Definition, Numbers, Sequence};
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
    both_forms(bench, "cursor", &[(1, Some(2.0)), (2, Some(10.0)), (8, None)], cursor, add)?;
    let spread = |call| Ok(product::per_thread(store.sequence(Definition::new("spread"))?, call));
    both_forms(bench, "per_thread", &[(1, Some(1.2)), (2, Some(5.0))], spread, add)
}

/// The calls of a web handler, whose state is cloned for it, and which names its tenant.
pub fn handler(bench @ &Bench { options, report, site }: &Bench) -> Result<()> {
    let (store, goals) = (&site.store, |least| [1, 2, 8].map(|threads| (threads, Some(least))));
    let cloned = |call| Ok(product::cloned(store.sequence(Definition::new("cloned"))?, call));
    both_forms(
        bench,
        "clone, next, drop",
        &goals(0.9),
        cloned,
        ("the same on an Arc", &baseline::cloned_add()),
    )?;

    let names = Tenants::names(options.size(1000));
    let tenants = store.sequence(Definition::new("tenants").partitioned())?;
    // A buffer grows with its partition's use, so warm ones have been used for a while.
    let by_name = |call| Ok(product::by_name(tenants.clone(), names.clone(), call));
    by_name(Call::Blocking)?.run(&Plan::flat(1, options.seconds(3)))?;
    let look_up = ("HashMap and add", &baseline::looked_up_add(names.clone()));
    both_forms(
        bench,
        &format!("next_for of {} partitions", names.len()),
        &goals(0.5),
        by_name,
        look_up,
    )?;

    let opened = (store.client.clone(), store.create(Definition::new("opened"))?);
    let open = contender!((Client, String) = opened.clone(), |(client, name)| {
        async { client.sequence(name).await?.next().await }.await
    });
    let names_again = names.clone();
    let partition = contender!(
        (Sequence, Tenants) = (tenants.clone(), Tenants::new(&names_again)),
        |(ids, tenants)| { async { ids.partition(tenants.advance()).await?.next().await }.await }
    );
    let numbers = store.dated(DATED)?;
    let display =
        contender!(Numbers = numbers.clone(), |numbers| numbers.next().await, |sink, number| {
            sink.number(format!("order {number}").as_bytes(), || (0, number.serial()))
        });
    for (measure, ours) in [
        ("client.sequence(name), then next", open),
        ("partition(name), then next", partition),
        ("a dated number in format!", display),
    ] {
        for threads in [1, 8] {
            let measure = format!("{measure}, {}", plural(threads, "thread"));
            report.race(&measure, None, &options.plan(threads), &ours, look_up)?;
        }
    }
    Ok(())
}

pub fn dated(bench: &Bench) -> Result<()> {
    let dated = |call| Ok(product::dated(bench.site.store.dated(DATED)?, call));
    let add = ("fetch_add", &baseline::fetch_add());
    both_forms(bench, "dated number", &[(1, Some(0.17)), (2, None), (8, None)], dated, add)?;
    let integer = |call| Ok(product::as_i64(bench.site.store.dated("{yyyyMMdd}{seq:10}")?, call));
    both_forms(bench, "dated number by as_i64", &[(1, Some(0.17))], integer, add)?;
    let string = |call| Ok(product::to_string(bench.site.store.dated(DATED)?, call));
    both_forms(bench, "dated number by to_string", &[(1, Some(0.07))], string, add)?;
    let tenant = |call| {
        let tenants = bench.site.store.dated("{partition}_{yyyyMM}_{seq:10}")?;
        Ok(product::dated(block_on(tenants.partition("acme"))?, call))
    };
    let without = ("one without", &dated(Call::Blocking)?);
    both_forms(
        bench,
        "dated number with a partition",
        &[(2, Some(0.8)), (8, Some(0.8))],
        tenant,
        without,
    )?;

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
    let incr = ("INCR", &baseline::incr(&Place::new(redis.url(), None), 1)?);
    let sequence = site.store.sequence(Definition::new("strict").strict())?;
    let strict = |call| Ok(product::strict(sequence.clone(), call));
    // On SQL each call waits for a commit, so the targets are for Redis.
    let on_redis = |least| (options.store == Store::Redis).then_some(least);
    both_forms(bench, "strict", &[(1, on_redis(0.6)), (8, None), (64, None)], strict, incr)?;

    let crowd = Plan { tasks: 1000, ..options.plan(1) };
    report.race("strict, 1000 tasks", on_redis(5.0), &crowd, &strict(Call::Async)?, incr)
}
