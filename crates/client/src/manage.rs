//! Managing sequences. Each call runs the broker's method of the same name on the client's thread.

use std::sync::Arc;

use idlease_broker::{
    Alteration, Definition, Diagnosis, Error, Floor, Number, PartitionPage, Recovered, Recovery,
    Result, Status, StoreReport,
};

use crate::client::Client;

/// What a pool's name follows in the name of its sequence.
pub const POOL_PREFIX: &str = "pool:";

impl Client {
    /// Makes sure that a sequence exists with this definition. It is safe to leave in `main`.
    ///
    /// It creates the sequence only where absence proves that it is new (a SQL store, or a ledger),
    /// or above its floor hook's answer. A definition that was since altered is still accepted.
    ///
    /// # Errors
    /// `Conflict` if the stored definition differs. `NeedsFloor` if there is no record and the store
    /// cannot show that there never was.
    pub async fn ensure(&self, definition: Definition) -> Result<()> {
        self.with_broker_patiently(move |broker| {
            let definition = definition.clone();
            async move { broker.ensure(&definition).await }
        })
        .await
    }

    /// Creates a sequence on your word that it is new. It is for migrations: in a service's
    /// start-up, it would restart a sequence that Redis has lost.
    ///
    /// # Errors
    /// `Conflict` if the name is taken, and `Invalid` if the definition could repeat a number.
    pub async fn create_new(&self, definition: Definition) -> Result<()> {
        self.with_broker(|broker| async move { broker.create_new(&definition).await }).await
    }

    /// The definitions of all sequences in the store, by name.
    pub async fn list(&self) -> Result<Vec<Definition>> {
        self.with_broker(|broker| async move { broker.list().await }).await
    }

    /// The stored definition of a sequence.
    pub async fn definition(&self, name: &str) -> Result<Definition> {
        let name = name.to_owned();
        self.with_broker(|broker| async move {
            Ok(broker.open(&name).await?.rules().definition().clone())
        })
        .await
    }

    /// How far a sequence, or one of its partitions, has been leased.
    pub async fn show(&self, name: &str, partition: Option<&str>) -> Result<Status> {
        let (name, partition) = (name.to_owned(), partition.map(str::to_owned));
        self.with_broker(|broker| async move { broker.show(&name, partition.as_deref()).await })
            .await
    }

    /// Up to `limit` of the partitions that were used in the present period, each with its counter.
    /// For the page after, pass its `next`.
    ///
    /// # Errors
    /// `Invalid` if the sequence has no partitions, or the limit is above [`MAX_PAGE`](crate::MAX_PAGE).
    pub async fn list_partitions(
        &self,
        name: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<PartitionPage> {
        let (name, after) = (name.to_owned(), after.map(str::to_owned));
        self.with_broker(|broker| async move {
            broker.list_partitions(&name, after.as_deref(), limit).await
        })
        .await
    }

    /// Makes one partition continue, in the present period, above an ID, a printed number or a bare
    /// serial. It never lowers a counter.
    ///
    /// It returns at once for a partition that is new, or strict without a ledger. Otherwise running
    /// clients get a few seconds to drop what they hold beneath it.
    ///
    /// # Errors
    /// `Invalid` if the number is of another partition or period. `NeedsFloor` if the partition has
    /// stopped, since a wish for a start does not say what is in use.
    pub async fn set_partition(
        &self,
        name: &str,
        partition: &str,
        above: impl Into<Floor>,
    ) -> Result<()> {
        let (name, partition, above) = (name.to_owned(), partition.to_owned(), above.into());
        self.with_broker(
            |broker| async move { broker.set_partition(&name, &partition, above).await },
        )
        .await
    }

    /// Takes a partition off the list, and returns whether it was on it. If its name is used again,
    /// it continues above its old numbers.
    pub async fn delete_partition(&self, name: &str, partition: &str) -> Result<bool> {
        let (name, partition) = (name.to_owned(), partition.to_owned());
        self.with_broker(|broker| async move { broker.delete_partition(&name, &partition).await })
            .await
    }

    /// The number that the next call would get of a strict sequence. It takes nothing.
    ///
    /// # Errors
    /// `Invalid` if the sequence is not strict.
    pub async fn peek(&self, name: &str, partition: Option<&str>) -> Result<Number> {
        let (name, partition) = (name.to_owned(), partition.map(str::to_owned));
        self.with_broker(
            |broker| async move { broker.peek_next(&name, partition.as_deref()).await },
        )
        .await
    }

    /// Alters a sequence, and returns its new definition. Open handles follow it, in other
    /// processes within about a second.
    ///
    /// # Errors
    /// `Conflict` if it could then print a number again. `Invalid` if it would end beneath what was
    /// leased.
    pub async fn alter(&self, name: &str, alteration: Alteration) -> Result<Definition> {
        let altered = name.to_owned();
        let known = self.with_broker(|broker| async move {
            let _ = broker.alter(&altered, alteration).await?;
            broker.open(&altered).await
        });
        let known = known.await?;
        let open_sequences = self.0.engine.open_sequences.read();
        let whole = open_sequences.whole(name);
        if let Some(whole) = whole.filter(|open| open.sequence.known().continues(&known)) {
            whole.sequence.set_known(known.clone());
            let own =
                open_sequences.partitions(|open| Arc::ptr_eq(&open.sequence, &whole.sequence));
            own.iter().for_each(|open| open.bell.ring());
        }
        Ok(known.rules().definition().clone())
    }

    /// Deletes a sequence. Its handles answer `NotFound` for good, in other processes within about
    /// a second. If the name is used again, the new sequence begins above the old one's IDs.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let doomed = name.to_owned();
        self.with_broker(|broker| async move { broker.delete(&doomed).await }).await?;
        self.0.engine.open_sequences.write().remove(name, &self.gone(name));
        Ok(())
    }

