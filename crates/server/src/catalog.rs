//! Which names exist. A name that does not is never remembered, and costs the store a bounded
//! amount of work, yet a sequence that another process has just created is found.

use std::{collections::HashSet, sync::Arc, time::Duration};

use idlease_broker::check_name;
use idlease_client::{Client, Definition, Error, POOL_PREFIX, Result};
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use crate::paced::{PACE, Paced};

/// How many names a second are looked up one by one. The rest share one listing a second.
const LOOKUPS: u32 = 10;

#[derive(Default)]
pub(crate) struct Catalog {
    known: RwLock<HashSet<String>>,
    /// When this second began, and its look-ups so far.
    lookups: Mutex<Option<(Instant, u32)>>,
    listing: Paced<Result<Arc<[Definition]>>>,
}

impl Catalog {
    /// Runs `work` on a sequence, unless there is none of that name.
    pub async fn with<T>(
        &self,
        client: &Client,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.knows(name) {
            Box::pin(self.find(client, name)).await?;
        }
        let outcome = work.await;
        if let Err(Error::NotFound { .. }) = outcome {
            self.known.write().remove(name);
        }
        outcome
    }

    /// All definitions, as they were no more than `age` ago.
    pub async fn list(&self, client: &Client, age: Duration) -> Result<Arc<[Definition]>> {
        let list = async {
            let definitions = client.list().await?;
            self.known.write().extend(definitions.iter().map(|each| each.name.clone()));
            Ok(definitions.into())
        };
        self.listing.get(age, list).await
    }

    /// Whether any name that was met so far is not a pool's.
    pub fn knows_more_than_pools(&self) -> bool {
        self.known.read().iter().any(|name| !name.starts_with(POOL_PREFIX))
    }

    fn knows(&self, name: &str) -> bool {
        self.known.read().contains(name)
    }

    async fn find(&self, client: &Client, name: &str) -> Result<()> {
        check_name(name)?;
        if self.may_look_up() {
            let definition = client.definition(name).await?;
            self.known.write().insert(definition.name);
            return Ok(());
        }
        // A listing that others have waited for may do; only a new one can show absence.
        for age in [PACE, Duration::ZERO] {
            let listed = self.list(client, age).await;
            if self.knows(name) {
                return Ok(());
            }
            listed?;
        }
        let name = name.to_owned();
        client.with_broker(|broker| async move { Err(broker.not_found(&name, None)) }).await
    }

    fn may_look_up(&self) -> bool {
        let mut lookups = self.lookups.lock();
        lookups.take_if(|(began, _)| began.elapsed() >= PACE);
        let (_, count) = lookups.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= LOOKUPS
    }
}
