//! Reading one version of a stored list, in parts.

use std::{fmt, ops::Range, sync::Arc};

use futures_util::{Stream, StreamExt, stream};
use idlease_client::{Error, Result};

use crate::{
    List,
    cache::Marker,
    chunk::Chunk,
    index::Index,
    link::{BATCH, Link, batches},
};

/// Reads one version of a list by pages or as a stream, without holding all of it.
///
/// It never mixes versions or comes up short: if a part is gone, the call fails.
#[derive(Clone)]
pub struct Reader {
    pub(crate) link: Link,
    pub(crate) index: Arc<Index>,
    pub(crate) kind: Kind,
}

#[derive(Clone)]
pub(crate) enum Kind {
    /// Its chunks are written once, under keys of their own.
    Cached(Arc<Marker>),
    /// Its chunks are written again by appends and restores, so each is checked against the index.
    Drawn { lost: Arc<Error> },
}

impl Reader {
    /// How many entries the list has.
    pub fn len(&self) -> usize {
        self.index.layout.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries in `range`, as far as the list goes.
    ///
    /// # Errors
    /// `Unavailable` if a cached list is gone, so that it must be opened again. `Unreadable` if
    /// Redis has lost codes of a [`Pool`](crate::Pool).
    pub async fn page(&self, range: Range<usize>) -> Result<List> {
        let numbers = self.index.layout.covering(&range);
        let start = self.index.layout.start(numbers.start);
        let list = self.read(numbers).await?;
        Ok(list.slice(range.start.saturating_sub(start)..range.end.saturating_sub(start)))
    }

    /// The whole list, in parts of at most 1 MB. Errors are as for [`Reader::page`].
    pub fn stream(&self) -> impl Stream<Item = Result<List>> + Send + Unpin + use<> {
        let reader = self.clone();
        let read = move |numbers| {
            let reader = reader.clone();
            async move { reader.read(numbers).await }
        };
        stream::iter(batches(0..self.index.chunks(), BATCH)).then(read).boxed()
    }

    pub(crate) async fn read(&self, numbers: Range<usize>) -> Result<List> {
        self.try_read(numbers).await?.ok_or_else(|| match &self.kind {
            Kind::Cached(_) => self.link.passing("the list was replaced or evicted; open it again"),
            Kind::Drawn { lost } => Error::clone(lost),
        })
    }

    /// These chunks, or `None` if any is gone. A cached list is then a miss for everyone.
    pub(crate) async fn try_read(&self, numbers: Range<usize>) -> Result<Option<List>> {
        let stored = self.link.chunks(numbers.clone()).await?;
        let chunks = numbers.zip(stored).map(|(number, chunk)| self.admit(number, chunk?));
        let list = chunks.collect::<Option<_>>().map(List::of);
        if let (None, Kind::Cached(marker)) = (&list, &self.kind) {
            marker.withdraw().await?;
        }
        Ok(list)
    }

    fn admit(&self, number: usize, mut chunk: Chunk) -> Option<Arc<Chunk>> {
        let (count, digest) = self.index.row(number);
        let is_right = match self.kind {
            Kind::Cached(_) => chunk.len() == count,
            Kind::Drawn { .. } => {
                if chunk.len() > count {
                    chunk = chunk.slice(0..count);
                }
                chunk.digest() == digest
            }
        };
        is_right.then(|| Arc::new(chunk))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("len", &self.len()).finish_non_exhaustive()
    }
}
