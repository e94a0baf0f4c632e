//! What each fault will do to this deployment.

use std::fmt;

use serde::Serialize;

use super::Broker;
use crate::{Result, record::State, store::CounterId};

/// A column of the fault table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deployment {
    /// A SQL store alone.
    Sql,
    /// Any Redis, with a ledger.
    RedisWithLedger,
    /// One Redis with its append-only file on, and no replica.
    RedisWithAof,
    /// Any other Redis.
    OtherRedis,
}

/// What leasing does after a fault. None of these repeats an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It does not notice.
    CarriesOn,
    /// It skips ahead, and resumes by itself.
    Resumes,
    /// It stops until a hook or `idlease recover` gives a floor.
    NeedsFloor,
    /// Only a running client can notice, so `idlease recover` must come before any other.
    RecoverFirst,
}

/// The answer of `idlease doctor`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The store's URL, without passwords.
    pub store: String,
    /// The ledger's URL, without passwords.
    pub ledger: Option<String>,
    /// Which column of the fault table applies.
    pub deployment: Deployment,
    /// Each fault, and what follows it.
    pub faults: Vec<(&'static str, Outcome)>,
    /// The one change that would improve matters, if there is one.
    pub advice: Option<&'static str>,
}

impl Broker {
    /// Says what each fault will do to this deployment. It changes nothing.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        use Outcome::{CarriesOn, NeedsFloor, RecoverFirst, Resumes};
        const RESTART: &str = "kill -9, restart";
        const FAILOVER: &str = "failover, failback, slot moved";
        const FLUSH: &str = "FLUSHALL, DEL, eviction, restart empty";
        const BACKUP: &str = "restart from an old backup";
        const HARMLESS: &str = "backup taken, replica attached, script cache flushed";
        let redis = |[restart, failover, flush, backup]: [Outcome; 4]| {
            vec![
                (RESTART, restart),
                (FAILOVER, failover),
                (FLUSH, flush),
                (BACKUP, backup),
                (HARMLESS, CarriesOn),
            ]
        };

        let server = self.store().read(&CounterId::of("doctor")).await?.server;
        let (deployment, faults, advice) = match server {
            None => (Deployment::Sql, vec![(RESTART, CarriesOn), (BACKUP, RecoverFirst)], None),
            Some(_) if self.ledger.is_some() => {
                let mut faults = redis([Resumes; 4]);
                faults.push(("ledger restored from an old backup", RecoverFirst));
                let advice = "run `idlease list` with this ledger: some sequences have not been used \
                              with it yet, and a flush would lose them";
                (Deployment::RedisWithLedger, faults, self.has_unmoved().await?.then_some(advice))
            }
            Some(server) if server.append_only && !server.replaceable => (
                Deployment::RedisWithAof,
                redis([Resumes, NeedsFloor, NeedsFloor, RecoverFirst]),
                Some(
                    "add a ledger (--ledger URL), and leasing resumes after a flush or a failover too",
                ),
            ),
            Some(_) => (
                Deployment::OtherRedis,
                redis([NeedsFloor; 4]),
                Some("add a ledger (--ledger URL), and leasing resumes by itself after each fault"),
            ),
        };
        let (store, ledger) =
            (self.store().url().to_owned(), self.ledger().map(|l| l.url().to_owned()));
        Ok(Diagnosis { store, ledger, deployment, faults, advice })
    }

    /// Whether Redis holds a sequence that no ledger knows of.
    async fn has_unmoved(&self) -> Result<bool> {
        self.ledger_identity().await?;
        for name in self.store().names().await? {
            let record = self.store().read(&CounterId::of(&name)).await?.record;
            if record.is_some_and(|r| r.state == State::Live && r.ledger.is_none()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Deployment::Sql => "SQL store",
            Deployment::RedisWithLedger => "Redis + ledger",
            Deployment::RedisWithAof => "one Redis, AOF on",
            Deployment::OtherRedis => "any other Redis",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Outcome::CarriesOn => "carries on",
            Outcome::Resumes => "resumes",
            Outcome::NeedsFloor => "needs a floor",
            Outcome::RecoverFirst => "run `idlease recover` before admitting clients",
        })
    }
}
