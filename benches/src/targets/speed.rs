//! Targets that are a ratio to a baseline.

use anyhow::Result;
use idlease_bench::{
    Contender, Plan, Throwaway, baseline,
    display::{count, plural},
    interleave,
    product::{self, Call},
};
use idlease_client::Definition;
use idlease_rig::Redis;

use super::{Row, Targets};

const BOTH: [Call; 2] = [Call::Async, Call::Blocking];

pub(super) fn next(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let store = Throwaway::connect(redis.url(), None)?;
    let next = |call| Ok(product::next(store.sequence(Definition::new("next"))?, call));
    let race =
        Race { targets, name: "shared next", baseline: ("fetch_add", baseline::fetch_add()) };
    race.at(&[(1, 0.95), (2, 0.95), (8, 0.95)], 1, &BOTH, next)
}

pub(super) fn cursor(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let store = Throwaway::connect(redis.url(), None)?;
    let cursor = |call| Ok(product::cursor(store.sequence(Definition::new("cursor"))?, call));
    let race = Race { targets, name: "cursor", baseline: ("fetch_add", baseline::fetch_add()) };
    race.at(&[(1, 2.0), (2, 10.0)], 1, &BOTH, cursor)
}

pub(super) fn dated(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let store = Throwaway::connect(redis.url(), None)?;
    let dated = |call| Ok(product::dated(store.dated(baseline::FORMAT)?, call));
    let baselines = [
        ("format! of date and serial", baseline::format_with_date()),
        ("format! of the serial alone", baseline::format()),
    ];
    let race = |baseline| {
        Race { targets, name: "dated number", baseline }.at(&[(1, 4.0)], 1, &BOTH, dated)
    };
    Ok(baselines.into_iter().map(race).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

pub(super) fn strict(targets: &Targets, redis: &Redis) -> Result<Vec<Row>> {
    let store = Throwaway::connect(redis.url(), None)?;
    let strict =
        |call| Ok(product::strict(store.sequence(Definition::new("strict").strict())?, call));
    let race = Race { targets, name: "strict", baseline: ("INCR", baseline::incr(&store.place)?) };
    let mut rows = race.at(&[(1, 5.0)], 1000, &[Call::Async], strict)?;
    rows.extend(race.at(&[(1, 0.5)], 1, &BOTH, strict)?);
    Ok(rows)
}

struct Race<'a> {
    targets: &'a Targets,
    name: &'a str,
    baseline: (&'a str, Contender),
}

impl Race<'_> {
    /// A row for each call, at each pair of a thread count and the least ratio that meets the target.
    fn at(
        &self,
        goals: &[(usize, f64)],
        tasks: usize,
        calls: &[Call],
        product: impl Fn(Call) -> Result<Contender>,
    ) -> Result<Vec<Row>> {
        let (name, (baseline_name, baseline)) = (self.name, &self.baseline);
        let mut rows = Vec::new();
        for &(threads, least) in goals {
            let plan = Plan { tasks, ..Plan::flat(threads, self.targets.duration) };
            let products: Vec<_> = calls.iter().copied().map(&product).collect::<Result<_>>()?;
            let entrants: Vec<_> = [baseline].into_iter().chain(&products).collect();
            let rates = interleave(&entrants, self.targets.rounds, |each| each.rate(&plan))?;
            let callers = if tasks > 1 { plural(tasks, "task") } else { plural(threads, "thread") };
            rows.extend(calls.iter().zip(&rates[1..]).map(|(call, &rate)| Row {
                measure: format!("{name}, {call:?}, {callers}").to_lowercase(),
                measured: format!("{:.3}×", rate / rates[0]),
                target: format!("≥ {least}× {baseline_name}"),
                met: rate / rates[0] >= least,
                detail: format!("{} against {} IDs/s", count(rate), count(rates[0])),
            }));
        }
        Ok(rows)
    }
}
