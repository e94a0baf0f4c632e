//! Which store the command uses.

use clap::Args;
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
    #[arg(long, global = true, env = "IDLEASE_PREFIX", default_value = "idlease")]
    prefix: String,
}

impl StoreArgs {
    pub fn builder(&self) -> Result<Builder, Failure> {
        let store = self.store.clone().map_or_else(embedded_store, Ok)?;
        let builder = Client::builder(store).prefix(&self.prefix);
        Ok(self.ledger.iter().fold(builder, Builder::ledger))
    }

    /// Runs `work` with a client for one short run, which leases just what it prints.
    pub async fn with(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let client = self.builder()?.prefetch(Prefetch::NONE).connect().await?;
        let outcome = work(&client).await;
        client.close().await;
        outcome
    }
}

/// Never in the working directory: running from elsewhere must not restart a sequence.
fn embedded_store() -> Result<String, Failure> {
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
