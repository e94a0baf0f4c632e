//! The rows for drawing from a pool. Its codes run out, so each row draws a fixed number.

use std::{thread, time::Instant};

use anyhow::Result;
use idlease_bench::display::plural;
use idlease_pool::{Codes, Origin, Pool};
use idlease_rig::Redis;
use pollster::block_on;
use redis::Commands;

use super::{Column, calls::median_time, http::Service, per_second, stores::Store};
use crate::command::{Program, seconds};

const CODES: usize = 2_000_000;

/// Threads, codes in a call, and calls in all.
const DRAWS: [(usize, usize, usize); 3] = [(1, 1, 128_000), (64, 1, 128_000), (1, 1000, 500)];

/// Calls in a row that makes a round trip for each.
const ROUND_TRIPS: usize = 6400;

const HTTP: &str = "pool, HTTP, 1 connection";

fn row(threads: usize, size: usize) -> String {
    format!("pool, {} a call, {}", plural(size, "code"), plural(threads, "thread"))
}

fn codes() -> impl Iterator<Item = String> {
    (0..CODES).map(|index| format!("{index:020}"))
}

pub(super) fn measure(store: &Store, program: &Program, column: &mut Column) -> Result<()> {
    if store.place.single_redis().is_none() {
        return Ok(());
    }
    let client = store.place.builder().connect_blocking()?;
    let pool = block_on(Pool::new(&client, "matrix"))?;
    block_on(pool.load(&Codes::new(codes())?, Origin::New))?;
    for (threads, size, calls) in DRAWS {
        let draw = || Ok(|| Ok(block_on(pool.take(size)).map(drop)?));
        column.push(row(threads, size), rate(threads, size, calls, draw))?;
    }
    block_on(client.close());

    for count in ["1", "100000"] {
        let mut draw = program.at(&store.place, &["pool", "draw", "matrix", "-n", count]);
        column.push(format!("pool, command, -n {count}"), median_time(|| seconds(&mut draw)))?;
    }
    let service = Service::start(program, &store.place)?;
    let draw = || {
        let mut caller = service.caller("POST /v1/pools/matrix/draw".to_owned(), 1);
        Ok(move || caller.call().map(drop))
    };
    column.push(HTTP, rate(1, 1, ROUND_TRIPS, draw))
}

/// `LPOP` from one Redis list, on a connection for each thread.
pub(super) fn baselines(redis: &Redis, column: &mut Column) -> Result<()> {
    let redis = redis::Client::open(redis.url())?;
    redis.get_connection()?.rpush::<_, _, ()>("list", codes().collect::<Vec<_>>())?;
    for (threads, size, calls) in DRAWS {
        let pop = || {
            let mut connection = redis.get_connection()?;
            Ok(move || {
                Ok(connection.lpop::<_, Vec<String>>("list", size.try_into().ok()).map(drop)?)
            })
        };
        let rate = rate(threads, size, calls.min(ROUND_TRIPS), pop);
        column.push(row(threads, size), rate.map(|rate| format!("LPOP: {rate}")))?;
    }
    Ok(())
}

/// Shares `calls` among `threads`, each of which calls what `caller` gives it.
fn rate<Call: FnMut() -> Result<()> + Send>(
    threads: usize,
    size: usize,
    calls: usize,
    caller: impl Fn() -> Result<Call>,
) -> Result<String> {
    let callers: Vec<Call> = (0..threads).map(|_| caller()).collect::<Result<_>>()?;
    let start = Instant::now();
    thread::scope(|scope| {
        let spawn =
            |mut call: Call| scope.spawn(move || (0..calls / threads).try_for_each(|_| call()));
        let running: Vec<_> = callers.into_iter().map(spawn).collect();
        running.into_iter().try_for_each(|thread| thread.join().expect("a caller panicked"))
    })?;
    Ok(per_second((calls * size) as f64 / start.elapsed().as_secs_f64()))
}
