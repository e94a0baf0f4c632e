//! Lists that are read through: loaded on a miss by one caller, and shared with all others.

mod copies;
mod flight;
mod key;
mod miss;
mod stored;

use std::{fmt, sync::Arc, time::Duration};

use idlease_client::{Client, Error, Result};
pub use key::Key;
use parking_lot::Mutex;
pub(crate) use stored::Marker;

use self::{
    copies::{Copies, Held},
    flight::Flights,
    miss::Found,
    stored::Stored,
};
use crate::{List, Reader, draw::sequence_name, link::Link, lock::Lock};

/// How many bytes of lists a [`ReadThrough`] holds, unless another bound is set.
pub const DEFAULT_MEMORY: usize = 256 << 20;

/// The longest time to live: ten years.
pub const MAX_TTL: Duration = Duration::from_secs(3650 * 24 * 3600);

/// How many versions in a row may vanish under a read before it gives up.
const ATTEMPTS: usize = 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Why a list could not be had.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The loader's own error, shared by the callers of this process who waited for it.
    #[error("the loader failed: {0}")]
    Loader(Arc<dyn std::error::Error + Send + Sync>),
    /// Redis failed, or an argument or the list was refused.
    #[error(transparent)]
    Client(#[from] Error),
}

/// Keeps the results of a slow query in Redis, and a copy of each in the process.
///
/// Make one for each pool and keep it. Clones share the copies.
///
/// ```no_run
/// # use std::time::Duration;
/// # use idlease_pool::{Key, ReadError, ReadThrough};
/// # async fn query(site: u32) -> std::io::Result<Vec<String>> { Ok(Vec::new()) }
/// # async fn example(client: idlease_client::Client) -> Result<(), ReadError> {
/// let shelves = ReadThrough::new(&client, "shelves").await?;
/// let key = Key::new("site").with(7);
/// let list = shelves.get_or_load(key, Duration::from_secs(3600), || query(7)).await?;
/// println!("{} shelves, from {:?}", list.len(), list.get(0));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ReadThrough {
    root: Link,
    name: Arc<str>,
    copies: Arc<Mutex<Copies>>,
    flights: Arc<Flights<Result<Found, ReadError>>>,
    serves_stale: bool,
}

impl ReadThrough {
    /// The pool of this name.
    ///
    /// # Errors
    /// `Invalid` for a bad name, and `Setup` if the store is not Redis.
    pub async fn new(client: &Client, name: &str) -> Result<ReadThrough> {
        Ok(ReadThrough {
            name: sequence_name(name)?.into(),
            root: Link::root(client).await?,
            copies: Arc::new(Mutex::new(Copies::new(DEFAULT_MEMORY))),
            flights: Arc::new(Flights::new()),
            serves_stale: false,
        })
    }

    /// Starts afresh with a bound on the bytes of all copies. Those longest unused go first, and a
    /// list above the bound is read from Redis each time.
    #[must_use]
    pub fn with_memory(self, bytes: usize) -> ReadThrough {
        ReadThrough { copies: Arc::new(Mutex::new(Copies::new(bytes))), ..self }
    }

    /// A clone that answers with the last copy, of any age, rather than wait for another caller's
    /// load or fail because Redis is unavailable.
    #[must_use]
    pub fn serving_stale(&self) -> ReadThrough {
        ReadThrough { serves_stale: true, ..self.clone() }
    }

    /// The bytes of all copies that it holds.
    pub fn memory(&self) -> usize {
        self.copies.lock().bytes()
    }

    /// The whole list. On a miss one caller in all processes runs its loader, in its own task, and
    /// the others wait for as long as that takes. It may be cancelled at any time.
    ///
    /// # Errors
    /// The loader's error, which is not cached. `Unavailable` if Redis is. `Invalid` if `ttl` is not
    /// from a millisecond to [`MAX_TTL`], or if the list is beyond [`MAX_ENTRY`](crate::MAX_ENTRY)
    /// or [`MAX_CHUNKS`](crate::MAX_CHUNKS).
    pub async fn get_or_load<Entries: IntoIterator<Item: AsRef<str>>, E: Into<Failure>, Load>(
        &self,
        key: impl Into<Key>,
        ttl: Duration,
        loader: impl FnOnce() -> Load,
    ) -> Result<List, ReadError>
    where
        Load: Future<Output = Result<Entries, E>>,
    {
        let key = key.into();
        check_ttl(ttl)?;
        match self.read_through(key, ttl, run(loader)).await {
            Err(ReadError::Client(error)) => Ok(self.stale_or(key, error)?),
            outcome => outcome,
        }
    }

