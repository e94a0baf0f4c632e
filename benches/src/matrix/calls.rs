//! The rows for one sequence: each feature, by the library, the command and HTTP.

use std::time::{Duration, Instant};

use anyhow::Result;
use idlease_bench::{
    Contender, Place, Plan, Throwaway, baseline,
    display::{plural, time},
    interleave,
    product::{self, Call},
};
use idlease_client::Definition;
use idlease_rig::Redis;
use pollster::block_on;

use super::{Column, http::Service, per_second, stores::Store};
use crate::command::{Program, seconds, seq};

const COLD_START: &str = "first ID after a cold start, library";
const PARTITION: &str = "intranet";
const SIZES: [u64; 5] = [1, 100, 10_000, 1_000_000, 100_000_000];

/// Runs of something that is timed from start to finish.
const RUNS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    Plain,
    Cursor,
    Batch(u64),
    Dated,
    Partitioned,
    Strict,
}

#[derive(Clone, Copy)]
enum Case {
    Library { feature: Feature, call: Call, threads: usize },
    Command(Feature),
    Http { feature: Feature, connections: usize },
}

impl Feature {
    fn definition(self) -> Definition {
        let plain = Definition::new("matrix");
        match self {
            Feature::Plain | Feature::Cursor | Feature::Batch(_) => plain,
            Feature::Dated => plain.format(baseline::FORMAT).timezone("UTC"),
            Feature::Partitioned => plain.partitioned(),
            Feature::Strict => plain.strict(),
        }
    }

    fn size(self) -> u64 {
        if let Feature::Batch(size) = self { size } else { 1 }
    }

    fn contender(self, store: &Throwaway, call: Call) -> Result<Contender> {
        let sequence = || store.sequence(self.definition());
        Ok(match self {
            Feature::Plain => product::next(sequence()?, call),
            Feature::Cursor => product::cursor(sequence()?, call),
            Feature::Batch(size) => product::batch(sequence()?, size, call),
            Feature::Dated => product::dated(store.dated(baseline::FORMAT)?, call),
            Feature::Partitioned => {
                product::next(block_on(sequence()?.partition(PARTITION))?, call)
            }
            Feature::Strict => product::strict(sequence()?, call),
        })
    }

    fn name(self) -> String {
        match self {
            Feature::Batch(size) => format!("batch of {size}"),
            other => format!("{other:?}").to_lowercase(),
        }
    }
}

impl Case {
    fn all() -> Vec<Case> {
        use Feature::{Cursor, Dated, Partitioned, Plain, Strict};
        let mut cases = Vec::new();
        for feature in
            [Plain, Cursor, Dated, Partitioned, Strict].into_iter().chain(SIZES.map(Feature::Batch))
        {
            let library = |call, threads| Case::Library { feature, call, threads };
            cases.extend([library(Call::Async, 1), library(Call::Blocking, 1)]);
            if feature.size() == 100 || !matches!(feature, Feature::Batch(_)) {
                cases.extend([2, 8, 64].map(|threads| library(Call::Blocking, threads)));
            }
            // The command has no cursors, and its plain case is a batch of one.
            if !matches!(feature, Cursor | Feature::Batch(1)) {
                cases.push(Case::Command(feature));
            }
            let connections: &[usize] = match feature {
                Plain | Strict => &[1, 64],
                Dated | Partitioned | Feature::Batch(100 | 10_000) => &[1],
                Cursor | Feature::Batch(_) => &[],
            };
            cases
                .extend(connections.iter().map(|&connections| Case::Http { feature, connections }));
        }
        cases
    }

    fn name(self) -> String {
        match self {
            Case::Library { feature, call, threads } => {
                format!("{}, {call:?}, {}", feature.name(), plural(threads, "thread"))
                    .to_lowercase()
            }
            Case::Command(feature) => format!("{}, command", feature.name()),
            Case::Http { feature, connections } => {
                format!("{}, HTTP, {}", feature.name(), plural(connections, "connection"))
            }
        }
    }

