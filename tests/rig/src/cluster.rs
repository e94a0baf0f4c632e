//! A Redis Cluster of three primaries.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::port::host_list;
use crate::redis::{ADMIN, Redis};
use crate::wait::wait_for;

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;
/// A validity factor of zero lets a replica be promoted however far it lags.
const ARGS: &str = "--cluster-enabled yes --cluster-node-timeout 1000 \
    --cluster-replica-validity-factor 0 --cluster-allow-replica-migration no";

/// A running cluster. A `key` argument stands for its slot, so a `{hash tag}` alone will do.
pub struct Cluster {
    nodes: Vec<Redis>,
}

/// A slot that is on its way from one primary to another.
#[must_use = "the slot stays half moved until `Cluster::finish_move`"]
pub struct SlotMove {
    slot: String,
    source: usize,
    target: usize,
}

/// What a node knows of each node, by position in [`Cluster::nodes`].
type View = BTreeMap<usize, Role>;

#[derive(PartialEq)]
enum Role {
    Primary { id: String, epoch: String, slots: Vec<RangeInclusive<u16>> },
    Replica { of: String },
}

impl Cluster {
    /// Starts three primaries.
    pub fn start() -> Self {
        Self::with(false, &[])
    }

    /// Starts three primaries with one replica each.
    pub fn with_replicas() -> Self {
        Self::with(true, &[])
    }

