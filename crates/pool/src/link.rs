//! The way to Redis, through the client's thread, and the names of a list's keys.
//!
//! That thread also refills every sequence, so it only moves bytes, a small batch at a time.

use std::{ops::Range, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use idlease_broker::{Broker, store::redis::Router};
use idlease_client::{BrokerHandle, Client, Error, Result};
use redis::{Cmd, FromRedisValue, InfoDict, Pipeline, Value, cmd};

use crate::{chunk::Chunk, index::Index};

/// Chunks in one pipeline: at most 1 MB.
pub(crate) const BATCH: usize = 16;

/// Pipelines of reads that are under way at once, so that Redis sends while we unpack.
const READ_AHEAD: usize = 3;

/// Keys in one command that moves none of their bytes.
pub(crate) const KEYS_AT_ONCE: usize = 100;

/// The keys that begin with one stem. Its Cluster hash tag puts them all in one slot.
#[derive(Clone)]
pub(crate) struct Link {
    pub client: Client,
    stem: Arc<str>,
}

pub(crate) fn router(broker: &Broker) -> Result<&Router> {
    broker.store().as_redis().ok_or_else(|| Error::Setup {
        store: broker.store().url().to_owned(),
        cause: "pools are kept in Redis only; use a Redis store, with this database as its ledger"
            .to_owned(),
    })
}

/// A call of a script. These are short, so their text is sent each time.
pub(crate) fn eval(script: &str, keys: &[String]) -> Cmd {
    let mut call = cmd("EVAL");
    call.arg(script).arg(keys.len()).arg(keys);
    call
}

impl Link {
    /// The keys that begin with the client's prefix. Refuses any store but Redis.
    pub async fn root(client: &Client) -> Result<Link> {
        let prefix = client.with_broker(|broker| async move {
            router(&broker).map(|_| format!("{}:", broker.prefix()))
        });
        Ok(Link { client: client.clone(), stem: prefix.await?.into() })
    }

    pub fn below(&self, part: &str) -> Link {
        Link { client: self.client.clone(), stem: format!("{}{part}:", self.stem).into() }
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.stem)
    }

    pub fn chunk_key(&self, number: usize) -> String {
        format!("{}chunk:{number}", self.stem)
    }

    pub fn index_key(&self) -> String {
        self.key("index")
    }

    /// An error that a retry may cure.
    pub fn passing(&self, cause: impl Into<String>) -> Error {
        Error::Unavailable { store: self.client.store_url().to_owned(), cause: cause.into() }
    }

    pub async fn query<T: FromRedisValue + Send + 'static>(&self, command: Cmd) -> Result<T> {
        let stem = self.stem.clone();
        let query =
            |broker: BrokerHandle| async move { router(&broker)?.query(&stem, &command).await };
        self.client.with_broker(query).await
    }

    pub async fn pipeline(&self, commands: Pipeline) -> Result<Vec<Value>> {
        let stem = self.stem.clone();
        let send =
            |broker: BrokerHandle| async move { router(&broker)?.pipeline(&stem, &commands).await };
        self.client.with_broker(send).await
    }

    /// Refuses to add so many bytes that Redis would be full, or would have to evict keys: those
    /// could be these codes, another pool's, or counters.
    pub async fn check_room(&self, bytes: usize) -> Result<()> {
        // Its allocator rounds each value up, by as much as a quarter.
        let bytes = bytes + bytes / 4;
        let ask = eval("return redis.call('INFO', 'memory')", &[self.index_key()]);
        let memory: InfoDict = self.query(ask).await?;
        let number = |field| memory.get::<usize>(field).unwrap_or(0);
        let used = number("used_memory").saturating_sub(number("mem_not_counted_for_evict"));
        let limit = number("maxmemory");
        if limit == 0 || bytes == 0 || used + bytes <= limit {
            return Ok(());
        }
        let [needed, free] = [bytes, limit.saturating_sub(used)].map(|bytes| bytes as f64 / 1e6);
        Err(Error::Setup {
            store: self.client.store_url().to_owned(),
            cause: format!(
                "the codes need about {needed:.1} MB, and its maxmemory leaves {free:.1}; raise \
                 that, or load fewer. Nothing was loaded"
            ),
        })
    }

    /// Waits on the client's thread, since the caller may have no timer.
    pub async fn pause(&self, pause: Duration) -> Result<()> {
        let sleep = move |_| async move {
            tokio::time::sleep(pause).await;
            Ok(())
        };
        self.client.with_broker(sleep).await
    }

    pub async fn index(&self) -> Result<Option<Index>> {
        let stored: Option<Vec<u8>> = self.query(Cmd::get(self.index_key())).await?;
        stored.map_or(Ok(None), Index::decode)
    }

    /// Each of these chunks, or `None` where it is missing or damaged.
    pub async fn chunks(&self, numbers: Range<usize>) -> Result<Vec<Option<Chunk>>> {
        let reads = batches(numbers, BATCH).map(|batch| self.read_batch(batch));
        stream::iter(reads.collect::<Vec<_>>()).buffered(READ_AHEAD).try_concat().await
    }

    async fn read_batch(&self, numbers: Range<usize>) -> Result<Vec<Option<Chunk>>> {
        let mut gets = Pipeline::with_capacity(numbers.len());
        for number in numbers {
            gets.get(self.chunk_key(number));
        }
        let decode = |reply| match reply {
            Value::BulkString(bytes) => Chunk::decode(bytes),
            _ => Ok(None),
        };
        self.pipeline(gets).await?.into_iter().map(decode).collect()
    }

    pub async fn has_chunks(&self, numbers: Range<usize>) -> Result<bool> {
        for batch in batches(numbers, KEYS_AT_ONCE) {
            let keys: Vec<_> = batch.map(|number| self.chunk_key(number)).collect();
            if self.query::<usize>(Cmd::exists(&keys)).await? < keys.len() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes the index and this many chunks, in `seconds` or, if that is 0, now.
    pub async fn expire(&self, chunks: usize, seconds: u64) -> Result<()> {
        for batch in batches(0..chunks, KEYS_AT_ONCE) {
            let mut commands = Pipeline::with_capacity(batch.len());
            for number in batch {
                commands.expire(self.chunk_key(number), seconds as i64);
            }
            self.pipeline(commands).await?;
        }
        self.query(Cmd::expire(self.index_key(), seconds as i64)).await
    }
}

pub(crate) fn batches(all: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(size).map(move |start| start..all.end.min(start + size))
}
