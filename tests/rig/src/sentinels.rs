//! A primary and its replicas, watched by three Sentinels.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;
use std::{fs, iter};

use redis::{FromRedisValue, Value};

use crate::port::{Port, host_list};
use crate::process::Process;
use crate::program::scratch_dir;
use crate::redis::{ADMIN, Redis, server_program, try_query};
use crate::wait::{poll, wait_for};

const SENTINELS: usize = 3;
/// A Sentinel may wait a second before it connects to a primary that was just promoted. With less
/// than that, it takes the new primary for dead too, and fails over again.
const DOWN_AFTER_MS: &str = "1500";
const UNHURRIED_MS: &str = "60000";
/// Sentinel polls a promoted replica once a second, so much less would abort sound failovers.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(3);

/// Redis servers whose primary is chosen by Sentinel.
pub struct Sentinels {
    sentinels: Vec<Sentinel>,
    nodes: Vec<Redis>,
    down_after: &'static str,
}

impl Sentinels {
    /// The name under which the primary is watched.
    pub const SERVICE: &str = "idlease";

    /// Starts a primary and two replicas, with stock settings.
    pub fn start() -> Self {
        Self::with(2, &[])
    }

    /// Starts a primary and `replicas` replicas, each with the extra `args`.
    pub fn with(replicas: usize, args: &[&str]) -> Self {
        let nodes: Vec<_> = (0..=replicas).map(|_| Redis::with(args)).collect();
        nodes[1..].iter().for_each(|replica| replica.replicate(&nodes[0]));

        let ports: Vec<_> = iter::repeat_with(Port::reserve).take(SENTINELS).collect();
        let peers: Vec<_> = ports.iter().map(Port::number).collect();
        let sentinels = ports.into_iter().map(|port| Sentinel::start(port, &peers, &nodes));
        let mut group = Self { sentinels: sentinels.collect(), nodes, down_after: DOWN_AFTER_MS };
        group.heal();
        group
    }

    /// Leaves failovers to [`fail_over`](Self::fail_over), so that a stall does not cause one.
    pub fn unhurried(self) -> Self {
        self.running().for_each(|sentinel| sentinel.set_down_after(UNHURRIED_MS));
        Self { down_after: UNHURRIED_MS, ..self }
    }

    /// `redis+sentinel://127.0.0.1:P1,127.0.0.1:P2,127.0.0.1:P3/idlease`
    pub fn url(&self) -> String {
        let ports = self.sentinels.iter().map(|sentinel| sentinel.port.number());
        format!("redis+sentinel://{}/{}", host_list(ports), Self::SERVICE)
    }

    /// Every data node, in an order that never changes.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// Every data node, to kill or restart. One that restarts is a primary until it is healed.
    pub fn nodes_mut(&mut self) -> &mut [Redis] {
        &mut self.nodes
    }

    /// The node that all running Sentinels name as the primary, alive or not.
    pub fn primary(&self) -> &Redis {
        &self.nodes[self.primary_index()]
    }

    /// Like [`primary`](Self::primary), to kill or restart it.
    pub fn primary_mut(&mut self) -> &mut Redis {
        let index = self.primary_index();
        &mut self.nodes[index]
    }

    /// The running nodes other than the primary.
    pub fn replicas(&self) -> Vec<&Redis> {
        let primary = self.primary().port();
        self.nodes.iter().filter(|node| node.is_running() && node.port() != primary).collect()
    }

    /// Cuts every replica's link until [`heal`](Self::heal), so the next failover loses writes.
    ///
    /// Follow it with [`kill_primary`](Self::kill_primary) within 15 seconds, or Sentinel finds
    /// the replicas too stale to promote. [`fail_over`](Self::fail_over) has no such limit.
    pub fn lag_replicas(&self) {
        self.replicas().into_iter().for_each(Redis::lag);
    }

