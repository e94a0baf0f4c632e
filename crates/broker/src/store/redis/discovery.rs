//! Asking Sentinel or a cluster where the primaries are.

use std::ops::RangeInclusive;

use redis::{ErrorKind, FromRedisValue, RedisResult, Value};

use super::node::{Node, failure};

/// A primary, and the slots that it serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Owner {
    pub first_slot: u16,
    pub last_slot: u16,
    pub host: String,
    pub port: u16,
}

impl Owner {
    pub fn slots(&self) -> RangeInclusive<u16> {
        self.first_slot..=self.last_slot
    }
}

pub(super) async fn ask_sentinel(sentinel: &Node, service: &str) -> RedisResult<Vec<Owner>> {
    let mut question = redis::pipe();
    question.cmd("SENTINEL").arg("get-master-addr-by-name").arg(service);
    let answer = sentinel.send(&question).await?.pop().unwrap_or_default();
    match FromRedisValue::from_redis_value(answer)? {
        Some((host, port)) => Ok(vec![Owner { first_slot: 0, last_slot: u16::MAX, host, port }]),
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
        Ok(Owner {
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
    use redis::ConnectionAddr::{Tcp, TcpTls};
    match asked.address() {
        Tcp(same, _) | TcpTls { host: same, .. } if host.is_empty() => same.clone(),
        _ => host.to_owned(),
    }
}
