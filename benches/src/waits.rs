//! A steady rate through trouble, in which no call should wait or fail.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use idlease_bench::{
    Outcome, Pace, Plan, behind_proxy, contender, display, interrupt,
    product::{self, Call},
};
use idlease_client::{Definition, Error, Numbers};
use pollster::block_on;

use crate::{Bench, site::Store};

/// Waits before this are not counted: the step is still sizing itself.
const WARM_UP: Duration = Duration::from_secs(2);

pub fn rows(bench @ &Bench { options, site, .. }: &Bench) -> Result<()> {
    // Calls come a microsecond apart, so that even a brief gap at a boundary is met.
    let numbers = site.store.dated("{yyyyMMddHHmmss}{seq:9}")?;
    count_waits(bench, "a new period each second", numbers, Pace::Paced, 1e6)?;
    // SQLite has no server to move away or to freeze.
    if options.store == Store::Sqlite {
        return Ok(());
    }

    let mut distant = site.store.place.clone();
    let (_proxy, url) = behind_proxy(&distant.store, Duration::from_millis(50))?;
    distant.store = url;
    let client = distant.builder().connect_blocking()?;
    let numbers = block_on(client.numbers(&site.store.create(Definition::new("distant"))?))?;
    count_waits(bench, "store 50 ms away", numbers, Pace::Steady, 1e7)?;
    block_on(client.close());

    let (before, frozen, rate) = (options.seconds(10), options.seconds(60), 1e6);
    let next = product::next(site.store.sequence(Definition::new("frozen"))?, Call::Async);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            interrupt::sleep(before).and_then(|()| site.frozen(|| interrupt::sleep(frozen)))
        });
        next.run(&Plan { pace: Pace::Steady(rate), ..Plan::flat(1, before + frozen) })
    })?;
    check_pace(bench, &format!("store frozen for {frozen:?} after {before:?}"), &outcome, rate);
    Ok(())
}

/// Counts waits itself, since the client's own count is up to a second old.
fn count_waits(
    bench: &Bench,
    case: &str,
    numbers: Numbers,
    pace: fn(f64) -> Pace,
    rate: f64,
) -> Result<()> {
    let (waits, warm) = (Arc::new(AtomicU64::new(0)), Instant::now() + WARM_UP);
    let counter = waits.clone();
    let watchful = contender!(
        (Numbers, Arc<AtomicU64>, Instant) = (numbers.clone(), counter.clone(), warm),
        |(numbers, waits, warm)| match numbers.try_next() {
            Err(Error::Dry) => {
                let number = numbers.next().await;
                waits.fetch_add((Instant::now() > *warm).into(), Relaxed);
                number
            }
            answer => answer,
        },
        |sink, number| sink.id(number.serial())
    );
    let duration = WARM_UP + bench.options.seconds(10);
    let outcome = watchful.run(&Plan { pace: pace(rate), ..Plan::flat(1, duration) })?;
    bench.report.count(&format!("{case}, waits after {WARM_UP:?}"), waits.load(Relaxed), 0);
    check_pace(bench, case, &outcome, rate);
    Ok(())
}

/// A run that fell behind its rate has not shown anything.
fn check_pace(&Bench { report, .. }: &Bench, case: &str, outcome: &Outcome, rate: f64) {
    outcome.failure.iter().for_each(|cause| eprintln!("{case}: {cause}"));
    report.count(&format!("{case}, failed calls"), outcome.failed, 0);
    let measure = format!("{case}, short of {} IDs/s", display::count(rate));
    let shortfall = (1.0 - outcome.rate() / rate).max(0.0);
    report.figure(&measure, shortfall, Some(0.01), |share| format!("{:.2}%", 100.0 * share));
}
