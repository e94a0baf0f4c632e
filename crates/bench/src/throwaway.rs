//! Sequences that belong to one run, under a prefix that nobody else has.

use std::{iter, time::Duration};

use anyhow::Result;
use idlease_client::{Builder, Client, Definition, Numbers, Sequence};
use parking_lot::Mutex;
use pollster::block_on;
use redis::Commands;
use serde::{Deserialize, Serialize};

const SWEEP_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a run keeps its sequences. It holds passwords, so it is neither `Debug` nor shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// The store's URL.
    pub store: String,
    /// The ledger's URL.
    pub ledger: Option<String>,
    /// The prefix of all keys and rows.
    pub prefix: String,
}

impl Place {
    /// A new, random prefix in this store.
    pub fn new(store: String, ledger: Option<String>) -> Place {
        let suffix: String = iter::repeat_with(fastrand::lowercase).take(12).collect();
        Place { store, ledger, prefix: format!("idlease-bench-{suffix}") }
    }

    /// A builder with default settings.
    pub fn builder(&self) -> Builder {
        self.ledger.iter().fold(Client::builder(&self.store).prefix(&self.prefix), Builder::ledger)
    }

    /// The store for plain commands, unless it is Sentinel, Cluster or SQL.
    pub fn single_redis(&self) -> Option<redis::Client> {
        redis::Client::open(self.store.as_str()).ok()
    }
}

/// A client whose sequences are deleted when it is dropped.
pub struct Throwaway {
    /// Where they are.
    pub place: Place,
    /// The client, which has default settings.
    pub client: Client,
    created: Mutex<Vec<String>>,
}

impl Throwaway {
    /// Connects under a new prefix. A SQL store or a ledger is set up for that prefix, which makes
    /// its file and tables if they are missing.
    pub fn connect(store: String, ledger: Option<String>) -> Result<Throwaway> {
        let place = Place::new(store, ledger);
        let client = place.builder().init().connect_blocking()?;
        Ok(Throwaway { place, client, created: Mutex::default() })
    }

    /// Creates a sequence, after adding a number to its name, and returns that name.
    pub fn create(&self, mut definition: Definition) -> Result<String> {
        let mut created = self.created.lock();
        let name = format!("{}-{}", definition.name, created.len());
        definition.name.clone_from(&name);
        block_on(self.client.create_new(definition))?;
        created.push(name.clone());
        Ok(name)
    }

    /// Creates and opens a sequence of plain IDs.
    pub fn sequence(&self, definition: Definition) -> Result<Sequence> {
        Ok(block_on(self.client.sequence(&self.create(definition)?))?)
    }

    /// Creates and opens a sequence of numbers, dated in UTC.
    pub fn dated(&self, format: &str) -> Result<Numbers> {
        let name = self.create(Definition::new("dated").format(format).timezone("UTC"))?;
        Ok(block_on(self.client.numbers(&name))?)
    }

    fn clean_up(&self) -> Result<()> {
        let created = self.created.lock();
        let deleted = created.iter().try_for_each(|name| block_on(self.client.delete(name)));
        block_on(self.client.close());
        // Deleting leaves a tombstone for each name, and the INCR baseline has a key too.
        if let Some(redis) = self.place.single_redis() {
            let mut connection = redis.get_connection_with_timeout(SWEEP_TIMEOUT)?;
            connection.set_read_timeout(Some(SWEEP_TIMEOUT))?;
            let ours = redis::ScanOptions::default()
                .with_pattern(format!("{}:*", self.place.prefix))
                .with_count(1000);
            let keys: Vec<String> = connection.scan_options(ours)?.collect::<Result<_, _>>()?;
            keys.chunks(1000).try_for_each(|keys| connection.del::<_, ()>(keys))?;
        }
        Ok(deleted?)
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        if let Err(error) = self.clean_up() {
            eprintln!("warning: cannot clean up under the prefix {}: {error}", self.place.prefix);
        }
    }
}
