//! Redis as a store: each call is one script on the primary that holds the sequence.

mod certificates;
mod direct;
mod discovery;
mod disk;
mod errors;
mod fsync;
mod keys;
mod leases;
mod names;
mod node;
mod reads;
mod router;
mod scans;
#[cfg(feature = "tls")]
mod tls;
mod topology;

use std::{
    fmt::Write as _,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
pub use direct::on_this_thread;
pub use errors::{ACL_CLUSTER_COMMANDS, ACL_COMMANDS};
use futures_util::future::{join, join_all};
use redis::cmd;
pub use router::Router;
pub use topology::Topology;

use self::{disk::Disk, keys::Keys, leases::Leases, reads::Reads, router::Script};
use super::{
    AppendOnlyFile, Cell, Change, CounterId, Distrust, Guard, LeaseReply, LeaseRequest, Pulse,
    Record, Registry, Revision, Scan, Snapshot, Store, Value, Write, batcher::Batcher,
};
use crate::{Millis, Result, record::State, token};

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| {
            Script::new(concat!(include_str!("common.lua"), include_str!($file)).into())
        })
    };
}

use script;

static HEADER: LazyLock<Script> = script!("header.lua");
static READ: LazyLock<Script> = script!("read.lua");
static LEASE: LazyLock<Script> = script!("lease.lua");
static WRITE: LazyLock<Script> = script!("write.lua");
static CLAIM: LazyLock<Script> = script!("claim.lua");
static ANNOUNCE: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("announce.lua").into()));
static PULSE: LazyLock<Script> = script!("pulse.lua");

/// The reply of `TIME`: seconds and microseconds.
type Time = (i64, i64);

fn millis((seconds, microseconds): Time) -> Millis {
    seconds * 1000 + microseconds / 1000
}

pub(crate) struct RedisStore {
    router: Arc<Router>,
    reads: Arc<Batcher<Reads>>,
    leases: Arc<Batcher<Leases>>,
    keys: Keys,
    disk: Disk,
}

impl RedisStore {
    pub fn new(topology: Topology, url: String, prefix: &str) -> RedisStore {
        let keys = Keys { prefix: prefix.to_owned() };
        let router = Arc::new(Router::new(topology, url));
        let reads = Batcher::new(Reads(router.clone()), node::IN_FLIGHT);
        let leases = Leases { router: router.clone(), keys: keys.clone() };
        let leases = Batcher::new(leases, leases::WORKERS);
        RedisStore { router, reads, leases, keys, disk: Disk::default() }
    }
}

#[async_trait]
impl Store for RedisStore {
    fn url(&self) -> &str {
        self.router.url()
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        let label = counter.label();
        let request = reads::Request { keys: self.keys.of(counter, &label), label };
        let (now, mut server, (record, registered, guard, value)) =
            self.reads.call(request).await?;
        let name = &counter.sequence;
        if server.file != AppendOnlyFile::Off && self.router.is_single() {
            let file = self.disk.file(&self.router, &self.keys, &server.lineage.process).await?;
            let had_replica = server.file == AppendOnlyFile::Untrusted(Distrust::Replica);
            if !had_replica || file == AppendOnlyFile::Untrusted(Distrust::NeverSynced) {
                server.file = file;
            }
        }
        Ok(Snapshot {
            now,
            server: Some(server),
            timeline: None,
            record: record.map(|text| Record::decode(name, &text)).transpose()?,
            registered,
            cell: Cell { value, guard: guard.map(|text| Guard::decode(name, &text)).transpose()? },
        })
    }

