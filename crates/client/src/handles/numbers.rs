//! The handle for business numbers.

use std::sync::Arc;

use idlease_broker::{CachedRecord, Definition, Number, Period, Result, Segment};

use super::next::{Many, Take};
use crate::{
    buffer::{batch::Batch, inbox::Drawn, open::OpenPartition},
    client::Client,
};

/// Hands out the numbers of one sequence, printed by its format.
///
/// It buffers as a [`Sequence`](crate::Sequence) does, and its methods wait and fail alike. No call
/// that begins after a period has ended gets one of that period's numbers.
///
/// ```no_run
/// # async fn example(client: idlease_client::Client) -> idlease_client::Result<()> {
/// let versions = client.numbers("version").await?.partition("intranet").await?;
/// let version: i64 = versions.next().await?.as_i64()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Numbers {
    pub(super) open: Arc<OpenPartition>,
    /// As the caller spelled it.
    pub(super) partition: Option<Arc<str>>,
    known: Arc<CachedRecord>,
    pub(super) client: Client,
}

impl Client {
    /// Opens a sequence of numbers, and returns once some are buffered. A plain sequence's numbers
    /// print as its IDs.
    ///
    /// # Errors
    /// `NotFound`; otherwise as for [`Sequence::next`](crate::Sequence::next).
    pub async fn numbers(&self, name: &str) -> Result<Numbers> {
        Ok(Numbers::new(self.open(name, true).await?, None, self.clone()))
    }
}

impl Numbers {
    fn new(open: Arc<OpenPartition>, partition: Option<Arc<str>>, client: Client) -> Numbers {
        Numbers { known: open.sequence.known(), open, partition, client }
    }

    /// The next number.
    #[inline]
    pub fn next(&self) -> impl Future<Output = Result<Number>> + Send + Unpin {
        self.awaited()
    }

    /// [`Numbers::next`] for plain threads. It needs no runtime.
    #[inline(always)]
    pub fn next_blocking(&self) -> Result<Number> {
        self.blocking()
    }

    /// The next number, if one is buffered. It never waits.
    #[inline]
    pub fn try_next(&self) -> Result<Number> {
        self.at_once()
    }

    /// Exactly `count` numbers of one period, or an error and none of them.
    pub fn take(&self, count: u64) -> impl Future<Output = Result<NumberBatch>> + Send + Unpin {
        self.many(count).awaited()
    }

    /// [`Numbers::take`] for plain threads.
    pub fn take_blocking(&self, count: u64) -> Result<NumberBatch> {
        self.many(count).blocking()
    }

    /// The handle of one partition, with numbers buffered. For a strict sequence it does no I/O.
    ///
    /// # Errors
    /// `Invalid` if the sequence has no partitions; otherwise as for [`Numbers::next`].
    pub async fn partition(&self, partition: &str) -> Result<Numbers> {
        let open = self.client.partition(&self.open, partition).await?;
        Ok(Numbers::new(open, Some(partition.into()), self.client.clone()))
    }

    /// Checks that ranges of this sequence may go to callers who buffer them on their own.
    ///
    /// # Errors
    /// `Conflict` if it has a format or is strict. Also on a Redis without a ledger: a recovery
    /// there relies on every holder of a range to report it.
    pub fn check_raw_segments(&self) -> Result<()> {
        let definition = self.definition();
        let reason = if definition.format.is_some() {
            "has a format, so its bare serials are not IDs"
        } else if definition.strict {
            "is strict, so its IDs must not wait in a buffer"
        } else if self.open.sequence.known().is_on_lone_redis() {
            "has no ledger, so after a fault of Redis a segment that is still held would be leased again"
        } else {
            return Ok(());
        };
        let reason = format!("{reason}; take its IDs one request at a time, not as a segment");
        Err(idlease_broker::Error::Conflict { name: definition.name.clone(), reason })
    }

    /// Reads a printed number back. See [`Definition::parse`].
    pub fn parse(&self, text: &str) -> Result<Number> {
        self.open.sequence.known().rules().parse(text)
    }

    /// The sequence's definition, as of opening this handle.
    pub fn definition(&self) -> &Definition {
        self.known.rules().definition()
    }

    /// Whether a call would be answered now, for a readiness probe. It does no I/O.
    pub fn is_ready(&self) -> bool {
        self.open.is_ready()
    }

    fn many(&self, count: u64) -> impl Take<Item = NumberBatch> + Send {
        let Numbers { open, partition, known, .. } = self;
        let wrap =
            |drawn| NumberBatch { drawn, known: known.clone(), partition: partition.clone() };
        Many { open, partition, count, wrap }
    }
}

impl Take for &Numbers {
    type Ids = i64;
    type Item = Number;

    #[inline(always)]
    fn open(&self) -> &OpenPartition {
        &self.open
    }

    #[inline(always)]
    fn partition(&self) -> Option<&Arc<str>> {
        self.partition.as_ref()
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        let open = &*self.open;
        open.draw(|buffer| buffer.take(move || open.bell.ring()))
    }

    #[inline(always)]
    fn item(&self, Drawn { ids, date, width }: Drawn<i64>) -> Number {
        self.known.rules().number(self.partition.clone(), date, ids, width)
    }
}

/// The numbers of one `take`, in rising order.
#[derive(Debug)]
pub struct NumberBatch {
    drawn: Drawn<Batch>,
    known: Arc<CachedRecord>,
    partition: Option<Arc<str>>,
}

impl NumberBatch {
    /// The period in which all of its numbers lie, unless the sequence never restarts.
    pub fn period(&self) -> Option<Period> {
        Some(self.drawn.date.within(self.known.rules().reset())).filter(|&p| p != Period::NONE)
    }

    /// The serials of the remaining numbers, as ranges.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.drawn.ids.segments()
    }

    /// Appends up to `count` numbers to `out`, each followed by `separator`, and returns how many.
    /// This is several times as fast as printing them one by one.
    pub fn write_to(&mut self, out: &mut Vec<u8>, separator: &[u8], count: u64) -> u64 {
        let Drawn { ids, date, width } = &mut self.drawn;
        let serials = ids.split_front(count);
        for segment in serials.segments() {
            let first =
                self.known.rules().number(self.partition.clone(), *date, segment.start(), *width);
            first.write_run(out, separator, segment);
        }
        serials.size()
    }
}

impl Iterator for NumberBatch {
    type Item = Number;

    #[inline]
    fn next(&mut self) -> Option<Number> {
        let Drawn { ids, date, width } = &mut self.drawn;
        Some(self.known.rules().number(self.partition.clone(), *date, ids.next()?, *width))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.drawn.ids.size_hint()
    }
}

impl ExactSizeIterator for NumberBatch {}
