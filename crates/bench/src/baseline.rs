//! What idlease is compared with.

use std::{
    collections::HashMap,
    hint::black_box,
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

use crate::{Contender, Place, Sink, Taken, Taker, Tenants, contender};

/// As long as a caller of idlease waits by default.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// A bare `fetch_add` on a cache line of its own: the limit for one shared, rising order.
pub fn fetch_add() -> Contender {
    static COUNTER: CachePadded<AtomicI64> = CachePadded::new(AtomicI64::new(0));
    contender!(&'static AtomicI64 = &COUNTER, |&mut counter| anyhow::Ok(counter.fetch_add(1, Relaxed)))
}

type Counter = CachePadded<AtomicI64>;

/// The same on a clone of an `Arc` that is made for the call.
pub fn cloned_add() -> Contender {
    let counter = Arc::<Counter>::default();
    contender!(Arc<Counter> = counter.clone(), |counter| anyhow::Ok(black_box(counter.clone()).fetch_add(1, Relaxed)))
}

/// The same after a look-up of each name in turn, in a map that never changes.
pub fn looked_up_add(names: Arc<[String]>) -> Contender {
    let map = Arc::new(names.iter().map(|name| (name.clone(), Counter::default())).collect());
    contender!(
        (Arc<HashMap<String, Counter>>, Tenants) = (Arc::clone(&map), Tenants::new(&names)),
        |(map, tenants)| anyhow::Ok(map[tenants.advance()].fetch_add(1, Relaxed))
    )
}

/// A counter behind a `parking_lot` mutex.
pub fn mutex() -> Contender {
    static COUNTER: CachePadded<Mutex<i64>> = CachePadded::new(Mutex::new(0));
    contender!(() = (), |_| {
        let mut counter = COUNTER.lock();
        *counter += 1;
        anyhow::Ok(*counter)
    })
}

/// One `INCR` for each ID, on one multiplexed connection for each thread. Each of `partitions`
/// has a key of its own.
pub fn incr(place: &Place, partitions: usize) -> Result<Contender> {
    let redis = place.single_redis().context("the INCR baseline needs a single Redis server")?;
    let keys: Arc<[_]> =
        (0..partitions).map(|index| format!("{}:incr:{index}", place.prefix)).collect();
    let incr = Contender::by_thread(move |runtime, tasks| {
        let connection = runtime.block_on(connect(&redis))?;
        Ok((0..tasks).map(|_| Incr(connection.clone(), Tenants::new(&keys))).collect())
    });
    Ok(incr.remote())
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

struct Incr(MultiplexedConnection, Tenants);

impl Taker for Incr {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        for made in 0..calls {
            let id = redis::cmd("INCR").arg(self.1.advance()).query_async(&mut self.0).await;
            let id = id.map_err(|error| (made, error.into()))?;
            sink.number(&[], || (self.1.index() as u64, id));
        }
        Ok(())
    }
}
