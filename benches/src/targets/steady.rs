//! Targets for a steady rate: no wait, and no failed call.

use std::{
    ops::Range,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use idlease_bench::{
    Contender, Outcome, Pace, Plan, Sink, Taken, Taker, Throwaway,
    display::{count, time},
    interrupt,
    product::{self, Call},
    repeat,
};
use idlease_client::{Definition, Error, Number, Numbers};
use idlease_rig::{Proxy, Redis};
use parking_lot::Mutex;
use pollster::block_on;

use super::Row;

/// Waits before this are not counted: the step is still sizing itself.
const WARM_UP: Duration = Duration::from_secs(2);
const COUNTED: Duration = Duration::from_secs(10);

/// A trial that falls below this share of its rate has not shown anything.
const KEPT_RATE: f64 = 0.99;

pub(super) fn distant(redis: &Redis) -> Result<Vec<Row>> {
    let proxy = Proxy::to(redis.port());
    proxy.set_delay(Duration::from_millis(50));
    let store = Throwaway::connect(proxy.redis_url(), None)?;
    let numbers = block_on(store.client.numbers(&store.create(Definition::new("distant"))?))?;
    waits("waits at 10 M IDs/s, store 50 ms away, after 2 s", numbers, Pace::Steady, 1e7)
}

/// Calls come a microsecond apart, so that even a brief gap at a boundary is met.
pub(super) fn boundary(redis: &Redis) -> Result<Vec<Row>> {
    let store = Throwaway::connect(redis.url(), None)?;
    let numbers = store.dated("{yyyyMMddHHmmss}{seq:9}")?;
    waits("waits across 10 period boundaries at 1 M IDs/s", numbers, Pace::Paced, 1e6)
}

pub(super) fn frozen(redis: &Redis) -> Result<Vec<Row>> {
    const RATE: f64 = 1e6;
    let (before, frozen) = (Duration::from_secs(10), Duration::from_secs(60));
    let store = Throwaway::connect(redis.url(), None)?;
    let next = product::next(store.sequence(Definition::new("frozen"))?, Call::Async);
    let plan = Plan { pace: Pace::Steady(RATE), ..Plan::flat(1, before + frozen) };
    let outcome = thread::scope(|scope| {
        scope.spawn(|| interrupt::sleep(before).map(|()| redis.freeze()));
        next.run(&plan)
    });
    redis.thaw();
    let (measure, outcome) = ("failed calls, Redis frozen for 60 s after 10 s", outcome?);
    Ok(vec![none_of(measure, outcome.failed, &outcome, RATE)])
}

fn waits(measure: &str, numbers: Numbers, pace: fn(f64) -> Pace, rate: f64) -> Result<Vec<Row>> {
    let waits = Arc::new(Mutex::new(Vec::new()));
    let watchful = Watchful { numbers, waits: waits.clone() };
    let plan = Plan { pace: pace(rate), ..Plan::flat(1, WARM_UP + COUNTED) };
    let warm = Instant::now() + WARM_UP;
    let outcome = Contender::each(move || watchful.clone()).run(&plan)?;

    let waits = waits.lock();
    let (late, early): (Vec<_>, Vec<_>) = waits.iter().partition(|wait| wait.end > warm);
    let mut row = none_of(measure, late.len() as u64, &outcome, rate);
    if let Some(longest) = late.iter().map(|wait| wait.end - wait.start).max() {
        row.detail += &format!("; longest {}", time(longest.as_secs_f64()));
    }
    row.detail += &format!("; {} waits in the first 2 s", early.len());
    Ok(vec![row])
}

fn none_of(measure: &str, mishaps: u64, outcome: &Outcome, rate: f64) -> Row {
    let failure = outcome.failure.as_ref().map(|cause| format!("; {cause}")).unwrap_or_default();
    Row {
        measure: measure.into(),
        measured: mishaps.to_string(),
        target: "0".into(),
        met: mishaps == 0 && outcome.failed == 0 && outcome.rate() >= KEPT_RATE * rate,
        detail: format!("kept {} of {} IDs/s{failure}", count(outcome.rate()), count(rate)),
    }
}

/// Notes when each wait was, which the client's own count, being up to a second old, cannot tell.
#[derive(Clone)]
struct Watchful {
    numbers: Numbers,
    waits: Arc<Mutex<Vec<Range<Instant>>>>,
}

impl Watchful {
    async fn wait(&self) -> Result<Number, Error> {
        let began = Instant::now();
        let number = self.numbers.next().await;
        self.waits.lock().push(began..Instant::now());
        number
    }
}

impl Taker for Watchful {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(
            calls,
            match self.numbers.try_next() {
                Err(Error::Dry) => self.wait().await,
                answer => answer,
            },
            |number| sink.id(number.serial())
        )
    }
}
