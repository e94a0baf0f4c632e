//! Noticing a ledger that went back to before Redis last lost data.
//!
//! Redis shows that its ledger has gone back by the grants that it holds, but it cannot show that
//! for a counter which it has lost. So each loss is counted in both headers. A ledger with the
//! lower count is older than the loss, and may lack leases that Redis has forgotten too.

use std::time::Duration;

use tokio::time::Instant;

use super::Broker;
use crate::{Cause, Result, header::Names};

/// How long one comparison of the counts serves a running client.
const COMPARISON_LASTS: Duration = Duration::from_secs(1);

/// How many lineages Redis's header remembers. A cluster has one for each primary.
const MOST_LINEAGES: usize = 64;

impl Broker {
    /// Makes Redis's header name this ledger, which keeps clients without it from creating
    /// sequences. Counts a loss if the header was missing, or if a record was found lost in a
    /// lineage for the first time.
    pub(super) async fn name_ledger_in_redis(&self, lost_in: Option<&String>) -> Result<()> {
        let ledger = self.ledger_id().await?;
        let _alone = self.counting_loss.lock().await;
        let found = self.redis_header().await?;
        self.check_not_replaced(found.as_ref()).await?;
        let known = found.filter(|header| header.ledger == ledger);
        if let Some(known) = &known
            && (lost_in.is_none_or(|lineage| known.lost_in.contains(lineage))
                // Counting now would hide that the ledger is behind.
                || known.losses > self.required_header().await?.redis_losses)
        {
            return Ok(());
        }
        let own = self.change_sql_header(|header| header.redis_losses += 1).await?;
        let (losses, file) = (own.redis_losses, self.ledger_file().await?);
        let named = self.change_redis_header(|header| {
            header.losses =
                if header.ledger == ledger { header.losses.max(losses) } else { losses };
            (header.ledger, header.file) = (ledger, file.clone());
            header.replaced.clone_from(&own.replaced);
            header.lost_in.splice(..0, lost_in.cloned());
            header.lost_in.truncate(MOST_LINEAGES);
        });
        named.await.map(drop)
    }

    /// If the ledger is older than Redis's last loss, stops all that Redis cannot speak for. Call
    /// it before relying on the ledger's word that a range or a name is unused.
    pub(super) async fn compare_losses(&self) -> Result<()> {
        if self.ledger.is_none() {
            return Ok(());
        }
        let mut compared = self.losses_compared.lock().await;
        if compared.is_some_and(|then| then.elapsed() < COMPARISON_LASTS) {
            return Ok(());
        }
        let began = Instant::now();
        if compared.is_none() {
            self.note_names_only_in_redis().await?;
        }
        if let Some(losses) = self.losses_unknown_to_ledger().await? {
            tracing::warn!("{} is older than Redis's last loss of data", self.last_word().url());
            self.change_sql_header(|header| header.names = Names::Some).await?;
            Box::pin(self.repair_ledger(None, Cause::Rollback)).await?;
            self.announce().await?;
            self.accept_losses(losses).await?;
        }
        *compared = Some(began);
        Ok(())
    }

    /// Redis's count, if that is the higher. It is read first, since it is written last.
    pub(super) async fn losses_unknown_to_ledger(&self) -> Result<Option<u64>> {
        let Some(ledger) = self.ledger.is_some().then(|| self.ledger_id()) else { return Ok(None) };
        let ledger = ledger.await?;
        let in_redis = self.redis_header().await?.filter(|header| header.ledger == ledger);
        let Some(in_redis) = in_redis else { return Ok(None) };
        let in_ledger = self.stored_sql_header().await?.map_or(0, |header| header.redis_losses);
        Ok(Some(in_redis.losses).filter(|&losses| losses > in_ledger))
    }

    /// Raises the ledger's count, once all that it may lack has been stopped.
    pub(super) async fn accept_losses(&self, losses: u64) -> Result<()> {
        let raised = self.change_sql_header(|header| {
            header.redis_losses = header.redis_losses.max(losses);
        });
        raised.await.map(drop)
    }
}
