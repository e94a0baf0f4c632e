//! An application: it runs a real client, takes IDs through its handles, and closes or crashes.

use std::{future::pending, sync::Arc, time::Duration};

use idlease_client::{
    Client, Cursor, Error, Numbers, PerThread, Prefetch, Result, Sequence, jiff::civil::date,
};
use tokio::time::sleep;

use crate::{
    link::{self, Removed, Route},
    printed::{PARTITIONS, Print, spelling},
    world::{NAME, Operator, Setup, World},
};

/// More than a client can hold of the sequence, so that taking this many needs a new lease.
const MORE_THAN_HELD: u64 = 100;

pub async fn pause(up_to: u64) {
    sleep(Duration::from_millis(fastrand::u64(..up_to))).await;
}

/// Runs one process after another, until one has leased IDs since all healed.
pub async fn live(world: Arc<World>) {
    // Until the first fault, a deployment may still have processes that know of no ledger.
    let mut with_ledger =
        (world.setup, world.operator) != (Setup::Ledger, Operator::Idle) || fastrand::u8(..4) > 0;
    loop {
        // Until all has healed, a forgotten job may go to the store that the sequence has left.
        let is_astray = world.moves() > 0 && !world.is_healed() && fastrand::u8(..4) == 0;
        let route = match (with_ledger, (world.moves() % 2 == 1) != is_astray) {
            (false, _) => Route::NoLedger,
            (true, false) => Route::Production,
            (true, true) => Route::OtherStore,
        };
        let crash = async {
            pause(8000).await;
            // These setups test what a process remembers, so it has to live long enough.
            if world.is_healed()
                || world.setup == Setup::RestoredSql
                || matches!(world.operator, Operator::SkipsAhead | Operator::Waits)
            {
                pending::<()>().await;
            }
        };
        let upgrade = async {
            while !with_ledger && !world.has_had_fault() {
                pause(100).await;
            }
            if with_ledger {
                pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = upgrade => with_ledger = true,
            () = crash => {}
            end = process(&world, route) => if end == End::Progress { return },
        }
    }
}

/// Runs processes that have a copy of the ledger, until it is cancelled.
pub async fn stage(world: Arc<World>) {
    loop {
        process(&world, Route::Staging).await;
    }
}

#[derive(PartialEq)]
enum End {
    /// It leased IDs after all had healed.
    Progress,
    Exit,
    /// The sequence was closed under it.
    Reopen,
}

async fn process(world: &Arc<World>, route: Route) -> End {
    let omitted = match world.removed {
        Some(Removed::Feeder(safeguard)) => Some(safeguard),
        _ => None,
    };
    let broker = link::broker(world, route);
    if (world.setup, world.operator) == (Setup::Ledger, Operator::Idle) {
        // A ledger that is added late is set up by the first process that has it.
        while broker.set_up_if_missing().await.is_err_and(|error| error.is_retryable()) {}
    }
    let Ok(client) = Client::simulated(broker, omitted).await else {
        pause(300).await;
        return End::Exit;
    };
    let client = client.with_prefetch(match fastrand::u8(..8) {
        0 => Prefetch::NONE,
        1 => Prefetch::default().max_age(Duration::from_secs(3)),
        2 | 3 => Prefetch::default(),
        _ => Prefetch::pinned(fastrand::u64(1..50)),
    });
    loop {
        match Handle::open(&client).await {
            Ok(handle) => match work(world, handle).await {
                End::Reopen => {}
                end => {
                    client.close().await;
                    return end;
                }
            },
            Err(error) => {
                let ensured = client.ensure(world.definition()).await;
                tracing::info!(now = world.now(), "{error}; ensure: {ensured:?}");
                match ensured {
                    Err(Error::Conflict { .. }) if world.operator == Operator::Moves => {
                        pause(300).await;
                        return End::Exit;
                    }
                    // An operator's last definition may be refused, or have no room left.
                    _ if is_final(world, &error) || ensured.is_err_and(|e| is_final(world, &e)) => {
                        return End::Progress;
                    }
                    _ => {}
                }
            }
        }
        pause(300).await;
    }
}

/// Whether this is the right answer for good, after what the operator has done.
fn is_final(world: &World, error: &Error) -> bool {
    let is_refused =
        error.to_string().contains("had the format") || error.to_string().contains("has used IDs");
    let is_exhausted = matches!(error, Error::Exhausted { .. });
    world.is_healed()
        && match world.operator {
            Operator::Redefines | Operator::RestoresLedger => is_refused || is_exhausted,
            // Its users can print all there is while a move is tried again and again.
            Operator::Moves => {
                let least = world.definition().max - MORE_THAN_HELD as i64;
                is_exhausted && world.printed.lock().highest_of_all() > Some(least)
            }
            _ => false,
        }
}

async fn work(world: &World, mut handle: Handle) -> End {
    let mut last = None;
    loop {
        let was_healed = world.is_healed();
        let count = if was_healed { MORE_THAN_HELD } else { fastrand::u64(1..20) };
        for count in handle.calls_for(count) {
            let days_back = fastrand::i8(-2..3).max(0);
            let is_backdated = days_back > 0 && handle.is_backdated() && !was_healed;
            let taken = handle.take(count, if is_backdated { days_back } else { 0 }).await;
            tracing::info!(now = world.now(), "{:?}", taken.as_ref().map(|all| all.last()));
            match taken {
                Ok(taken) if is_backdated => {
                    taken.into_iter().for_each(|each| world.printed.lock().add(each))
                }
                Ok(taken) => {
                    world.printed.lock().add_rising(&mut last, taken);
                    if was_healed {
                        return End::Progress;
                    }
                }
                Err(Error::NotFound { .. } | Error::Conflict { .. }) => return End::Reopen,
                Err(error) if is_final(world, &error) => return End::Progress,
                Err(_) => break,
            }
        }
        if fastrand::u8(..8) == 0 && world.setup != Setup::RestoredSql {
            return End::Exit;
        }
        // A slow process hands out what it holds long after others have recovered.
        pause(if fastrand::u8(..6) == 0 && !was_healed { 9000 } else { 600 }).await;
    }
}

enum Handle {
    Numbers(Numbers),
    /// With its partition, and what serves the calls for one ID.
    Ids(Sequence, Option<&'static str>, Single),
}

enum Single {
    Shared,
    /// The whole sequence.
    ByName(Sequence),
    Cursor(Box<Cursor>),
    PerThread(PerThread),
}

impl Handle {
    /// Opens the sequence as it is defined now.
    async fn open(client: &Client) -> Result<Handle> {
        let mut numbers = client.numbers(NAME).await?;
        let partition = fastrand::choice(PARTITIONS).filter(|_| numbers.definition().partitioned);
        if numbers.definition().format.is_some() {
            if let Some(partition) = partition {
                numbers = numbers.partition(&spelling(partition)).await?;
            }
            return Ok(Handle::Numbers(numbers));
        }
        let whole = client.sequence(NAME).await?;
        let ids = match partition {
            Some(partition) => whole.partition(&spelling(partition)).await?,
            None => whole.clone(),
        };
        let single = match fastrand::u8(..4) {
            0 => Single::Cursor(Box::new(ids.cursor())),
            1 => Single::PerThread(ids.per_thread()),
            2 if partition.is_some() => Single::ByName(whole),
            _ => Single::Shared,
        };
        Ok(Handle::Ids(ids, partition, single))
    }

    /// Splits `count` into the sizes of calls. IDs rise only within a cursor, so it gets them all.
    fn calls_for(&self, count: u64) -> Vec<u64> {
        let is_single =
            matches!(self, Handle::Ids(.., single) if !matches!(single, Single::Shared));
        if is_single && count < MORE_THAN_HELD {
            vec![1; count.div_ceil(2) as usize]
        } else {
            vec![count]
        }
    }

    fn is_backdated(&self) -> bool {
        matches!(self, Handle::Numbers(numbers) if numbers.definition().backdate.is_some())
    }

    async fn take(&mut self, count: u64, days_back: i8) -> Result<Vec<Print>> {
        match self {
            Handle::Numbers(numbers) => {
                let print = |number| Print::of_number(&number);
                Ok(match count {
                    _ if days_back > 0 => numbers
                        .take_on(date(2027, 1, 15 - days_back), count)
                        .await?
                        .map(print)
                        .collect(),
                    1 => vec![print(numbers.next().await?)],
                    _ => numbers.take(count).await?.map(print).collect(),
                })
            }
            Handle::Ids(ids, partition, single) => {
                let print = |id| Print::of_id(*partition, id);
                let name = partition.map(spelling).unwrap_or_default();
                Ok(match (count, single) {
                    (1, Single::Shared) => vec![print(ids.next().await?)],
                    (1, Single::ByName(whole)) => vec![print(whole.next_for(&name).await?)],
                    (1, Single::Cursor(cursor)) => vec![print(cursor.next().await?)],
                    (1, Single::PerThread(spread)) => vec![print(spread.next().await?)],
                    _ => ids.take(count).await?.map(print).collect(),
                })
            }
        }
    }
}
