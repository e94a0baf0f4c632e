//! Pools that are drawn from. A code is handed out at most once because it has one position for
//! good, and positions are the IDs of an ordinary sequence.

mod contents;
mod gauge;
mod health;
mod load;
mod plan;
mod take;

use std::{fmt, sync::Arc};

use futures_util::FutureExt;
pub use health::{doctor, lost_codes};
use idlease_broker::{CachedRecord, MAX_NAME, check_name};
use idlease_client::{Cause, Client, Error, POOL_PREFIX, Prefetch, Result, Status};
pub use load::{Loaded, Origin};
use serde::Serialize;
pub use take::MAX_DRAW;

use self::{contents::Contents, take::Drawing};
use crate::{Reader, link::Link, lock::Lock, reader::Kind};

/// The longest name of a pool, in bytes.
pub const MAX_POOL_NAME: usize = MAX_NAME - POOL_PREFIX.len();

/// Codes are scarce, and what a process holds when it dies is lost.
const SMALL_STEPS: Prefetch = Prefetch::between(2, 256);

/// The name of the sequence whose IDs are a pool's positions.
///
/// # Errors
/// `Invalid` if no pool can have this name.
pub fn sequence_name(pool: &str) -> Result<String> {
    if pool.len() > MAX_POOL_NAME {
        let reason =
            format!("the pool name is {} bytes long; the limit is {MAX_POOL_NAME}", pool.len());
        return Err(Error::Invalid(reason));
    }
    check_name(pool)
        .map_err(|error| Error::Invalid(error.to_string().replacen("sequence", "pool", 1)))?;
    Ok(format!("{POOL_PREFIX}{pool}"))
}

/// Hands out each of its codes at most once, across all processes.
///
/// Make one for each pool and keep it. Clones share one buffer, whose unused end
/// [`Client::close`] gives back.
///
/// ```no_run
/// # use idlease_pool::{Codes, Origin, Pool};
/// # async fn example(client: idlease_client::Client) -> idlease_client::Result<()> {
/// let vouchers = Pool::new(&client, "vouchers").await?;
/// vouchers.load(&Codes::new(["0041-KX", "0907-TM"])?, Origin::Unknown).await?;
/// assert_eq!(vouchers.draw().await?, "0041-KX");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Pool {
    link: Link,
    sequence: Arc<str>,
    prefetch: Prefetch,
    drawing: Arc<Drawing>,
}

/// How full a pool is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PoolStatus {
    /// The pool's name.
    pub name: String,
    /// All codes that were loaded, drawn or not.
    pub length: usize,
    /// Codes that no process has leased.
    pub remaining: usize,
    /// Whether Redis has lost some of those, so that they must be loaded again.
    pub needs_load: bool,
    /// Why leasing has stopped, if it has.
    pub needs_floor: Option<Cause>,
}

impl Pool {
    /// The pool of this name, which need not exist yet.
    ///
    /// # Errors
    /// `Invalid` for a bad name, and `Setup` if the store is not Redis.
    pub async fn new(client: &Client, name: &str) -> Result<Pool> {
        let sequence = sequence_name(name)?;
        // The sequence's own hash tag: its codes fail over, and are saved, with its record.
        let link = Link::root(client).await?.below(&format!("{{{sequence}}}"));
        Ok(Pool { link, sequence: sequence.into(), prefetch: SMALL_STEPS, drawing: Arc::default() })
    }

    /// Sets how far it leases ahead, before the first draw. By default, from 2 to 256 codes.
    #[must_use]
    pub fn with_prefetch(self, prefetch: Prefetch) -> Pool {
        Pool { prefetch, ..self }
    }

    /// The pool's name. The sequence of its positions has `pool:` before that.
    pub fn name(&self) -> &str {
        &self.sequence[POOL_PREFIX.len()..]
    }

    /// A reader of all codes, drawn or not, in the order of their positions. It draws none.
    ///
    /// # Errors
    /// `NotFound`, or `Unreadable` if Redis has lost the codes.
    pub async fn reader(&self) -> Result<Reader> {
        self.reader_of(&*self.known().await?).await
    }

