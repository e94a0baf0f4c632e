//! Finding sequences. A fault that is met here is left for the next lease to mend.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{AT_ONCE, Broker};
use crate::{
    CachedRecord, Definition, Result,
    decide::{
        View, grant,
        step::{Refusal, Role},
    },
    name,
    record::LedgerLink,
    store::CounterId,
};

impl Broker {
    /// Reads a sequence, so that its counters can be leased from.
    pub async fn open(&self, name: &str) -> Result<Arc<CachedRecord>> {
        match self.find(name).await {
            Err(error) if error == self.refusal(name, Refusal::OtherLedger) => {
                Err(self.stand_down(name).await)
            }
            found => {
                let cached = CachedRecord::of(&found?);
                cached.rules.check_printable()?;
                #[cfg(feature = "sql")]
                if let Some(store) = self.store.as_sql().filter(|_| cached.record.definition.strict)
                {
                    store.learn_place().await?;
                }
                Ok(cached)
            }
        }
    }

    /// The definitions of all sequences, by name.
    pub async fn list(&self) -> Result<Vec<Definition>> {
        let definitions = self.each_name(async |name| {
            let view = self.peek(&CounterId::of(&name)).await?;
            Ok(view.map(|view| view.record).filter(|r| r.is_in_service()).map(|r| r.definition))
        });
        Ok(definitions.await?.into_iter().flatten().collect())
    }

    /// The record as the store has it, or as the ledger does where Redis cannot be believed.
    pub(super) async fn peek(&self, id: &CounterId) -> Result<Option<View>> {
        let snapshot = self.store.read(id).await?;
        let front = View::of(id, &snapshot)?;
        let link = front.as_ref().and_then(|view| view.record.ledger);
        let check = |own| match link.is_some_and(|link| link.identity != own) {
            true => Err(self.refusal(&id.sequence, Refusal::OtherLedger)),
            false => Ok(own),
        };
        self.ledger_id.get().copied().map(check).transpose()?;
        let is_mirror = Role::of(&snapshot, None, self.ledger.is_some()) == Role::RedisWithLedger;
        let is_believed = |view: &View| view.record.is_in_service() && grant::is_intact(view);
        let Some(ledger) =
            self.ledger().filter(|_| is_mirror && !front.as_ref().is_some_and(is_believed))
        else {
            return Ok(front);
        };
        let identity = check(self.ledger_id().await?)?;
        let Some(mut source) = View::of(id, &ledger.read(id).await?)? else { return Ok(front) };
        source.record.ledger = Some(LedgerLink { identity, mirrors: Some(source.record.revision) });
        Ok(Some(source))
    }

    /// The same, with the counter from the store that has the last word.
    pub(super) async fn peek_last_word(&self, id: &CounterId) -> Result<Option<View>> {
        match self.peek(id).await? {
            Some(view)
                if view.is_redis() && view.record.ledger.is_some_and(|l| l.mirrors.is_some()) =>
            {
                let ledger =
                    self.ledger().ok_or_else(|| self.refusal(&id.sequence, Refusal::NoLedger))?;
                Ok(View::of(id, &ledger.read(id).await?)?.or(Some(view)))
            }
            view => Ok(view),
        }
    }

    /// The sequence that a user has named, or an error that suggests what was meant.
    pub(super) async fn find(&self, name: &str) -> Result<View> {
        name::check_name(name)?;
        match self.in_service(name, self.peek(&CounterId::of(name)).await?) {
            Err(crate::Error::NotFound { .. }) => {
                let (mut store, nearest) =
                    (self.last_word().url().to_owned(), self.nearest(name).await);
                if self.may_have_lost(name).await.unwrap_or(false) {
                    store += ", which may have lost it (if it was ever used, `recover` it, since \
                              `create` would repeat its IDs)";
                }
                Err(crate::Error::NotFound { name: name.to_owned(), store, nearest })
            }
            found => found,
        }
    }

    /// The sequence in service for whose name this one is most likely a slip.
    pub(super) async fn nearest(&self, name: &str) -> Option<String> {
        let nearest = name::nearest(name, self.names().await.ok()?)?;
        let view = self.peek(&CounterId::of(&nearest)).await.ok()??;
        view.record.is_in_service().then_some(nearest)
    }

    /// All names in the store and the ledger, those of deleted sequences too.
    pub(super) async fn names(&self) -> Result<Vec<String>> {
        let mut names = self.store.names().await?;
        if let Some(ledger) = self.ledger() {
            names.extend(ledger.names().await?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Runs `work` for each of those names, many at once, and returns the results in order.
    pub(super) async fn each_name<T, Work: Future<Output = Result<T>>>(
        &self,
        work: impl FnMut(String) -> Work,
    ) -> Result<Vec<T>> {
        stream::iter(self.names().await?).map(work).buffered(AT_ONCE).try_collect().await
    }
}
