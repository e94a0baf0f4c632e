//! The status page's HTML. Maud escapes all that is put into it.

use idlease_client::{Diagnosis, Error, Stats, Status};
use maud::{DOCTYPE, Markup, html};

/// The share of a range above which it is shown as nearly spent, as in the alert rule.
const NEARLY_SPENT: f64 = 0.9;

/// What the store and this server know of one sequence.
#[derive(Default)]
pub(super) struct Row<'a> {
    pub status: Option<&'a Status>,
    pub stats: Option<&'a Stats>,
}

/// How urgent a row is, the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Bad,
    Warn,
    Good,
}

impl Row<'_> {
    fn used(&self) -> Option<f64> {
        self.status.map(|status| status.used).or(self.stats.map(|stats| stats.now.used))
    }

    pub fn safety(&self) -> (Tone, &'static str) {
        let now = self.stats.map(|stats| stats.now);
        let needs_floor = now.is_some_and(|now| now.needs_floor)
            || self.status.is_some_and(|status| status.needs_floor.is_some());
        match self.used() {
            _ if needs_floor => (Tone::Bad, "needs a floor"),
            Some(1.0..) => (Tone::Bad, "exhausted"),
            _ if now.is_some_and(|now| !now.is_ready) => (Tone::Bad, "dry"),
            Some(NEARLY_SPENT..) => (Tone::Warn, "nearly spent"),
            _ if self.status.is_some() => (Tone::Good, "sound"),
            _ if now.is_some_and(|now| now.buffered > 0) => (Tone::Warn, "serving from its buffer"),
            _ => (Tone::Warn, "not checked"),
        }
    }
}

pub(super) fn page(
    store: Result<&Diagnosis, &Error>,
    rows: &[(&str, Row)],
    hidden: usize,
) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "idlease" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="status.css";
                script type="module" src="status.js" {}
            }
            body {
                header { h1 { "idlease" } a href="metrics" { "Metrics" } a href="openapi.json" { "OpenAPI" } }
                p.stale.banner role="alert" hidden { "The server does not answer. These figures are old." }
                main {
                    @if let Err(error) = store { p.banner role="alert" { (error) } }
                    @if !rows.is_empty() {
                        (sequences(rows))
                    } @else if store.is_ok() {
                        p { "No sequences yet. Run " code { "idlease create orders" } "." }
                    }
                    @if hidden > 0 { p { (hidden) " more are not shown." } }
                    @if let Ok(diagnosis) = store { (faults(diagnosis)) }
                }
            }
        }
    }
}

fn sequences(rows: &[(&str, Row)]) -> Markup {
    html! {
        section { table {
            thead { tr {
                th { "Sequence" } th.figure { "IDs a second" } th.figure { "Issued" }
                th.figure { "Buffer" } th { "Fullness" } th { "Safety" }
            } }
            tbody { @for (name, row) in rows { (sequence(name, row)) } }
        } }
        p.note { "Rate, issued and buffer are this server's. Fullness counts all that was leased." }
    }
}

fn sequence(name: &str, row: &Row) -> Markup {
    let (tone, safety) = row.safety();
    html! {
        tr {
            th scope="row" {
                (name)
                @if let Some(status) = row.status { small { (idlease_client::options_of(&status.definition)) } }
            }
            @if let Some(Stats { now, totals, .. }) = row.stats {
                td.figure { (short(now.rate)) }
                td.figure { (short(totals.issued as f64)) }
                td.figure {
                    (short(now.buffered as f64))
                    @if let Some(seconds) = now.buffer_seconds { small { "lasts " (span(seconds)) } }
                }
            } @else {
                td.figure.note colspan="3" { "not used through this server" }
            }
            td {
                @if let Some(used) = row.used() {
                    meter value=(used) high=(NEARLY_SPENT) optimum="0" {}
                    (format!(" {:.1}%", used * 100.0))
                }
                @if let Some(status) = row.status {
                    small {
                        (short(status.left as f64)) " left"
                        @if let Some(period) = status.period { " in " (period) }
                        @if let Some(partition) = &status.partition { " for " (partition) }
                    }
                }
            }
            td { span class=(["bad", "warn", "good"][tone as usize]) { (safety) } }
        }
    }
}

fn faults(diagnosis: &Diagnosis) -> Markup {
    html! {
        h2 { "After a fault: " (diagnosis.deployment) }
        section { table { @for (fault, outcome) in &diagnosis.faults { tr { td { (fault) } td { (outcome) } } } } }
        @if let Some(advice) = diagnosis.advice { p.note { "To improve it, " (advice) "." } }
    }
}

fn short(count: f64) -> String {
    match count {
        1e15.. => format!("{count:.1e}"),
        1e12.. => format!("{:.1} T", count / 1e12),
        1e9.. => format!("{:.1} G", count / 1e9),
        1e6.. => format!("{:.1} M", count / 1e6),
        1e4.. => format!("{:.1} k", count / 1e3),
        _ => ((count * 10.0).round() / 10.0).to_string(),
    }
}

fn span(seconds: f64) -> String {
    match seconds {
        7200.0.. => format!("{:.0} h", seconds / 3600.0),
        120.0.. => format!("{:.0} min", seconds / 60.0),
        _ => format!("{seconds:.0} s"),
    }
}
