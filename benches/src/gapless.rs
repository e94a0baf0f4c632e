//! Numbers that are taken in the application's own transaction, on PostgreSQL.

use std::time::Duration;

use anyhow::Result;
use idlease_bench::{Tenants, Throwaway};
use idlease_rig::Postgres;
use pollster::block_on;
use sqlx::PgTransaction;

use crate::{
    Options,
    report::Report,
    tenants::{COUNTERS, crowd, invoices, pool_of_ten, runtime},
};

const UPDATE: &str = "UPDATE counters SET last = last + 1 WHERE tenant = $1 RETURNING last";

const KILL: &str = "SELECT count(pg_terminate_backend(pid)) FROM \
    (SELECT pid FROM pg_stat_activity WHERE query LIKE 'INSERT INTO invoices%' LIMIT 3) AS busy";

pub fn rows(options: &Options, report: &Report) -> Result<()> {
    let (runtime, postgres) = (runtime()?, Postgres::start());
    let store = Throwaway::connect(postgres.url(), None)?;
    let numbers = block_on(store.client.numbers(&store.create(invoices())?))?;
    let (names, calls) = (Tenants::names(options.size(1000)), options.size(3000));
    postgres.sql(&format!(
        "{COUNTERS}; CREATE TABLE invoices (by_us BOOLEAN, tenant TEXT, serial BIGINT)"
    ));
    let pool = runtime.block_on(pool_of_ten(&postgres))?;
    runtime.block_on(
        sqlx::query("INSERT INTO counters SELECT unnest($1), 0").bind(&names[..]).execute(&pool),
    )?;

    let take = async |by_us, tenant: &str, transaction: &mut PgTransaction<'static>| match by_us {
        true => anyhow::Ok(numbers.partition(tenant).await?.next_in(transaction).await?.serial()),
        false => Ok(sqlx::query_scalar(UPDATE).bind(tenant).fetch_one(&mut **transaction).await?),
    };
    let bill = async |by_us, index: usize| {
        let (tenant, mut transaction) = (&names[index % names.len()], pool.begin().await?);
        let serial: i64 = take(by_us, tenant, &mut transaction).await?;
        let insert = sqlx::query("INSERT INTO invoices VALUES ($1, $2, $3)");
        insert.bind(by_us).bind(tenant).bind(serial).execute(&mut *transaction).await?;
        match index % 3 {
            0 => anyhow::Ok(transaction.rollback().await?),
            _ => Ok(transaction.commit().await?),
        }
    };
    let trial = |by_us| crowd(&runtime, 0..calls, async |index| bill(by_us, index).await);
    let by_hand = ("UPDATE … RETURNING", |_| trial(false));
    report.ratio("next_in, a third rolled back", Some(0.8), |_| trial(true), by_hand)?;

    // To the database, a client that is killed is a connection that ends.
    let killed = std::thread::scope(|scope| {
        let work = scope.spawn(|| {
            crowd(&runtime, 0..10 * calls, async |index| bill(true, index).await.or(Ok(())))
        });
        let mut killed = 0;
        while !work.is_finished() {
            killed += postgres.sql(KILL).parse::<u64>()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        anyhow::Ok(killed)
    })?;
    let faulty = "SELECT count(*) FROM (SELECT FROM invoices WHERE by_us GROUP BY tenant \
        HAVING count(*) <> max(serial) OR count(*) <> count(DISTINCT serial)) AS faulty";
    let measure = format!("tenants with a gap or a repeat, {killed} connections killed");
    report.count(&measure, postgres.sql(faulty).parse()?, 0);
    runtime.block_on(pool.close());
    Ok(())
}
