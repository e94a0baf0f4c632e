//! Why leasing stops, or skips ahead.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why the store cannot show which IDs are in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
// A whole word, as every part of `Error` must be.
#[repr(u64)]
pub enum Cause {
    /// Redis restarted, a replica was promoted, a slot moved, or a backup was loaded. Leases may
    /// have been lost.
    NewLineage,
    /// A record or a counter is missing.
    KeysLost,
    /// The store or the ledger is known to have gone back.
    Rollback,
    /// There was no record, and the store cannot show that there never was one.
    Unproven,
    /// The sequence continues a series that was kept elsewhere.
    Adopted,
    /// The store's clock was ahead for a while, and the present period was closed then.
    ClockAhead,
}

impl Cause {
    /// Whether writes were lost for certain, so that nobody can say otherwise.
    pub(crate) fn is_known_loss(self) -> bool {
        matches!(self, Cause::KeysLost | Cause::Rollback)
    }

    /// The variant's name in snake case, for metric labels.
    pub fn code(self) -> &'static str {
        match self {
            Cause::NewLineage => "new_lineage",
            Cause::KeysLost => "keys_lost",
            Cause::Rollback => "rollback",
            Cause::Unproven => "unproven",
            Cause::Adopted => "adopted",
            Cause::ClockAhead => "clock_ahead",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cause::NewLineage => {
                "the store restarted, failed over or was restored, so leases may be forgotten"
            }
            Cause::KeysLost => "its keys were flushed, deleted or evicted",
            Cause::Rollback => "the store or its ledger has gone back to an older state",
            Cause::Unproven => "the store had no record of it, and cannot tell new from lost",
            Cause::Adopted => "it continues a series that was kept elsewhere",
            Cause::ClockAhead => {
                "the present date is closed, by a clock that was ahead or by the name's last time zone"
            }
        })
    }
}
