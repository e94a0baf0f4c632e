//! What is stored about a whole store, under one prefix. Clients of format 1 never read it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{lineage::Lineage, store::Timeline, token::LedgerId};

/// How many names a header keeps as lost. With more, no missing name counts as new.
const MOST_LOST: usize = 200;

/// The header of a SQL store or a ledger. That it exists shows that the user set the store up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SqlHeader {
    pub version: HeaderVersion,
    pub names: Names,
    /// The lineage in which `names` was set. It also stands for any record that has none.
    pub lineage: Option<Lineage>,
    /// Where it lay when it was last used. See `Store::place`.
    pub place: Vec<String>,
    /// Names that the user has said were lost, that Redis still listed without a record, or that
    /// only Redis had when this became its ledger.
    pub lost: Vec<String>,
    /// For each import that has begun and not ended, a digest of the names that it brings.
    pub imports: BTreeSet<String>,
    /// How many names Redis had when this was made as its ledger.
    pub names_to_come: usize,
    /// How often a Redis in front of it was found empty, or to have lost data.
    #[serde(default)]
    pub redis_losses: u64,
    /// The ledgers whose place this one has taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<LedgerId>,
}

/// Whether a SQL store has a record of every name that was ever used with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Names {
    #[default]
    All,
    /// It is a ledger that has yet to be given those that Redis has.
    Arriving,
    /// It went back to an older state, which lacks those that were created since.
    Some,
}

impl SqlHeader {
    /// Keeps `name` from counting as new.
    pub fn note_lost(&mut self, name: &str) {
        if self.lost.len() >= MOST_LOST {
            self.names = Names::Some;
        } else if !self.lost.iter().any(|lost| lost == name) {
            self.lost.push(name.to_owned());
        }
    }

    /// Whether a name that has no record here has never been used.
    pub fn proves_new(&self, name: &str, timeline: Option<&Timeline>) -> bool {
        self.names == Names::All && self.imports.is_empty() && !self.may_have_lost(name, timeline)
    }

    /// Whether this store may once have had a record of that name.
    pub fn may_have_lost(&self, name: &str, timeline: Option<&Timeline>) -> bool {
        let stamped = timeline.zip(self.lineage.as_ref());
        self.names == Names::Some
            || stamped.is_some_and(|(now, then)| !now.continues(then))
            || self.lost.iter().any(|lost| lost == name)
    }
}

/// The header of a Redis that has a ledger. It is lost with Redis's other keys, and written again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RedisHeader {
    pub version: HeaderVersion,
    pub ledger: LedgerId,
    /// Its path, if it is a file.
    pub file: Option<String>,
    /// The last sign that a copy of the ledger was used with this Redis, for `doctor` to tell.
    pub second_ledger: Option<String>,
    /// The ledger's `redis_losses` when this Redis's last loss was counted.
    #[serde(default)]
    pub losses: u64,
    /// The lineages in which a loss was counted, the latest first.
    #[serde(default)]
    pub lost_in: Vec<String>,
    /// A copy of the ledger's `replaced`, for the clients that still have one of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<LedgerId>,
}

/// Headers came with format 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeaderVersion(u32);

impl Default for HeaderVersion {
    fn default() -> HeaderVersion {
        HeaderVersion(2)
    }
}