    /// Forces a failover, and returns the new primary. The old one keeps taking writes until
    /// [`heal`](Self::heal), or until Sentinel demotes it some eight seconds later.
    pub fn fail_over(&self) -> &Redis {
        let old = self.primary_index();
        let leader = self.running().next().expect("every Sentinel was killed");
        // Sentinel passes over a replica whose link has been down for ten times this setting.
        leader.set_down_after(UNHURRIED_MS);
        let new = self.wait_for("a failover ends", || {
            let moved = || self.writable_primary().filter(|&new| new != old);
            moved().or_else(|| {
                if leader.primary_port()? != self.nodes[old].port() {
                    return None;
                }
                leader.ask::<Value>(&["FAILOVER", Self::SERVICE])?;
                poll(FAILOVER_TIMEOUT, moved)
            })
        });
        leader.set_down_after(self.down_after);
        &self.nodes[new]
    }

    /// Kills the primary, and returns without waiting for the next.
    pub fn kill_primary(&mut self) {
        self.primary_mut().kill();
    }

    /// Waits until the Sentinels agree on a primary that answers, and returns it.
    pub fn wait_for_primary(&self) -> &Redis {
        &self.nodes[self.wait_for("there is a primary", || self.writable_primary())]
    }

    /// Kills the Sentinel at this position in the URL, until [`heal`](Self::heal).
    pub fn kill_sentinel(&mut self, index: usize) {
        self.sentinels[index].process.kill();
    }

    /// Runs a command, such as `ACL SETUSER`, on every running Sentinel.
    pub fn run_on_sentinels(&self, command: &[&str]) {
        for sentinel in self.running() {
            let run = || try_query::<Value>(sentinel.port.number(), command).ok();
            self.wait_for(&format!("{command:?} succeeds"), run);
        }
    }

    /// Undoes every kill, freeze and lag, and waits until all replicas are in sync.
    pub fn heal(&mut self) {
        self.nodes.iter_mut().for_each(Redis::revive);
        for sentinel in self.sentinels.iter_mut().filter(|s| !s.process.is_running()) {
            sentinel.process.restart();
            sentinel.wait_until_ready();
        }
        let mut targets = vec![None; self.nodes.len()];
        self.wait_for("every replica is in sync", || {
            // Repointing a node in the middle of a failover would undo its promotion.
            self.running().all(|sentinel| sentinel.is_calm(self.nodes.len())).then_some(())?;
            let primary = &self.nodes[self.writable_primary()?];
            let mut in_sync = true;
            for (node, target) in self.nodes.iter().zip(&mut targets) {
                if node.port() != primary.port() && node.has_caught_up(primary, target).is_none() {
                    node.follow(primary);
                    in_sync = false;
                }
            }
            in_sync.then_some(())
        });
        // A Sentinel that missed a node's spell as a replica takes its next promotion for a
        // primary that never stood down, and demotes it. Then no primary is left.
        self.wait_for("the Sentinels have seen each node's role", || {
            self.running().all(Sentinel::has_seen_replicas).then_some(())
        });
    }

    fn running(&self) -> impl Iterator<Item = &Sentinel> {
        self.sentinels.iter().filter(|sentinel| sentinel.process.is_running())
    }

    fn primary_index(&self) -> usize {
        self.wait_for("the Sentinels agree", || self.agreed_primary())
    }

    fn agreed_primary(&self) -> Option<usize> {
        let mut answers = self.running().map(Sentinel::primary_port);
        let port = answers.next()??;
        answers.all(|answer| answer == Some(port)).then_some(())?;
        self.nodes.iter().position(|node| node.port() == port)
    }

    fn writable_primary(&self) -> Option<usize> {
        self.agreed_primary().filter(|&index| self.nodes[index].is_primary())
    }

    fn wait_for<T>(&self, what: &str, attempt: impl FnMut() -> Option<T>) -> T {
        let sentinels = self.sentinels.iter().map(|sentinel| sentinel.process.log_tail());
        let logs = sentinels.chain(self.nodes.iter().map(Redis::log_tail));
        wait_for(what, || logs.collect(), attempt)
    }
}

/// What a Sentinel says of one node.
type Instance = HashMap<String, String>;

