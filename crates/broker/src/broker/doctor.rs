//! What each fault will do to this deployment, and what is wrong now.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Broker, setup::ANY_NAME};
use crate::{
    Error, Result,
    record::State,
    store::{AppendOnlyFile, CounterId, Distrust},
};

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
    /// Only a running client can notice, so the user must say that the store was restored.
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
    /// What makes the next fault worse, or keeps an append-only file from being trusted.
    pub warnings: Vec<String>,
    /// What keeps a sequence from leasing now, as the error that its callers get.
    #[serde(serialize_with = "codes_and_details")]
    pub problems: Vec<Error>,
}

fn codes_and_details<S: Serializer>(problems: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    let object =
        |error: &Error| serde_json::json!({ "code": error.code(), "detail": error.to_string() });
    serializer.collect_seq(problems.iter().map(object))
}

impl Broker {
    /// Says what each fault will do to this deployment, and what is wrong now. It changes nothing.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        let diagnosis = self.describe_setup().await?;
        Ok(Diagnosis { problems: self.problems().await?, ..diagnosis })
    }

    /// The same without its problems, which take a look at each sequence.
    pub async fn describe_setup(&self) -> Result<Diagnosis> {
        use Outcome::{CarriesOn, NeedsFloor, RecoverFirst, Resumes};
        const RESTART: &str = "kill -9, restart";
        const FAILOVER: &str = "failover, failback, slot moved";
        const FLUSH: &str = "FLUSHALL, DEL, eviction, restart empty";
        const BACKUP: &str = "restart from an old backup";
        const DUMP: &str = "dump restored, asynchronous replica promoted";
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

        let snapshot = self.store.read(&CounterId::of(ANY_NAME)).await?;
        let mut warnings = Vec::new();
        let (deployment, faults, advice) = match snapshot.server {
            None => {
                let mut faults = vec![(RESTART, CarriesOn), (BACKUP, RecoverFirst)];
                faults.extend(snapshot.timeline.map(|_| (DUMP, NeedsFloor)));
                (Deployment::Sql, faults, None)
            }
            Some(_) if self.ledger.is_some() => {
                let mut faults = redis([Resumes; 4]);
                faults.push(("ledger restored from an old backup", Resumes));
                faults.push(("the same, and Redis loses data before the next lease", RecoverFirst));
                warnings = self.ledger_warnings().await?;
                (Deployment::RedisWithLedger, faults, None)
            }
            Some(server)
                if matches!(server.file, AppendOnlyFile::Trusted { .. }) && !server.replaceable =>
            {
                (
                    Deployment::RedisWithAof,
                    redis([Resumes, NeedsFloor, NeedsFloor, RecoverFirst]),
                    Some("add a ledger, and leasing resumes after a flush or a failover too"),
                )
            }
            Some(server) => {
                warnings.extend(
                    distrust(&server.file)
                        .map(|why| format!("the append-only file is not trusted: {why}")),
                );
                let advice = "add a ledger, and leasing resumes by itself after each fault";
                (Deployment::OtherRedis, redis([NeedsFloor; 4]), Some(advice))
            }
        };
        if !self.last_word().is_redis() && self.may_lack_names().await? {
            let lacks = "the store may lack sequences that were in use, so `ensure` creates none";
            warnings.push(format!("{lacks} until those are recovered, and `recover` is then told that nothing more is lost"));
        }
        let (store, ledger) =
            (self.store.url().to_owned(), self.ledger().map(|l| l.url().to_owned()));
        Ok(Diagnosis { store, ledger, deployment, faults, advice, warnings, problems: Vec::new() })
    }

    /// What a flush of Redis would cost now, because the ledger lacks it.
    async fn ledger_warnings(&self) -> Result<Vec<String>> {
        self.ledger_id().await?;
        let warnings = self.each_name(async |name| {
            let record = self.peek(&CounterId::of(&name)).await?.map(|view| view.record);
            let is_unmoved = record.is_some_and(|r| r.state == State::Live && r.ledger.is_none());
            Ok(match is_unmoved {
                true => {
                    Some(format!("the ledger lacks \"{name}\"; `init` gives it what Redis has"))
                }
                false => self.is_ledger_behind(&name).await?.then(|| {
                    format!("the ledger is behind Redis for \"{name}\"; `init` raises it")
                }),
            })
        });
        let mut warnings: Vec<_> = warnings.await?.into_iter().flatten().collect();
        let sign = self.redis_header().await?.and_then(|header| header.second_ledger);
        warnings.extend(sign.map(|sign| {
            format!(
                "a second ledger, or a restored one, was used with this Redis: {sign}. A copy needs \
                 a Redis of its own; `init` clears this warning"
            )
        }));
        Ok(warnings)
    }
}

/// Why a file does not help, for a server whose restart needs a floor.
fn distrust(file: &AppendOnlyFile) -> Option<&'static str> {
    Some(match file {
        AppendOnlyFile::Off => return None,
        AppendOnlyFile::Untrusted(Distrust::NeverSynced) => {
            "Redis does not sync it; see appendfsync"
        }
        AppendOnlyFile::Untrusted(Distrust::UnknownPolicy) => {
            "a client may not run CONFIG GET, so appendfsync is unknown"
        }
        AppendOnlyFile::Untrusted(Distrust::SwitchedOn) => {
            "it seems to have been switched on after Redis started; put appendonly yes in its configuration"
        }
        AppendOnlyFile::Untrusted(Distrust::Replica) | AppendOnlyFile::Trusted { .. } => {
            "a replica has attached, or another server could take this one's place"
        }
    })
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
            Outcome::RecoverFirst => "stop all sequences with `recover` before admitting clients",
        })
    }
}
