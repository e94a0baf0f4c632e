//! Setting a client up.

use std::{fmt, sync::Arc, time::Duration};

use idlease_broker::{
    Broker, DEFAULT_PREFIX, Floor, FloorHook, FloorRequest, Result, store::redact,
};
use tokio::runtime::Handle;

use crate::{
    client::Client,
    prefetch::Prefetch,
    refill::{engine::Engine, thread::Thread},
};

/// Long enough to outlast a failover, or a recovery through a floor hook.
const DEADLINE: Duration = Duration::from_secs(10);

/// A deadline beyond this is taken for this.
const LONGEST_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// Sets a [`Client`] up.
///
/// ```no_run
/// # async fn highest_order() -> Result<Option<i64>, std::io::Error> { Ok(None) }
/// # async fn example() -> idlease_client::Result<()> {
/// let client = idlease_client::Client::builder("redis://127.0.0.1:6379")
///     .floor("orders", |_| highest_order())
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Builder {
    store: String,
    ledger: Option<String>,
    prefix: String,
    may_set_up: bool,
    deadline: Duration,
    prefetch: Prefetch,
    hooks: Vec<(String, FloorHook)>,
}

impl Client {
    /// Connects to a store with default settings. See [`Builder::connect`].
    pub async fn connect(url: impl Into<String>) -> Result<Client> {
        Client::builder(url).connect().await
    }

    /// Begins to set up a client for the store at `url`.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(url.into())
    }
}

impl Builder {
    pub(crate) fn new(store: String) -> Builder {
        Builder {
            store,
            ledger: None,
            prefix: DEFAULT_PREFIX.to_owned(),
            may_set_up: false,
            deadline: DEADLINE,
            prefetch: Prefetch::default(),
            hooks: Vec::new(),
        }
    }

    /// Puts a SQL database behind Redis, from which it heals by itself after any fault.
    pub fn ledger(self, url: impl Into<String>) -> Builder {
        Builder { ledger: Some(url.into()), ..self }
    }

    /// Sets the prefix of all keys and rows; `idlease` by default.
    pub fn prefix(self, prefix: impl Into<String>) -> Builder {
        Builder { prefix: prefix.into(), ..self }
    }

    /// Your word that the SQL store or the ledger is new, if it is not there. Connecting then sets
    /// it up, and gives a ledger every sequence that Redis has.
    ///
    /// It is for migrations and tests. In a service's start-up, it would take a wrong path or a
    /// lost volume for a new store, and IDs would begin again at 1.
    pub fn init(self) -> Builder {
        Builder { may_set_up: true, ..self }
    }

    /// Sets how long a caller waits while the buffer is dry, and how long connecting, `ensure` and
    /// opening a sequence are tried again; 10 seconds by default.
    pub fn deadline(self, deadline: Duration) -> Builder {
        Builder { deadline: deadline.min(LONGEST_DEADLINE), ..self }
    }

    /// Pins or bounds the step, or gives segments a maximum age.
    pub fn prefetch(self, prefetch: Prefetch) -> Builder {
        Builder { prefetch, ..self }
    }

    /// Sets the hook that finds the highest ID or number of a sequence that is in use, such as
    /// `SELECT max(id)`. It is asked when `ensure` creates the sequence, and whenever leasing needs
    /// a floor. It runs on a thread of the client's, may block, and is asked again if it fails or
    /// takes over 30 seconds.
    pub fn floor<Answer, Highest, Failure>(
        mut self,
        sequence: impl Into<String>,
        hook: impl Fn(FloorRequest) -> Answer + Send + Sync + 'static,
    ) -> Builder
    where
        Answer: Future<Output = Result<Highest, Failure>>,
        Highest: Into<Floor>,
        Failure: fmt::Display,
    {
        let hook = Arc::new(hook);
        let guarded: FloorHook = Arc::new(move |request| {
            let hook = hook.clone();
            let ask = move || {
                let answer = Handle::current()
                    .block_on(async { tokio::time::timeout(HOOK_TIMEOUT, hook(request)).await });
                let answer = answer.map_err(|_| format!("no answer in {HOOK_TIMEOUT:?}"))?;
                answer.map(Into::into).map_err(|failure| failure.to_string())
            };
            Box::pin(async {
                tokio::task::spawn_blocking(ask).await.map_err(|panic| panic.to_string())?
            })
        });
        self.hooks.push((sequence.into(), guarded));
        self
    }

    /// Starts the client's thread, and reaches the store, waiting for it until the deadline.
    ///
    /// # Errors
    /// `Invalid` for a bad URL, `Unavailable` if the store does not answer, and `Setup` if it
    /// refuses the login or a command that is needed, cannot show its lineage, or is a SQL store or
    /// a ledger that was not set up.
    pub async fn connect(self) -> Result<Client> {
        let broker = self.broker()?;
        self.connect_to(broker).await
    }

    /// A broker for these URLs, for work on a store that no client could connect to yet. Like
    /// [`Client::with_broker`], it is for crates that build on the client, and may change.
    pub fn broker(&self) -> Result<Broker> {
        Broker::new(&self.store, self.ledger.as_deref(), &self.prefix).map(|mut broker| {
            broker.set_advisor(crate::advice::advise);
            broker
        })
    }

    /// [`Builder::connect`] for plain threads. It needs no runtime.
    pub fn connect_blocking(self) -> Result<Client> {
        pollster::block_on(self.connect())
    }

    /// Connects through a broker of the caller's, in place of the URLs. Like
    /// [`Client::with_broker`], it is for crates that build on the client, and may change.
    pub async fn connect_to(self, mut broker: Broker) -> Result<Client> {
        self.hooks.into_iter().for_each(|(sequence, hook)| broker.set_floor_hook(sequence, hook));
        let engine = Arc::new(Engine::new(broker, self.deadline));
        let driver = Arc::new(Thread::spawn(engine.clone())?);
        let client = Client::new(engine, driver, self.prefetch);
        if self.may_set_up {
            client
                .with_broker_patiently(|broker| async move { broker.set_up_if_missing().await })
                .await?;
        }
        client.start().await
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("store", &redact(&self.store)).finish_non_exhaustive()
    }
}
