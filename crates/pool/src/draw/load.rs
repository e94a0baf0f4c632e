//! Loading codes: check everything, write the chunks and the index, and only then seal them.
//!
//! Until the seal is durable, nothing that was written can be drawn, and the next load writes over
//! it. An append leaves the old list readable: it only lengthens the last chunk and the index.

use std::sync::Arc;

use futures_util::FutureExt;
use idlease_broker::CachedRecord;
use idlease_client::{BrokerHandle, Cause, Error, Result};
use serde::Serialize;

use super::{
    Pool,
    contents::{Contents, definition},
    plan::Survey,
};
use crate::{Codes, List, index::Index, lock::Lock};

/// What you vouch for when you load. Redis alone cannot tell a new pool from one that it has lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Nothing. The pool must exist, or a ledger must show that it is new.
    #[default]
    Unknown,
    /// No code was ever drawn from a pool of this name.
    New,
    /// These codes were loaded before, in this order, and none above this position is in use.
    /// The first code has position 1.
    Above(u32),
}

/// What a load did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loaded {
    /// Codes that are new to the pool.
    pub added: usize,
    /// Codes of earlier loads, which were put back.
    pub restored: usize,
    /// All codes of the pool, drawn or not.
    pub length: usize,
    /// Codes of later loads that must be loaded again before drawing resumes.
    pub missing: usize,
}

/// A load that has been checked.
struct Plan {
    known: Option<Arc<CachedRecord>>,
    contents: Contents,
    survey: Survey,
    list: List,
}

impl Pool {
    /// Appends codes. If Redis has lost some, it takes the same ones again instead, in their order.
    ///
    /// Loads of one pool wait for each other. Checking for repeats reads the whole pool, and keeps
    /// the caller's thread busy meanwhile.
    ///
    /// # Errors
    /// `Invalid`, with line numbers, if codes repeat. `Conflict` if they are not the lost ones, or
    /// if the pool was drawn from and deleted. `NeedsFloor` if `origin` must say more. `Setup` if
    /// they do not fit in Redis's memory. None of these changes anything.
    /// After `Unavailable`, load the same codes again; if the first load did land, they
    /// are refused as repeats.
    pub async fn load(&self, codes: &Codes, origin: Origin) -> Result<Loaded> {
        self.load_with_progress(codes, origin, |_, _| ()).await
    }

    /// [`Pool::load`], which tells `progress` how many chunks are written, and of how many.
    pub async fn load_with_progress(
        &self,
        codes: &Codes,
        origin: Origin,
        progress: impl FnMut(usize, usize),
    ) -> Result<Loaded> {
        let lock = Lock::take(&self.link).await?;
        let loaded = match self.prepare(codes, origin).boxed().await {
            Ok(plan) => self.carry_out(&lock, plan, codes, progress).await,
            Err(error) => Err(error),
        };
        lock.release().await;
        loaded
    }

    /// Checks the load, and then sees to it that the pool has a sequence.
    async fn prepare(&self, codes: &Codes, origin: Origin) -> Result<Plan> {
        let mut plan = self.plan(codes, origin).await?;
        self.link.check_room(plan.survey.growth(&plan.list)).await?;
        let first = definition(&self.sequence, plan.list.len());
        let client = &self.link.client;
        match (origin, &plan.known) {
            (Origin::Above(position), _) => {
                self.check_list_is_the_same(&plan, codes, position as usize).await?;
                client.recover(first, None, i64::from(position)).await?;
                // A running client may have put a lost record back meanwhile.
                return self.plan(codes, origin).await;
            }
            (Origin::New, Some(_)) if plan.contents.length() > 0 => {
                return Err(self.conflict("is a pool that already exists, so it is not new"));
            }
            (_, Some(_)) if plan.list.len() > plan.contents.length() => {
                self.check_end(plan.contents.length()).await?;
                return Ok(plan);
            }
            (_, Some(_)) => return Ok(plan),
            (Origin::New, None) => client.create_new(first).await?,
            (Origin::Unknown, None) => client.ensure(first).await.map_err(|error| match error {
                Error::NeedsFloor { cause, .. } => self.needs_origin(cause, None),
                error => error,
            })?,
        }
        plan.known = self.record().await?.filter(|known| known.manifest().is_none());
        Ok(plan)
    }

    async fn plan(&self, codes: &Codes, origin: Origin) -> Result<Plan> {
        let (known, were_loaded) = (self.record().await?, matches!(origin, Origin::Above(_)));
        // A backup may show a pool as deleted that was since loaded again. Its floor is no draw.
        let is_retired =
            |known: &CachedRecord| known.has_deleted_ids() && (known.is_deleted() || !were_loaded);
        if known.as_deref().is_some_and(is_retired) {
            return Err(self.conflict(
                "was deleted, and a new pool of its name could repeat the codes that were drawn; \
                 use another name",
            ));
        }
        let known = known.filter(|known| !known.is_deleted());
        let contents = known.as_deref().map(Contents::of).transpose()?.unwrap_or_default();
        let survey = self.survey(&contents).await?;
        let Some(list) = survey.place(&contents, codes, were_loaded)? else {
            return Err(self.conflict(format!(
                "is a pool of {} codes, of which Redis holds the first {}, and this is a different \
                 list. Load the same codes again first, in their order: as one file, or file by file. \
                 If those were deleted undrawn, and the store has lost that, use another name",
                contents.length(),
                survey.intact.len()
            )));
        };
        Ok(Plan { known, contents, survey, list })
    }

