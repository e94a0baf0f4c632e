//! The user's bounds on how much is leased ahead.

use std::time::Duration;

use idlease_broker::MAX_STEP;

/// The step of a process that has taken next to nothing.
pub(crate) const QUIET_STEP: u64 = 16;

/// How far a client leases ahead of need. The default sizes itself, and suits nearly everyone.
///
/// Whatever is chosen, a client holds at most 1% of what is left of a bounded sequence, and callers
/// who are already waiting get their IDs on top of the step. Unless the least step is above 16, it
/// also holds no more of one than it has handed out, plus 16.
///
/// ```
/// # use std::time::Duration;
/// # use idlease_client::Prefetch;
/// let close_to_time = Prefetch::default().max_age(Duration::from_secs(5));
/// let bounded = Prefetch::between(100, 10_000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Prefetch {
    pub(crate) least: u64,
    pub(crate) most: u64,
    pub(crate) max_age: Option<Duration>,
}

impl Default for Prefetch {
    fn default() -> Prefetch {
        Prefetch::between(QUIET_STEP, MAX_STEP)
    }
}

impl Prefetch {
    /// Leases only what callers ask for, which suits a process that takes IDs once.
    pub const NONE: Prefetch = Prefetch::pinned(0);

    /// Always leases `step` IDs ahead.
    pub const fn pinned(step: u64) -> Prefetch {
        Prefetch::between(step, step)
    }

    /// Lets the step size itself from `least` to `most`. If they cross, `most` holds.
    pub const fn between(least: u64, most: u64) -> Prefetch {
        Prefetch { least, most, max_age: None }
    }

    /// Drops IDs that were leased longer ago than this, so that IDs follow time closely. An
    /// outage is then noticed as soon.
    pub const fn max_age(self, age: Duration) -> Prefetch {
        Prefetch { max_age: Some(age), ..self }
    }
}
