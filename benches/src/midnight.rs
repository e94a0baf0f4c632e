//! The end of a period with many partitions in use, on a quarter of a core.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::Result;
use futures_util::future::try_join_all;
use idlease_bench::{Tenants, display, interrupt};
use idlease_client::Definition;
use pollster::block_on;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use crate::{
    Bench,
    tenants::{crowd, runtime},
};

pub fn rows(bench: &Bench) -> Result<()> {
    // A thread of its own, since the threads that it starts inherit its core.
    thread::scope(|scope| scope.spawn(|| on_one_core(bench)).join().expect("it does not panic"))
}

fn on_one_core(&Bench { options, report, site }: &Bench) -> Result<()> {
    let mut core = CpuSet::new();
    core.set(sched_getcpu());
    sched_setaffinity(None, &core)?;
    let (format, period) = match options.shrink {
        1 => ("{yyyyMMddHHmm}{seq:6}", Duration::from_secs(60)),
        _ => ("{yyyyMMddHHmmss}{seq:6}", Duration::from_secs(1)),
    };
    let dated =
        site.store.create(Definition::new("dated").format(format).timezone("UTC").partitioned())?;
    let unrelated = site.store.create(Definition::new("unrelated").strict())?;
    let client = site.store.place.builder().connect_blocking()?;
    let (numbers, unrelated) =
        (block_on(client.numbers(&dated))?, block_on(client.sequence(&unrelated))?);
    let (names, runtime) = (Tenants::names(options.size(30_000)), runtime()?);
    let mut handles = Vec::new();
    for some in names.chunks(256) {
        handles.extend(block_on(try_join_all(some.iter().map(|name| numbers.partition(name))))?);
    }

    // Every partition takes a number each second, from twelve seconds before the end to five after.
    let (before, after) = (options.seconds(12), options.seconds(5));
    let into_period = (UNIX_EPOCH.elapsed()? + before).as_millis() % period.as_millis();
    interrupt::sleep(period - Duration::from_millis(into_period as u64))?;
    let (end, is_over, failed) =
        (Instant::now() + before + after, AtomicBool::new(false), AtomicU64::new(0));
    let longest = thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let watcher = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while Instant::now() < end {
                let began = Instant::now();
                failed.fetch_add(unrelated.next_blocking().is_err().into(), Relaxed);
                longest = longest.max(began.elapsed());
                thread::sleep(Duration::from_millis(10));
            }
            longest
        });
        while Instant::now() < end {
            let next_round = Instant::now() + options.seconds(1);
            let _ = crowd(&runtime, 0..handles.len(), async |index| {
                failed.fetch_add(handles[index].next().await.is_err().into(), Relaxed);
                Ok(())
            });
            thread::sleep(next_round - Instant::now());
        }
        is_over.store(true, Relaxed);
        watcher.join().expect("it does not panic")
    });
    let what = format!("a period ends for {} partitions", handles.len());
    report.count(&format!("{what}: failed calls"), failed.into_inner(), 0);
    report.figure(
        &format!("{what}: another sequence waits"),
        longest.as_secs_f64(),
        Some(0.1),
        display::time,
    );
    Ok(())
}
