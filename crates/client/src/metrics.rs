//! Publishes [`Stats`] through the `metrics` facade, once a second.
//!
//! No handle is kept: one that was made before the recorder was installed would stay a no-op for
//! good. Partitions and periods are never labels.

use std::{sync::Arc, time::Duration};

use metrics::{
    SharedString, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use crate::stats::{Reading, Totals};

pub(crate) fn describe() {
    describe_counter!("idlease_ids_issued_total", "IDs handed to callers and cursors.");
    describe_counter!("idlease_waits_total", "Calls that found the buffer dry.");
    describe_counter!("idlease_leases_total", "Leases, by outcome: ok, or the cause of failure.");
    describe_counter!("idlease_ids_given_back_total", "Unused IDs given back to the store.");
    describe_counter!(
        "idlease_ids_skipped_total",
        "IDs dropped from a buffer or skipped by a recovery."
    );
    describe_counter!("idlease_recoveries_total", "Counters resumed after a fault, by cause.");
    describe_counter!(
        "idlease_rollbacks_total",
        "Times that the store was found to have gone back."
    );
    describe_gauge!("idlease_buffered_ids", "IDs that are leased and not yet handed out.");
    describe_gauge!(
        "idlease_buffer_remaining_seconds",
        "How long the buffer lasts at the present rate."
    );
    describe_gauge!("idlease_step_ids", "The size of the next lease.");
    describe_gauge!("idlease_ceiling_headroom_ids", "IDs between the counter and its ceiling.");
    describe_gauge!("idlease_used_ratio", "The share of the range or period that is used.");
    describe_gauge!("idlease_period_remaining_seconds", "How long the present period still lasts.");
    describe_gauge!("idlease_needs_floor", "1 while leasing has stopped until a floor arrives.");
    describe_histogram!("idlease_lease_duration_seconds", "How long leases take, failed ones too.");
}

pub(crate) fn record_lease(took: Duration) {
    histogram!("idlease_lease_duration_seconds").record(took);
}

/// Publishes one sequence: its levels, and what has happened since `before`.
pub(crate) fn publish(sequence: &Arc<str>, before: &Totals, totals: &Totals, now: &Reading) {
    let name = || SharedString::from(sequence.clone());
    let add = |metric: &'static str, before: u64, total: u64, is_rare: bool| {
        if total > 0 || !is_rare {
            counter!(metric, "sequence" => name()).increment(total - before);
        }
    };
    add("idlease_ids_issued_total", before.issued, totals.issued, false);
    add("idlease_waits_total", before.waits, totals.waits, false);
    add("idlease_ids_given_back_total", before.given_back, totals.given_back, true);
    add("idlease_ids_skipped_total", before.skipped, totals.skipped, true);
    add("idlease_rollbacks_total", before.rollbacks, totals.rollbacks, true);
    for (outcome, count) in increases(&before.leases, &totals.leases) {
        counter!("idlease_leases_total", "sequence" => name(), "outcome" => outcome)
            .increment(count);
    }
    for (cause, count) in increases(&before.recoveries, &totals.recoveries) {
        counter!("idlease_recoveries_total", "sequence" => name(), "cause" => cause.code())
            .increment(count);
    }

    for (metric, level) in [
        ("idlease_buffered_ids", Some(now.buffered as f64)),
        ("idlease_buffer_remaining_seconds", Some(now.buffer_seconds.unwrap_or(f64::INFINITY))),
        ("idlease_step_ids", Some(now.step as f64)),
        ("idlease_ceiling_headroom_ids", now.headroom.map(|ids| ids as f64)),
        ("idlease_used_ratio", Some(now.used)),
        ("idlease_period_remaining_seconds", now.period_seconds),
        ("idlease_needs_floor", Some(f64::from(now.needs_floor))),
    ] {
        if let Some(level) = level {
            gauge!(metric, "sequence" => name()).set(level);
        }
    }
}

/// Keys are only ever appended, so the two lists line up.
fn increases<K: Copy>(before: &[(K, u64)], totals: &[(K, u64)]) -> impl Iterator<Item = (K, u64)> {
    let before = before.iter().map(|&(_, count)| count).chain(std::iter::repeat(0));
    totals.iter().zip(before).map(|(&(key, total), before)| (key, total - before))
}