    fn measure(self, store: &Throwaway, program: &Program, trial: Duration) -> Result<String> {
        match self {
            Case::Http { feature, connections } => {
                let (name, count) = (store.create(feature.definition())?, feature.size());
                let mut request = format!("POST /v1/sequences/{name}/next?count={count}");
                if feature == Feature::Partitioned {
                    request += &format!("&partition={PARTITION}");
                }
                let service = Service::start(program, &store.place)?;
                warm_rate(&service.contender(request, count), connections, trial)
            }
            Case::Library { feature, call, threads } => {
                warm_rate(&feature.contender(store, call)?, threads, trial)
            }
            Case::Command(feature) => {
                let name = store.create(feature.definition())?;
                let mut next = program.next(&store.place, &name, feature.size());
                if feature == Feature::Partitioned {
                    next.args(["--partition", PARTITION]);
                }
                median_time(|| seconds(&mut next))
            }
        }
    }

    fn baseline(self, redis: &Place, program: &Program, trial: Duration) -> Result<String> {
        let (feature, threads) = match self {
            Case::Library { feature, threads, .. } => (feature, threads),
            Case::Http { connections, .. } => {
                let service = Service::start(program, redis)?;
                let health = service.contender("GET /healthz".to_owned(), 1);
                return Ok(format!("/healthz: {}", warm_rate(&health, connections, trial)?));
            }
            Case::Command(feature) => {
                return Ok(format!("seq: {}", median_time(|| seconds(&mut seq(feature.size())))?));
            }
        };
        let (name, contender) = match feature {
            Feature::Dated => ("format!", baseline::format()),
            Feature::Strict => ("INCR", baseline::incr(redis)?),
            _ => ("fetch_add", baseline::fetch_add()),
        };
        Ok(format!("{name}: {}", warm_rate(&contender, threads, trial)?))
    }
}

pub(super) fn measure(
    store: &Store,
    program: &Program,
    trial: Duration,
    column: &mut Column,
) -> Result<()> {
    let throwaway = Throwaway::connect(store.place.store.clone(), store.place.ledger.clone())?;
    for case in Case::all() {
        column.push(case.name(), case.measure(&throwaway, program, trial))?;
    }
    column.push(COLD_START, cold_start(&throwaway))
}

pub(super) fn baselines(
    redis: &Redis,
    program: &Program,
    trial: Duration,
    column: &mut Column,
) -> Result<()> {
    let place = Place::new(redis.url(), None);
    for case in Case::all() {
        column.push(case.name(), case.baseline(&place, program, trial))?;
    }
    let first_incr = median_time(|| {
        let start = Instant::now();
        redis.query::<i64>(&["INCR", "cold"]);
        Ok(start.elapsed().as_secs_f64())
    });
    column.push(COLD_START, first_incr.map(|time| format!("connect, INCR: {time}")))
}

/// From no client to an ID of a sequence that exists.
fn cold_start(store: &Throwaway) -> Result<String> {
    let name = store.create(Definition::new("cold"))?;
    median_time(|| {
        let start = Instant::now();
        let client = store.place.builder().connect_blocking()?;
        block_on(client.sequence(&name))?.next_blocking()?;
        let took = start.elapsed();
        block_on(client.close());
        Ok(took.as_secs_f64())
    })
}

/// The rate of a trial, after one of half its length in which the step sizes itself.
pub(super) fn warm_rate(contender: &Contender, threads: usize, trial: Duration) -> Result<String> {
    contender.rate(&Plan::flat(threads, trial / 2))?;
    contender.rate(&Plan::flat(threads, trial)).map(per_second)
}

pub(super) fn median_time(mut run: impl FnMut() -> Result<f64>) -> Result<String> {
    Ok(time(interleave(&[()], RUNS, |()| run())?[0]))
}
