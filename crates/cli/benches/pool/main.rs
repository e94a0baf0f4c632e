//! Measures pools on a Redis of its own, and fails if a target is missed.
//!
//! `cargo bench -p idlease --bench pool [-- SIZE...]`; the sizes default to 600,000 and 6,000,000.

mod figures;
#[path = "../../tests/pool/scenarios.rs"]
mod scenarios;
#[path = "../../tests/pool/site.rs"]
mod site;
#[path = "../../tests/pool/worker.rs"]
mod worker;

use std::{fmt::Display, process::ExitCode};

use self::{figures::Costs, site::Site};

/// How much more an entry of a larger list may cost, for growth to count as linear.
const SLACK: f64 = 2.0;

#[derive(Default)]
struct Report {
    misses: usize,
}

impl Report {
    fn show(&self, what: &str, figure: impl Display) {
        println!("  {what:54} {figure}");
    }

    fn check(&mut self, what: &str, figure: impl Display, is_met: bool) {
        self.misses += usize::from(!is_met);
        self.show(what, format!("{figure}  {}", if is_met { "ok" } else { "MISSED" }));
    }
}

fn main() -> ExitCode {
    if worker::work_if_asked() {
        return ExitCode::SUCCESS;
    }
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let mut sizes: Vec<usize> = arguments.map(|size| size.parse().expect("a size")).collect();
    if sizes.is_empty() {
        sizes = vec![600_000, 6_000_000];
    }

    let mut report = Report::default();
    let costs: Vec<Costs> = sizes.iter().map(|&size| measure(&mut report, size)).collect();
    for (sizes, costs) in sizes.windows(2).zip(costs.windows(2)) {
        let growth = sizes[1] as f64 / sizes[0] as f64;
        println!("growth with {growth} times the entries (at most {})", growth * SLACK);
        for ((what, small), (_, large)) in costs[0].iter().zip(&costs[1]) {
            report.check(
                what,
                format!("{:.1} times", large / small),
                large / small <= growth * SLACK,
            );
        }
    }
    ExitCode::from(u8::from(report.misses > 0))
}

/// The scenarios panic if anything is wrong.
fn measure(report: &mut Report, size: usize) -> Costs {
    println!("{size} entries of 20 bytes");
    let costs = [figures::read_through(report, size), figures::draw(report, size)].concat();
    costs.iter().for_each(|(what, cost)| report.show(what, format!("{cost:.1}")));

    scenarios::stampede(size);
    report.show("runs of the loader for 8 processes of 50 callers", 1);
    report.show("lists read during 100 reloads, all whole", scenarios::race_reloads(size));
    scenarios::kill_reload(size);
    scenarios::kill_append(size);
    report.show("wrong lists after loaders were killed halfway", 0);
    for (setup, site) in [("ledger", Site::with_ledger()), ("AOF", Site::append_only())] {
        let share = 100.0 * scenarios::draw_dry(site, size) as f64 / size as f64;
        let what = format!("drawn dry through a crash ({setup}), no code twice");
        report.show(&what, format!("{share:.2}% skipped"));
    }
    costs
}
