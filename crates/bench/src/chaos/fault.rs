//! The servers, and what is done to them.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use clap::ValueEnum;
use idlease_bench::interrupt;
use idlease_rig::{Backup, Redis, Sentinels};
use serde::Serialize;

/// Long enough for several leases, which the fault that follows then loses.
const LOST: Duration = Duration::from_millis(300);

const PROMOTION_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// kill -9 the primary, and start it again at once
    Restart,
    /// kill -9 the primary, so that a replica is promoted
    Kill,
    /// The same, with replicas that have missed writes
    LaggingFailover,
    /// A failover that leaves the old primary taking writes
    TwoPrimaries,
    /// A failover, and one back to the same process, each losing writes
    Failback,
    /// FLUSHALL
    Flush,
    /// DEL of some of the keys
    Delete,
    /// A restart with no data
    RestartEmpty,
    /// A restart from an old backup
    OldBackup,
    /// SIGSTOP for up to three seconds
    Freeze,
    /// SCRIPT FLUSH
    ScriptFlush,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A primary and three Sentinels, with one replica, so that a second failover is a failback.
pub struct Servers {
    group: Sentinels,
    backup: Option<Backup>,
}

impl Servers {
    pub fn start() -> Servers {
        Servers { group: Sentinels::with(1, &[]), backup: None }
    }

    pub fn url(&self) -> String {
        self.group.url()
    }

    pub fn back_up(&mut self) {
        self.backup = Some(self.group.primary().backup());
    }

    pub fn heal(&mut self) {
        self.group.heal();
    }

    /// Returns as soon as a primary takes writes again, whether or not Sentinel has announced it.
    pub fn inflict(&mut self, fault: Fault, random: &mut fastrand::Rng) -> Result<()> {
        match fault {
            Fault::Restart => self.group.primary_mut().restart(),
            Fault::Kill => self.kill_primary()?,
            Fault::LaggingFailover => {
                self.lag()?;
                self.kill_primary()?;
            }
            Fault::TwoPrimaries => {
                self.group.fail_over();
                interrupt::sleep(LOST)?;
            }
            Fault::Failback => {
                self.lag()?;
                self.group.fail_over();
                self.heal();
                self.lag()?;
                self.group.fail_over();
            }
            Fault::Flush => self.command(&["FLUSHALL"])?,
            Fault::Delete => {
                let mut keys: Vec<String> = self.group.primary().try_query(&["KEYS", "*"])?;
                keys.sort();
                random.shuffle(&mut keys);
                keys.truncate(random.usize(1..=keys.len().max(1)));
                keys.iter().try_for_each(|key| self.command(&["DEL", key]))?;
            }
            Fault::RestartEmpty => self.group.primary_mut().restart_empty(),
            Fault::OldBackup => {
                let newer = self.group.primary().backup();
                let old = self.backup.replace(newer).context("no backup was taken")?;
                self.group.primary_mut().restart_from(&old);
            }
            Fault::Freeze => {
                let primary = self.group.primary();
                primary.freeze();
                let slept = interrupt::sleep(Duration::from_millis(random.u64(200..3000)));
                primary.thaw();
                slept?;
            }
            Fault::ScriptFlush => self.command(&["SCRIPT", "FLUSH"])?,
        }
        Ok(())
    }

    /// Sentinel may close the connection, or demote the server, at any time.
    fn command(&self, command: &[&str]) -> Result<()> {
        let succeeds = || self.group.primary().try_query::<()>(command).is_ok();
        let took = interrupt::time_until(PROMOTION_PATIENCE, succeeds)?;
        took.map(drop).with_context(|| format!("no primary accepts {command:?}"))
    }

    fn lag(&self) -> Result<()> {
        self.group.lag_replicas();
        interrupt::sleep(LOST)
    }

    fn kill_primary(&mut self) -> Result<()> {
        self.group.kill_primary();
        let is_primary = |node: &Redis| {
            let info = node.try_query::<String>(&["INFO", "replication"]);
            info.is_ok_and(|info| info.contains("role:master"))
        };
        let promoted =
            || self.group.nodes().iter().filter(|node| node.is_running()).any(is_primary);
        let took = interrupt::time_until(PROMOTION_PATIENCE, promoted)?;
        took.map(drop).context("Sentinel promoted no replica")
    }
}
