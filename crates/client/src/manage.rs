//! Managing sequences. Each call runs the broker's method of the same name on the client's thread.

use idlease_broker::{Alteration, Definition, Diagnosis, Floor, Result, Status};

use crate::Client;

impl Client {
    /// Makes sure that a sequence exists with this definition. It is safe to leave in `main`.
    ///
    /// It creates the sequence only where absence proves that it is new (a SQL store, or a ledger),
    /// or above its floor hook's answer. A definition that was since altered is still accepted.
    ///
    /// # Errors
    /// `Conflict` if the stored definition differs. `NeedsFloor` if Redis has no record and nothing
    /// can show that it never had.
    pub async fn ensure(&self, definition: Definition) -> Result<()> {
        self.with_broker(|broker| async move { broker.ensure(&definition).await }).await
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

    /// Raises a sequence's maximum or widens its serial, and returns its new definition.
    pub async fn alter(&self, name: &str, alteration: Alteration) -> Result<Definition> {
        let name = name.to_owned();
        self.with_broker(|broker| async move { broker.alter(&name, alteration).await }).await
    }

    /// Deletes a sequence. Its handles answer `NotFound` for good, in other processes within about
    /// a second. If the name is used again, the new sequence begins above the old one's IDs.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let doomed = name.to_owned();
        self.with_broker(|broker| async move { broker.delete(&doomed).await }).await?;
        self.engine.registry.write().remove(name, &self.gone(name));
        Ok(())
    }

    /// Resumes a sequence above `floor`, and above all that running clients report within a few
    /// seconds. A floor only ever raises a counter. Without a partition, a partitioned sequence
    /// takes it for all of them.
    ///
    /// Only the name of `definition` matters, unless the record is lost and no running client has
    /// it. Then the sequence is made anew from it, and `true` is returned.
    pub async fn recover(
        &self,
        definition: Definition,
        partition: Option<&str>,
        floor: impl Into<Floor>,
    ) -> Result<bool> {
        let (partition, floor) = (partition.map(str::to_owned), floor.into());
        self.with_broker(|broker| async move {
            broker.recover(&definition, partition.as_deref(), &floor).await
        })
        .await
    }

    /// What each fault will do to this deployment, and the one change that would improve it.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        self.with_broker(|broker| async move { broker.doctor().await }).await
    }
}