    async fn survey(&self, contents: &Contents) -> Result<Survey> {
        let chunks = self.link.chunks(0..contents.chunks()).await?;
        Ok(Survey::new(contents, chunks, self.link.index().await?))
    }

    /// A pool that shows no draw may since have been deleted and loaded with another list, and
    /// that forgotten. So all codes up to `position` must be shown.
    async fn check_list_is_the_same(
        &self,
        plan: &Plan,
        codes: &Codes,
        position: usize,
    ) -> Result<()> {
        let in_use = position.min(plan.contents.length());
        let are_shown = plan.list.get(0) == codes.list.get(0) && codes.list.len() >= in_use;
        if in_use == 0 || are_shown || self.positions().await?.counter.is_some() {
            return Ok(());
        }
        Err(self.conflict(format!(
            "shows no draw, so the store may hold a list that was since replaced, and this file does \
             not begin with its first {in_use} codes. Load all codes as one file. If the list was \
             replaced, do that under another name"
        )))
    }

    /// Refuses to append where an earlier append may have been drawn from, and then forgotten.
    async fn check_end(&self, length: usize) -> Result<()> {
        let status = self.positions().await?;
        let is_beyond = status.counter > Some(length as i64);
        match status.needs_floor.or(is_beyond.then_some(Cause::Rollback)) {
            Some(cause) => Err(self.needs_origin(cause, status.counter)),
            None => Ok(()),
        }
    }

    async fn carry_out(
        &self,
        lock: &Lock,
        Plan { known, contents, survey, list }: Plan,
        codes: &Codes,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Loaded> {
        let cause = "the load lost its lock or its codes, as in a failover or at maxmemory; load \
                     the same codes again";
        let held = |is_held: bool| is_held.then_some(()).ok_or_else(|| self.link.passing(cause));
        let known =
            known.ok_or_else(|| self.link.passing("the pool changed meanwhile; try again"))?;
        let lacking = survey.lacking(&list);
        let report = |written| progress(written, lacking.len());
        let index_digest = lock.index_digest().await?;
        held(lock.is_held().await?)?;
        let mut written = lock.put_chunks(&self.link, &lacking, None, report).await;
        if written == Ok(true) {
            // Other writers may have taken the room meanwhile, and caused an eviction.
            written = self.link.has_chunks(0..list.chunks().len()).await;
        }
        if written != Ok(true) {
            // They may have filled Redis, which would stop every sequence.
            let _ = lock.discard(contents.chunks()..list.chunks().len(), &index_digest).await;
        }
        held(written?)?;

        let length = list.len().max(contents.length());
        let list = if list.len() < length { self.survey(&contents).await?.intact } else { list };
        let (index, added) = (Index::of(&list), length - contents.length());
        if list.len() == length {
            held(lock.put(self.link.index_key(), &index.encode(), None).await?)?;
        }
        if let Some(seal) = index.seal().filter(|_| added > 0) {
            self.remove_chunks_from(lock, seal.chunks).await?;
            let manifest = contents.manifest_with(seal);
            let write = move |broker: BrokerHandle| async move {
                broker.write_manifest(&known, &manifest, length as i64).await
            };
            self.link.client.with_broker(write).await?;
            // Whoever took the lock before the seal may have written over these chunks.
            held(lock.is_held().await?)?;
        }
        let restored = codes.list.len() - added;
        Ok(Loaded { added, restored, length, missing: length - list.len() })
    }

    /// Removes what a longer load that never finished has left. It works from the end, so that an
    /// interruption leaves no gap that would hide the rest.
    pub(super) async fn remove_chunks_from(&self, lock: &Lock, first: usize) -> Result<()> {
        let mut end = first;
        while self.link.has_chunks(end..end + 1).await? {
            end += 1;
        }
        for number in (first..end).rev() {
            lock.remove(self.link.chunk_key(number)).await?;
        }
        Ok(())
    }

    fn needs_origin(&self, cause: Cause, last_known: Option<i64>) -> Error {
        let new = match cause {
            Cause::Unproven => "If it is new, load it with --new. ",
            _ => "",
        };
        let remedy = format!(
            "{new}If codes may have been drawn, load the same ones in the same order with \
             --above POSITION, the highest position in use. A ledger (--ledger URL) spares you this \
             in future, but knows nothing of draws before it was added"
        );
        Error::NeedsFloor { counter: self.to_string(), cause, last_known, remedy }
    }
}
