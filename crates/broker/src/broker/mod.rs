//! The broker: a store, perhaps a ledger behind it, and the application's floor hooks.
//!
//! Each file adds one job to [`Broker`]. Whatever writes goes through the one loop in `settle`
//! first; what only reads is in `read`, `status` and `doctor`.

mod alter;
mod catalog;
mod create;
mod doctor;
mod errors;
mod headers;
mod health;
#[cfg(feature = "import")]
pub mod import;
mod lease;
mod losses;
mod manifest;
mod named_date;
mod next_number;
mod partitions;
mod read;
mod recover;
mod replace;
mod restore;
mod settle;
mod setup;
mod shared_call;
mod status;
mod sweep;
#[cfg(feature = "sql")]
mod transactions;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

pub use alter::LEAD;
pub use doctor::{Deployment, Diagnosis, Outcome};
pub use lease::{Lease, Want};
use parking_lot::Mutex;
pub use partitions::{MAX_PAGE, Partition, PartitionPage};
pub use restore::StoreReport;
pub use status::{Pending, Status};
use tokio::time::Instant;
#[cfg(feature = "sql")]
pub use transactions::Preparation;

use self::shared_call::SharedCall;
use crate::{
    Advisor, FloorHook, Millis, advice,
    decide::step::Place,
    error::{Result, invalid},
    header::SqlHeader,
    retry::Rounds,
    store::{Address, CounterId, Pulse, Store},
    token::LedgerId,
};

/// The key prefix that is used unless another is chosen.
pub const DEFAULT_PREFIX: &str = "idlease";

/// How many sequences a call works on at once.
const AT_ONCE: usize = 64;

/// The same for the counters of one sequence. Their reads and writes go to a SQL store in batches.
const COUNTERS_AT_ONCE: usize = 512;

/// Leases segments and manages sequences. It needs a Tokio runtime with I/O and time.
pub struct Broker {
    store: Arc<dyn Store>,
    ledger: Option<Arc<dyn Store>>,
    prefix: String,
    hooks: HashMap<String, Hook>,
    advisor: Advisor,
    /// This machine's clock. A broker on a model has none.
    own_time: fn() -> Millis,
    /// Set once the ledger has answered, and was found set up and in its place.
    ledger_id: OnceLock<LedgerId>,
    /// Set once the store was found set up, or was made. Looking takes five queries that are not
    /// batched, which is too much for each of many sequences that are created at once.
    was_set_up: tokio::sync::OnceCell<()>,
    /// Whether the SQL header is missing or names another place. The next write mends it.
    header_is_stale: AtomicBool,
    header_reading: SharedCall<SqlHeader>,
    announcement: SharedCall<()>,
    /// Until then, leases that do not need the ledger do not try it.
    ledger_away_until: Mutex<Option<Instant>>,
    /// Until then, a recovery waits for the reports of running clients.
    awaits_reports_until: Mutex<Option<Instant>>,
    /// On SQL, the counter that was last leased from, and that lease's end.
    latest_lease: Mutex<Option<(CounterId, i64)>>,
    /// Held while all sequences are looked at, because one has shown that the store went back.
    reviewing: tokio::sync::Mutex<()>,
    /// Held while a loss of Redis's data is counted, so that many sequences count it once.
    counting_loss: tokio::sync::Mutex<()>,
    /// When the ledger was last found to know of each such loss.
    losses_compared: tokio::sync::Mutex<Option<Instant>>,
    /// Whether it has begun to give its ledger every sequence of Redis.
    takes_all_names: AtomicBool,
    censuses: status::Censuses,
    /// The sequence that last showed that IDs can be leased.
    working: Mutex<Option<String>>,
    /// On MySQL, the counters whose row an application's transaction can count on.
    #[cfg(feature = "sql")]
    rows_for_transactions: Mutex<std::collections::HashSet<CounterId>>,
}

struct Hook {
    ask: FloorHook,
    /// Each call that waits for its answer holds a clone.
    waiters: Arc<()>,
}

