//! What idlease is compared with.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, aio::MultiplexedConnection, io::tcp::TcpSettings};

use crate::{Contender, Place, Sink, Taken, Taker, repeat};

/// As long as a caller of idlease waits by default.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// The format whose numbers are as long as those of [`format`](fn@format).
pub const FORMAT: &str = "OP2_{yyyyMM}_{seq:10}";

/// A bare `fetch_add` on a cache line of its own: the limit for one shared, rising order.
pub fn fetch_add() -> Contender {
    let counter = Arc::default();
    Contender::each(move || FetchAdd(Arc::clone(&counter)))
}

/// A counter behind a `parking_lot` mutex.
pub fn mutex() -> Contender {
    let counter = Arc::default();
    Contender::each(move || Locked(Arc::clone(&counter)))
}

/// An atomic add plus `format!`. Its date is a constant, so it pays for no clock or calendar.
pub fn format() -> Contender {
    let counter = Arc::default();
    Contender::each(move || Formatted(Arc::clone(&counter)))
}

/// The same, with the year and the month as arguments. It still pays for no clock or calendar.
pub fn format_with_date() -> Contender {
    let counter = Arc::default();
    Contender::each(move || FormattedWithDate(Arc::clone(&counter)))
}

/// One `INCR` for each ID, on one multiplexed connection for each thread.
pub fn incr(place: &Place) -> Result<Contender> {
    let redis = place.single_redis().context("the INCR baseline needs a single Redis server")?;
    let command = Arc::new(redis::Cmd::incr(format!("{}:incr", place.prefix), 1));
    Ok(Contender::by_thread(move |runtime, tasks| {
        let connection = runtime.block_on(connect(&redis))?;
        Ok((0..tasks).map(|_| Incr(connection.clone(), command.clone())).collect())
    }))
}

/// A multiplexed connection that sends at once, and is as patient as idlease.
pub async fn connect(redis: &redis::Client) -> Result<MultiplexedConnection> {
    let prompt = TcpSettings::default().set_nodelay(true);
    let redis = redis::Client::open(redis.get_connection_info().clone().set_tcp_settings(prompt))?;
    let settings = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(DEADLINE))
        .set_response_timeout(Some(DEADLINE));
    Ok(redis.get_multiplexed_async_connection_with_config(&settings).await?)
}

struct FetchAdd(Arc<CachePadded<AtomicI64>>);

impl Taker for FetchAdd {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let counter = &**self.0;
        repeat!(calls, anyhow::Ok(counter.fetch_add(1, Relaxed)), |id| sink.id(id))
    }
}

struct Locked(Arc<CachePadded<Mutex<i64>>>);

impl Taker for Locked {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let next = || {
            let mut counter = self.0.lock();
            *counter += 1;
            anyhow::Ok(*counter)
        };
        repeat!(calls, next(), |id| sink.id(id))
    }
}

struct Formatted(Arc<CachePadded<AtomicI64>>);

impl Taker for Formatted {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(calls, anyhow::Ok(self.0.fetch_add(1, Relaxed)), |serial| {
            sink.number(format!("OP2_202012_{serial:010}").as_bytes(), || (0, serial));
        })
    }
}

struct FormattedWithDate(Arc<CachePadded<AtomicI64>>);

impl Taker for FormattedWithDate {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let (year, month) = std::hint::black_box((2020, 12));
        repeat!(calls, anyhow::Ok(self.0.fetch_add(1, Relaxed)), |serial| {
            sink.number(format!("OP2_{year:04}{month:02}_{serial:010}").as_bytes(), || (0, serial));
        })
    }
}

struct Incr(MultiplexedConnection, Arc<redis::Cmd>);

impl Taker for Incr {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(calls, self.1.query_async(&mut self.0).await, |id| sink.id(id))
    }

    fn burst(&self) -> u32 {
        1
    }
}
