//! The servers and the faults that befall them.

use std::sync::Arc;

use idlease_broker::{
    Definition, Millis,
    store::{AppendOnlyFile, LedgerId, Contents, Lineage, MemoryStore, Server},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    link::{self, Removed},
    printed::Printed,
};

pub const NAME: &str = "ids";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Ledger,
    AppendOnly,
    Volatile,
    Sql,
    /// A SQL store that is put back to older states, under one client that never stops.
    RestoredSql,
    /// A SQL store with partitions, whose operator sets floors while they are in use.
    Floors,
}

pub struct Node {
    pub store: MemoryStore,
    /// What its append-only file holds.
    pub disk: Mutex<Contents>,
    /// How far its clock is off.
    pub skew: Millis,
}

pub struct World {
    pub setup: Setup,
    pub removed: Option<Removed>,
    pub definition: Definition,
    pub ledger: Arc<Node>,
    pub printed: Mutex<Printed>,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every primary there has been; the last is the present one.
    primaries: Vec<Arc<Node>>,
    /// Older states, as replicas and backups hold them.
    copies: Vec<Contents>,
    is_healed: bool,
    has_had_fault: bool,
}

fn name() -> String {
    fastrand::u64(..).to_string()
}

fn node(contents: Contents, skew: Millis) -> Arc<Node> {
    let node = Node { store: MemoryStore::default(), disk: Mutex::new(contents.clone()), skew };
    *node.store.contents() = contents;
    Arc::new(node)
}

impl World {
    pub async fn new(setup: Setup, removed: Option<Removed>) -> Arc<World> {
        // A small range keeps reserves and margins small, so that faults cross them.
        let mut definition = Definition::new(NAME).max(10_000);
        definition.partitioned = fastrand::bool() || setup == Setup::Floors;
        definition.strict = fastrand::u8(..8) == 0;
        if fastrand::u8(..4) == 0 && !matches!(setup, Setup::RestoredSql | Setup::Floors) {
            let prefix =
                if definition.partitioned && fastrand::bool() { "{partition}-" } else { "" };
            definition =
                definition.format(format!("{prefix}{{yyyyMMddHHmmss}}{{seq:5}}")).timezone("UTC");
        } else if fastrand::u8(..4) == 0 {
            definition = definition.stride(3, 1).max(30_000);
        }
        let server =
            (!matches!(setup, Setup::Sql | Setup::RestoredSql | Setup::Floors)).then(|| Server {
                lineage: Lineage { replication: name(), process: name(), followed: 0, reloads: Some(0) },
                inherited: false,
                file: if setup == Setup::AppendOnly { AppendOnlyFile::Trusted { writers: "*".into(), is_slow: true } } else { AppendOnlyFile::Off },
                replaceable: setup != Setup::AppendOnly,
            });
        let primaries = vec![node(Contents { server, ..Contents::default() }, 0)];
        let world = Arc::new(World {
            setup,
            removed,
            definition,
            ledger: node(Contents { identity: LedgerId(1), ..Contents::default() }, 0),
            printed: Mutex::default(),
            began: Instant::now(),
            state: Mutex::new(State { primaries, ..State::default() }),
        });
        // Some sequences get their ledger only once they are in use.
        let broker = link::broker(&world, fastrand::bool());
        while broker.create_new(&world.definition).await.is_err_and(|error| error.is_retryable()) {}
        world.remember();
        world
    }

    pub fn now(&self) -> Millis {
        1_800_000_000_000 + self.began.elapsed().as_millis() as Millis
    }

    pub fn primary(&self) -> Arc<Node> {
        self.state.lock().primaries.last().unwrap().clone()
    }

    pub fn any_primary(&self) -> Arc<Node> {
        fastrand::choice(&self.state.lock().primaries).unwrap().clone()
    }

    pub fn is_healed(&self) -> bool {
        self.state.lock().is_healed
    }

    pub fn has_had_fault(&self) -> bool {
        self.state.lock().has_had_fault
    }

    pub fn heal(&self) {
        self.state.lock().is_healed = true;
    }

    /// Takes a copy, and lets the append-only file catch up.
    pub fn remember(&self) {
        let primary = self.primary();
        let contents = primary.store.contents().clone();
        primary.disk.lock().clone_from(&contents);
        self.state.lock().copies.push(contents);
    }

    pub fn inject_fault(&self) {
        let primary = self.primary();
        let mut state = self.state.lock();
        state.has_had_fault = true;
        let copy = fastrand::choice(&state.copies).unwrap().clone();
        let mut contents = primary.store.contents();
        let Some(server) = contents.server.clone() else {
            if self.setup == Setup::RestoredSql {
                *contents = copy;
            }
            return;
        };
        let lineage =
            |run: &str, followed| Lineage { replication: name(), process: run.to_owned(), followed, reloads: Some(0) };
        let with = |lineage, inherited, contents| Contents {
            server: Some(Server { lineage, inherited, ..server.clone() }),
            ..contents
        };
        let Lineage { process: run, followed, .. } = &server.lineage;
        let fault = fastrand::u8(..10);
        tracing::info!(now = self.now(), fault);
        match fault {
            0..4 if self.setup == Setup::AppendOnly => {
                *contents = with(lineage(&name(), 0), false, primary.disk.lock().clone());
            }
            0 => *contents = with(lineage(&name(), 0), false, copy),
            // A lagging replica is promoted, and the old primary keeps serving.
            1 | 2 => state
                .primaries
                .push(node(with(lineage(&name(), 1), true, copy), fastrand::i64(-3000..3000))),
            // A failback, after which the backlog has expired.
            3 => *contents = with(lineage(run, followed + 1), false, copy),
            // A backup is taken, which loses nothing.
            4 => *contents = with(lineage(run, *followed), false, contents.clone()),
            5 | 6 => *contents = Contents { server: Some(server.clone()), ..Contents::default() },
            7 => contents
                .cells
                .values_mut()
                .for_each(|cell| cell.value = cell.value.filter(|_| fastrand::bool())),
            // One hash is evicted. The record's holds the guards of a sequence without partitions.
            _ => {
                let is_record = !self.definition.partitioned || fastrand::bool();
                if is_record {
                    contents.records.clear();
                } else {
                    contents.registries.clear();
                }
                if is_record != self.definition.partitioned {
                    contents.cells.values_mut().for_each(|cell| cell.guard = None);
                    contents.cells.retain(|_, _| fastrand::bool());
                }
            }
        }
    }
}
