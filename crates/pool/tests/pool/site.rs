//! A Redis with or without a ledger, and the lists that are kept in it.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use idlease_client::Client;
use idlease_pool::{Codes, List, Loaded, Origin, Pool, ReadThrough};
use idlease_rig::Redis;
use pollster::block_on;
use tempfile::TempDir;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Site {
    pub redis: Redis,
    pub ledger: Option<String>,
    folder: TempDir,
}

impl Site {
    fn new(arguments: &[&str]) -> Site {
        let redis = Redis::with(&[&["--save", ""], arguments].concat());
        Site { redis, ledger: None, folder: TempDir::new().unwrap() }
    }

    pub fn plain() -> Site {
        Site::new(&[])
    }

    pub fn append_only() -> Site {
        Site::new(&["--appendonly", "yes", "--appendfsync", "always"])
    }

    pub fn with_ledger() -> Site {
        let site = Site::plain();
        let ledger = format!("sqlite:{}", site.path("ledger.db").display());
        Client::builder(site.redis.url()).ledger(&ledger).init().connect_blocking().unwrap();
        Site { ledger: Some(ledger), ..site }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The pool `codes`, through a client of its own.
    pub fn pool(&self) -> Pool {
        pool(&connect(&self.redis.url(), self.ledger.as_deref()))
    }

    /// The pool `shelves`, through a client of its own.
    pub fn shelves(&self) -> ReadThrough {
        shelves(&self.redis.url())
    }

    pub fn load(&self, codes: &Codes, origin: Origin) -> idlease_client::Result<Loaded> {
        block_on(self.pool().load(codes, origin))
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.redis.query(&["KEYS", pattern]);
        keys.sort();
        keys
    }
}

pub fn connect(url: &str, ledger: Option<&str>) -> Client {
    let builder = Client::builder(url).deadline(PATIENCE);
    ledger.into_iter().fold(builder, |builder, url| builder.ledger(url)).connect_blocking().unwrap()
}

pub fn pool(client: &Client) -> Pool {
    block_on(Pool::new(client, "codes")).unwrap()
}

pub fn shelves(url: &str) -> ReadThrough {
    block_on(ReadThrough::new(&connect(url, None), "shelves")).unwrap()
}

/// Entries of 20 bytes, each of which tells its version and its index.
pub fn entries(version: usize, size: usize) -> impl Iterator<Item = String> {
    (0..size).map(move |index| format!("{version:04}{index:016}"))
}

pub fn codes(version: usize, size: usize) -> Codes {
    Codes::new(entries(version, size)).unwrap()
}

pub async fn answer(
    version: usize,
    size: usize,
) -> Result<impl Iterator<Item = String>, Infallible> {
    Ok(entries(version, size))
}

pub fn reload(shelves: &ReadThrough, version: usize, size: usize) -> List {
    block_on(shelves.reload("all", HOUR, || answer(version, size))).unwrap()
}

/// Asserts that `list` is all of one version, and returns that.
#[track_caller]
pub fn version_of(list: &List, size: usize) -> usize {
    assert_eq!(list.len(), size);
    let version = &list.get(0).unwrap()[..4];
    for (index, entry) in list.iter().enumerate() {
        assert!(entry.starts_with(version) && entry[4..].parse() == Ok(index), "{index}: {entry}");
    }
    version.parse().unwrap()
}

/// The version of the cached list, unless that is a miss.
#[track_caller]
pub fn cached(shelves: &ReadThrough, size: usize) -> Option<usize> {
    Some(version_of(&block_on(shelves.get("all")).unwrap()?, size))
}
