//! Calendars, bases, check digits, scrambling and documents' dates, through each interface. These
//! rows always have a ledger, which scrambling needs.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::Result;
use idlease_bench::{
    Plan, contender, display,
    product::{self, Call},
};
use idlease_client::{
    Definition, Numbers, Recovery,
    jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone},
};
use idlease_rig::Server;
use pollster::block_on;
use sqids::Sqids;

use crate::{
    Options,
    calls::DATED,
    command::{Program, runs_a_second},
    http::callers,
    rate,
    report::Report,
    site::{Site, Store},
};

fn dated(format: &str) -> Definition {
    Definition::new("numbers").format(format).timezone("UTC")
}

/// Each kind of number, and the least share of a decimal one's speed that meets its target.
fn kinds() -> Vec<(&'static str, Definition, Option<f64>)> {
    let under_30_percent_more = Some(0.77);
    let coded = [
        ("a Damm check", "OP2_{yyyyMM}_{seq:10}{check}"),
        ("a Luhn check", "OP2_{yyyyMM}_{seq:10}{check:luhn}"),
        ("hex", "OP2_{yyyyMM}_{seq:10:hex}"),
        ("base 32", "OP2_{yyyyMM}_{seq:10:base32}"),
        ("base 36", "OP2_{yyyyMM}_{seq:10:base36}"),
        ("base 62", "OP2_{yyyyMM}_{seq:10:base62}"),
    ];
    let mut kinds =
        coded.map(|(kind, format)| (kind, dated(format), under_30_percent_more)).to_vec();
    kinds.extend([
        ("a fiscal year", dated("OP2_{FY}_{seq:10}").year_starts("04-01"), None),
        ("a week", dated("OP2_{GGGG}{ww}_{seq:10}"), None),
        ("scrambling", dated(DATED).scrambled(), None),
    ]);
    kinds
}

pub fn rows(options: &Options, report: &Report) -> Result<()> {
    let site = Site::start(Store::Ledger)?;
    let open = |definition| {
        anyhow::Ok(block_on(site.store.client.numbers(&site.store.create(definition)?))?)
    };
    let (plan, decimal) = (options.plan(1), product::dated(open(dated(DATED))?, Call::Blocking));
    for (kind, definition, least) in kinds() {
        let ours = product::dated(open(definition)?, Call::Blocking);
        report.race(
            &format!("a number with {kind}"),
            least,
            &plan,
            &ours,
            ("decimal", &decimal),
        )?;
    }
    let sqids = |first: u64| {
        contender!(
            (Arc<Sqids>, AtomicU64) = (Arc::new(Sqids::default()), AtomicU64::new(first)),
            |(sqids, counter)| sqids.encode(&[counter.fetch_add(1, Relaxed)]).map(|id| id.len() as i64)
        )
    };
    let scrambled = product::dated(open(dated(DATED).scrambled())?, Call::Blocking);
    // The time that sqids takes grows with its input.
    for (baseline, first) in [("sqids, from 0", 0), ("sqids, ten digits", 1_000_000_000)] {
        report.race(
            "a scrambled number",
            Some(2.0),
            &plan,
            &scrambled,
            (baseline, &sqids(first)),
        )?;
    }

    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let strict = product::dated(open(dated(DATED).strict())?, Call::Blocking);
    for (when, day, baseline) in [
        ("today", today, ("next", &decimal)),
        ("last month", today - 32.days(), ("strict", &strict)),
    ] {
        let numbers = open(dated(DATED).backdate("90d"))?;
        let ours = contender!((Numbers, Date) = (numbers.clone(), day), |(numbers, day)| {
            numbers.next_on(*day).await.map(|number| number.serial())
        });
        report.race(&format!("next_on, {when}"), None, &plan, &ours, baseline)?;
    }
    let foreseen = open(dated(DATED).strict())?;
    let peek =
        contender!(Numbers = foreseen.clone(), |numbers| numbers.peek().await.map(|n| n.serial()));
    report.race("peek", None, &plan, &peek, ("strict", &strict))?;
    in_bulk(options, report, &site)
}

/// Many numbers at once: printed by the command and over HTTP, and read back as a list.
fn in_bulk(options: &Options, report: &Report, site: &Site) -> Result<()> {
    let program = Program::find(options, &site.store.place)?;
    let (server, decimal) =
        (Server::start(program.with("serve")), site.store.create(dated(DATED))?);
    let chosen = ["a Damm check", "base 62", "a week", "scrambling"];
    for (kind, definition, _) in kinds().into_iter().filter(|kind| chosen.contains(&kind.0)) {
        let name = site.store.create(definition)?;
        for count in [1, options.size(1_000_000)] {
            let next =
                |name: &str| runs_a_second(&mut program.with(&format!("next {name} -n {count}")));
            let measure = format!("idlease next -n {count}, {kind}");
            report.ratio(&measure, None, |_| next(&name), ("decimal", |_| next(&decimal)))?;
        }
        for count in [1, 1000] {
            let [ours, theirs] = [&name, &decimal]
                .map(|name| callers(server.port, name, &format!("?count={count}")));
            let plan = Plan::flat(8, 2 * options.duration);
            report.race(
                &format!("HTTP, {count} a request, {kind}"),
                None,
                &plan,
                &ours,
                ("decimal", &theirs),
            )?;
        }

        let (count, mut list) = (options.size(200_000), Vec::new());
        let numbers = block_on(site.store.client.numbers(&name))?;
        numbers.take_blocking(count as u64)?.write_to(&mut list, b"\n", u64::MAX);
        let recovery = Recovery::listed(Definition::new(&name), String::from_utf8(list)?).dry_run();
        let lines = rate(count, || Ok(block_on(site.store.client.recover_with(recovery))?))?;
        report.figure(
            &format!("recover --from, lines a second, {kind}"),
            lines,
            None,
            display::count,
        );
    }
    Ok(())
}
