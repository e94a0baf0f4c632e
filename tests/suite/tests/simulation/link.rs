//! The network between one client and a store, and the means to take a guard away.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::FutureExt;
use idlease_broker::{
    Broker, Error, Floor, Result,
    store::{
        Change, CounterId, LeaseReply, LeaseRequest, LedgerId, Pulse, Revision, Scan, Snapshot,
        Store, Write,
    },
};
use idlease_client::Safeguard;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::world::{NAME, Node, Operator, Setup, World, revision_in};

const TIMEOUT: Duration = Duration::from_secs(1);

/// How late a request can arrive.
pub const LATEST: Duration = Duration::from_secs(6);

/// Which stores a broker is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Production,
    /// Production's store, without its ledger.
    NoLedger,
    /// Production's Redis, with a copy of its ledger.
    Staging,
    OtherStore,
}

/// A guard that is taken away. The store only pretends to keep it, unless it is the feeder's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removed {
    Lineage,
    MissingCounter,
    Ceiling,
    GuardRevision,
    RecordRevision,
    OwnLastSegment,
    DiskWait,
    /// The mark that tells clients to report.
    Reports,
    Registry,
    Claim,
    Feeder(Safeguard),
}

struct Link {
    world: Arc<World>,
    node: Mutex<Arc<Node>>,
    is_ledger: bool,
    /// Recovery by floor needs running clients to get through within its wait, so without a ledger
    /// one failure is followed by a calm.
    calm_until: Mutex<Instant>,
}

/// A broker with the floor hook that its setup needs.
pub fn broker(world: &Arc<World>, route: Route) -> Broker {
    let link = |node, is_ledger| {
        Arc::new(Link {
            world: world.clone(),
            node: Mutex::new(node),
            is_ledger,
            calm_until: Mutex::new(Instant::now()),
        })
    };
    let store =
        link(if route == Route::OtherStore { world.other.clone() } else { world.primary() }, false);
    let ledger = match route {
        Route::Production if world.setup == Setup::Ledger => Some(world.ledger.clone()),
        Route::Staging => Some(world.other.clone()),
        _ => None,
    };
    let mut broker = Broker::with_stores(store, ledger.map(|node| link(node, true) as _));
    if world.operator == Operator::GivesFloors {
        return broker;
    }
    let world = world.clone();
    broker.set_floor_hook(
        NAME.to_owned(),
        Arc::new(move |request| {
            let partition = request.partition.as_deref().map(str::to_lowercase);
            let period = request.period.unwrap_or_default();
            let highest = world.printed.lock().highest(partition.as_deref(), period);
            Box::pin(async move {
                sleep(Duration::from_millis(fastrand::u64(..1500))).await;
                Ok(highest.map(Floor::serial).into())
            })
        }),
    );
    broker
}

impl Link {
    /// Follows a failover. With a ledger, a client may also stay on, or go back to, an old primary.
    fn find_primary(&self) {
        let is_astray =
            self.world.setup == Setup::Ledger && !self.world.is_healed() && fastrand::bool();
        *self.node.lock() = if is_astray { self.world.any_primary() } else { self.world.primary() };
    }

    fn lacks(&self, guard: Removed) -> bool {
        self.world.removed == Some(guard) && !self.is_ledger
    }

    /// Delivers a request once, twice, late or never, and loses some replies.
    async fn call<T>(
        &self,
        request: impl Fn(&Node) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (world, node) = (self.world.clone(), self.node.lock().clone());
        let lacks_lineage = self.lacks(Removed::Lineage);
        let deliver = move || {
            let mut contents = node.store.contents();
            contents.now = world.now() + node.skew;
            if let Some(server) = contents.server.as_mut().filter(|_| lacks_lineage) {
                server.lineage.replication = "always the same".to_owned();
            }
            drop(contents);
            request(&node)
        };
        let later = |deliver: Box<dyn Fn() + Send>| {
            tokio::spawn(
                sleep(Duration::from_millis(fastrand::u64(..LATEST.as_millis() as u64)))
                    .map(move |()| deliver()),
            );
        };
        // A floor reaches a client on another primary only through the ledger.
        let carries_floors = self.is_ledger
            && self.world.operator == Operator::SkipsAhead
            && self.world.has_had_failover();
        let is_calm =
            carries_floors || self.world.is_calm() || Instant::now() < *self.calm_until.lock();
        let (delay, luck) = (Duration::from_millis(fastrand::u64(1..30)), fastrand::u8(..48));
        if luck < 3 && !is_calm {
            let relies_on_reports = self.world.setup != Setup::Sql && !self.is_ledger;
            if relies_on_reports
                || matches!(
                    self.world.operator,
                    Operator::SkipsAhead | Operator::RestoresLedger | Operator::CopiesLedger
                )
            {
                *self.calm_until.lock() = Instant::now() + 5 * TIMEOUT;
            }
            match luck {
                0 => {}
                1 => drop(deliver()),
                _ => later(Box::new(move || drop(deliver()))),
            }
            sleep(TIMEOUT).await;
            return Err(Error::Unavailable {
                store: "model".to_owned(),
                cause: "timed out".to_owned(),
            });
        }
        let reply = deliver();
        if luck < 12 && !self.world.is_healed() {
            later(Box::new(move || drop(deliver())));
        }
        sleep(delay).await;
        reply
    }
}

