//! Random names for states. Each kind has a type, named for what changes it, so that none can be
//! mistaken for another. All are stored as positive integers; zero names no state.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

/// A positive integer that no other process picks.
pub(crate) fn random() -> i64 {
    // A forked child has its parent's `RandomState`, but another process ID.
    (RandomState::new().hash_one(std::process::id()) >> 1).max(1) as i64
}

macro_rules! tokens {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl $name {
            /// One that was never used before.
            pub fn fresh() -> $name {
                $name(random())
            }
        }
    )*};
}

tokens! {
    /// Changes with every write of a record or a guard, so that other writes can depend on it.
    Revision,
    /// Changes when a name is created again. Redis and the ledger share it.
    SequenceId,
    /// Changes when the store may have forgotten leases. Each counter then needs a floor.
    FloorEpoch,
    /// Changes whenever Redis may have lost writes. Each counter must then begin a new run.
    PrimaryEpoch,
    /// Changes when one counter resumes. Between two changes it only rises, or takes a tail back.
    RunId,
    /// Tells a ledger from any other, though not from its own copies.
    LedgerId,
}
