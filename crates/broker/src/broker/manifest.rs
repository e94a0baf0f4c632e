//! The manifest: what a layer above keeps with a sequence. It changes in one write with the
//! sequence's maximum.
//!
//! No ceiling or grant lies above the maximum. So an ID above the old maximum needs a new ceiling,
//! which is durable only after the manifest that came with it.

use std::sync::Arc;

use super::{Broker, errors::check_not_moved};
use crate::{
    CachedRecord,
    decide::step::Depth,
    error::{Error, Result},
    name,
    record::State,
};

impl CachedRecord {
    /// What a layer above keeps with the sequence.
    pub fn manifest(&self) -> Option<&str> {
        self.record.manifest.as_deref()
    }

    /// Whether its name may have given IDs under a manifest that has since been deleted.
    pub fn has_deleted_ids(&self) -> bool {
        let record = &self.record;
        let may_have_ids =
            record.floor.is_some() || record.doubt.is_some() || !record.past.is_empty();
        match record.state {
            State::Live => record.generation > 0 && record.manifest.is_none() && may_have_ids,
            State::Deleting => true,
            State::Deleted => may_have_ids,
        }
    }

    /// Whether only a tombstone is left, or soon will be.
    pub fn is_deleted(&self) -> bool {
        self.record.state != State::Live
    }
}

impl Broker {
    /// A sequence or its tombstone, made sound so that [`Broker::write_manifest`] can follow.
    pub async fn read_manifest(&self, name: &str) -> Result<Option<Arc<CachedRecord>>> {
        name::check_name(name)?;
        let view = self.settle_record(name, Depth::LastWord).await?;
        view.as_ref().map(check_not_moved).transpose()?;
        Ok(view.as_ref().map(CachedRecord::of))
    }

    /// Sets the manifest and the maximum for good, unless the manifest or the floor epoch has
    /// changed since `read`. That is an error which a retry, from a new reading, may cure.
    pub async fn write_manifest(
        &self,
        read: &CachedRecord,
        manifest: &str,
        max: i64,
    ) -> Result<()> {
        let name = &read.record.definition.name;
        let written = self.amend(name, |view| {
            let mut record = view.record.clone();
            if (record.manifest.as_deref(), record.floor_epoch)
                != (read.manifest(), read.floor_epoch())
            {
                let cause = format!("sequence \"{name}\" was changed meanwhile; try again");
                return Err(Error::unavailable(self.store.url(), cause));
            }
            (record.manifest, record.definition.max) = (Some(manifest.to_owned()), max);
            Ok(record)
        });
        written.await.map(drop)
    }
}
