//! What the tests across crates share.

use idlease_broker::store::{AppendOnlyFile, Lineage, Server};
use idlease_client::{Builder, Client, Definition, Sequence};
pub use pollster::block_on;
use tempfile::TempDir;

/// A SQLite file that is removed when this is dropped.
pub struct SqliteFile(TempDir);

impl SqliteFile {
    /// A file that does not exist yet.
    #[allow(clippy::new_without_default)]
    pub fn new() -> SqliteFile {
        SqliteFile(TempDir::new().unwrap())
    }

    /// Its path.
    pub fn path(&self) -> std::path::PathBuf {
        self.0.path().join("ids.db")
    }

    /// Its store URL.
    pub fn url(&self) -> String {
        format!("sqlite:{}", self.path().display())
    }
}

/// A stock Redis in the life that `name` stands for, as the in-memory store models it.
pub fn stock_server(name: &str) -> Server {
    let lineage =
        Lineage { replication: name.into(), process: name.into(), followed: 0, reloads: Some(0) };
    Server { lineage, inherited: false, file: AppendOnlyFile::Off, replaceable: false }
}

/// Connects, sets the store up, creates the sequence, and opens it.
pub fn create_and_open(builder: Builder, definition: Definition) -> (Client, Sequence) {
    let (client, name) = (builder.init().connect_blocking().unwrap(), definition.name.clone());
    block_on(client.create_new(definition)).unwrap();
    let sequence = block_on(client.sequence(&name)).unwrap();
    (client, sequence)
}

/// Takes `count` IDs, one call each.
pub fn ids(sequence: &Sequence, count: usize) -> Vec<i64> {
    (0..count).map(|_| sequence.next_blocking().unwrap()).collect()
}

/// Asserts that nothing stands twice, and returns how many there are.
#[track_caller]
pub fn assert_distinct<T: Ord + std::fmt::Debug>(all: impl IntoIterator<Item = T>) -> usize {
    let mut all: Vec<T> = all.into_iter().collect();
    all.sort();
    let twice = all.windows(2).find(|pair| pair[0] == pair[1]);
    assert!(twice.is_none(), "handed out twice: {twice:?}");
    all.len()
}

/// The manual's Rust code, compiled and run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/numbers.md")]
#[doc = include_str!("../../../docs/pools.md")]
#[doc = include_str!("../../../docs/safety.md")]
#[doc = include_str!("../../../docs/tenants.md")]
mod manual {}
