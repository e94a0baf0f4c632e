//! Waiting for the append-only file to reach the disk, by watching `INFO`.
//!
//! This works from Redis 6.2 on, needs neither `WAITAOF` nor a connection of its own, and changes
//! no setting. Under `appendfsync everysec`, Redis starts an `fsync` within a second of the last
//! one's start, once that has ended. So after our bytes are in the file and no `fsync` is pending,
//! a further second, a turn of Redis's event loop, and then none pending show that one began and
//! ended after them.

use std::{collections::HashMap, time::Duration};

use redis::InfoDict;
use tokio::time::{sleep, timeout};

use super::Router;
use crate::error::{Error, Result};

/// A second, plus slack.
const FSYNC_INTERVAL: Duration = Duration::from_millis(1050);
const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fsync {
    Always,
    EverySecond,
    Never,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub fsync: Fsync,
    /// Whether `fsync` may be suspended while a child process saves.
    yields_to_child: bool,
}

/// The slowest policy under which the file is still synced.
impl Default for Policy {
    fn default() -> Policy {
        Policy { fsync: Fsync::EverySecond, yields_to_child: true }
    }
}

/// `None` where `CONFIG` is denied, as managed services do.
pub(super) async fn policy(router: &Router, key: &str) -> Result<Option<Policy>> {
    let ask = redis::cmd("CONFIG").arg("GET").arg("*appendfsync*").clone();
    let settings: Option<HashMap<String, String>> = router.query_if_allowed(key, &ask).await?;
    let Some(settings) = settings else { return Ok(None) };
    let setting = |name: &str| settings.get(name).map(String::as_str);
    let yields_to_child = setting("no-appendfsync-on-rewrite") != Some("no");
    let fsync = match setting("appendfsync") {
        Some("always") if !yields_to_child => Fsync::Always,
        // Before 7.2, `always` makes up for an `fsync` that it left out only with the next write.
        Some("always" | "no") => Fsync::Never,
        Some("everysec") => Fsync::EverySecond,
        _ => return Ok(None),
    };
    Ok(Some(Policy { fsync, yields_to_child }))
}

/// Returns once all that was written before the call is on disk.
pub(super) async fn wait(router: &Router, key: &str, policy: Policy) -> Result<()> {
    let late = |_| Error::unavailable(router.url(), "its append-only file is not reaching disk");
    timeout(PATIENCE, watch(router, key, policy)).await.map_err(late)?
}

async fn watch(router: &Router, key: &str, policy: Policy) -> Result<()> {
    let look = async || {
        let info: InfoDict = router.query(key, redis::cmd("INFO").arg("persistence")).await?;
        let number = |name| info.get::<u64>(name).unwrap_or(0);
        let rewriting = number("aof_rewrite_in_progress") + number("aof_rewrite_scheduled") > 0;
        let saving =
            rewriting || number("rdb_bgsave_in_progress") + number("module_fork_in_progress") > 0;
        // A file that was just switched on holds nothing until its first rewrite has ended.
        let first_rewrite = rewriting && info.get::<i64>("aof_last_rewrite_time_sec") == Some(-1);
        let able = number("aof_enabled") == 1
            && info.get::<String>("aof_last_write_status").as_deref() == Some("ok")
            && !(first_rewrite || (saving && policy.yields_to_child));
        let idle = number("aof_pending_bio_fsync") == 0;
        Ok::<_, Error>((able, idle, number("aof_current_size"), number("aof_buffer_length")))
    };

    let (able, mut idle, mut size, mut buffered) = look().await?;
    if able && policy.fsync == Fsync::Always {
        return Ok(());
    }
    let (written_at, mut able) = (size + buffered, able);
    let mut waited = false;
    loop {
        if !able {
            waited = false;
        }
        let settled = able && idle && (waited || buffered == 0 || size >= written_at);
        if settled && waited {
            return Ok(());
        }
        sleep(if settled { FSYNC_INTERVAL } else { POLL }).await;
        if settled {
            // A Redis that was stalled or asleep starts its `fsync` only after serving this look.
            (waited, ..) = look().await?;
        }
        (able, idle, size, buffered) = look().await?;
    }
}
