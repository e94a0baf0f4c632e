//! What a layer above keeps with a sequence, changed in one write with the sequence's maximum.
//!
//! No ceiling or grant lies above the maximum. So an ID above the old maximum needs a new one,
//! which is durable only after the annex that came with it.

use std::sync::Arc;

use super::Broker;
use crate::{
    CachedRecord,
    error::{Error, Result},
    name,
    record::State,
    store::{CounterId, Token},
};

impl CachedRecord {
    /// What a layer above keeps with the sequence.
    pub fn annex(&self) -> Option<&str> {
        self.record.annex.as_deref()
    }

    /// Changes whenever there is doubt about what the store remembers.
    pub fn era(&self) -> Token {
        self.record.era
    }

    /// Whether only a tombstone is left, or soon will be.
    pub fn is_deleted(&self) -> bool {
        self.record.state != State::Live
    }
}

impl Broker {
    /// A sequence or its tombstone, from the store that has the last word.
    pub async fn read_annex(&self, name: &str) -> Result<Option<Arc<CachedRecord>>> {
        name::check_name(name)?;
        Ok(self.original(&CounterId::of(name)).await?.as_ref().map(CachedRecord::of))
    }

    /// Sets the annex and the maximum for good, unless the annex or the era has changed since
    /// `read`. That is an error which a retry, from a new reading, may cure.
    pub async fn write_annex(&self, read: &CachedRecord, annex: &str, max: i64) -> Result<()> {
        let name = &read.record.definition.name;
        let written = self.amend(name, |view| {
            let mut record = view.record.clone();
            if (record.annex.as_deref(), record.era) != (read.annex(), read.era()) {
                let cause = format!("sequence \"{name}\" was changed meanwhile; try again");
                return Err(Error::unavailable(self.store().url(), cause));
            }
            (record.annex, record.definition.max) = (Some(annex.to_owned()), max);
            Ok(record)
        });
        written.await.map(drop)
    }
}
