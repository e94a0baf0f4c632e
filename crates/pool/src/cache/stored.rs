//! One cached list in Redis.
//!
//! Each load writes a *generation*: chunks and an index under keys that nothing else writes. The
//! marker names the generation that is whole, and setting it is the switch. Every key has a TTL,
//! and a hash notes each generation before it is written, so that it can be removed sooner.

use std::{collections::HashMap, sync::Arc, time::Duration};

use idlease_client::Result;
use redis::Cmd;
use serde::{Deserialize, Serialize};

use crate::{
    List, Reader, format,
    index::Index,
    link::{Link, eval},
    lock::Lock,
    reader::Kind,
};

/// How long chunks outlast their marker, for readers who are halfway through.
const GRACE: Duration = Duration::from_secs(30);

/// How many chunks each generation has.
type Generations = HashMap<String, usize>;

#[derive(Serialize, Deserialize)]
struct Content {
    generation: String,
    length: usize,
}

pub(crate) struct Marker {
    content: Content,
    text: String,
    link: Link,
}

impl Marker {
    pub fn generation(&self) -> &str {
        &self.content.generation
    }

    /// A reader of the generation, or `None` if its index is gone.
    pub async fn open(self) -> Result<Option<Reader>> {
        let link = self.link.below(self.generation());
        match link.index().await?.filter(|index| index.layout.len() == self.content.length) {
            Some(index) => {
                Ok(Some(Reader { link, index: index.into(), kind: Kind::Cached(Arc::new(self)) }))
            }
            None => self.withdraw().await.map(|()| None),
        }
    }

    /// The whole generation, or `None` if any of it is gone.
    pub async fn read(self) -> Result<Option<List>> {
        let Some(reader) = self.open().await? else { return Ok(None) };
        reader.try_read(0..reader.index.chunks()).await
    }

    /// Makes the list a miss, unless another generation has been published.
    pub async fn withdraw(&self) -> Result<()> {
        let mut withdraw = eval(include_str!("withdraw.lua"), &[self.link.key("marker")]);
        withdraw.arg(&self.text);
        self.link.query(withdraw).await
    }
}

pub(super) struct Stored(pub Link);

impl Stored {
    /// The version check.
    pub async fn marker(&self) -> Result<Option<Marker>> {
        self.parse(self.0.query(Cmd::get(self.0.key("marker"))).await?)
    }

    /// Writes `list` as the generation that the lock's token names, and switches to it. Returns
    /// `false` if the lock is lost.
    pub async fn publish(&self, lock: &Lock, list: &List, ttl: Duration) -> Result<bool> {
        let (generation, chunks, life) = (lock.token(), list.chunks().len(), ttl + GRACE);
        let mut begin = self.script(include_str!("begin.lua"));
        begin.arg(generation).arg(chunks).arg(life.as_secs());
        let begun: Option<(Option<String>, Generations)> = self.0.query(begin).await?;
        let Some((marker, mut earlier)) = begun else { return Ok(false) };
        let replaced = self.parse(marker)?.and_then(|old| earlier.remove_entry(old.generation()));
        self.remove(earlier).await?;

        let link = self.0.below(generation);
        let numbered: Vec<_> = list.chunks().iter().cloned().enumerate().collect();
        let marker = Content { generation: generation.to_owned(), length: list.len() };
        let is_published = lock.put_chunks(&link, &numbered, Some(life), |_| ()).await?
            && lock.put(link.index_key(), &Index::of(list).encode(), Some(life)).await?
            && lock
                .put(self.0.key("marker"), format::to_json(&marker).as_bytes(), Some(ttl))
                .await?;
        let tidied = match is_published {
            true => self.retire(replaced.into_iter().collect()).await,
            false => self.remove([(marker.generation, chunks)].into()).await,
        };
        if let Err(error) = tidied {
            tracing::debug!("old chunks stay until the next load, or until they expire: {error}");
        }
        Ok(is_published)
    }

    /// Makes the list a miss, and returns its generations.
    pub async fn revoke(&self) -> Result<Generations> {
        self.0.query(self.script(include_str!("revoke.lua"))).await
    }

    /// Lets generations expire, once their readers have had time to finish.
    pub async fn retire(&self, generations: Generations) -> Result<()> {
        for (generation, chunks) in generations {
            self.0.below(&generation).expire(chunks, GRACE.as_secs()).await?;
        }
        Ok(())
    }

    pub async fn remove(&self, generations: Generations) -> Result<()> {
        for (generation, chunks) in generations {
            self.0.below(&generation).expire(chunks, 0).await?;
            self.0.query::<()>(Cmd::hdel(self.0.key("generations"), generation)).await?;
        }
        Ok(())
    }

    fn script(&self, script: &str) -> Cmd {
        eval(script, &[Lock::key(&self.0), self.0.key("marker"), self.0.key("generations")])
    }

    fn parse(&self, text: Option<String>) -> Result<Option<Marker>> {
        let Some(text) = text else { return Ok(None) };
        let content = format::from_json("the marker of a list", &text)?;
        Ok(Some(Marker { content, text, link: self.0.clone() }))
    }
}
