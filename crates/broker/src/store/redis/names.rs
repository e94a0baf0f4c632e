//! The set of the sequences' names, and mending it if Redis has lost it.

use std::collections::BTreeSet;

use redis::cmd;

use super::{keys::Keys, router::Router};
use crate::{Error, Result};

pub(super) async fn list(router: &Router, keys: &Keys) -> Result<Vec<String>> {
    let (key, mut names, mut cursor) = (keys.names(), BTreeSet::new(), 0_u64);
    loop {
        let scan = cmd("SSCAN").arg(&key).arg(cursor).arg("COUNT").arg(1000).clone();
        let (next, page): (u64, Vec<String>) = router.query(&key, &scan).await?;
        names.extend(page);
        cursor = next;
        if cursor == 0 {
            return Ok(names.into_iter().collect());
        }
    }
}

/// Adds the name of every sequence of which a key is left.
pub(super) async fn mend(router: &Router, keys: &Keys) -> Result<()> {
    let (set, start) = (keys.names(), format!("{}:{{", keys.prefix));
    let is_allowed = router.query_if_allowed::<()>(&set, cmd("SCAN").arg(0)).await?;
    is_allowed.ok_or_else(|| Error::setup(router.url(), "SCAN is not allowed"))?;
    let found = router.keys_like(&format!("{start}*")).await?;
    let parts = found.iter().filter_map(|key| key.strip_prefix(&start)?.split_once("}:"));
    let names = parts.filter(|(name, kind)| {
        ["record", "counter", "guards:"].iter().any(|each| kind.starts_with(each))
            && crate::check_name(name).is_ok()
    });
    let names: BTreeSet<_> = names.map(|(name, _)| name).collect();
    for some in Vec::from_iter(names).chunks(1000) {
        router.query::<()>(&set, cmd("SADD").arg(&set).arg(some)).await?;
    }
    Ok(())
}

impl Router {
    /// Whether the URL names a single server, which is part of a cluster.
    #[cfg(feature = "import")]
    pub(crate) async fn is_one_node_of_many(&self) -> Result<bool> {
        let section: String = self.query("", cmd("INFO").arg("cluster")).await?;
        Ok(!self.is_cluster() && section.contains("cluster_enabled:1"))
    }

    /// The keys that match a pattern of `SCAN`, and are text. It walks all keys of every primary.
    pub(crate) async fn keys_like(&self, pattern: &str) -> Result<BTreeSet<String>> {
        let mut keys = BTreeSet::new();
        for node in self.nodes_of(&self.primaries().await?) {
            let mut cursor = 0_u64;
            loop {
                let mut scan = redis::pipe();
                scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(10_000);
                let (next, page): (u64, Vec<Vec<u8>>) = self.decode(node.send(&scan).await)?;
                keys.extend(page.into_iter().filter_map(|key| String::from_utf8(key).ok()));
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(keys)
    }
}
