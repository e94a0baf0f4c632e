//! Figures, tables and progress bars for people.

use std::{io::Write, time::Duration};

use anyhow::Result;
use comfy_table::{Row, Table, presets::ASCII_MARKDOWN};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A count to three digits, such as `41.2 M`.
pub fn count(value: f64) -> String {
    scaled(value, &["", " k", " M", " G", " T"])
}

/// A time to three digits, such as `1.20 ms`.
pub fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, &[" ns", " µs", " ms", " s"])
}

/// A size to three digits, such as `3.10 kB`.
pub fn bytes(value: f64) -> String {
    scaled(value, &[" B", " kB", " MB", " GB"])
}

/// A count and its noun, such as `2 threads`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn scaled(mut value: f64, mut units: &[&str]) -> String {
    while value >= 999.5 && units.len() > 1 {
        (value, units) = (value / 1000.0, &units[1..]);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{}", units[0])
}

/// Prints a Markdown table, and an empty line, on stdout.
pub fn print_table(
    header: impl Into<Row>,
    rows: impl IntoIterator<Item = impl Into<Row>>,
) -> Result<()> {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    Ok(writeln!(std::io::stdout(), "{table}\n")?)
}

/// Prints JSON on stdout.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// A bar on stderr, if that is a terminal, which clears itself when it is dropped.
pub fn progress(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>4} {wide_msg}");
    let bar = ProgressBar::new(steps).with_style(style.expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_secs(1));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Reads the length of a trial or a run, such as `250ms` or `10m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    anyhow::ensure!(allowed.contains(&duration), "it must lie between 1ms and 24h");
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits() {
        assert_eq!([count(999.6), count(41_240_000.0)], ["1.00 k", "41.2 M"]);
        assert_eq!([time(0.000_25), time(1500.0)], ["250 µs", "1500 s"]);
    }
}
