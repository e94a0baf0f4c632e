//! The set of the sequences' names, and mending it if Redis has lost it.

use std::collections::BTreeSet;

use redis::{cmd, pipe};

use super::{keys::Keys, router::Router};
use crate::Result;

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

/// Adds the name of every record that there is. It walks all keys of every primary.
pub(super) async fn mend(router: &Router, keys: &Keys) -> Result<()> {
    let (set, pattern) = (keys.names(), keys.record("*"));
    let (before, after) = pattern.split_once('*').expect("a prefix holds no star");
    for node in router.nodes_of(&router.primaries().await?) {
        let mut cursor = 0_u64;
        loop {
            let mut scan = pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(10_000);
            let (next, page): (u64, Vec<String>) = router.decode(node.send(&scan).await)?;
            let names = page.iter().filter_map(|key| key.strip_prefix(before)?.strip_suffix(after));
            let names: Vec<_> = names.filter(|name| crate::check_name(name).is_ok()).collect();
            if !names.is_empty() {
                router.query::<()>(&set, cmd("SADD").arg(&set).arg(names)).await?;
            }
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
    }
    Ok(())
}
