//! Numbers without gaps, taken inside the application's own transaction.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use idlease_broker::{Number, Result, jiff::civil::Date, store::sql::SqlTransaction};

use super::{handle::Parts, numbers::Numbers};

impl Numbers {
    /// The next number of a strict sequence, as part of a `sqlx` transaction on the store's own
    /// database. A rollback returns the number, so committed rows have no gap, and commit in order.
    ///
    /// Until the transaction ends, other callers of this partition wait; on SQLite, all do. Use the
    /// number for nothing outside the transaction before it has committed. If you cancel the call,
    /// roll the transaction back: its statement may have run.
    ///
    /// ```no_run
    /// # #[cfg(feature = "sqlite")]
    /// # async fn example(invoices: idlease_client::Numbers, pool: sqlx::SqlitePool) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut transaction = pool.begin().await?;
    /// let number = invoices.partition("acme").await?.next_in(&mut transaction).await?;
    /// sqlx::query("INSERT INTO invoices VALUES ('acme', ?)")
    ///     .bind(number.to_string())
    ///     .execute(&mut *transaction)
    ///     .await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `Invalid` if the transaction is on another database. `Conflict` if the sequence is not
    /// strict, or Redis is in front of it. After `Unavailable`, run the whole transaction again.
    /// Otherwise as for [`Numbers::next`].
    pub async fn next_in(&self, transaction: &mut impl SqlTransaction) -> Result<Number> {
        self.take_in(transaction, None).await
    }

    /// [`Numbers::next_in`] by a document's date, as for [`Numbers::next_on`].
    pub async fn next_in_on(
        &self,
        transaction: &mut impl SqlTransaction,
        date: Date,
    ) -> Result<Number> {
        self.take_in(transaction, Some(date)).await
    }

    async fn take_in(
        &self,
        transaction: &mut impl SqlTransaction,
        day: Option<Date>,
    ) -> Result<Number> {
        let Parts { open, spelling, whole, .. } = self.0.parts();
        let (sequence, client) = (&open.sequence, &whole.client);
        sequence.process.check()?;
        if sequence.is_strict {
            open.refusal().map_or(Ok(()), Err)?;
        }
        sequence.is_lent.store(true, Relaxed);
        let now = client.store_time().await?;
        let elsewhere = |job| client.with_broker(|broker| async move { broker.prepare(job).await });
        let (before, partition) = (sequence.known(), spelling.clone());
        let taken = client.0.engine.broker.take_in(
            transaction,
            before.clone(),
            partition,
            (day, now),
            elsewhere,
        );
        let (number, known) = taken.await?;
        if !Arc::ptr_eq(&known, &before) {
            sequence.replace_known(&before, known);
        }
        sequence.totals.lock().issued += 1;
        Ok(number)
    }
}