    async fn lease(&self, request: LeaseRequest) -> Result<LeaseReply> {
        match direct::is_wanted() {
            true => Box::pin(self.leases.call_alone(request)).await,
            false => self.leases.call(request).await,
        }
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let record = write.record.as_ref();
        // Deleting a sequence makes room, so it has to work on a full server.
        let is_deleting = record.is_some_and(|record| record.state != State::Live);
        if record.is_some() {
            let names = self.keys.names();
            let listed =
                self.router.query(&names, cmd("SADD").arg(&names).arg(&write.sequence)).await;
            listed.or_else(|error| is_deleting.then_some(()).ok_or(error))?;
        }
        let registry = match write.registry {
            Registry::Keep => "keep",
            Registry::Make if record.is_some_and(|r| r.has_sparse_registry) => "make_sparse",
            Registry::Make => "make",
            Registry::Remove => "remove",
        };
        let mut keys = vec![self.keys.record(&write.sequence)];
        let mut arguments = vec![
            write.lineage.clone().unwrap_or_default(),
            write.revision.0.to_string(),
            record.map_or(0, |record| record.revision.0).to_string(),
            record.map(Record::encode).unwrap_or_default(),
            registry.to_owned(),
            write.counters.len().to_string(),
            u8::from(is_deleting).to_string(),
        ];
        for each in &write.counters {
            let label = each.counter.label();
            keys.extend(self.keys.of(&each.counter, &label).into_iter().skip(1));
            let (revision, guard, (action, from, to)) = match &each.change {
                Change::Remove => (0, String::new(), ("remove", 0, 0)),
                Change::Put { revision, guard, value } => {
                    let action = match *value {
                        Value::Keep => ("keep", 0, 0),
                        Value::Set(to) => ("set", 0, to),
                        Value::AtLeast(to) => ("at_least", 0, to),
                        Value::Move { from, to } => ("move", from, to),
                    };
                    (revision.0, guard.encode(), action)
                }
            };
            arguments.extend([label, action.to_owned(), revision.to_string()]);
            arguments.extend([guard, from.to_string(), to.to_string()]);
        }
        if write.registry != Registry::Keep {
            keys.extend(self.keys.registry(&write.sequence));
        }
        self.router.run(&WRITE, &keys, &arguments).await
    }

    async fn claim(&self, sequence: &str) -> Result<Option<Revision>> {
        let claim: Option<i64> =
            self.router.run(&CLAIM, &[self.keys.record(sequence)], &[]).await?;
        Ok(claim.map(Revision))
    }

    async fn scan(&self, sequence: &str, partitioned: bool) -> Result<Scan> {
        self.scan_all(sequence, partitioned).await
    }

    async fn page(&self, after: &CounterId, count: usize) -> Result<Vec<(CounterId, Cell)>> {
        self.scan_page(after, count).await
    }

    async fn names(&self) -> Result<Vec<String>> {
        names::list(&self.router, &self.keys).await
    }

    async fn mend_names(&self) -> Result<()> {
        names::mend(&self.router, &self.keys).await
    }

    /// In a cluster, the mark covers the slots and every primary, and the latest clock counts.
    /// One primary that is down must not hide what happens to the others.
    async fn pulse(&self) -> Result<Pulse> {
        let owners = self.router.primaries().await?;
        let mut nodes = self.router.nodes_of(&owners);
        nodes.truncate(if nodes.len() > 1 { nodes.len() } else { 0 });

        let others = nodes.iter().map(|node| async move {
            let send = |call| async move { node.send(&call).await };
            self.router.decode(PULSE.run(&[], &[], send).await)
        });
        let others: Vec<_> = others.collect();
        let changes = [self.keys.changes()];
        let (main, others) = join(self.router.run(&PULSE, &changes, &[]), join_all(others)).await;
        let main: Result<(Time, String)> = main;
        let mut pulse = match &main {
            Err(error) if !others.iter().any(Result::is_ok) => return Err(error.clone()),
            _ => Pulse { now: 0, mark: String::new() },
        };
        for (time, mark) in others.into_iter().chain([main]).flatten() {
            pulse.now = pulse.now.max(millis(time));
            pulse.mark += &mark;
        }
        for (owner, _) in &owners {
            let _ = write!(pulse.mark, " {}@{}:{}", owner.first_slot, owner.host, owner.port);
        }
        self.disk.watch(&self.router, &self.keys).await;
        Ok(pulse)
    }

    async fn announce(&self) -> Result<()> {
        self.router.run(&ANNOUNCE, &[self.keys.changes()], &[token::random().to_string()]).await
    }

    /// Redis refuses a write before it sees that the condition fails.
    async fn check_writable(&self, sequence: &str) -> Result<()> {
        let absent = self.keys.record(sequence) + ":absent";
        self.router.query(&absent, cmd("SET").arg(&absent).arg("").arg("XX")).await
    }

    async fn sync(&self, sequence: &str) -> Result<()> {
        self.disk.sync(&self.router, &self.keys, sequence).await
    }

    async fn header(&self) -> Result<Option<String>> {
        let key = self.keys.header();
        self.router.query(&key, cmd("GET").arg(&key)).await
    }

    async fn put_header(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let texts = [old.unwrap_or_default(), new].map(str::to_owned);
        self.router.run(&HEADER, &[self.keys.header()], &texts).await
    }

    fn as_redis(&self) -> Option<&Router> {
        Some(&self.router)
    }
}
