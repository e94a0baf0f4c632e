//! Numbers by a document's date.

use idlease_broker::{Error, Number, Result, jiff::civil::Date};

use super::{
    handle::Parts,
    numbers::{NumberBatch, Numbers},
};
use crate::{
    buffer::batch::{Batch, MAX_BATCH},
    refill::named_dates::DatedRequest,
};

impl Numbers {
    /// The next number of the period in which `date` lies, printed with that date.
    ///
    /// A date of the present period is served as [`Numbers::next`] is. One of an earlier period,
    /// which [`Definition::backdate`](crate::Definition::backdate) keeps open, takes a round trip.
    ///
    /// ```no_run
    /// # async fn example(invoices: idlease_client::Numbers) -> idlease_client::Result<()> {
    /// let number = invoices.next_on(idlease_client::jiff::civil::date(2026, 12, 31)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `Invalid`, with the dates that are allowed, if its period is closed or it lies in the future.
    /// Otherwise as for [`Numbers::next`].
    pub async fn next_on(&self, date: Date) -> Result<Number> {
        self.take_on(date, 1).await?.next().ok_or(Error::Dry)
    }

    /// [`Numbers::next_on`] for plain threads.
    pub fn next_on_blocking(&self, date: Date) -> Result<Number> {
        pollster::block_on(self.next_on(date))
    }

    /// [`Numbers::next_on`] for exactly `count` numbers, or an error and none of them.
    pub async fn take_on(&self, day: Date, count: u64) -> Result<NumberBatch> {
        let Parts { open, spelling, whole, .. } = self.0.parts();
        let (sequence, client) = (&open.sequence, &whole.client);
        open.refusal().map_or(Ok(()), Err)?;
        let (known, now) = (sequence.known(), client.store_time().await?);
        let (rules, date) = (known.rules(), known.named_date(day, now)?);
        let period = rules.cycle().of(date);

        // Buffered serials go first, or the process's later numbers would be lower.
        let is_buffered = !sequence.is_strict && period == rules.period(now);
        if is_buffered || !(1..=MAX_BATCH).contains(&count) {
            let NumberBatch { serials, model } = self.take(count).await?;
            if count == 0 || model.period().unwrap_or_default() == period {
                return Ok(NumberBatch { serials, model: model.on_day(day) });
            }
            // The period has ended meanwhile.
            sequence.totals.lock().skipped += serials.size();
        }

        rules.check_partition(spelling.as_deref())?;
        let (sequence, partition) = (sequence.clone(), spelling.clone());
        let (engine, is_patient) = (client.0.engine.clone(), client.0.driver.prefetches());
        let request = DatedRequest { sequence, partition, period, day, now, count, is_patient };
        let (model, segment) =
            client.with_broker(|_| async move { engine.take_on(request).await }).await?;
        Ok(NumberBatch { serials: Batch::from_segment(segment), model })
    }
}
