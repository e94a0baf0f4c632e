//! Publishes [`Stats`] through the `metrics` facade, once a second.
//!
//! Each metric is looked up afresh, because a handle to it that was made before the recorder was
//! installed would do nothing for good. Counters are set to their totals, so a late recorder
//! learns all that came before it. Partitions and periods are never labels.
//!
//! `fork` waits while the recorder is called, so that no child finds one of its locks taken.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use metrics::{
    SharedString, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use parking_lot::Mutex;

use crate::{
    fork,
    stats::{Reading, Totals},
};

pub(crate) const LEASE_DURATION: &str = "idlease_lease_duration_seconds";

/// Bucket bounds for `idlease_lease_duration_seconds`, for a recorder of your own: from a Redis on
/// the same host up to a lease that waits for a recovery.
pub const LEASE_BUCKETS: &[f64] = &[
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];

/// Each sequence's totals over all clients of the process, which share one recorder.
static SUMS: Mutex<BTreeMap<Arc<str>, Totals>> = Mutex::new(BTreeMap::new());

pub(crate) fn describe() {
    let _no_fork = fork::hold_off();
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
    describe_histogram!(LEASE_DURATION, "How long leases take, failed ones too.");
}

pub(crate) fn record_lease(took: Duration) {
    let _no_fork = fork::hold_off();
    histogram!(LEASE_DURATION).record(took);
}

/// Publishes one sequence: its levels, and what has happened since `before`.
pub(crate) fn publish(sequence: &Arc<str>, before: &Totals, totals: &Totals, now: &Reading) {
    let name = || SharedString::from(sequence.clone());
    let _no_fork = fork::hold_off();
    let mut sums = SUMS.lock();
    let sum = sums.entry(sequence.clone()).or_default();
    // Zeros are published too: `increase()` cannot see the first event of a series that begins at
    // 1.
    for (metric, sum, increase) in [
        ("idlease_ids_issued_total", &mut sum.issued, totals.issued - before.issued),
        ("idlease_waits_total", &mut sum.waits, totals.waits - before.waits),
        (
            "idlease_ids_given_back_total",
            &mut sum.given_back,
            totals.given_back - before.given_back,
        ),
        ("idlease_ids_skipped_total", &mut sum.skipped, totals.skipped - before.skipped),
        ("idlease_rollbacks_total", &mut sum.rollbacks, totals.rollbacks - before.rollbacks),
    ] {
        *sum = sum.saturating_add(increase);
        counter!(metric, "sequence" => name()).absolute(*sum);
    }
    add_increases(&mut sum.leases, &before.leases, &totals.leases);
    for &(outcome, count) in &sum.leases {
        counter!("idlease_leases_total", "sequence" => name(), "outcome" => outcome)
            .absolute(count);
    }
    add_increases(&mut sum.recoveries, &before.recoveries, &totals.recoveries);
    for &(cause, count) in &sum.recoveries {
        counter!("idlease_recoveries_total", "sequence" => name(), "cause" => cause.code())
            .absolute(count);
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

/// Adds to `sums` how much each count has grown. Keys are only ever appended to `totals`, so
/// `before` has the same ones in the same order, or fewer.
fn add_increases<K: Copy + PartialEq>(
    sums: &mut Vec<(K, u64)>,
    before: &[(K, u64)],
    totals: &[(K, u64)],
) {
    let before = before.iter().map(|&(_, count)| count).chain(std::iter::repeat(0));
    for (&(key, total), before) in totals.iter().zip(before) {
        match sums.iter_mut().find(|(each, _)| *each == key) {
            Some((_, sum)) => *sum += total - before,
            None => sums.push((key, total - before)),
        }
    }
}
