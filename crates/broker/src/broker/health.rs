//! Whether IDs can be leased now, and what is in the way. Nothing here changes what is stored.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::{AT_ONCE, Broker, setup::ANY_NAME};
use crate::{
    Error, Result,
    decide::{View, grant, step::Refusal},
    store::CounterId,
};

/// How long a readiness check waits for the ledger, before it looks at what Redis can do alone.
const LEDGER_PATIENCE: Duration = Duration::from_secs(1);

/// Stands for a partition that has not been used.
const NEW_PARTITION: &str = "0";

impl Broker {
    /// Fails unless the store answers, whether or not it was set up.
    pub async fn reach_store(&self) -> Result<()> {
        match self.store.is_redis() {
            true => self.store.header().await.map(drop),
            false => self.store.exists().await.map(drop),
        }
    }

    /// The same for the store and the ledger.
    pub async fn reach(&self) -> Result<()> {
        self.reach_store().await?;
        match self.ledger() {
            Some(ledger) => ledger.exists().await.map(drop),
            None => Ok(()),
        }
    }

    /// Succeeds if any sequence can lease now, or if there is none and one could be created.
    pub async fn check_ready(&self) -> Result<()> {
        let late = |_| Err(Error::unavailable(self.last_word().url(), "it is slow to answer"));
        let checked = timeout(LEDGER_PATIENCE, self.check_ledger()).await;
        let ledger_failure = checked.unwrap_or_else(late).err();
        if let Some(lasting) = ledger_failure.as_ref().filter(|error| !error.is_retryable()) {
            return Err(lasting.clone());
        }
        let check = async |name: String| {
            let can_lease = self.can_lease(&name, ledger_failure.as_ref()).await;
            can_lease.map(|is_in_service| is_in_service.then_some(name))
        };
        let last = self.working.lock().clone();
        if let Some(last) = last
            && let Ok(Some(_)) = check(last).await
        {
            return Ok(());
        }

        let names = match ledger_failure {
            Some(_) => self.store.names().await?,
            None => self.names().await?,
        };
        if self.ledger.is_some() && ledger_failure.is_none() {
            self.check_no_other_ledger().await?;
        }
        let (mut checks, mut failure) = (stream::iter(names).map(check).buffered(AT_ONCE), None);
        while let Some(checked) = checks.next().await {
            match checked {
                Ok(Some(name)) => {
                    *self.working.lock() = Some(name);
                    return Ok(());
                }
                Ok(None) => {}
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        match failure.or(ledger_failure.clone()) {
            Some(failure) => Err(failure),
            None => self.store.check_writable(ANY_NAME).await,
        }
    }

    /// All that keeps any sequence, or any of its partitions, from leasing now.
    pub(super) async fn problems(&self) -> Result<Vec<Error>> {
        let of_sequences = self.each_name(async |name| {
            let checked = async {
                // Each node of a cluster is asked for its own. A SQL store is asked once, below.
                let Some(view) = self.writable(&name, self.store.is_redis()).await? else {
                    return Ok(());
                };
                if view.record.definition.partitioned {
                    self.check_counter(&view, Some(NEW_PARTITION)).await?;
                }
                self.check_counter(&view, None).await
            };
            Ok(checked.await.err())
        });
        let of_stores = [self.store.check_writable(ANY_NAME).await, self.check_ledger().await];
        let mut problems: Vec<_> = of_stores.into_iter().filter_map(Result::err).collect();
        for problem in of_sequences.await?.into_iter().flatten() {
            // A server that refuses writes does so for each of its sequences.
            if !(problem.is_retryable() && problems.contains(&problem)) {
                problems.push(problem);
            }
        }
        Ok(problems)
    }

    async fn check_ledger(&self) -> Result<()> {
        let Some(ledger) = self.ledger() else { return Ok(()) };
        self.ledger_id().await?;
        ledger.check_writable(ANY_NAME).await
    }

    /// Fails if no counter of this sequence can lease. Returns whether it is in service at all.
    async fn can_lease(&self, name: &str, ledger_failure: Option<&Error>) -> Result<bool> {
        if let Some(failure) = ledger_failure {
            return self.has_grant_left(name).await?.then_some(true).ok_or_else(|| failure.clone());
        }
        let Some(view) = self.writable(name, true).await? else { return Ok(false) };
        // Finding the fullest partition takes longer, so a new one is tried first.
        if view.record.definition.partitioned
            && self.check_counter(&view, Some(NEW_PARTITION)).await.is_ok()
        {
            return Ok(true);
        }
        match self.check_counter(&view, None).await {
            Err(Error::NeedsFloor { .. }) if self.hooks.contains_key(name) => Ok(true),
            Err(Error::Setup { .. }) if self.has_grant_left(name).await? => Ok(true),
            checked => checked.map(|()| true),
        }
    }

    /// The sequence, if it is in service. With `must_try`, fails if its store would refuse a write.
    async fn writable(&self, name: &str, must_try: bool) -> Result<Option<View>> {
        let view = self.peek(&CounterId::of(name)).await?.filter(|v| v.record.is_in_service());
        if view.is_some() && must_try {
            self.store.check_writable(name).await?;
        }
        Ok(view)
    }

    /// The error that a lease would get, from this partition or else from the fullest.
    async fn check_counter(&self, view: &View, partition: Option<&str>) -> Result<()> {
        let status = self.show(&view.id.sequence, partition).await?;
        if status.has_ledger && self.ledger.is_none() {
            return Err(self.refusal(&view.id.sequence, Refusal::NoLedger));
        }
        let fullest = status.partition.filter(|_| partition.is_none()).map(Into::into);
        let id = CounterId { partition: fullest, period: view.current_period(), ..view.id.clone() };
        match (status.needs_floor, status.left) {
            (Some(cause), _) => {
                Err(self.needs_floor(&View { id, ..view.clone() }, cause, status.counter, None))
            }
            (None, 0) => Err(view.rules.exhausted(&id, status.max)),
            (None, _) => Ok(()),
        }
    }

    /// Whether Redis can lease without the ledger.
    async fn has_grant_left(&self, name: &str) -> Result<bool> {
        let read = async |id: CounterId| View::of(&id, &self.store.read(&id).await?);
        let Some(view) = read(CounterId::of(name)).await? else { return Ok(false) };
        let view = read(CounterId { period: view.current_period(), ..view.id }).await?;
        self.store.check_writable(name).await?;
        Ok(view.is_some_and(|view| {
            let has_room = grant::judge(&view, None)
                .is_ok_and(|(value, guard)| guard.has_grant() && value < guard.ceiling);
            view.record.is_in_service() && grant::is_intact(&view) && has_room
        }))
    }
}
