//! The rows for many sequences and many partitions.

use std::{
    future::ready,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use idlease_bench::{Contender, Sink, Taken, Taker, baseline, display::time, interrupt, repeat};
use idlease_client::{Client, Definition, Sequence};
use idlease_rig::Redis;
use pollster::block_on;
use tokio::runtime;

use super::{Column, Matrix, calls::warm_rate, per_second, stores::Store};

const SEQUENCES: usize = 10_000;
const PARTITIONS: usize = 100_000;

const CREATING: &str = "10000 sequences, creating";
const OPENING: &str = "10000 sequences, opening";
const REFILLING: &str = "10000 sequences, all refilled after an outage";
const FIRST_OF_EACH: &str = "100000 partitions, first ID of each";

/// Calls in flight while a crowd is made.
const CALLERS: usize = 64;

const OUTAGE: Duration = Duration::from_secs(2);
const REFILL_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn measure(store: &Store, matrix: &Matrix, column: &mut Column) -> Result<()> {
    let client = store.place.builder().connect_blocking()?;
    let name = |index| format!("crowd-{index}");
    let created =
        gather(SEQUENCES, matrix.patience, |index| client.create_new(Definition::new(name(index))));
    column.push(CREATING, rate_of(&created, SEQUENCES))?;

    let count = created.map_or(0, |(created, _)| created.len());
    let opened = gather(count, matrix.patience, async |index| client.sequence(&name(index)).await);
    column.push(OPENING, rate_of(&opened, SEQUENCES))?;

    let open = opened.map(|(open, _)| open).unwrap_or_default();
    let refilled = refill(store, &open).map(|cell| short_of(cell, open.len(), SEQUENCES));
    column.push(REFILLING, refilled)?;
    for wanted in [100, SEQUENCES] {
        let some: Arc<[Sequence]> = open.iter().take(wanted).cloned().collect();
        let count = some.len();
        let in_turn = Contender::each(move || InTurn { sequences: some.clone(), last: 0 });
        let rate = open
            .first()
            .context("none is open")
            .and_then(|_| warm_rate(&in_turn, 1, matrix.duration));
        let row = format!("{wanted} sequences, one ID from each in turn");
        column.push(row, rate.map(|cell| short_of(cell, count, wanted)))?;
    }
    block_on(client.close());

    let client = store.place.builder().connect_blocking()?;
    column.push(FIRST_OF_EACH, partitions(&client, matrix.patience))?;
    block_on(client.close());
    Ok(())
}

/// One `INCR` on each of as many keys, with as many calls in flight.
pub(super) fn baselines(redis: &Redis, column: &mut Column) -> Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let connection = runtime.block_on(baseline::connect(&redis::Client::open(redis.url())?))?;
    let incr = async |index| {
        redis::Cmd::incr(format!("crowd-{index}"), 1).exec_async(&mut connection.clone()).await
    };
    let start = Instant::now();
    runtime.block_on(
        stream::iter(0..PARTITIONS).map(incr).buffer_unordered(CALLERS).try_collect::<()>(),
    )?;
    let rate = PARTITIONS as f64 / start.elapsed().as_secs_f64();
    for row in [CREATING, OPENING, FIRST_OF_EACH] {
        column.push(row, Ok(format!("INCR: {}", per_second(rate))))?;
    }
    column.push(REFILLING, Ok(format!("INCR: {}", time(SEQUENCES as f64 / rate))))
}

fn partitions(client: &Client, patience: Duration) -> Result<String> {
    block_on(client.create_new(Definition::new("tenants").partitioned()))?;
    let tenants = block_on(client.sequence("tenants"))?;
    let first = async |index| tenants.partition(&format!("tenant-{index}")).await?.next().await;
    rate_of(&gather(PARTITIONS, patience, first), PARTITIONS)
}

/// Empties every buffer during an outage, and times how soon after its end each has an ID again.
fn refill(store: &Store, sequences: &[Sequence]) -> Result<String> {
    let drain = |sequence: &Sequence| while sequence.try_next().is_ok() {};
    store.outage(OUTAGE, || sequences.iter().for_each(drain))?;
    let mut dry = sequences.iter().peekable();
    let took = interrupt::time_until(REFILL_PATIENCE, || {
        while dry.next_if(|sequence| sequence.try_next().is_ok()).is_some() {}
        dry.peek().is_none()
    })?;
    Ok(time(took.context("some are still dry after a minute")?.as_secs_f64()))
}

/// Calls `each` with 0, 1, 2 and so on, until `count` or the end of `patience`.
fn gather<T, Call: Future<Output = idlease_client::Result<T>>>(
    count: usize,
    patience: Duration,
    each: impl FnMut(usize) -> Call,
) -> Result<(Vec<T>, Duration)> {
    let start = Instant::now();
    let goes_on = |_: &_| ready(start.elapsed() < patience && interrupt::check().is_ok());
    let calls = stream::iter(0..count).take_while(goes_on).map(each).buffer_unordered(CALLERS);
    Ok((block_on(calls.try_collect())?, start.elapsed()))
}

fn rate_of<T>(gathered: &Result<(Vec<T>, Duration)>, wanted: usize) -> Result<String> {
    let (all, took) = gathered.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
    Ok(short_of(per_second(all.len() as f64 / took.as_secs_f64()), all.len(), wanted))
}

fn short_of(cell: String, count: usize, wanted: usize) -> String {
    if count < wanted { format!("{cell} (only {count})") } else { cell }
}

struct InTurn {
    sequences: Arc<[Sequence]>,
    last: usize,
}

impl InTurn {
    fn turn(&mut self) -> &Sequence {
        self.last = self.last.checked_sub(1).unwrap_or(self.sequences.len() - 1);
        &self.sequences[self.last]
    }
}

impl Taker for InTurn {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(calls, self.turn().next_blocking(), |id| sink.id(id))
    }

    /// Small, since any of the calls may have to wait for the store.
    fn burst(&self) -> u32 {
        256
    }
}
