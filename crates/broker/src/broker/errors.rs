//! The errors that name a way out.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Broker;
use crate::{
    Advice, Cause, Definition, Error, Result,
    decide::{View, step::Refusal},
    record::State,
};

impl Broker {
    pub(super) fn advise(&self, advice: Advice) -> String {
        (self.advisor)(&advice, self)
    }

    pub(super) fn describe(&self, definition: &Definition) -> String {
        self.advise(Advice::Describe(definition))
    }

    /// `hook_failure` says what was wrong with a hook's answer.
    pub(super) fn needs_floor(
        &self,
        view: &View,
        cause: Cause,
        last_known: Option<i64>,
        hook_failure: Option<String>,
    ) -> Error {
        let may_be_new = cause == Cause::Unproven && view.record.revision == Default::default();
        let known = match last_known {
            Some(value) => format!("The last value known is {value}. "),
            None if may_be_new => String::new(),
            None => "No value is known. ".to_owned(),
        };
        let (definition, partition) = (view.rules.definition(), view.id.partition.as_deref());
        let give = self.advise(match view.record.manifest {
            Some(_) => Advice::GivePosition(&definition.name),
            None => Advice::GiveFloor { definition, partition, may_be_new },
        });
        let afterwards = match hook_failure {
            Some(failure) => format!("The floor hook's answer was of no use: {failure}"),
            None => self.advise(Advice::Automate { can_add_ledger: view.is_redis() }),
        };
        let remedy = format!("{known}{give}. {afterwards}");
        Error::NeedsFloor { counter: view.id.to_string(), cause, last_known, remedy }
    }

    pub(super) fn refusal(&self, name: &str, refusal: Refusal) -> Error {
        let (fact, advice) = match refusal {
            Refusal::NoLedger => ("has a ledger, which this needs", Advice::PassLedger),
            Refusal::OtherLedger => ("has a different ledger", Advice::UseOtherLedger),
            Refusal::RedisInFront => (
                "is strict, and a Redis leases it from this ledger, so its IDs would not rise",
                Advice::GoThroughRedis(name),
            ),
            Refusal::OtherDefinitionInLedger => {
                let reason = format!(
                    "has or had another definition in the ledger {}. Delete the one that is out of \
                     date, with Redis alone or the ledger alone as the store, and run `init`; its \
                     numbers stay used. If one is deleted already, the other could repeat it, so \
                     delete that too",
                    self.last_word().url()
                );
                return Error::conflict(name, reason);
            }
        };
        Error::setup(
            self.last_word().url(),
            format!("sequence \"{name}\" {fact}; {}", self.advise(advice)),
        )
    }

    /// The error for a call that is still waiting after this long. It names whom that waits for.
    pub fn overdue(&self, sequence: Option<&str>, waited: Duration) -> Error {
        let hook = sequence.and_then(|name| self.hooks.get_key_value(name));
        let is_recovering = self.awaits_reports_until.lock().is_some_and(|at| Instant::now() < at);
        let party = match (hook, self.ledger()) {
            (Some((name, hook)), _) if Arc::strong_count(&hook.waiters) > 1 => {
                format!("the floor hook of sequence \"{name}\"")
            }
            _ if is_recovering && sequence.is_some() => {
                "the recovery, which gives running clients four seconds to report,".to_owned()
            }
            (_, Some(ledger)) if ledger.is_busy() => ledger.url().to_owned(),
            _ => self.store.url().to_owned(),
        };
        Error::unavailable(&party, format!("no answer within the deadline of {waited:?}"))
    }

    /// The error for a name that is not there. With a ledger, that is the store which shows it.
    pub fn not_found(&self, name: &str, nearest: Option<String>) -> Error {
        Error::NotFound { name: name.to_owned(), store: self.last_word().url().to_owned(), nearest }
    }

    /// Refuses a sequence that is absent, deleted, or moved to another store.
    pub(super) fn in_service(&self, name: &str, view: Option<View>) -> Result<View> {
        let view = view.ok_or_else(|| self.not_found(name, None))?;
        check_not_moved(&view)?;
        match view.record.state {
            State::Live => Ok(view),
            State::Deleting | State::Deleted => Err(self.not_found(name, None)),
        }
    }
}

pub(super) fn check_not_moved(view: &View) -> Result<()> {
    let Some(moved) = &view.record.moved else { return Ok(()) };
    let rest =
        if moved.has_arrived { "use it there" } else { "its import did not finish; run it again" };
    Err(Error::conflict(&view.id.sequence, format!("has moved to {}; {rest}", moved.to)))
}