    /// Loads a list whether or not it is cached, after any load that is under way. Readers get the
    /// old list until the new one is whole. Errors are as for [`ReadThrough::get_or_load`].
    pub async fn reload<Entries: IntoIterator<Item: AsRef<str>>, E: Into<Failure>, Load>(
        &self,
        key: impl Into<Key>,
        ttl: Duration,
        loader: impl FnOnce() -> Load,
    ) -> Result<List, ReadError>
    where
        Load: Future<Output = Result<Entries, E>>,
    {
        let key = key.into();
        check_ttl(ttl)?;
        let lock = Lock::take(&self.stored(key).0).await?;
        let found = self.load(key, &lock, ttl, run(loader)).await;
        lock.release().await;
        let found = found?;
        let lost = || self.root.passing("the reload lost its lock, so it was not published");
        found.current_at.ok_or_else(lost)?;
        Ok(found.copy.list)
    }

    /// The whole list, or `None` on a miss.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Option<List>> {
        let key = key.into();
        match self.find(key).await {
            Ok(found) => Ok(found.map(|found| found.copy.list)),
            Err(error) => self.stale_or(key, error).map(Some),
        }
    }

    /// A reader of the present version, for pages and streams, or `None` on a miss.
    pub async fn reader(&self, key: impl Into<Key>) -> Result<Option<Reader>> {
        let stored = self.stored(key.into());
        for _ in 0..ATTEMPTS {
            let Some(marker) = stored.marker().await? else { return Ok(None) };
            if let Some(reader) = marker.open().await? {
                return Ok(Some(reader));
            }
        }
        Err(self.restless())
    }

    /// Makes the next call a miss in every process. A load that is under way is not published.
    /// Open readers have 30 seconds to finish, and copies stay for those who are served stale.
    pub async fn invalidate(&self, key: impl Into<Key>) -> Result<()> {
        let stored = self.stored(key.into());
        stored.retire(stored.revoke().await?).await
    }

    /// Like [`ReadThrough::invalidate`], but removes the chunks and this process's copy now.
    pub async fn delete(&self, key: impl Into<Key>) -> Result<()> {
        let key = key.into();
        let stored = self.stored(key);
        let generations = stored.revoke().await?;
        self.copies.lock().remove(&key);
        stored.remove(generations).await
    }

    /// No name holds a slash, so these keys are no other pool's and no sequence's.
    fn stored(&self, key: Key) -> Stored {
        Stored(self.root.below(&format!("{{{}/{}}}", self.name, key.hex())))
    }

    fn copy_of(&self, key: Key, marker: &Marker) -> Option<Held> {
        self.copies.lock().get(&key).filter(|copy| copy.generation == marker.generation())
    }

    fn stale(&self, key: Key) -> Option<List> {
        Some(self.serves_stale.then(|| self.copies.lock().get(&key))??.list)
    }

    fn stale_or(&self, key: Key, error: Error) -> Result<List> {
        self.stale(key).filter(|_| error.is_retryable()).ok_or(error)
    }

    fn restless(&self) -> Error {
        self.root.passing("the list is being replaced faster than it can be read")
    }
}

impl fmt::Debug for ReadThrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadThrough").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Calls the loader once this is first polled, and packs its answer.
async fn run<Entries: IntoIterator<Item: AsRef<str>>, E: Into<Failure>, Load>(
    loader: impl FnOnce() -> Load,
) -> Result<List, ReadError>
where
    Load: Future<Output = Result<Entries, E>>,
{
    let entries = loader().await.map_err(|failure| ReadError::Loader(failure.into().into()))?;
    Ok(List::default().extended(entries)?)
}

fn check_ttl(ttl: Duration) -> Result<()> {
    if !(Duration::from_millis(1)..=MAX_TTL).contains(&ttl) {
        return Err(Error::Invalid(format!("a TTL of {ttl:?} is not from 1 ms to ten years")));
    }
    Ok(())
}
