//! Sends commands to the primary that holds their key, through failovers and slot moves.
//!
//! Nothing is ever sent twice unless Redis said that it did not run. That is why the `redis`
//! crate's own clients are not used: its cluster client resends commands by itself, and its
//! Sentinel client takes the first answer, even that of a sentinel which is cut off.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use redis::{
    Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, Pipeline, RedisError, RedisResult, Value,
};

use super::{
    Topology,
    discovery::{self, Owner},
    errors, keys,
    node::{Node, failure},
    topology::Kind,
};
use crate::error::{Error, Result};

const MAX_REDIRECTS: usize = 8;

/// A Lua script, and the digest by which Redis knows it.
pub(super) struct Script {
    source: String,
    digest: String,
}

impl Script {
    /// Takes the digest of `source`.
    pub fn new(source: String) -> Script {
        Script { digest: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    /// Runs the script by its digest, and by its text if Redis has forgotten it.
    pub async fn run<Sent: Future<Output = RedisResult<Vec<Value>>>>(
        &self,
        keys: &[String],
        arguments: &[String],
        send: impl Fn(Pipeline) -> Sent,
    ) -> RedisResult<Vec<Value>> {
        let call = |command: &str, script: &str| {
            let mut call = Pipeline::with_capacity(1);
            call.cmd(command).arg(script).arg(keys.len()).arg(keys).arg(arguments);
            call
        };
        match send(call("EVALSHA", &self.digest)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                send(call("EVAL", &self.source)).await
            }
            replies => replies,
        }
    }
}

/// The way to the primaries of one Redis deployment.
pub struct Router {
    url: String,
    topology: Topology,
    seeds: Vec<Arc<Node>>,
    map: Mutex<Map>,
    discovering: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Map {
    owners: Vec<(Owner, Arc<Node>)>,
    nodes: HashMap<(String, u16), Arc<Node>>,
    /// Set by a failure, after which the primaries are looked up before the next command.
    stale: bool,
    /// The last look-up's end and outcome. It answers for all who were waiting at that moment.
    last_look: Option<(Instant, RedisResult<()>)>,
    /// Which node of a cluster to ask first.
    turn: usize,
}

impl Router {
    /// A router that connects when it is first used. `url` names it in errors.
    pub fn new(topology: Topology, url: String) -> Router {
        let node = |info: &ConnectionInfo| Node::new(info.clone(), topology.certificates.clone());
        let seeds = topology.seeds.iter().map(node).map(Arc::new).collect();
        Router { url, topology, seeds, map: Mutex::default(), discovering: Default::default() }
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn is_single(&self) -> bool {
        matches!(self.topology.kind, Kind::Single)
    }

    pub(super) fn is_cluster(&self) -> bool {
        matches!(self.topology.kind, Kind::Cluster)
    }

    /// Runs one command on the primary that holds `key`.
    pub async fn query<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T> {
        self.decode(self.route(key, redis::pipe().add_command(command.clone())).await)
    }

    /// The same, or `None` if the command is not allowed. Some proxies say so only by hanging up.
    pub(super) async fn query_if_allowed<T: FromRedisValue>(
        &self,
        key: &str,
        command: &Cmd,
    ) -> Result<Option<T>> {
        for _ in 0..2 {
            match self.route(key, redis::pipe().add_command(command.clone())).await {
                Err(error) if error.is_connection_dropped() => {}
                replies => match self.decode(replies) {
                    Err(Error::Setup { .. }) => return Ok(None),
                    reply => return reply.map(Some),
                },
            }
            // In an outage, this fails too.
            self.query::<()>(key, &Cmd::exists(key)).await?;
        }
        Ok(None)
    }

    /// Runs commands whose keys share the slot of `key`, in one round trip. A slot move can make
    /// some of them run twice, so they must be idempotent.
    pub async fn pipeline(&self, key: &str, commands: &Pipeline) -> Result<Vec<Value>> {
        self.route(key, commands).await.map_err(|error| self.explain(&error))
    }

    /// Runs a script on the primary that holds its keys, of which there is at least one.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        arguments: &[String],
    ) -> Result<T> {
        let send = |call| async move { self.route(&keys[0], &call).await };
        self.decode(script.run(keys, arguments, send).await)
    }

    pub(super) fn decode<T: FromRedisValue>(&self, replies: RedisResult<Vec<Value>>) -> Result<T> {
        let reply = replies.map_err(|error| self.explain(&error))?.pop().unwrap_or_default();
        T::from_redis_value(reply).map_err(|error| Error::Unreadable(error.to_string()))
    }

