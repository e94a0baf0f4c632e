//! The servers and the faults that befall them.

use std::sync::Arc;

use idlease_broker::{
    Definition, Millis,
    store::{AppendOnlyFile, Contents, LedgerId, Lineage, MemoryStore, Revision, Server, Timeline},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    link::{self, LATEST, Removed, Route},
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
    /// A SQL store that is put back to older states, and whose timeline shows that.
    PromotedSql,
}

/// What a person does meanwhile. See `operator.rs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Idle,
    /// Does nothing either, but for so long that a slow process outlasts a whole recovery.
    Waits,
    SkipsAhead,
    /// Starts and deletes partitions.
    ManagesTenants,
    /// There is no floor hook.
    GivesFloors,
    Redefines,
    Moves,
    RestoresLedger,
    CopiesLedger,
}

pub struct Node {
    pub url: &'static str,
    pub store: MemoryStore,
    /// What its append-only file holds.
    pub disk: Mutex<Contents>,
    /// How far its clock is off.
    pub skew: Millis,
}

pub struct World {
    pub setup: Setup,
    pub removed: Option<Removed>,
    pub operator: Operator,
    definition: Mutex<Definition>,
    pub ledger: Arc<Node>,
    /// A copy of the ledger, or the store that the sequence moves to.
    pub other: Arc<Node>,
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
    ledger_copies: Vec<Contents>,
    /// The revision of the record in the last backup that was loaded into a running server.
    reloaded: Option<Revision>,
    moves: u32,
    /// Whether the network has a good spell, in which no request fails.
    is_calm: bool,
    is_healed: bool,
    has_had_fault: bool,
}

fn name() -> String {
    fastrand::u64(..).to_string()
}

fn node(url: &'static str, contents: Contents, skew: Millis) -> Arc<Node> {
    let node =
        Node { url, store: MemoryStore::default(), disk: Mutex::new(contents.clone()), skew };
    *node.store.contents() = contents;
    Arc::new(node)
}

pub fn revision_in(contents: &Contents) -> Option<Revision> {
    contents.records.get(NAME).map(|record| record.revision)
}

fn timeline() -> Timeline {
    Timeline { tables: name(), number: 1, is_synchronous: false, was_standby: false }
}

impl World {
    pub async fn new((setup, operator): (Setup, Operator), removed: Option<Removed>) -> Arc<World> {
        // A small range keeps reserves and margins small, so that faults cross them.
        let mut definition = Definition::new(NAME).max(10_000);
        definition.partitioned = fastrand::bool() || operator == Operator::ManagesTenants;
        definition.strict = fastrand::u8(..5) == 0;
        let can_backdate = setup != Setup::RestoredSql && operator != Operator::SkipsAhead;
        if fastrand::u8(..4) == 0 && setup != Setup::RestoredSql && operator != Operator::SkipsAhead
        {
            let prefix =
                if definition.partitioned && fastrand::bool() { "{partition}-" } else { "" };
            definition =
                definition.format(format!("{prefix}{{yyyyMMddHHmmss}}{{seq:5}}")).timezone("UTC");
        } else if fastrand::u8(..6) == 0 && can_backdate {
            definition = definition.format("{yyDDD}{seq:3:base36}").timezone("UTC").backdate("2d");
        } else if fastrand::u8(..4) == 0 {
            definition = definition.stride(3, 1).max(30_000);
        }
        let server =
            (!matches!(setup, Setup::Sql | Setup::RestoredSql | Setup::PromotedSql)).then(|| {
                Server {
                    lineage: Lineage {
                        replication: name(),
                        process: name(),
                        followed: 0,
                        reloads: Some(0),
                    },
                    inherited: false,
                    file: if setup == Setup::AppendOnly {
                        AppendOnlyFile::Trusted { writers: "*".into(), is_slow: true }
                    } else {
                        AppendOnlyFile::Off
                    },
                    replaceable: setup != Setup::AppendOnly,
                }
            });
        let own_timeline = (setup == Setup::PromotedSql).then(timeline);
        let first = Contents { server, timeline: own_timeline, ..Contents::default() };
        let primaries = vec![node("store", first, 0)];
        let timeline = (operator == Operator::RestoresLedger && fastrand::bool()).then(timeline);
        let place = vec!["production".to_owned()];
        let ledger = Contents { identity: LedgerId(1), timeline, place, ..Contents::default() };
        let world = Arc::new(World {
            setup,
            removed,
            operator,
            definition: Mutex::new(definition),
            ledger: node("ledger", ledger, 0),
            other: node("other", Contents::default(), 0),
            printed: Mutex::default(),
            began: Instant::now(),
            state: Mutex::new(State { primaries, ..State::default() }),
        });
        // Some sequences get their ledger only once they are in use.
        let is_late = fastrand::bool() && operator == Operator::Idle;
        let broker =
            link::broker(&world, if is_late { Route::NoLedger } else { Route::Production });
        while broker.create_new(&world.definition()).await.is_err_and(|error| error.is_retryable())
        {
        }
        world.remember();
        world
    }

    pub fn now(&self) -> Millis {
        1_800_000_000_000 + self.began.elapsed().as_millis() as Millis
    }

    /// The definition that processes ensure.
    pub fn definition(&self) -> Definition {
        let definition = self.definition.lock().clone();
        let prints_partition =
            definition.format.as_ref().is_some_and(|f| f.contains("{partition}"));
        if definition.partitioned || prints_partition {
            definition.fold_partitions(true)
        } else {
            definition
        }
    }

