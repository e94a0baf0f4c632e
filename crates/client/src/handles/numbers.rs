//! The handle for business numbers.

use futures_util::future::BoxFuture;
use idlease_broker::{Definition, Layout, Number, PartitionName, Period, Result, Segment};

use super::{
    handle::{Handle, QuickOrSlow},
    next::{Many, Take},
};
use crate::{
    buffer::{batch::Batch, inbox::Drawn},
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
pub struct Numbers(pub(super) Handle);

impl Client {
    /// Opens a sequence of numbers, and returns once some are buffered. A plain sequence's numbers
    /// print as its IDs.
    ///
    /// # Errors
    /// `NotFound`; otherwise as for [`Sequence::next`](crate::Sequence::next).
    pub async fn numbers(&self, name: &str) -> Result<Numbers> {
        Handle::open(self, name, true).await.map(Numbers)
    }
}

impl Numbers {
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
        self.0.partition(partition).await.map(Numbers)
    }

    /// The next number of a partition. Once that has numbers buffered, this takes no lock, and
    /// allocates only for a name of over 40 bytes.
    ///
    /// # Errors
    /// As for [`Numbers::partition`].
    #[inline]
    pub fn next_for<'a>(
        &'a self,
        partition: &'a str,
    ) -> impl Future<Output = Result<Number>> + Send + Unpin {
        self.by_name(partition)
    }

    /// [`Numbers::next_for`] for plain threads.
    #[inline(always)]
    pub fn next_for_blocking(&self, partition: &str) -> Result<Number> {
        self.by_name(partition).blocking()
    }

    /// [`Numbers::take`] from a partition, which is found as for [`Numbers::next_for`].
    pub fn take_for<'a>(
        &'a self,
        partition: &'a str,
        count: u64,
    ) -> impl Future<Output = Result<NumberBatch>> + Send + Unpin {
        QuickOrSlow::new(
            move || {
                self.0.buffered_in(partition, |open, name| {
                    Some(self.batch(name, open.take_run(count)?))
                })
            },
            move || Box::pin(async move { self.partition(partition).await?.take(count).await }),
        )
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
        } else if self.0.buffers().sequence.known().is_on_lone_redis() {
            "has no ledger, so after a fault of Redis a segment that is still held would be leased again"
        } else {
            return Ok(());
        };
        let reason = format!("{reason}; take its IDs one request at a time, not as a segment");
        Err(idlease_broker::Error::Conflict { name: definition.name.clone(), reason })
    }

    /// Reads a printed number back. See [`Definition::parse`].
    ///
    /// A scrambled number that does not print its partition needs that partition's handle.
    pub fn parse(&self, text: &str) -> Result<Number> {
        let known = self.0.buffers().sequence.known();
        let is_needed = known.rules().definition().scrambled;
        known.rules().parse(self.0.parts().spelling.as_deref().filter(|_| is_needed), text)
    }

    /// The number that the next call would get, in any process. It takes nothing, so another caller
    /// may still get that number first.
    ///
    /// # Errors
    /// `Invalid` if the sequence is not strict; otherwise as for [`Numbers::next`].
    pub async fn peek(&self) -> Result<Number> {
        let parts = self.0.parts();
        parts.whole.client.peek(&parts.open.sequence.name, parts.spelling.as_deref()).await
    }

    /// The sequence's definition, as of opening this handle.
    pub fn definition(&self) -> &Definition {
        self.0.parts().whole.known.rules().definition()
    }

    /// Whether a call would be answered now, for a readiness probe. It does no I/O. The whole of a
    /// partitioned sequence is ready if any of its partitions is.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    fn many(&self, count: u64) -> impl Take<Item = NumberBatch> + Send {
        Many { handle: &self.0, count, wrap: |drawn| self.batch(&self.0.parts().name, drawn) }
    }

    #[inline(always)]
    fn by_name<'a>(
        &'a self,
        partition: &'a str,
    ) -> QuickOrSlow<
        'a,
        impl Fn() -> Option<Number>,
        impl Fn() -> BoxFuture<'a, Result<Number>>,
        Number,
    > {
        QuickOrSlow::new(
            #[inline(always)]
            || {
                self.0.buffered_in(partition, |open, name| {
                    Some(self.number(name, open.take_serial()?))
                })
            },
            || Box::pin(async { self.partition(partition).await?.next().await }),
        )
    }

    #[inline(always)]
    fn number(&self, partition: &PartitionName, Drawn { ids, date, layout }: Drawn<i64>) -> Number {
        layout.unwrap_or_else(|| self.any_layout()).number(partition.clone(), date, ids)
    }

    /// For a batch that is empty.
    #[cold]
    fn any_layout(&self) -> Layout {
        self.0.parts().whole.known.rules().layout(Period::NONE)
    }

    fn batch(
        &self,
        partition: &PartitionName,
        Drawn { ids, date, layout }: Drawn<Batch>,
    ) -> NumberBatch {
        NumberBatch { serials: ids, model: self.number(partition, Drawn { ids: 0, date, layout }) }
    }
}

impl Take for &Numbers {
    type Ids = i64;
    type Item = Number;

    #[inline(always)]
    fn handle(&self) -> &Handle {
        &self.0
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<i64>> {
        self.0.buffers().take_serial()
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<i64>) -> Number {
        self.number(&self.0.parts().name, drawn)
    }
}

/// The numbers of one `take`, in the order of their serials.
#[derive(Debug)]
pub struct NumberBatch {
    pub(super) serials: Batch,
    /// Differs from each of them only in its serial.
    pub(super) model: Number,
}

impl NumberBatch {
    /// The period in which all of its numbers lie, unless the sequence never restarts.
    pub fn period(&self) -> Option<Period> {
        self.model.period().filter(|period| period.start().is_some())
    }

    /// The format that its numbers are printed by.
    pub fn format(&self) -> &str {
        self.model.format()
    }

    /// The serials of the remaining numbers, as ranges.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.serials.segments()
    }

    /// Appends up to `count` numbers to `out`, each followed by `separator`, and returns how many.
    /// This is several times as fast as printing them one by one.
    pub fn write_to(&mut self, out: &mut Vec<u8>, separator: &[u8], count: u64) -> u64 {
        let serials = self.serials.split_front(count);
        serials
            .segments()
            .for_each(|segment| self.model.clone().write_run(out, separator, segment));
        serials.size()
    }
}

impl Iterator for NumberBatch {
    type Item = Number;

    #[inline]
    fn next(&mut self) -> Option<Number> {
        Some(self.model.with_serial(self.serials.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.serials.size_hint()
    }
}

impl ExactSizeIterator for NumberBatch {}