fn ready<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().expect("the model never waits")
}

#[async_trait]
impl Store for Link {
    fn url(&self) -> &str {
        self.node.lock().url
    }

    fn is_redis(&self) -> bool {
        self.node.lock().store.is_redis()
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        let (counter, lacks_registry) = (counter.clone(), self.lacks(Removed::Registry));
        self.call(move |node| {
            if lacks_registry {
                node.store.contents().registries.insert(NAME.to_owned());
            }
            ready(node.store.read(&counter))
        })
        .await
    }

    async fn lease(&self, request: LeaseRequest) -> Result<LeaseReply> {
        let removed = self.world.removed.filter(|_| !self.is_ledger);
        self.call(move |node| {
            let mut request = request.clone();
            let mut contents = node.store.contents();
            if removed == Some(Removed::Registry) {
                contents.registries.insert(NAME.to_owned());
            }
            match (removed, contents.cells.get_mut(&request.counter)) {
                (Some(Removed::OwnLastSegment), _) => request.last = i64::MIN,
                (Some(Removed::MissingCounter), Some(cell)) if cell.value.is_none() => {
                    (cell.value, request.last) = (Some(0), i64::MIN);
                }
                (Some(Removed::Ceiling), Some(cell)) => {
                    cell.guard.iter_mut().for_each(|g| g.ceiling = request.limit)
                }
                _ => {}
            }
            drop(contents);
            let reply = ready(node.store.lease(request.clone()));
            tracing::info!(now = node.store.contents().now, ?request, ?reply);
            reply
        })
        .await
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let (write, removed) = (write.clone(), self.world.removed.filter(|_| !self.is_ledger));
        self.call(move |node| {
            let mut write = write.clone();
            let stored = revision_in(&node.store.contents());
            match (removed, stored) {
                (Some(Removed::RecordRevision), Some(revision)) => write.revision = revision,
                (Some(Removed::Claim), None) => {
                    node.store.contents().claims.insert(NAME.to_owned(), write.revision);
                }
                (Some(Removed::GuardRevision), _) => {
                    for each in &mut write.counters {
                        let stored = ready(node.store.read(&each.counter))?.cell.guard;
                        if let Change::Put { revision, .. } = &mut each.change {
                            *revision = stored.map(|guard| guard.revision).unwrap_or_default();
                        }
                    }
                }
                _ => {}
            }
            let written = ready(node.store.write(&write));
            let now = node.store.contents().now;
            tracing::info!(now, ?written, ?write.record, ?write.counters);
            written
        })
        .await
    }

    async fn claim(&self, _: &str) -> Result<Option<Revision>> {
        self.call(|node| ready(node.store.claim(NAME))).await
    }

    async fn scan(&self, _: &str, partitioned: bool) -> Result<Scan> {
        self.call(move |node| ready(node.store.scan(NAME, partitioned))).await
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.call(|node| ready(node.store.names())).await
    }

    async fn pulse(&self) -> Result<Pulse> {
        if self.is_redis() {
            self.find_primary();
        }
        let pulse = self.call(|node| ready(node.store.pulse())).await?;
        Ok(if self.lacks(Removed::Reports) {
            Pulse { mark: String::new(), ..pulse }
        } else {
            pulse
        })
    }

    async fn announce(&self) -> Result<()> {
        self.call(|node| ready(node.store.announce())).await
    }

    async fn sync(&self, _: &str) -> Result<()> {
        if self.lacks(Removed::DiskWait) {
            return Ok(());
        }
        sleep(Duration::from_millis(fastrand::u64(..300))).await;
        self.call(|node| {
            node.disk.lock().clone_from(&node.store.contents());
            Ok(())
        })
        .await
    }

    async fn exists(&self) -> Result<bool> {
        self.call(|node| ready(node.store.exists())).await
    }

    async fn make(&self) -> Result<()> {
        self.call(|node| ready(node.store.make())).await
    }

    async fn header(&self) -> Result<Option<String>> {
        self.call(|node| ready(node.store.header())).await
    }

    async fn put_header(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let (old, new) = (old.map(str::to_owned), new.to_owned());
        self.call(move |node| ready(node.store.put_header(old.as_deref(), &new))).await
    }

    async fn place(&self) -> Result<Vec<String>> {
        self.call(|node| ready(node.store.place())).await
    }

    async fn identity(&self) -> Result<LedgerId> {
        self.call(|node| ready(node.store.identity())).await
    }
}
