//! What a trial found.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{Runs, Taken};

/// What one task, or many side by side, found in one trial.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// IDs received.
    pub ids: u64,
    /// From the common start until the last call returned.
    pub elapsed: Duration,
    /// Calls that returned an error.
    pub failed: u64,
    /// One of those errors.
    pub failure: Option<String>,
    /// Calls of a paced trial that were due, but not yet made, when it ended.
    pub unserved: u64,
    /// Pairs of a latency in nanoseconds and a number of calls.
    pub latencies: Vec<(u64, u64)>,
    /// Every ID, if the plan asked for a check.
    pub runs: Runs,
}

impl Outcome {
    /// IDs a second.
    pub fn rate(&self) -> f64 {
        self.ids as f64 / self.elapsed.as_secs_f64()
    }

    /// Adds an outcome from the same stretch of time.
    pub fn merge(&mut self, other: Outcome) {
        self.ids += other.ids;
        self.elapsed = self.elapsed.max(other.elapsed);
        self.failed += other.failed;
        self.failure = self.failure.take().or(other.failure);
        self.unserved += other.unserved;
        self.latencies.extend(other.latencies);
        self.runs.merge(&other.runs);
    }

    /// The latencies in nanoseconds.
    pub fn histogram(&self) -> Histogram<u64> {
        let mut histogram = histogram();
        for &(latency, calls) in &self.latencies {
            histogram.saturating_record_n(latency, calls);
        }
        histogram
    }

    /// Notes the failure, if any, among `calls` calls, and returns how many were made.
    pub(crate) fn count(&mut self, calls: u64, taken: Taken) -> u64 {
        let Err((succeeded, error)) = taken else { return calls };
        self.failed += 1;
        self.failure.get_or_insert_with(|| format!("{error:#}"));
        succeeded + 1
    }
}

/// Holds a nanosecond to a day, to two digits, which keeps it small enough for each task to have one.
pub(crate) fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(24 * 3600 * 1_000_000_000, 2).expect("the bounds are valid")
}

/// The middle value, or the mean of the middle two; NaN if there are none.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}
