//! How every benchmark is timed and reported.
//!
//! A machine's speed drifts from second to second. So a call and its baseline run back to back,
//! which gives one ratio, and the result is the median of several such ratios.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use idlease_bench::{
    Contender, Plan,
    display::{count, time},
    interrupt, median,
};

/// A Markdown table on stdout. Each row is printed as soon as it is known.
pub struct Report {
    pairs: usize,
    has_missed: AtomicBool,
}

impl Report {
    /// Prints the table's heading. Each ratio will be the median of `pairs` pairs.
    pub fn begin(pairs: usize) -> Report {
        print_row(["Measure", "Measured", "Target", "Detail"]);
        print_row(["---"; 4]);
        Report { pairs, has_missed: AtomicBool::new(false) }
    }

    /// How often [`Report::ratio`] calls each side: once to warm up, and once for each pair.
    pub fn turns(&self) -> usize {
        self.pairs + 1
    }

    /// A row for how many times as fast as its named baseline `ours` is. Each side is told its
    /// turn, from 0, and returns a rate a second. `least` is the target, if there is one.
    pub fn ratio(
        &self,
        measure: &str,
        least: Option<f64>,
        mut ours: impl FnMut(usize) -> Result<f64>,
        (name, mut baseline): (&str, impl FnMut(usize) -> Result<f64>),
    ) -> Result<()> {
        let mut pairs = Vec::new();
        for turn in 0..self.turns() {
            interrupt::check()?;
            // The sides take turns at going first, in case that is an advantage.
            pairs.push(if turn % 2 == 0 {
                (ours(turn)?, baseline(turn)?)
            } else {
                let theirs = baseline(turn)?;
                (ours(turn)?, theirs)
            });
        }
        let counted = pairs[1..].iter();
        let ratio = median(counted.clone().map(|(ours, theirs)| ours / theirs));
        let ours = speed(median(counted.clone().map(|pair| pair.0)));
        let theirs = speed(median(counted.map(|pair| pair.1)));
        let target = least.map(|least| self.judge(format!("≥ {least}×"), ratio >= least));
        let detail = format!("{ours}; {name}: {theirs}");
        print_row([measure, &format!("{ratio:.3}×"), &target.unwrap_or_default(), &detail]);
        Ok(())
    }

    /// [`Report::ratio`] for two contenders, each of which runs `plan`.
    pub fn race(
        &self,
        measure: &str,
        least: Option<f64>,
        plan: &Plan,
        ours: &Contender,
        (name, baseline): (&str, &Contender),
    ) -> Result<()> {
        self.ratio(measure, least, |_| ours.rate(plan), (name, |_| baseline.rate(plan)))
    }

    /// A row for a figure that has no baseline, such as a size. `most` is the target, if any.
    pub fn figure(&self, measure: &str, value: f64, most: Option<f64>, show: fn(f64) -> String) {
        let target = most.map(|most| self.judge(format!("≤ {}", show(most)), value <= most));
        print_row([measure, &show(value), &target.unwrap_or_default(), ""]);
    }

    /// A row for a count that has a target.
    pub fn count(&self, measure: &str, value: u64, most: u64) {
        self.figure(measure, value as f64, Some(most as f64), |value| value.to_string());
    }

    pub fn is_all_met(&self) -> bool {
        !self.has_missed.load(Relaxed)
    }

    fn judge(&self, target: String, is_met: bool) -> String {
        self.has_missed.fetch_or(!is_met, Relaxed);
        target + if is_met { "" } else { " MISSED" }
    }
}

/// A rate, and the time for one.
fn speed(rate: f64) -> String {
    format!("{}/s ({})", count(rate), time(1.0 / rate))
}

fn print_row([measure, measured, target, detail]: [&str; 4]) {
    println!("| {measure:58} | {measured:9} | {target:17} | {detail} |");
}
