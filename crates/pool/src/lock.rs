//! The lock under which a list is written.
//!
//! Redis checks it with every write, so a loader that has lost it changes nothing. The client's
//! thread renews it, however long the loader blocks, and it lapses if the process dies.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use futures_channel::oneshot;
use idlease_client::{BrokerHandle, Result};
use redis::{Cmd, Pipeline, Value};

use crate::{
    chunk::Chunk,
    link::{BATCH, KEYS_AT_ONCE, Link, batches, eval, router},
};

/// How long a lock outlives its process.
const LIFE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_millis(500);

/// How often those who wait for a lock look again.
pub(crate) const POLL: Duration = Duration::from_millis(25);

/// A lock that was taken, and is given up when dropped.
pub(crate) struct Lock {
    link: Link,
    claim: Claim,
    _renewing: oneshot::Sender<()>,
}

#[derive(Clone)]
struct Claim {
    key: String,
    token: String,
}

impl Claim {
    fn put(&self, key: String, value: &[u8], ttl: Option<Duration>) -> Cmd {
        let mut put = eval(include_str!("put.lua"), &[self.key.clone(), key]);
        put.arg(&self.token).arg(value).arg(ttl.map(|ttl| ttl.as_millis() as u64));
        put
    }

    fn renew(&self) -> Cmd {
        self.put(self.key.clone(), self.token.as_bytes(), Some(LIFE))
    }

    fn release(&self) -> Cmd {
        self.put(self.key.clone(), b"", None)
    }

    /// A failure is left to the holder's next write to find.
    async fn keep(self, broker: BrokerHandle, mut dropped: oneshot::Receiver<()>) -> Result<()> {
        let router = router(&broker)?;
        while tokio::time::timeout(RENEWAL, &mut dropped).await.is_err() {
            let _ = router.query::<()>(&self.key, &self.renew()).await;
        }
        router.query(&self.key, &self.release()).await
    }
}

impl Lock {
    pub fn key(link: &Link) -> String {
        link.key("lock")
    }

    /// Takes the lock of `link`, unless someone holds it.
    pub async fn try_take(link: &Link) -> Result<Option<Lock>> {
        let random = || RandomState::new().hash_one(());
        let token = format!("{:016x}{:016x}", random(), random());
        let claim = Claim { key: Lock::key(link), token };
        let (_renewing, dropped) = oneshot::channel();
        let lock = Lock { link: link.clone(), claim: claim.clone(), _renewing };
        let take = move |broker: BrokerHandle| async move {
            let mut set = eval(include_str!("lock.lua"), std::slice::from_ref(&claim.key));
            set.arg(&claim.token).arg(LIFE.as_millis() as u64);
            let is_taken: bool = router(&broker)?.query(&claim.key, &set).await?;
            if is_taken {
                tokio::spawn(claim.keep(broker, dropped));
            }
            Ok(is_taken)
        };
        Ok(link.client.with_broker(take).await?.then_some(lock))
    }

    /// Waits for as long as another loader lives and holds the lock.
    pub async fn take(link: &Link) -> Result<Lock> {
        loop {
            match Lock::try_take(link).await? {
                Some(lock) => return Ok(lock),
                None => link.pause(POLL).await?,
            }
        }
    }

    /// A random name that no other lock has had.
    pub fn token(&self) -> &str {
        &self.claim.token
    }

    /// Whether the lock has been held without a break until now.
    pub async fn is_held(&self) -> Result<bool> {
        Ok(self.link.query::<i64>(self.claim.renew()).await? >= 0)
    }

    /// Sets a key. Returns `false` if the lock is lost.
    pub async fn put(&self, key: String, value: &[u8], ttl: Option<Duration>) -> Result<bool> {
        Ok(self.link.query::<i64>(self.claim.put(key, value, ttl)).await? >= 0)
    }

    /// Removes a key, unless the lock is lost.
    pub async fn remove(&self, key: String) -> Result<()> {
        self.link.query(self.claim.put(key, b"", None)).await
    }

    /// Writes numbered chunks under `link`, and tells `progress` how many are written. Returns
    /// `false` if the lock is lost.
    pub async fn put_chunks(
        &self,
        link: &Link,
        chunks: &[(usize, Arc<Chunk>)],
        ttl: Option<Duration>,
        mut progress: impl FnMut(usize),
    ) -> Result<bool> {
        let mut written = 0;
        for batch in chunks.chunks(BATCH) {
            let mut puts = Pipeline::with_capacity(batch.len());
            for (number, chunk) in batch {
                puts.add_command(self.claim.put(link.chunk_key(*number), &chunk.encode(), ttl));
            }
            if link.pipeline(puts).await?.contains(&Value::Int(-1)) {
                return Ok(false);
            }
            written += batch.len();
            progress(written);
        }
        Ok(true)
    }

    /// What [`Lock::discard`] needs to know of the index, as it is now.
    pub async fn index_digest(&self) -> Result<String> {
        let script = "return redis.sha1hex(redis.call('GET', KEYS[1]) or '')";
        self.link.query(eval(script, &[self.link.index_key()])).await
    }

    /// Removes these chunks, unless another load has taken over. It works from the end, so that an
    /// interruption leaves no gap that would hide the rest.
    pub async fn discard(&self, chunks: Range<usize>, index_digest: &str) -> Result<()> {
        for batch in batches(chunks, KEYS_AT_ONCE).collect::<Vec<_>>().into_iter().rev() {
            let mut keys = vec![self.claim.key.clone(), self.link.index_key()];
            keys.extend(batch.map(|number| self.link.chunk_key(number)));
            let mut discard = eval(include_str!("discard.lua"), &keys);
            discard.arg(&self.claim.token).arg(index_digest);
            self.link.query::<()>(discard).await?;
        }
        Ok(())
    }

    /// Gives the lock up before returning, for a process that may be about to end.
    pub async fn release(self) {
        let _ = self.remove(self.claim.key.clone()).await;
    }
}
