//! The broker: a store, perhaps a ledger behind it, and the application's floor hooks.
//!
//! Each file adds one job to [`Broker`]. All follow one pattern: read, let [`crate::decide`] say
//! what to write, write it on condition that nothing has changed, and read again.

mod annex;
mod catalog;
mod doctor;
pub mod import;
mod lease;
mod ledger;
mod prepare;
mod recover;
mod status;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

pub use catalog::LEAD;
pub use doctor::{Deployment, Diagnosis, Outcome};
pub use lease::{Lease, Want};
pub use status::Status;

use crate::{
    CachedRecord, FloorHook,
    decide::View,
    error::{Error, Result, invalid},
    keeper::{Keeper, Look},
    name,
    record::{Record, State},
    retry::Rounds,
    store::{Address, CounterId, Pulse, Store, Token},
};

/// The key prefix that is used unless another is chosen.
pub const DEFAULT_PREFIX: &str = "idlease";

/// Leases segments and manages sequences. It needs a Tokio runtime with I/O and time.
pub struct Broker {
    store: Keeper,
    ledger: Option<Keeper>,
    /// Known once the ledger has answered.
    ledger_identity: OnceLock<Token>,
    prefix: String,
    hooks: HashMap<String, FloorHook>,
}

impl Broker {
    /// A broker for these URLs. Nothing is connected yet.
    pub fn new(store: &str, ledger: Option<&str>, prefix: &str) -> Result<Broker> {
        let store = Address::open(store, prefix)?;
        let ledger = ledger.map(|url| Address::open(url, prefix)).transpose()?;
        if ledger.is_some() && store.as_redis().is_none() {
            invalid!("a ledger stands behind Redis; the SQL store {} needs none", store.url());
        }
        Ok(Broker { prefix: prefix.to_owned(), ..Broker::with_stores(store, ledger) })
    }

    /// A broker for stores that are already open.
    pub fn with_stores(store: Arc<dyn Store>, ledger: Option<Arc<dyn Store>>) -> Broker {
        Broker {
            ledger: ledger.map(|ledger| Keeper { store: ledger, front: Some(store.clone()) }),
            store: Keeper { store, front: None },
            ledger_identity: OnceLock::new(),
            prefix: DEFAULT_PREFIX.to_owned(),
            hooks: HashMap::new(),
        }
    }

    /// Sets the hook that finds floors for a sequence.
    pub fn set_floor_hook(&mut self, sequence: String, hook: FloorHook) {
        self.hooks.insert(sequence, hook);
    }

    /// The store.
    pub fn store(&self) -> &dyn Store {
        &*self.store.store
    }

    /// The ledger, if there is one.
    pub fn ledger(&self) -> Option<&dyn Store> {
        self.ledger.as_ref().map(|ledger| &*ledger.store)
    }

    /// The key prefix.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Checks that the ledger can be used. One that is merely down is not an error, since leasing
    /// goes on without it while ceilings last.
    pub async fn check_ledger(&self) -> Result<()> {
        match self.ledger_identity().await {
            Err(error) if error.is_retryable() => {
                tracing::warn!("{error}");
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Reads the store's clock, and a mark that changes when counters should be checked.
    pub async fn pulse(&self) -> Result<Pulse> {
        self.store().pulse().await
    }

    /// Reads a sequence, so that its counters can be leased from.
    pub async fn open(&self, name: &str) -> Result<Arc<CachedRecord>> {
        Ok(CachedRecord::of(&self.find(name).await?))
    }

    /// Lets go of files and connections.
    pub async fn close(&self) {
        self.store().close().await;
        if let Some(ledger) = self.ledger() {
            ledger.close().await;
        }
    }

    /// The store that has the last word.
    fn authority(&self) -> &Keeper {
        self.ledger.as_ref().unwrap_or(&self.store)
    }

    /// A view of the store whose record can be believed, or `None` if there is no such sequence.
    /// If its record is lost, `known` is put back, in doubt.
    async fn view(&self, id: &CounterId, known: Option<&Record>) -> Result<Option<View>> {
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            let snapshot = self.store().read(id).await?;
            let link = snapshot.record.as_ref().or(known).and_then(|record| record.ledger);
            let unmoved = snapshot.record.is_some() && link.is_none_or(|l| l.mirrors.is_none());
            let look = match &self.ledger {
                None if link.is_none() => self.store.mend(id, &snapshot, known).await?,
                Some(ledger) if unmoved => Box::pin(self.move_to(ledger, id, &snapshot)).await?,
                _ => self.mend_mirror(id, &snapshot, known).await?,
            };
            match look {
                Look::Sound(view) => return Ok(Some(*view)),
                Look::Absent => return Ok(None),
                Look::Again => {}
            }
        }
    }

    /// Like [`Broker::view`], but a deleted sequence is as good as none.
    async fn live(&self, id: &CounterId, known: Option<&Record>) -> Result<Option<View>> {
        Ok(self.view(id, known).await?.filter(|view| view.record.state == State::Live))
    }

    /// The sequence that a user has named, or an error that suggests what was meant.
    async fn find(&self, name: &str) -> Result<View> {
        name::check_name(name)?;
        if let Some(view) = self.live(&CounterId::of(name), None).await? {
            return Ok(view);
        }
        let mut nearest = name::nearest(name, self.names().await.unwrap_or_default());
        if let Some(other) = &nearest
            && !self.live(&CounterId::of(other), None).await.is_ok_and(|view| view.is_some())
        {
            nearest = None;
        }
        Err(self.not_found(name, nearest))
    }

    async fn names(&self) -> Result<Vec<String>> {
        let mut names = self.store().names().await?;
        if let Some(ledger) = self.ledger() {
            names.extend(ledger.names().await?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn not_found(&self, name: &str, nearest: Option<String>) -> Error {
        Error::NotFound { name: name.to_owned(), store: self.store().url().to_owned(), nearest }
    }

    fn rounds(&self) -> Rounds<'_> {
        Rounds::new(self.store().url())
    }
}
