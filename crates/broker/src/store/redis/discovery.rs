//! Asking Sentinel or a cluster where the primaries are.

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use redis::{ErrorKind, FromRedisValue, RedisResult, Value};

use super::node::{Node, failure};

/// A primary, and the slots that it serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Owner {
    pub first_slot: u16,
    pub last_slot: u16,
    pub host: String,
    pub port: u16,
    /// The name that a node of a cluster announces beside its address.
    pub hostname: Option<String>,
}

impl Owner {
    pub fn slots(&self) -> RangeInclusive<u16> {
        self.first_slot..=self.last_slot
    }
}

/// The primary that most sentinels name. One that is cut off from the others goes on naming the
/// old primary, whose clients would never hear of a recovery on the new one.
pub(super) async fn ask_sentinels(
    sentinels: &[Arc<Node>],
    service: &str,
) -> RedisResult<Vec<Owner>> {
    // As tasks, the slower questions run to their end, and keep their connections.
    let ask =
        |sentinel: &Arc<Node>| tokio::spawn(ask_sentinel(sentinel.clone(), service.to_owned()));
    let mut answers: FuturesUnordered<_> = sentinels.iter().map(ask).collect();
    let (mut votes, mut refusal) = (Vec::new(), failure("no sentinel was asked"));
    let count = |votes: &[Owner], owner: &Owner| votes.iter().filter(|vote| *vote == owner).count();
    while let Some(Ok(answer)) = answers.next().await {
        match answer {
            Ok(owner) => votes.push(owner),
            Err(error) => refusal = error,
        }
        if votes.last().is_some_and(|owner| count(&votes, owner) > sentinels.len() / 2) {
            break;
        }
    }
    let winner = votes.iter().max_by_key(|owner| count(&votes, owner));
    winner.map(|owner| vec![owner.clone()]).ok_or(refusal)
}

async fn ask_sentinel(sentinel: Arc<Node>, service: String) -> RedisResult<Owner> {
    let mut question = redis::pipe();
    question.cmd("SENTINEL").arg("get-master-addr-by-name").arg(service);
    let answer = sentinel.send(&question).await?.pop().unwrap_or_default();
    match FromRedisValue::from_redis_value(answer)? {
        Some((host, port)) => {
            Ok(Owner { first_slot: 0, last_slot: u16::MAX, host, port, hostname: None })
        }
        None => Err((ErrorKind::InvalidClientConfig, "Sentinel knows no such service").into()),
    }
}

pub(super) async fn ask_cluster(node: &Node) -> RedisResult<Vec<Owner>> {
    let answer = node.send(redis::pipe().cmd("CLUSTER").arg("SLOTS")).await?.pop();
    let ranges = Vec::<Vec<Value>>::from_redis_value(answer.unwrap_or_default())?;
    let owner = |range: &Vec<Value>| {
        let [first, last, Value::Array(primary), ..] = range.as_slice() else {
            return Err(failure("CLUSTER SLOTS gave a range without a primary"));
        };
        let [host, port, ..] = primary.as_slice() else {
            return Err(failure("CLUSTER SLOTS gave a primary without an address"));
        };
        let details = primary.get(3).map(HashMap::<String, String>::from_redis_value_ref);
        Ok(Owner {
            hostname: details.and_then(|details| details.ok()?.remove("hostname")),
            first_slot: u16::from_redis_value_ref(first)?,
            last_slot: u16::from_redis_value_ref(last)?,
            host: host_or_same(
                &Option::<String>::from_redis_value_ref(host)?.unwrap_or_default(),
                node,
            ),
            port: u16::from_redis_value_ref(port)?,
        })
    };
    let mut owners = ranges.iter().map(owner).collect::<RedisResult<Vec<_>>>()?;
    if owners.is_empty() {
        return Err(failure("the cluster has no slots assigned"));
    }
    owners.sort();
    Ok(owners)
}

/// A cluster leaves a host empty to mean the one that was asked.
pub(super) fn host_or_same(host: &str, asked: &Node) -> String {
    asked.host().filter(|_| host.is_empty()).unwrap_or(host).to_owned()
}
