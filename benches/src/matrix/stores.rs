//! The stores of the matrix. Each is started for one column, and removed with all that it holds.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use idlease_bench::{Place, interrupt};
use idlease_rig::{MariaDb, Postgres, Redis, SqlServer};
use pollster::block_on;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Redis,
    /// Redis with a SQLite ledger
    Ledger,
    Sqlite,
    Postgres,
    Mariadb,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Kind::Redis => "Redis",
            Kind::Ledger => "Redis + ledger",
            Kind::Sqlite => "SQLite",
            Kind::Postgres => "PostgreSQL",
            Kind::Mariadb => "MariaDB",
        }
    }
}

enum Server {
    Redis(Redis),
    Postgres(Postgres),
    MariaDb(MariaDb),
    None,
}

pub struct Store {
    pub place: Place,
    server: Server,
    _folder: TempDir,
}

impl Store {
    pub fn start(kind: Kind) -> Result<Store> {
        let folder = TempDir::with_prefix("idlease-bench-")?;
        let file = format!("sqlite:{}", folder.path().join("ids.db").display());
        let server = match kind {
            Kind::Redis | Kind::Ledger => Server::Redis(Redis::start()),
            Kind::Sqlite => Server::None,
            Kind::Postgres => Server::Postgres(Postgres::start()),
            Kind::Mariadb => Server::MariaDb(MariaDb::start()),
        };
        let url = match &server {
            Server::Redis(redis) => redis.url(),
            Server::Postgres(postgres) => postgres.url(),
            Server::MariaDb(mariadb) => mariadb.url(),
            Server::None => file.clone(),
        };
        let place = Place::new(url, (kind == Kind::Ledger).then_some(file));
        Ok(Store { place, server, _folder: folder })
    }

    /// Freezes the server, or locks the SQLite file, runs `first`, and ends that after `length`.
    pub fn outage(&self, length: Duration, first: impl FnOnce()) -> Result<()> {
        let during = || {
            first();
            interrupt::sleep(length)
        };
        let sql: &SqlServer = match &self.server {
            Server::Postgres(postgres) => postgres,
            Server::MariaDb(mariadb) => mariadb,
            Server::Redis(redis) => {
                redis.freeze();
                return during().map(|()| redis.thaw());
            }
            Server::None => {
                let mut holder = block_on(SqliteConnection::connect(&self.place.store))?;
                let lock = block_on(holder.begin_with("BEGIN EXCLUSIVE"))?;
                during()?;
                return Ok(block_on(lock.rollback())?);
            }
        };
        sql.freeze();
        during().map(|()| sql.thaw())
    }
}