struct Sentinel {
    process: Process,
    port: Port,
}

impl Sentinel {
    fn start(port: Port, peers: &[u16], nodes: &[Redis]) -> Self {
        let dir = scratch_dir();
        let file = dir.path().join("sentinel.conf");
        fs::write(&file, configuration(port.number(), peers, nodes)).expect("write sentinel.conf");
        let mut command = server_program();
        command.arg(file).arg("--sentinel");
        let mut sentinel = Self { process: Process::start(command, dir), port };
        sentinel.wait_until_ready();
        sentinel
    }

    fn wait_until_ready(&mut self) {
        let port = self.port.number();
        self.process.wait_until_ready(|| try_query::<Value>(port, &["PING"]).is_ok());
        // A stall on a loaded machine otherwise suspends failovers for 30 s. Redis 6.2 refuses.
        self.ask::<Value>(&["DEBUG", "tilt-period", "1000"]);
        // It would look at a node's role only every 10 s, which `heal` has to wait for.
        self.ask::<Value>(&["DEBUG", "info-period", "1000"]);
    }

    fn ask<T: FromRedisValue>(&self, subcommand: &[&str]) -> Option<T> {
        try_query(self.port.number(), &[&["SENTINEL"], subcommand].concat()).ok()
    }

    fn primary_port(&self) -> Option<u16> {
        let (_host, port): (String, u16) =
            self.ask(&["GET-MASTER-ADDR-BY-NAME", Sentinels::SERVICE])?;
        Some(port)
    }

    fn set_down_after(&self, milliseconds: &str) {
        let command = ["SET", Sentinels::SERVICE, "down-after-milliseconds", milliseconds];
        wait_for("Sentinel is set", || self.process.log_tail(), || self.ask::<Value>(&command));
    }

    /// Whether no failover is under way, and all `nodes` nodes are connected and up.
    fn is_calm(&self, nodes: usize) -> bool {
        let primary: Option<Instance> = self.ask(&["MASTER", Sentinels::SERVICE]);
        let replicas: Option<Vec<Instance>> = self.ask(&["REPLICAS", Sentinels::SERVICE]);
        let known = primary.into_iter().chain(replicas.into_iter().flatten());
        known.filter(|node| matches!(node["flags"].as_str(), "master" | "slave")).count() == nodes
    }

    /// Whether every node but the primary was a replica when this Sentinel last asked it.
    fn has_seen_replicas(&self) -> bool {
        let replicas: Option<Vec<Instance>> = self.ask(&["REPLICAS", Sentinels::SERVICE]);
        replicas.is_some_and(|all| all.iter().all(|node| node["role-reported"] == "slave"))
    }
}

/// Names every replica and peer, which a Sentinel would take seconds to discover.
fn configuration(port: u16, peers: &[u16], nodes: &[Redis]) -> String {
    let service = Sentinels::SERVICE;
    let mut text = format!(
        "bind 127.0.0.1
port {port}
user {ADMIN} on >{ADMIN} ~* &* +@all
sentinel sentinel-user {ADMIN}
sentinel sentinel-pass {ADMIN}
sentinel myid {port:040}
sentinel monitor {service} 127.0.0.1 {primary} {quorum}
sentinel auth-user {service} {ADMIN}
sentinel auth-pass {service} {ADMIN}
sentinel down-after-milliseconds {service} {DOWN_AFTER_MS}
sentinel failover-timeout {service} {failover_timeout}
sentinel parallel-syncs {service} {node_count}
",
        primary = nodes[0].port(),
        quorum = SENTINELS / 2 + 1,
        failover_timeout = FAILOVER_TIMEOUT.as_millis(),
        node_count = nodes.len(),
    );
    for replica in nodes[1..].iter().map(Redis::port) {
        let _ = writeln!(text, "sentinel known-replica {service} 127.0.0.1 {replica}");
    }
    for peer in peers.iter().filter(|&&peer| peer != port) {
        let _ = writeln!(text, "sentinel known-sentinel {service} 127.0.0.1 {peer} {peer:040}");
    }
    text
}
