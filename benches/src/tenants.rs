//! Many tenants who each take a few numbers, and what restarts skip of those.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use idlease_bench::{Tenants, Throwaway, baseline};
use idlease_client::{Client, Definition, Numbers};
use idlease_rig::{Postgres, Redis};
use pollster::block_on;
use sqlx::postgres::{PgPool, PgPoolOptions};
use tokio::runtime::{Builder, Runtime};

use crate::{Bench, rate};

pub const TASKS: usize = 256;

pub const COUNTERS: &str = "CREATE TABLE counters (tenant TEXT PRIMARY KEY, last BIGINT NOT NULL)";

const UPSERT: &str = "INSERT INTO counters VALUES ($1, 1) \
    ON CONFLICT (tenant) DO UPDATE SET last = counters.last + 1 RETURNING last";

pub fn invoices() -> Definition {
    Definition::new("invoice").format("INV-{yyyy}-{seq:6}").timezone("UTC").partitioned().strict()
}

pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

pub async fn pool_of_ten(postgres: &Postgres) -> Result<PgPool> {
    Ok(PgPoolOptions::new()
        .min_connections(10)
        .max_connections(10)
        .test_before_acquire(false)
        .connect(&postgres.url())
        .await?)
}

/// Makes one call for each index, [`TASKS`] at a time, and returns how many that is a second.
pub fn crowd(
    runtime: &Runtime,
    indexes: Range<usize>,
    call: impl AsyncFn(usize) -> Result<()>,
) -> Result<f64> {
    let next = AtomicUsize::new(indexes.start);
    let task = async |_| {
        while let Some(index) =
            Some(next.fetch_add(1, Relaxed)).filter(|index| indexes.contains(index))
        {
            call(index).await?;
        }
        anyhow::Ok(())
    };
    rate(indexes.len(), || runtime.block_on(try_join_all((0..TASKS).map(task))))
}

pub fn rows(bench: &Bench) -> Result<()> {
    let (runtime, redis) = (runtime()?, Redis::start());
    let connection = runtime.block_on(baseline::connect(&redis::Client::open(redis.url())?))?;
    let incr = async |name: &str| {
        Ok(redis::cmd("INCR").arg(name).query_async(&mut connection.clone()).await?)
    };
    let on_redis = Throwaway::connect(redis.url(), None)?;
    first_and_second(bench, &runtime, ("Redis", &on_redis), [0.25, 0.5], ("INCR", incr))?;

    for has_redis in [false, true] {
        let (redis, postgres) = (Redis::start(), Postgres::start());
        let (label, store) = match has_redis {
            true => ("Redis with a ledger", Throwaway::connect(redis.url(), Some(postgres.url()))?),
            false => ("PostgreSQL", Throwaway::connect(postgres.url(), None)?),
        };
        postgres.sql(COUNTERS);
        let pool = runtime.block_on(pool_of_ten(&postgres))?;
        let upsert =
            async |name: &str| Ok(sqlx::query_scalar(UPSERT).bind(name).fetch_one(&pool).await?);
        first_and_second(bench, &runtime, (label, &store), [2.0, 2.0], ("upsert", upsert))?;
        runtime.block_on(pool.close());
    }
    rolling_restarts(bench)
}

/// Nothing can be used for the first time twice, so each trial gets its share of the tenants.
fn first_and_second(
    &Bench { options, report, .. }: &Bench,
    runtime: &Runtime,
    (label, store): (&str, &Throwaway),
    targets: [f64; 2],
    (baseline, theirs): (&str, impl AsyncFn(&str) -> Result<i64>),
) -> Result<()> {
    let numbers = block_on(store.client.numbers(&store.create(invoices())?))?;
    let ours = async |name: &str| Ok(numbers.next_for(name).await?.serial());
    let (names, turns) = (Tenants::names(options.size(100_000)), report.turns());
    let share = |turn| names.len() * turn / turns..names.len() * (turn + 1) / turns;
    for ((expected, which), least) in (1..).zip(["first", "second"]).zip(targets) {
        let check = |serial: Result<i64>| {
            ensure!(serial? == expected, "a {which} number is not {expected}");
            Ok(())
        };
        report.ratio(
            &format!("{which} strict number of {} tenants, {label}", names.len()),
            Some(least),
            |turn| crowd(runtime, share(turn), async |index| check(ours(&names[index]).await)),
            (baseline, |turn| {
                crowd(runtime, share(turn), async |index| check(theirs(&names[index]).await))
            }),
        )?;
    }
    Ok(())
}

/// Two servers share a daily serial, and are restarted in turn after every 60 numbers.
fn rolling_restarts(&Bench { report, site, .. }: &Bench) -> Result<()> {
    const ISSUED: usize = 1209;
    let name =
        site.store.create(Definition::new("daily").format("{yyyyMMdd}{seq:6}").timezone("UTC"))?;
    let start = || -> Result<(Client, Numbers)> {
        let client = site.store.place.builder().connect_blocking()?;
        Ok((client.clone(), block_on(client.numbers(&name))?))
    };
    let (mut servers, mut highest) = ([start()?, start()?], 0);
    for call in 1..=ISSUED {
        highest = servers[call % 2].1.next_blocking()?.serial().max(highest);
        std::thread::sleep(std::time::Duration::from_millis(1));
        if call % 60 == 0 {
            let server = &mut servers[call / 60 % 2];
            block_on(server.0.close());
            *server = start()?;
        }
    }
    let measure = "serials used for each one issued, under rolling restarts";
    report
        .figure(measure, highest as f64 / ISSUED as f64, Some(2.5), |value| format!("{value:.2}"));
    Ok(())
}
