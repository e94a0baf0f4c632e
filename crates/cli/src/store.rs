//! Which store the command uses.

use std::time::Duration;

use clap::{Args, value_parser};
use idlease_broker::{Broker, DEFAULT_PREFIX, retry_until};
use idlease_client::{Builder, Client, Error, Prefetch};

use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Store")]
pub struct StoreArgs {
    /// redis://, rediss://, valkey://, unix://, redis+sentinel://, redis+cluster://, sqlite:PATH,
    /// postgres:// or mysql:// [default: a SQLite file in your data folder]
    #[arg(long, global = true, value_name = "URL", env = "IDLEASE_STORE", hide_env_values = true)]
    store: Option<String>,

    /// A SQL database from which Redis heals by itself after any fault
    #[arg(long, global = true, value_name = "URL", env = "IDLEASE_LEDGER", hide_env_values = true)]
    ledger: Option<String>,

    /// The prefix of all keys and rows
    #[arg(long, global = true, env = "IDLEASE_PREFIX", default_value = DEFAULT_PREFIX)]
    prefix: String,

    /// How long to wait for a store or a ledger that is away
    #[arg(
        long,
        global = true,
        value_name = "SECONDS",
        env = "IDLEASE_DEADLINE",
        default_value_t = 10
    )]
    #[arg(value_parser = value_parser!(u64).range(1..=86_400))]
    deadline: u64,
}

impl StoreArgs {
    fn deadline(&self) -> Duration {
        Duration::from_secs(self.deadline)
    }

    pub fn builder(&self) -> Result<Builder, Error> {
        let store = self.store.clone().map_or_else(embedded_store, Ok)?;
        let builder = Client::builder(store).prefix(&self.prefix).deadline(self.deadline());
        Ok(self.ledger.iter().fold(builder, Builder::ledger))
    }

    /// Connects. Only the embedded store is set up without being asked for, and never silently.
    pub async fn connect(&self, prefetch: Prefetch) -> Result<Client, Error> {
        let connect = async |builder: Builder| builder.prefetch(prefetch).connect().await;
        match connect(self.builder()?).await {
            Err(Error::Setup { .. }) if self.store.is_none() && self.prefix == DEFAULT_PREFIX => {
                let client = connect(self.builder()?.init()).await?;
                announce_embedded(client.store_url());
                Ok(client)
            }
            connected => connected,
        }
    }

    /// Runs work that may have to set the store up, so that no client could connect first.
    pub fn with_broker<T>(
        &self,
        work: impl AsyncFnOnce(&Broker) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let broker = self.builder()?.broker()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Failure::System("start a runtime".to_owned(), error))?;
        Ok(runtime.block_on(async {
            // Any lasting failure is left to the work, which may have more to say of it.
            if let Err(error) = retry_until(self.deadline(), || broker.reach()).await
                && error.is_retryable()
            {
                return Err(error);
            }
            let is_missing = self.store.is_none() && !broker.is_set_up().await?;
            let outcome = work(&broker).await;
            if is_missing && broker.is_set_up().await? {
                announce_embedded(broker.store().url());
            }
            broker.close().await;
            outcome
        })?)
    }

    /// Runs `work` with a client for one short run, which leases just what it prints.
    pub async fn with(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let client = self.connect(Prefetch::NONE).await?;
        let outcome = work(&client).await;
        client.close().await;
        outcome
    }
}

fn announce_embedded(url: &str) {
    eprintln!(
        "idlease: made a new store, {url}, which knows no earlier IDs; --store names another"
    );
}

/// Never in the working directory: running from elsewhere must not restart a sequence.
fn embedded_store() -> Result<String, Error> {
    let unusable = |cause: String| Error::Setup {
        store: "the embedded store".to_owned(),
        cause: format!("{cause}; set XDG_DATA_HOME, or pass --store"),
    };
    let data = dirs::data_local_dir().filter(|folder| folder.is_absolute());
    let folder =
        data.ok_or_else(|| unusable("there is no data folder".to_owned()))?.join("idlease");
    let path = folder.to_str().ok_or_else(|| unusable("its path is not UTF-8".to_owned()))?;
    std::fs::create_dir_all(path)
        .map_err(|error| unusable(format!("cannot make {path}: {error}")))?;
    Ok(format!("sqlite:{}", folder.join("idlease.db").display()))
}