impl Broker {
    /// A broker for these URLs. Nothing is connected yet.
    pub fn new(store: &str, ledger: Option<&str>, prefix: &str) -> Result<Broker> {
        let store = Address::open(store, prefix)?;
        let ledger = ledger.map(|url| Address::open(url, prefix)).transpose();
        let ledger = ledger.map_err(|error| match error {
            crate::Error::Invalid(reason) => crate::Error::Invalid(format!("the ledger: {reason}")),
            other => other,
        })?;
        if ledger.is_some() && store.as_redis().is_none() {
            invalid!("a ledger stands behind Redis; the SQL store {} needs none", store.url());
        }
        if let Some(ledger) = ledger.as_ref().filter(|ledger| ledger.as_redis().is_some()) {
            return Err(crate::Error::setup(ledger.url(), "a ledger must be a SQL database"));
        }
        let own_time = || jiff::Timestamp::now().as_millisecond();
        Ok(Broker { prefix: prefix.to_owned(), own_time, ..Broker::with_stores(store, ledger) })
    }

    /// A broker for stores that are already open.
    pub fn with_stores(store: Arc<dyn Store>, ledger: Option<Arc<dyn Store>>) -> Broker {
        Broker {
            store,
            ledger,
            prefix: DEFAULT_PREFIX.to_owned(),
            hooks: HashMap::new(),
            advisor: advice::unworded,
            own_time: || 0,
            ledger_id: OnceLock::new(),
            was_set_up: tokio::sync::OnceCell::new(),
            header_is_stale: AtomicBool::new(false),
            header_reading: SharedCall::new(),
            announcement: SharedCall::new(),
            ledger_away_until: Mutex::default(),
            awaits_reports_until: Mutex::default(),
            latest_lease: Mutex::default(),
            reviewing: tokio::sync::Mutex::default(),
            counting_loss: tokio::sync::Mutex::default(),
            losses_compared: tokio::sync::Mutex::default(),
            takes_all_names: AtomicBool::default(),
            censuses: Mutex::default(),
            working: Mutex::default(),
            #[cfg(feature = "sql")]
            rows_for_transactions: Mutex::default(),
        }
    }

    /// Sets the hook that finds floors for a sequence.
    pub fn set_floor_hook(&mut self, sequence: String, hook: FloorHook) {
        self.hooks.insert(sequence, Hook { ask: hook, waiters: Arc::default() });
    }

    /// Sets how errors word the way out.
    pub fn set_advisor(&mut self, advisor: Advisor) {
        self.advisor = advisor;
    }

    /// The store.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The ledger, if there is one.
    pub fn ledger(&self) -> Option<&dyn Store> {
        self.ledger.as_deref()
    }

    /// The key prefix.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Reads the store's clock, and a mark that changes when counters should be checked.
    pub async fn pulse(&self) -> Result<Pulse> {
        let mut pulse = self.store.pulse().await?;
        // A SQL store that is put back in place may keep its mark. If it has lost any of this
        // client's leases, it has lost the latest.
        let latest = self.latest_lease.lock().clone();
        if let Some((id, end)) = latest
            && self.store.read(&id).await?.cell.value < Some(end)
        {
            pulse.mark += " behind";
        }
        Ok(pulse)
    }

    /// The mark of the ledger's pulse. A ledger that has not answered so far is not waited for.
    pub async fn ledger_mark_if_seen(&self) -> Option<String> {
        let ledger = self.ledger().filter(|_| self.ledger_id.get().is_some())?;
        Some(ledger.pulse().await.ok()?.mark)
    }

    /// Lets go of files and connections.
    pub async fn close(&self) {
        self.store.close().await;
        if let Some(ledger) = self.ledger() {
            ledger.close().await;
        }
    }

    /// The store that has the last word: the ledger, if there is one.
    fn last_word(&self) -> &dyn Store {
        self.ledger().unwrap_or(self.store())
    }

    fn at(&self, place: Place) -> &dyn Store {
        match place {
            Place::Store => self.store(),
            Place::Ledger => self.last_word(),
        }
    }

    /// Makes running clients check their counters.
    async fn announce(&self) -> Result<()> {
        let announce = async {
            if let Some(ledger) = self.ledger() {
                ledger.announce().await?;
            }
            self.store.announce().await
        };
        self.announcement.run(announce).await
    }

    fn rounds(&self) -> Rounds<'_> {
        Rounds::new(self.store.url())
    }
}