    /// [`Client::recover_with`] from the highest ID or number in use. Returns whether the sequence
    /// was made anew.
    pub async fn recover(
        &self,
        definition: Definition,
        partition: Option<&str>,
        floor: impl Into<Floor>,
    ) -> Result<bool> {
        let recovery =
            partition.into_iter().fold(Recovery::above(definition, floor), Recovery::partition);
        Ok(self.recover_with(recovery).await?.is_remade)
    }

    /// Resumes a sequence above what is in use, and above all that running clients report within a
    /// few seconds. A floor only ever raises a counter. Once this returns, no client that can reach
    /// the store hands out an ID at or below it.
    ///
    /// ```no_run
    /// # use idlease_client::{Client, Definition, Recovery};
    /// # async fn example(client: Client) -> idlease_client::Result<()> {
    /// let in_use = std::io::Cursor::new("SH-000910\nBJ-000011\n");
    /// client.recover_with(Recovery::in_use(Definition::new("invoice"), in_use)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `Invalid` if the floor does not show what is in use, if it would move every partition of a
    /// sound sequence unasked, or if the record is lost and the definition is not given in full.
    pub async fn recover_with(&self, recovery: Recovery) -> Result<Recovered> {
        let Definition { name, max, .. } = recovery.definition();
        // A load gives the maximum, which is the number of codes.
        if let Some(pool) = name.strip_prefix(POOL_PREFIX).filter(|_| *max == i64::MAX)
            && let Some(reason) = self.why_pool_needs_its_codes(name).await?
        {
            return Err(Error::Invalid(format!(
                "pool \"{pool}\" {reason}; load the same codes again, in their order, with \
                 `idlease pool load {pool} FILE --above POSITION`. If \"{name}\" is not a pool's \
                 sequence, give its --max"
            )));
        }
        self.with_broker(|broker| async move { broker.recover(recovery).await }).await
    }

    /// A position means something only in the list that was drawn from. One that was never drawn
    /// from can be deleted and loaded anew, and a store that has lost writes may have lost that.
    async fn why_pool_needs_its_codes(&self, name: &str) -> Result<Option<&'static str>> {
        match self.show(name, None).await {
            Err(Error::NotFound { .. }) => Ok(Some("has no record left")),
            Ok(status) if status.counter.is_none() && status.max < i64::MAX => {
                Ok(Some("shows no draw, so the store may hold a list that was since replaced"))
            }
            Err(error) if error.is_retryable() => Err(error),
            _ => Ok(None),
        }
    }

    /// Your word that the store or its ledger went back to an older state. Every sequence stops
    /// until it has a floor, and `ensure` creates none until [`Client::recover_nothing_lost`].
    pub async fn recover_restored(&self) -> Result<StoreReport> {
        self.with_broker(|broker| async move { broker.recover_restored().await }).await
    }

    /// Your word that a restart, a promotion or a move lost no write. The sequences that it stopped
    /// resume, except those that are known to have lost some.
    pub async fn recover_nothing_lost(&self) -> Result<StoreReport> {
        self.with_broker(|broker| async move { broker.recover_nothing_lost().await }).await
    }

    /// What is wrong now, what each fault will do to this deployment, and the one change that would
    /// improve it.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        self.with_broker(|broker| async move { broker.doctor().await }).await
    }
}
