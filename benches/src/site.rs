//! A store with stock settings, which is removed with all that it holds when it is dropped.

use std::ops::Deref;

use anyhow::Result;
use clap::ValueEnum;
use idlease_bench::Throwaway;
use idlease_rig::{MariaDb, Postgres, Redis, SqlServer};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Store {
    Redis,
    /// Redis with a SQLite ledger
    Ledger,
    Sqlite,
    Postgres,
    Mariadb,
}

pub struct Site {
    /// Declared first, so that it is dropped while its server still runs.
    pub store: Throwaway,
    pub redis: Option<Redis>,
    sql: Option<Box<dyn Deref<Target = SqlServer> + Sync>>,
    pub folder: TempDir,
}

impl Site {
    pub fn start(kind: Store) -> Result<Site> {
        let folder = TempDir::with_prefix("idlease-bench-")?;
        let file = format!("sqlite:{}", folder.path().join("ids.db").display());
        let redis = matches!(kind, Store::Redis | Store::Ledger).then(Redis::start);
        let sql: Option<Box<dyn Deref<Target = SqlServer> + Sync>> = match kind {
            Store::Postgres => Some(Box::new(Postgres::start())),
            Store::Mariadb => Some(Box::new(MariaDb::start())),
            _ => None,
        };
        let server = redis.as_ref().map(Redis::url).or(sql.as_ref().map(|sql| sql.url()));
        let ledger = (kind == Store::Ledger).then(|| file.clone());
        Ok(Site { store: Throwaway::connect(server.unwrap_or(file), ledger)?, redis, sql, folder })
    }

    /// Runs `work` while the store's server, if it has one, answers nothing.
    pub fn frozen<T>(&self, work: impl FnOnce() -> T) -> T {
        self.redis.iter().for_each(Redis::freeze);
        self.sql.iter().for_each(|sql| sql.freeze());
        let result = work();
        self.redis.iter().for_each(Redis::thaw);
        self.sql.iter().for_each(|sql| sql.thaw());
        result
    }
}
