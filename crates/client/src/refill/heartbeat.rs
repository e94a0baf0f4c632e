//! One cheap look at the store each second, however many sequences are open.
//!
//! It reads the store's clock and its mark. The mark changes after a failover, or when a command
//! such as `recover` or `delete` wants to be noticed. On SQL, a second read also changes it if the
//! client's latest lease is lost. Every feeder then checks its counters.
//!
//! A ledger's mark is read too, since the command may have gone through another Redis.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::future::join4;
use idlease_broker::{Broker, Error, Outcome, Result, backoff, retry_until};
use tokio::time::{sleep, timeout};

use super::{
    driver::Work,
    engine::{Engine, TICK},
};

use crate::buffer::open::OpenPartition;

const WOKEN_AT_ONCE: usize = 32;

/// Reaches the store and the ledger. Returns the heartbeat, which runs for as long as it is polled.
pub(crate) async fn start(engine: Arc<Engine>) -> Result<Work> {
    let reach = || async {
        engine.broker.check_setup().await?;
        pulse(&engine).await
    };
    let mark = retry_until(engine.deadline, reach).await?;
    let ledger_mark = engine.broker.ledger_mark_if_seen().await;
    Ok(Box::pin(async move {
        let warning = Box::pin(warn_of_weak_setup(&engine.broker));
        let ledger = Box::pin(watch_ledger(&engine, ledger_mark));
        join4(beat(&engine, mark), ledger, keep_time(&engine), warning).await;
    }))
}

async fn pulse(engine: &Engine) -> Result<String> {
    let sent = engine.clock.sent();
    let pulse = engine.broker.pulse().await?;
    engine.clock.observe(sent, pulse.now);
    Ok(pulse.mark)
}

async fn beat(engine: &Engine, mut mark: String) {
    let mut failures = 0;
    loop {
        match failures {
            0 => drop(timeout(TICK, engine.read_clock.wait()).await),
            _ => sleep(backoff(failures)).await,
        }
        let answer = pulse(engine).await;
        engine.is_store_away.store(answer.is_err(), Relaxed);
        match answer {
            Ok(now) => {
                if std::mem::take(&mut failures) > 0 {
                    tracing::info!("{} answers again", engine.broker.store().url());
                }
                if std::mem::replace(&mut mark, now) != mark {
                    check_all(engine).await;
                }
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!("{error}");
                }
                failures += 1;
                // A file may have been replaced, and its IDs may be leased again.
                if matches!(error, Error::Setup { .. }) && !std::mem::take(&mut mark).is_empty() {
                    check_all(engine).await;
                }
            }
        }
    }
}

/// A ledger that is away goes unmentioned, since leasing needs it only for the next grant.
async fn watch_ledger(engine: &Engine, mut mark: Option<String>) {
    let Some(ledger) = engine.broker.ledger() else { return };
    loop {
        sleep(TICK).await;
        if let Ok(now) = ledger.pulse().await
            && mark.replace(now.mark) != mark
        {
            check_all(engine).await;
        }
    }
}

async fn check_all(engine: &Engine) {
    engine.changes.fetch_add(1, Relaxed);
    wake(engine, |_| true).await;
}

/// Keeps dates coming while `beat` waits for a store that is away, and has the partitions that
/// were taken from measure their demand.
async fn keep_time(engine: &Engine) {
    loop {
        sleep(TICK).await;
        engine.clock.renew();
        wake(engine, |open| open.name.is_some() && open.was_taken_from()).await;
    }
}

/// Wakes these feeders a few at a time, so that other work need not queue behind them all.
async fn wake(engine: &Engine, which: impl Fn(&OpenPartition) -> bool) {
    let partitions = engine.open_sequences.read().partitions(which);
    for (index, open) in partitions.into_iter().enumerate() {
        if index % WOKEN_AT_ONCE == WOKEN_AT_ONCE - 1 {
            tokio::task::yield_now().await;
        }
        open.bell.ring();
    }
}

async fn warn_of_weak_setup(broker: &Broker) {
    if broker.ledger().is_none()
        && broker.store().as_redis().is_some()
        && tracing::enabled!(tracing::Level::WARN)
        && let Ok(diagnosis) = broker.describe_setup().await
    {
        let stops = diagnosis.faults.iter().filter(|(_, outcome)| *outcome == Outcome::NeedsFloor);
        let stops: Vec<_> = stops.map(|(fault, _)| *fault).collect();
        tracing::warn!(
            "leasing from {} will stop until a floor arrives after any of: {}. To change that, {} (--ledger URL)",
            diagnosis.store,
            stops.join("; "),
            diagnosis.advice.unwrap_or_default()
        );
    }
}