    /// How full the pool is.
    pub async fn status(&self) -> Result<PoolStatus> {
        let (known, positions) = (self.known().await?, self.positions().await?);
        let length = Contents::of(&known)?.length();
        let needs_load = match self.reader_of(&known).await {
            Err(error) if error == self.lost() => true,
            reader => !self.holds_undrawn(&reader?, &positions).await?,
        };
        Ok(PoolStatus {
            name: self.name().to_owned(),
            length,
            remaining: length.saturating_sub(leased(&positions)),
            needs_load,
            needs_floor: positions.needs_floor,
        })
    }

    /// Removes the pool and its codes. If any may have been drawn, its name cannot be used again,
    /// since nothing would stop a new pool from repeating them. If it is interrupted, call it again.
    pub async fn delete(&self) -> Result<()> {
        let lock = Lock::take(&self.link).await?;
        let deleted = async {
            let Some(known) = self.record().await? else { return Err(self.not_found()) };
            let chunks = Contents::of(&known)?.chunks();
            if !known.is_deleted() {
                self.link.client.delete(&self.sequence).await?;
            }
            self.remove_chunks_from(&lock, chunks).await?;
            self.link.expire(chunks, 0).await
        };
        let deleted = deleted.boxed().await;
        lock.release().await;
        deleted
    }

    /// The sequence as Redis has it.
    async fn known(&self) -> Result<Arc<CachedRecord>> {
        let name = self.sequence.clone();
        self.link.client.with_broker(|broker| async move { broker.open(&name).await }).await
    }

    /// The sequence or its tombstone, from the ledger if there is one.
    async fn record(&self) -> Result<Option<Arc<CachedRecord>>> {
        let name = self.sequence.clone();
        self.link
            .client
            .with_broker(|broker| async move { broker.read_manifest(&name).await })
            .await
    }

    async fn positions(&self) -> Result<Status> {
        self.link.client.show(&self.sequence, None).boxed().await
    }

    async fn reader_of(&self, known: &CachedRecord) -> Result<Reader> {
        let seal = Contents::of(known)?.seals.pop().ok_or_else(|| self.not_found())?;
        let index = self.link.index().await?.and_then(|index| index.cut_to(&seal));
        let index = Arc::new(index.ok_or_else(|| self.lost())?);
        Ok(Reader {
            link: self.link.clone(),
            index,
            kind: Kind::Drawn { lost: self.lost().into() },
        })
    }

    /// A lost append leaves a chunk that exists but is too short: the last one that Redis has.
    async fn holds_undrawn(&self, reader: &Reader, positions: &Status) -> Result<bool> {
        let undrawn = reader.index.layout.covering(&(leased(positions)..reader.len()));
        let last = undrawn.end.saturating_sub(1).max(undrawn.start)..undrawn.end;
        Ok(self.link.has_chunks(undrawn).await? && reader.try_read(last).await?.is_some())
    }

    fn not_found(&self) -> Error {
        let store = self.link.client.store_url().to_owned();
        Error::NotFound { name: self.sequence.to_string(), store, nearest: None }
    }

    fn conflict(&self, reason: impl Into<String>) -> Error {
        Error::Conflict { name: self.sequence.to_string(), reason: reason.into() }
    }

    fn lost(&self) -> Error {
        Error::Unreadable(format!(
            "Redis has lost or changed codes of {self}; load the same ones again, in their order, \
             with `idlease pool load`, and drawing resumes where it was"
        ))
    }

    fn empty(&self, left: u64, max: i64) -> Error {
        let remedy = "`idlease pool load` adds codes";
        Error::Exhausted { counter: self.to_string(), left, max, remedy }
    }

    /// A sequence's remedy for running out is not a pool's.
    fn reword(&self, error: Error) -> Error {
        match error {
            Error::Exhausted { left, max, .. } => self.empty(left, max),
            error => error,
        }
    }
}

fn leased(positions: &Status) -> usize {
    positions.counter.unwrap_or(0) as usize
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pool \"{}\"", self.name())
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("name", &self.name()).finish_non_exhaustive()
    }
}
