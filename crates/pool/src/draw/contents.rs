//! What a pool holds, as its sequence's manifest has it. Nothing in Redis is believed against this.

use idlease_broker::CachedRecord;
use idlease_client::{Definition, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{format, index::Seal};

/// How many loads can be restored one by one. Those before them must come as one file.
const LOADS_KEPT: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The list's seal after each of the latest loads, oldest first.
    pub seals: Vec<Seal>,
}

/// Positions count from 1, and end with the list.
pub(super) fn definition(sequence: &str, length: usize) -> Definition {
    Definition::new(sequence).max(length as i64)
}

impl Contents {
    /// A sequence without a manifest is a pool whose first load has not finished.
    pub fn of(known: &CachedRecord) -> Result<Contents> {
        let stored = known.rules().definition();
        let name = stored.name.clone();
        if *stored != definition(&name, stored.max as usize) {
            let reason = format!(
                "is not a pool's: it has the options{}",
                idlease_client::options_of(stored)
            );
            return Err(Error::Conflict { name, reason });
        }
        let read = |manifest| format::from_json(&format!("the digest of \"{name}\""), manifest);
        known.manifest().map_or_else(|| Ok(Contents::default()), read)
    }

    pub fn length(&self) -> usize {
        self.seals.last().map_or(0, |seal| seal.length)
    }

    pub fn chunks(&self) -> usize {
        self.seals.last().map_or(0, |seal| seal.chunks)
    }

    /// The manifest after one more load.
    pub fn manifest_with(&self, seal: Seal) -> String {
        let kept = &self.seals[self.seals.len().saturating_sub(LOADS_KEPT - 1)..];
        format::to_json(&Contents { seals: [kept, &[seal]].concat() })
    }
}
