//! Redis as a store: each call is one script on the primary that holds the sequence.

mod discovery;
mod disk;
mod fsync;
mod keys;
mod names;
mod node;
mod reads;
mod router;
mod topology;

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use futures_util::future::{join, join_all};
use redis::cmd;
pub use router::{ACL_CLUSTER_COMMANDS, ACL_COMMANDS, Router};
pub use topology::Topology;

use self::{disk::Disk, keys::Keys, reads::Reads, router::Script};
use super::{
    AppendOnlyFile, Cell, Change, CounterId, Distrust, Guard, LeaseRequest, Leased, Pulse, Record,
    Registry, Revision, Scan, Snapshot, Store, Value, Write, batcher::Batcher,
};
use crate::{Millis, Result, token};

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
static PULSE: LazyLock<Script> = script!("pulse.lua");

/// The reply of `TIME`: seconds and microseconds.
type Time = (i64, i64);

fn millis((seconds, microseconds): Time) -> Millis {
    seconds * 1000 + microseconds / 1000
}

pub(crate) struct RedisStore {
    router: Arc<Router>,
    reads: Arc<Batcher<Reads>>,
    keys: Keys,
    disk: Disk,
}

impl RedisStore {
    pub fn new(topology: Topology, url: String, prefix: &str) -> RedisStore {
        let keys = Keys { prefix: prefix.to_owned() };
        let router = Arc::new(Router::new(topology, url));
        let reads = Batcher::new(Reads(router.clone()), node::IN_FLIGHT);
        RedisStore { router, reads, keys, disk: Disk::default() }
    }

    fn keys_of(&self, counter: &CounterId) -> [String; 3] {
        [self.keys.record(&counter.sequence), self.keys.guards(counter), self.keys.counter(counter)]
    }
}

#[async_trait]
impl Store for RedisStore {
    fn url(&self) -> &str {
        self.router.url()
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        let request = reads::Request { keys: self.keys_of(counter), label: counter.label() };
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
            registered: registered || counter.partition.is_none(),
            cell: Cell { value, guard: guard.map(|text| Guard::decode(name, &text)).transpose()? },
        })
    }

    async fn lease(&self, request: &LeaseRequest) -> Result<Option<Leased>> {
        let LeaseRequest { counter, revision, run, last, limit, least, most, .. } = request;
        let mut arguments = vec![counter.label(), request.lineage.clone().unwrap_or_default()];
        arguments.extend([&revision.0, &run.0, last, limit, least, most].map(i64::to_string));
        let reply: Option<(i64, i64, i64)> =
            self.router.run(&LEASE, &self.keys_of(counter), &arguments).await?;
        Ok(reply.map(|(after, step, ceiling)| Leased { after, through: after + step, ceiling }))
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let record = write.record.as_ref();
        if record.is_some() {
            let names = self.keys.names();
            self.router.query::<()>(&names, cmd("SADD").arg(&names).arg(&write.sequence)).await?;
        }
        let mut keys = vec![self.keys.record(&write.sequence)];
        let mut arguments = vec![
            write.lineage.clone().unwrap_or_default(),
            write.revision.0.to_string(),
            record.map_or(0, |record| record.revision.0).to_string(),
            record.map(Record::encode).unwrap_or_default(),
            if write.registry == Registry::Make { "make" } else { "remove" }.to_owned(),
            write.counters.len().to_string(),
        ];
        for each in &write.counters {
            keys.extend([self.keys.guards(&each.counter), self.keys.counter(&each.counter)]);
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
            arguments.extend([each.counter.label(), action.to_owned(), revision.to_string()]);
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
        let hashes = if partitioned {
            self.keys.registry(sequence)
        } else {
            vec![self.keys.record(sequence)]
        };
        let mut scan = Scan { cells: Vec::new(), whole: true };
        for hash in hashes {
            let mut guards: BTreeMap<String, String> =
                self.router.query(&hash, cmd("HGETALL").arg(&hash)).await?;
            scan.whole &= !guards.is_empty();
            guards.retain(|label, _| label.contains('/'));
            if guards.is_empty() {
                continue;
            }
            let counters = guards.keys().map(|label| CounterId::from_label(sequence, label));
            let counters = counters.collect::<Result<Vec<_>>>()?;
            let keys: Vec<_> = counters.iter().map(|counter| self.keys.counter(counter)).collect();
            let values: Vec<Option<i64>> = self.router.query(&hash, cmd("MGET").arg(keys)).await?;
            for ((counter, guard), value) in counters.into_iter().zip(guards.values()).zip(values) {
                let guard = Some(Guard::decode(sequence, guard)?);
                scan.cells.push((counter, Cell { value, guard }));
            }
        }
        Ok(scan)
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
        let key = self.keys.changes();
        self.router.query(&key, cmd("SET").arg(&key).arg(token::random())).await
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