    async fn route(&self, key: &str, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let mut node = self.primary(key).await?;
        let mut outcome = node.send(commands).await;
        for _ in 0..MAX_REDIRECTS {
            let Err(error) = &outcome else { break };
            if !matches!(error.code(), Some("NOSCRIPT" | "ASK" | "TRYAGAIN")) {
                self.map.lock().stale = true;
            }
            let target = error.redirect_node().and_then(|(target, _)| target.rsplit_once(':'));
            let Some((host, Ok(port))) =
                target.filter(|_| self.is_cluster()).map(|(h, p)| (h, p.parse()))
            else {
                break;
            };
            node = self.node(discovery::host_or_same(host, &node), port);
            outcome = if error.code() == Some("ASK") {
                let mut asking = redis::pipe();
                for command in commands.cmd_iter() {
                    asking.cmd("ASKING").add_command(command.clone());
                }
                let replies = node.send(&asking).await;
                replies.map(|replies| replies.into_iter().skip(1).step_by(2).collect())
            } else {
                node.send(commands).await
            };
        }
        outcome
    }

    async fn primary(&self, key: &str) -> RedisResult<Arc<Node>> {
        if self.is_single() {
            return Ok(self.seeds[0].clone());
        }
        let unknown = {
            let map = self.map.lock();
            map.stale || map.owners.is_empty()
        };
        if unknown {
            Box::pin(self.discover()).await?;
        }
        let (slot, map) = (keys::slot(key), self.map.lock());
        let owner = map.owners.iter().find(|(owner, _)| owner.slots().contains(&slot));
        owner.map(|(_, node)| node.clone()).ok_or_else(|| failure("no node serves the slot"))
    }

    /// Looks the primaries up afresh, and returns them with their slots.
    pub(super) async fn primaries(&self) -> Result<Vec<(Owner, Arc<Node>)>> {
        if !self.is_single() {
            self.discover().await.map_err(|error| self.explain(&error))?;
        }
        Ok(self.map.lock().owners.clone())
    }

    /// Each of those primaries once, or the only server.
    pub(super) fn nodes_of(&self, owners: &[(Owner, Arc<Node>)]) -> Vec<Arc<Node>> {
        if self.is_single() {
            return vec![self.seeds[0].clone()];
        }
        let mut nodes: Vec<_> = owners.iter().map(|(_, node)| node.clone()).collect();
        nodes.sort_by_key(|node| node.address().to_string());
        nodes.dedup_by_key(|node| node.address().to_string());
        nodes
    }

    /// Asks where the primaries are. If nobody answers, those known so far are kept.
    async fn discover(&self) -> RedisResult<()> {
        let asked = Instant::now();
        let _discovering = self.discovering.lock().await;
        if let Some((_, outcome)) = self.map.lock().last_look.as_ref().filter(|(at, _)| *at > asked)
        {
            return outcome.clone();
        }
        let owners = match &self.topology.kind {
            Kind::Sentinel { service, .. } => discovery::ask_sentinels(&self.seeds, service).await,
            _ => self.ask_cluster().await,
        };
        let outcome = owners.map(|owners| self.adopt(owners));
        let mut map = self.map.lock();
        let outcome = if map.owners.is_empty() { outcome } else { Ok(()) };
        map.stale = false;
        map.last_look = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// Asks one node after another. One that is cut off from the others soon refuses commands.
    async fn ask_cluster(&self) -> RedisResult<Vec<Owner>> {
        let mut sources = self.seeds.clone();
        let first = {
            let map = self.map.lock();
            sources.extend(map.owners.iter().map(|(_, node)| node.clone()));
            // After a failure another node goes first, in case the last one is out of date.
            map.turn + usize::from(map.stale)
        };
        let mut outcome = Ok(Vec::new());
        for turn in first..first + sources.len() {
            self.map.lock().turn = turn;
            outcome = discovery::ask_cluster(&sources[turn % sources.len()]).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn adopt(&self, owners: Vec<Owner>) {
        let with_node = |owner: Owner| {
            let node = self.node(owner.host.clone(), owner.port);
            *node.other_names.lock() = self.names_for(owner.hostname.as_deref());
            (owner, node)
        };
        let owners = owners.into_iter().map(with_node).collect();
        let mut map = self.map.lock();
        map.owners = owners;
        map.nodes.retain(|_, node| Arc::strong_count(node) > 1);
    }

    fn node(&self, host: String, port: u16) -> Arc<Node> {
        let make = || {
            let mut template = self.topology.seeds[0].clone();
            if let Kind::Sentinel { settings, .. } = &self.topology.kind {
                template = template.set_redis_settings(settings.clone());
            }
            let mut address = template.addr().clone();
            if let ConnectionAddr::Tcp(h, p) | ConnectionAddr::TcpTls { host: h, port: p, .. } =
                &mut address
            {
                (*h, *p) = (host.clone(), port);
            }
            let node = Node::new(template.set_addr(address), self.topology.certificates.clone());
            *node.other_names.lock() = self.names_for(None);
            Arc::new(node)
        };
        self.map.lock().nodes.entry((host.clone(), port)).or_insert_with(make).clone()
    }

    /// The names that a node's certificate may have: its own, and the hosts in the URL.
    fn names_for(&self, announced: Option<&str>) -> Vec<String> {
        let hosts = self.seeds.iter().filter_map(|seed| seed.host());
        announced.into_iter().chain(hosts).map(str::to_owned).collect()
    }

    fn explain(&self, error: &RedisError) -> Error {
        errors::explain(error, &self.url, self.is_single())
    }
}
