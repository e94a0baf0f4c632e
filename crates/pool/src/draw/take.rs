//! Drawing: positions come from the sequence, and their codes from chunks that match its seal.
//!
//! The seal is that of the record under which the positions were leased, or a later one. A position
//! whose code cannot be read just now is kept for the next caller, so a failure wastes none.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use idlease_broker::{CachedRecord, backoff, store::FloorEpoch};
use idlease_client::{Error, Period, Result, Sequence};
use parking_lot::Mutex;

use super::{Pool, gauge};
use crate::{List, Reader, chunk::Digest, link::Link};

/// The most codes in one [`Pool::take`].
pub const MAX_DRAW: usize = 1_000_000;

/// How long a read for positions that are already leased is tried, while Redis is unavailable.
const PATIENCE: Duration = Duration::from_secs(10);

/// How many chunks a process keeps.
const CHUNKS_KEPT: usize = 4;

/// A read that all who need it share.
type Fetch = Shared<BoxFuture<'static, Result<List>>>;

/// Leased positions stay good only while the sequence's floor epoch and floor stay the same.
type Validity = (FloorEpoch, Option<i64>);

fn validity(record: &CachedRecord) -> Validity {
    (record.floor_epoch(), record.floor(Period::NONE))
}

/// What the clones of a pool share.
#[derive(Default)]
pub(super) struct Drawing {
    sequence: OnceLock<Sequence>,
    gauge: OnceLock<()>,
    reader: Mutex<Option<(Arc<CachedRecord>, Reader)>>,
    chunks: Mutex<VecDeque<(Digest, Fetch)>>,
    /// Positions that failed or cancelled calls have left, and what they depend on.
    spare: Mutex<(Validity, VecDeque<i64>)>,
}

/// The positions of one call. They are spare again unless it succeeds.
struct Hand<'a> {
    drawing: &'a Drawing,
    validity: Validity,
    positions: Vec<i64>,
}

impl Drawing {
    /// Spare positions are dropped after a fault or a floor, since they may be in use.
    fn deal(&self, validity: Validity, count: usize) -> Hand<'_> {
        let (of, spare) = &mut *self.spare.lock();
        if std::mem::replace(of, validity) != validity {
            spare.clear();
        }
        let positions = spare.drain(..count.min(spare.len())).collect();
        Hand { drawing: self, validity, positions }
    }

    async fn chunk(&self, reader: &Reader, number: usize) -> Result<List> {
        let digest = reader.index.row(number).1;
        let fetch = {
            let mut kept = self.chunks.lock();
            let is_usable = |fetch: &Fetch| !matches!(fetch.peek(), Some(Err(_)));
            match kept.iter().find(|(of, fetch)| *of == digest && is_usable(fetch)) {
                Some((_, fetch)) => fetch.clone(),
                None => {
                    let fetch = fetch(reader.clone(), number).boxed().shared();
                    kept.truncate(CHUNKS_KEPT - 1);
                    kept.push_front((digest, fetch.clone()));
                    fetch
                }
            }
        };
        fetch.await
    }
}

impl Drop for Hand<'_> {
    fn drop(&mut self) {
        if !self.positions.is_empty() {
            let (validity, spare) = &mut *self.drawing.spare.lock();
            spare.extend(self.positions.iter().filter(|_| *validity == self.validity));
        }
    }
}

impl Pool {
    /// A code that no one has had, or ever will. It may be cancelled at any time.
    ///
    /// # Errors
    /// `Exhausted` if the pool is empty. `Unreadable` if Redis has lost codes, until they are
    /// loaded again. Otherwise as for [`Sequence::next`].
    pub async fn draw(&self) -> Result<String> {
        Ok(self.take(1).await?.remove(0))
    }

    /// Exactly `count` codes, or an error and none of them.
    ///
    /// # Errors
    /// As for [`Pool::draw`], and `Invalid` above [`MAX_DRAW`].
    pub async fn take(&self, count: usize) -> Result<Vec<String>> {
        if count > MAX_DRAW {
            let reason = format!("a draw of {count} codes is above the limit of {MAX_DRAW}");
            return Err(Error::Invalid(reason));
        }
        let sequence = match self.drawing.sequence.get() {
            Some(sequence) => sequence,
            None => self.open().boxed().await?,
        };
        let mut hand = self.drawing.deal(validity(&sequence.known()), count);
        let wanted = (count - hand.positions.len()) as u64;
        hand.positions.extend(sequence.take(wanted).await.map_err(|error| self.reword(error))?);

        let reader = self.reader_for(sequence.known()).await?;
        let mut codes = Vec::with_capacity(count);
        while let Some(&position) = hand.positions.get(codes.len()) {
            let Some((number, _)) = reader.index.layout.locate(position as usize - 1) else {
                hand.positions.retain(|&position| position as usize <= reader.len());
                return Err(self.empty(0, reader.len() as i64));
            };
            let chunk = self.drawing.chunk(&reader, number).await?;
            let first = reader.index.layout.start(number) + 1;
            let code = |&position: &i64| chunk.get((position as usize).checked_sub(first)?);
            codes.extend(hand.positions[codes.len()..].iter().map_while(code).map(str::to_owned));
        }
        // This fails if a forked child took over one of the waits above.
        sequence.take(0).await.map_err(|error| self.reword(error))?;
        hand.positions.clear();
        Ok(codes)
    }

    /// Opens the sequence only if all undrawn codes are there, so that short-lived processes do not
    /// use up the positions of lost ones.
    async fn open(&self) -> Result<&Sequence> {
        let reader = self.reader_for(self.known().await?).await?;
        if self.drawing.gauge.set(()).is_ok() {
            gauge::start(self).await?;
        }
        if !self.holds_undrawn(&reader, &self.positions().await?).await? {
            return Err(self.lost());
        }
        let client = self.link.client.with_prefetch(self.prefetch);
        let sequence = client.sequence(&self.sequence).await.map_err(|error| self.reword(error))?;
        Ok(self.drawing.sequence.get_or_init(|| sequence))
    }

    async fn reader_for(&self, known: Arc<CachedRecord>) -> Result<Reader> {
        if let Some((of, reader)) = &*self.drawing.reader.lock()
            && (Arc::ptr_eq(of, &known) || of.manifest() == known.manifest())
        {
            return Ok(reader.clone());
        }
        let reader = Box::pin(patiently(&self.link, || self.reader_of(&known))).await?;
        *self.drawing.reader.lock() = Some((known, reader.clone()));
        Ok(reader)
    }
}

async fn fetch(reader: Reader, number: usize) -> Result<List> {
    patiently(&reader.link, || reader.read(number..number + 1)).await
}

async fn patiently<T, Read>(link: &Link, read: impl Fn() -> Read) -> Result<T>
where
    Read: Future<Output = Result<T>>,
{
    let (began, mut failures) = (Instant::now(), 0);
    loop {
        match read().await {
            Err(error) if error.is_retryable() && began.elapsed() < PATIENCE => failures += 1,
            outcome => return outcome,
        }
        link.pause(backoff(failures)).await?;
    }
}