    /// Starts three primaries, with or without a replica each, all with the extra `args`.
    pub fn with(replicas: bool, args: &[&str]) -> Self {
        let args: Vec<_> = ARGS.split_whitespace().chain(args.iter().copied()).collect();
        let count = if replicas { 2 * PRIMARIES } else { PRIMARIES };
        let mut cluster = Self { nodes: (0..count).map(|_| Redis::with(&args)).collect() };

        let (primaries, replicas) = cluster.nodes.split_at(PRIMARIES);
        for (index, primary) in primaries.iter().enumerate() {
            let slots = index * SLOTS / PRIMARIES..(index + 1) * SLOTS / PRIMARIES;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            primary.run(&join(&["CLUSTER", "ADDSLOTS"], &slots));
        }
        for (index, node) in cluster.nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for earlier in &cluster.nodes[..index] {
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &earlier.port().to_string()]);
            }
        }
        for (replica, primary) in replicas.iter().zip(primaries) {
            replica.insist(&["CLUSTER", "REPLICATE", &id(primary)]);
        }
        cluster.heal();
        cluster
    }

    /// `redis+cluster://127.0.0.1:P1,127.0.0.1:P2,…`, naming every node.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", host_list(self.nodes.iter().map(Redis::port)))
    }

    /// Every node, in an order that never changes.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// Every node, to kill or restart. One that restarts rejoins the cluster.
    pub fn nodes_mut(&mut self) -> &mut [Redis] {
        &mut self.nodes
    }

    /// The primary that serves `key`. After a kill, this waits for a replica to take over.
    pub fn owner_of(&self, key: &str) -> &Redis {
        &self.nodes[self.locate(key).0]
    }

    /// Like [`owner_of`](Self::owner_of), to kill or restart it.
    pub fn owner_of_mut(&mut self, key: &str) -> &mut Redis {
        let (owner, _) = self.locate(key);
        &mut self.nodes[owner]
    }

    /// The replica of the primary that serves `key`.
    pub fn replica_of(&self, key: &str) -> &Redis {
        let (owner, view) = self.locate(key);
        let replica = replicas(&view).find(|&(_, primary)| primary == owner);
        &self.nodes[replica.expect("the primary has no replica").0]
    }

    /// Promotes the key's replica at once, and returns it. The old primary becomes its replica.
    /// To lose writes, call [`lag`](Redis::lag) on [`replica_of`](Self::replica_of) before them.
    pub fn fail_over(&self, key: &str) -> &Redis {
        let replica = self.replica_of(key);
        replica.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
        replica.stop_lagging();
        self.wait_for("the replica takes over", || {
            (self.owner_of(key).port() == replica.port()).then_some(replica)
        })
    }

    /// Moves the key's slot to another primary, with its keys.
    pub fn move_slot(&self, key: &str) {
        self.finish_move(self.begin_move(key));
    }

    /// Marks the key's slot as moving, and moves no key yet.
    pub fn begin_move(&self, key: &str) -> SlotMove {
        let (source, view) = self.locate(key);
        let target = primaries(&view).find(|&index| index != source).expect("another primary");
        let slot = self.slot_of(key).to_string();
        let (from, to) = (&self.nodes[source], &self.nodes[target]);
        to.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
        from.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
        SlotMove { slot, source, target }
    }

    /// Migrates up to `limit` of the slot's keys, and returns how many there were.
    /// Clients then meet `ASK`, or `TRYAGAIN` while their keys are split.
    pub fn move_keys(&self, moving: &SlotMove, limit: usize) -> usize {
        let source = &self.nodes[moving.source];
        let keys: Vec<String> =
            source.query(&["CLUSTER", "GETKEYSINSLOT", &moving.slot, &limit.to_string()]);
        if !keys.is_empty() {
            let port = self.nodes[moving.target].port().to_string();
            let migrate = ["MIGRATE", "127.0.0.1", &port, "", "0", "5000"];
            source.run(&join(&[&migrate[..], &["AUTH2", ADMIN, ADMIN, "KEYS"]].concat(), &keys));
        }
        keys.len()
    }

    /// Migrates the remaining keys, and hands the slot over.
    pub fn finish_move(&self, moving: SlotMove) {
        while self.move_keys(&moving, 1000) > 0 {}
        let owner = id(&self.nodes[moving.target]);
        for index in [moving.target, moving.source] {
            self.nodes[index].run(&["CLUSTER", "SETSLOT", &moving.slot, "NODE", &owner]);
        }
        self.settle();
    }

    /// Undoes every kill, freeze and lag, and waits until all replicas are in sync.
    pub fn heal(&mut self) {
        self.nodes.iter_mut().for_each(Redis::revive);
        for (replica, primary) in replicas(&self.settle()) {
            self.nodes[replica].wait_in_sync(&self.nodes[primary]);
        }
    }

    fn running(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.is_running())
    }

    fn slot_of(&self, key: &str) -> u16 {
        self.running().next().expect("every node was killed").query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The running node that serves `key`, and the view that says so.
    fn locate(&self, key: &str) -> (usize, View) {
        let slot = self.slot_of(key);
        self.wait_for("a running node serves the key", || {
            let view = self.agreed_view()?;
            let (&owner, _) = view.iter().find(|(_, role)| {
                matches!(role, Role::Primary { slots, .. } if slots.iter().any(|r| r.contains(&slot)))
            })?;
            self.nodes[owner].is_running().then_some((owner, view))
        })
    }

    fn settle(&self) -> View {
        self.wait_for("the nodes agree", || self.agreed_view())
    }

    fn agreed_view(&self) -> Option<View> {
        let mut views = self.running().map(|node| self.view_from(node));
        let first = views.next()??;
        views.all(|view| view.as_ref() == Some(&first)).then_some(first)
    }

    /// `None` unless `node` serves requests, knows every node, and suspects no running one.
    fn view_from(&self, node: &Redis) -> Option<View> {
        let info: String = node.try_query(&["CLUSTER", "INFO"]).ok()?;
        info.contains("cluster_state:ok").then_some(())?;
        let table: String = node.try_query(&["CLUSTER", "NODES"]).ok()?;
        let view: View = table.lines().map(|line| self.parse_node(line)).collect::<Option<_>>()?;
        (view.len() == self.nodes.len()).then_some(view)
    }

    fn parse_node(&self, line: &str) -> Option<(usize, Role)> {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, address, flags, primary, _, _, epoch, _, slots @ ..] = &fields[..] else {
            return None;
        };
        let index = self.nodes.iter().position(|n| address.contains(&format!(":{}@", n.port())))?;
        let is_suspected = flags.split(',').any(|flag| flag.starts_with("fail"));
        if flags.contains("handshake") || (is_suspected && self.nodes[index].is_running()) {
            return None;
        }
        if flags.contains("slave") {
            return Some((index, Role::Replica { of: primary.to_string() }));
        }
        // A slot that is moving appears again in brackets, which do not parse.
        let slots = slots.iter().filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse().ok()?..=last.parse().ok()?)
        });
        let (id, epoch) = (id.to_string(), epoch.to_string());
        Some((index, Role::Primary { id, epoch, slots: slots.collect() }))
    }

    fn wait_for<T>(&self, what: &str, attempt: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || self.nodes.iter().map(Redis::log_tail).collect(), attempt)
    }
}

/// The primaries that serve slots, which leaves out a dead one that was replaced.
fn primaries(view: &View) -> impl Iterator<Item = usize> {
    let serves = |role: &Role| matches!(role, Role::Primary { slots, .. } if !slots.is_empty());
    view.iter().filter(move |(_, role)| serves(role)).map(|(&index, _)| index)
}

/// Each replica, paired with its primary.
fn replicas(view: &View) -> impl Iterator<Item = (usize, usize)> {
    view.iter().filter_map(|(&replica, role)| {
        let Role::Replica { of } = role else { return None };
        let is_primary = |role: &Role| matches!(role, Role::Primary { id, .. } if id == of);
        Some((replica, *view.iter().find(|(_, role)| is_primary(role))?.0))
    })
}

fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"])
}

fn join<'a>(command: &[&'a str], args: &'a [String]) -> Vec<&'a str> {
    command.iter().copied().chain(args.iter().map(String::as_str)).collect()
}