    pub fn set_definition(&self, definition: Definition) {
        *self.definition.lock() = definition;
    }

    pub fn count_move(&self) {
        self.state.lock().moves += 1;
    }

    /// After an odd number of moves, the sequence is in the other store.
    pub fn moves(&self) -> u32 {
        self.state.lock().moves
    }

    pub fn restore_ledger(&self) {
        let copy = fastrand::choice(&self.state.lock().ledger_copies).cloned();
        if let Some(copy) = copy {
            let timeline = copy.timeline.as_ref().map(|_| timeline());
            *self.ledger.store.contents() = Contents { timeline, ..copy };
        }
    }

    /// Returns whether the copy can be told from the original.
    pub fn copy_ledger(&self) -> bool {
        let (mut copy, is_elsewhere) = (self.ledger.store.contents().clone(), fastrand::bool());
        if is_elsewhere {
            copy.place = vec!["staging".to_owned()];
        }
        *self.other.store.contents() = copy;
        is_elsewhere
    }

    /// Two witnesses that both go back leave no trace, so no fault goes back beyond this moment.
    pub fn forget_copies(&self) {
        self.state.lock().ledger_copies.clear();
    }

    pub async fn outwait_late_requests(&self) {
        tokio::time::sleep(LATEST).await;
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

    pub fn is_calm(&self) -> bool {
        let state = self.state.lock();
        state.is_calm || state.is_healed
    }

    pub fn set_calm(&self, is_calm: bool) {
        self.state.lock().is_calm = is_calm;
    }

    pub fn has_had_failover(&self) -> bool {
        self.state.lock().primaries.len() > 1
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
        let mut state = self.state.lock();
        state.copies.push(contents);
        state.ledger_copies.push(self.ledger.store.contents().clone());
    }

    pub fn inject_fault(&self) {
        let primary = self.primary();
        let mut state = self.state.lock();
        state.has_had_fault = true;
        let copy = fastrand::choice(&state.copies).unwrap().clone();
        let mut contents = primary.store.contents();
        let Some(server) = contents.server.clone() else {
            if self.setup != Setup::Sql {
                *contents =
                    Contents { timeline: copy.timeline.as_ref().map(|_| timeline()), ..copy };
            }
            return;
        };
        let lineage = |process: &str, followed| {
            let reloads =
                if process == server.lineage.process { server.lineage.reloads } else { Some(0) };
            Lineage { replication: name(), process: process.to_owned(), followed, reloads }
        };
        let with = |lineage, inherited, contents| Contents {
            server: Some(Server { lineage, inherited, ..server.clone() }),
            ..contents
        };
        let Lineage { process: run, followed, .. } = &server.lineage;
        let fault = match self.operator {
            // A lone Redis that loses its keys loses what the name has printed, and where it went.
            Operator::Redefines | Operator::Moves if self.setup != Setup::Ledger => 0,
            // A ledger that goes back cannot be told from one that an old primary has not seen.
            Operator::RestoresLedger | Operator::CopiesLedger => {
                fastrand::choice([0, 3, 4, 5, 7, 8, 10]).unwrap()
            }
            _ => fastrand::u8(..11),
        };
        // After a restore that only Redis can show, Redis must have been whole since the backup.
        if self.ledger.store.contents().timeline.is_none() {
            state.ledger_copies.clear();
        }
        tracing::info!(now = self.now(), fault);
        match fault {
            0..4 if self.setup == Setup::AppendOnly => {
                // A restart erases the only trace of a reload, until a doubt has reached the file.
                let disk = primary.disk.lock().clone();
                if state.reloaded.is_none() || state.reloaded != revision_in(&disk) {
                    *contents = with(lineage(&name(), 0), false, disk);
                }
            }
            0 => *contents = with(lineage(&name(), 0), false, copy),
            // A lagging replica is promoted, and the old primary keeps serving.
            1 | 2 => state.primaries.push(node(
                "store",
                with(lineage(&name(), 1), true, copy),
                fastrand::i64(-3000..3000),
            )),
            // A failback, after which the backlog has expired.
            3 => *contents = with(lineage(run, followed + 1), false, copy),
            // A backup is taken, which loses nothing.
            4 => *contents = with(lineage(run, *followed), false, contents.clone()),
            5 | 6 => *contents = Contents { server: Some(server.clone()), ..Contents::default() },
            7 => contents
                .cells
                .values_mut()
                .for_each(|cell| cell.value = cell.value.filter(|_| fastrand::bool())),
            // A backup is loaded into the running server.
            10 => {
                let reloads = server.lineage.reloads.map(|count| count + 1);
                state.reloaded = revision_in(&copy);
                *contents =
                    with(Lineage { reloads, ..server.lineage.clone() }, server.inherited, copy);
            }
            // One hash is evicted. The record's holds the guards of a sequence without partitions.
            _ => {
                let is_partitioned = contents.cells.keys().any(|id| id.partition.is_some())
                    || !contents.registries.is_empty();
                let is_record = !is_partitioned || fastrand::bool();
                if is_record {
                    contents.records.clear();
                } else {
                    contents.registries.clear();
                }
                if is_record != is_partitioned {
                    contents.cells.values_mut().for_each(|cell| cell.guard = None);
                    contents.cells.retain(|_, _| fastrand::bool());
                }
            }
        }
    }
}
