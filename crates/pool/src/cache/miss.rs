//! The way of one call: the version check, and after a miss the lock, a second check and the load.

use std::time::{Duration, Instant};

use idlease_client::Result;

use super::{ATTEMPTS, Key, ReadError, ReadThrough, copies::Held, flight::Role};
use crate::{
    List,
    lock::{Lock, POLL},
};

/// A list, and a moment at or after which it was the current one.
#[derive(Clone)]
pub(super) struct Found {
    pub copy: Held,
    pub current_at: Option<Instant>,
}

impl ReadThrough {
    pub(super) async fn read_through(
        &self,
        key: Key,
        ttl: Duration,
        loader: impl Future<Output = Result<List, ReadError>>,
    ) -> Result<List, ReadError> {
        let asked = Instant::now();
        loop {
            let marker = self.stored(key).marker().await?;
            if let Some(copy) = marker.as_ref().and_then(|marker| self.copy_of(key, marker)) {
                return Ok(copy.list);
            }
            let stale = self.stale(key);
            let landing = match (self.flights.join(key), stale) {
                (Role::Follower(_), Some(stale)) => return Ok(stale),
                (Role::Follower(landing), None) => landing,
                (Role::Leader(flight), stale) => {
                    let Some(found) =
                        self.lead(key, ttl, loader, stale.is_none()).await.transpose()
                    else {
                        return Ok(stale.expect("only a caller with a copy does not wait"));
                    };
                    flight.land(found.clone());
                    return Ok(found?.copy.list);
                }
            };
            // A flight that began earlier may bring a list that was invalidated before this call.
            if let Ok(found) = landing.await {
                let Found { copy, current_at } = found?;
                let was_seen = marker.is_some_and(|marker| marker.generation() == copy.generation);
                if was_seen || current_at >= Some(asked) {
                    return Ok(copy.list);
                }
            }
        }
    }

    /// Reads the list or loads it. Returns `None` if another process is loading, unless it `waits`.
    async fn lead(
        &self,
        key: Key,
        ttl: Duration,
        loader: impl Future<Output = Result<List, ReadError>>,
        waits: bool,
    ) -> Result<Option<Found>, ReadError> {
        let link = self.stored(key).0;
        let lock = loop {
            if let Some(found) = self.find(key).await? {
                return Ok(Some(found));
            }
            match Lock::try_take(&link).await? {
                Some(lock) => break lock,
                None if waits => link.pause(POLL).await?,
                None => return Ok(None),
            }
        };
        let found = match self.find(key).await? {
            Some(found) => Ok(found),
            None => self.load(key, &lock, ttl, loader).await,
        };
        lock.release().await;
        found.map(Some)
    }

    /// The current list, from this process's copy or else from Redis.
    pub(super) async fn find(&self, key: Key) -> Result<Option<Found>> {
        for _ in 0..ATTEMPTS {
            let current_at = Some(Instant::now());
            let Some(marker) = self.stored(key).marker().await? else { return Ok(None) };
            if let Some(copy) = self.copy_of(key, &marker) {
                return Ok(Some(Found { copy, current_at }));
            }
            let generation = marker.generation().to_owned();
            if let Some(list) = marker.read().await? {
                let copy = Held { generation, list };
                self.copies.lock().put(key, copy.clone());
                return Ok(Some(Found { copy, current_at }));
            }
        }
        Err(self.restless())
    }

    /// A list whose loader lost the lock was never current, and is for that caller alone.
    pub(super) async fn load(
        &self,
        key: Key,
        lock: &Lock,
        ttl: Duration,
        loader: impl Future<Output = Result<List, ReadError>>,
    ) -> Result<Found, ReadError> {
        let copy = Held { list: loader.await?, generation: lock.token().to_owned() };
        let loaded = Instant::now();
        let is_published = self.stored(key).publish(lock, &copy.list, ttl).await?;
        if is_published {
            self.copies.lock().put(key, copy.clone());
        }
        Ok(Found { copy, current_at: is_published.then_some(loaded) })
    }
}
