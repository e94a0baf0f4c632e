//! What a client knows of its own work. Feeders count per segment, never per ID.

use std::time::Duration;

use idlease_broker::Cause;

/// The seconds after which an ID counts 1/e as much towards the rate.
pub(crate) const MEMORY: f64 = 20.0;

/// The state of one open sequence in this process, over all its partitions. It is at most a second
/// old.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The sequence's name.
    pub sequence: String,
    /// What has happened since it was opened.
    pub totals: Totals,
    /// How things stand.
    pub now: Reading,
}

/// Counts that only grow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// IDs handed to callers and cursors.
    pub issued: u64,
    /// Calls that found the buffer dry.
    pub waits: u64,
    /// Leases, by `ok` or the code of their error.
    pub leases: Vec<(&'static str, u64)>,
    /// IDs given back to the store.
    pub given_back: u64,
    /// IDs that will never be handed out: dropped from a buffer, or skipped by a recovery.
    pub skipped: u64,
    /// Counters that this client resumed, by the fault that stopped them.
    pub recoveries: Vec<(Cause, u64)>,
    /// Times that the store was found to have gone back.
    pub rollbacks: u64,
}

/// Adds one to the count under `key`.
pub(crate) fn tally<K: PartialEq>(counts: &mut Vec<(K, u64)>, key: K) {
    match counts.iter_mut().find(|(each, _)| *each == key) {
        Some((_, count)) => *count += 1,
        None => {
            counts.reserve_exact(1);
            counts.push((key, 1));
        }
    }
}

/// Levels. Where partitions differ, the worst counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// IDs that are leased and not yet handed out.
    pub buffered: u64,
    /// IDs handed out a second, over about the last 20 seconds.
    pub rate: f64,
    /// How long the buffer lasts at that rate, if the sequence buffers and is in use.
    pub buffer_seconds: Option<f64>,
    /// The size of the next lease.
    pub step: u64,
    /// IDs between the counter and its ceiling when the store was last asked, if it has a ceiling.
    pub headroom: Option<u64>,
    /// The share of the range or period that was used when the store was last asked, from 0 to 1.
    pub used: f64,
    /// How long the period still lasts, if the serial restarts.
    pub period_seconds: Option<f64>,
    /// Whether leasing has stopped until a floor arrives.
    pub needs_floor: bool,
    /// Whether IDs are buffered, or the last lease succeeded.
    pub is_ready: bool,
}

impl Reading {
    /// The same after `age`, in which nothing was taken.
    pub(crate) fn aged(self, age: Duration) -> Reading {
        // A feeder that is awake publishes each second.
        let age = age.saturating_sub(Duration::from_secs(1));
        let rate = self.rate * (-age.as_secs_f64() / MEMORY).exp();
        let period_seconds = self.period_seconds.map(|seconds| seconds - age.as_secs_f64());
        if period_seconds.is_some_and(|seconds| seconds < 0.0) {
            return Reading { rate, is_ready: self.is_ready, ..Reading::default() };
        }
        let lasts =
            self.buffer_seconds.filter(|_| rate > 0.01).map(|_| self.buffered as f64 / rate);
        Reading { rate, buffer_seconds: lasts, period_seconds, ..self }
    }

    pub(crate) fn merge(self, other: Reading) -> Reading {
        fn least<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
            if b.is_none() || (a.is_some() && a < b) { a } else { b }
        }
        Reading {
            buffered: self.buffered + other.buffered,
            rate: self.rate + other.rate,
            buffer_seconds: least(self.buffer_seconds, other.buffer_seconds),
            step: self.step.max(other.step),
            headroom: least(self.headroom, other.headroom),
            used: self.used.max(other.used),
            period_seconds: least(self.period_seconds, other.period_seconds),
            needs_floor: self.needs_floor || other.needs_floor,
            is_ready: self.is_ready && other.is_ready,
        }
    }
}
