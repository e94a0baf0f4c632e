//! One Redis has one ledger. This keeps a second from being set up by mistake, and stops one that
//! the user has replaced.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{AT_ONCE, Broker};
use crate::{
    Cause, Error, Result,
    decide::{
        View, record,
        step::{Place, Refusal},
    },
    header::{Names, RedisHeader},
    record::State,
    store::{Address, CounterId},
    token::LedgerId,
};

impl Broker {
    /// This client's ledger, if its tables exist.
    async fn own_ledger(&self) -> Result<Option<LedgerId>> {
        let ledger = self.last_word();
        Ok(if ledger.exists().await? { Some(ledger.identity().await?) } else { None })
    }

    /// Refuses to set a ledger up for a Redis that has another.
    pub(super) async fn check_no_other_ledger(&self) -> Result<()> {
        let link = async |name: String| {
            let record = self.store.read(&CounterId::of(&name)).await?.record;
            Ok::<_, Error>(record.and_then(|record| Some((record.ledger?.identity, name))))
        };
        let links = stream::iter(self.store.names().await?).map(link).buffered(AT_ONCE);
        let links: Vec<_> = links.try_collect().await?;
        if links.iter().all(Option::is_none) {
            return Ok(());
        }
        // Its own identity is read last: another process may be setting this very ledger up.
        let own = self.own_ledger().await?;
        if let Some((_, name)) = links.iter().flatten().find(|(ledger, _)| Some(*ledger) != own) {
            return Err(self.refusal(name, Refusal::OtherLedger));
        }
        Ok(())
    }

    /// Refuses to replace a ledger that is a file which still lies on this machine.
    pub(super) async fn check_other_ledger_is_lost(&self) -> Result<()> {
        let Some(header) = self.redis_header().await? else { return Ok(()) };
        if self.has_replaced(&header).await? {
            return Ok(());
        }
        let Some(url) = header.file.map(|path| format!("sqlite:{path}")) else { return Ok(()) };
        let Ok(other) = Address::open(&url, &self.prefix) else { return Ok(()) };
        let is_there = other.identity().await == Ok(header.ledger);
        let there = other.place().await.unwrap_or_default();
        other.close().await;
        let here = match self.own_ledger().await? {
            Some(_) => self.last_word().place().await?,
            None => Vec::new(),
        };
        if is_there && !here.iter().any(|name| there.contains(name)) {
            let cause = format!(
                "this Redis has the ledger {url}, which is not lost; use that one. A copy needs an \
                 empty Redis of its own; if the ledger has moved, remove the old file"
            );
            return Err(Error::setup(self.last_word().url(), cause));
        }
        Ok(())
    }

    /// Whether Redis has gone back to before this client's ledger replaced the one that it names.
    async fn has_replaced(&self, in_redis: &RedisHeader) -> Result<bool> {
        let Some(own) = self.sql_header().await? else { return Ok(false) };
        Ok(own.replaced.contains(&in_redis.ledger)
            && !in_redis.replaced.contains(&self.last_word().identity().await?))
    }

    /// The error for a sequence of another ledger. If this client's ledger has that very sequence,
    /// it was replaced, and falls behind from now on. All its sequences are then stopped, or it
    /// would take over again as soon as Redis has forgotten the other.
    pub(super) async fn stand_down(&self, name: &str) -> Error {
        if let Err(error) = self.stop_replaced_ledger(name).await {
            tracing::warn!("the ledger that was replaced could not be stopped: {error}");
        }
        self.refusal(name, Refusal::OtherLedger)
    }

    async fn stop_replaced_ledger(&self, name: &str) -> Result<()> {
        let (id, ledger) = (CounterId::of(name), self.last_word());
        // A ledger that is taking over has the sequence too, a moment before Redis names it. In this
        // order of reading, either its header or Redis shows that.
        let Some(own) = ledger.read(&id).await?.record else { return Ok(()) };
        let is_taking_over = self.required_header().await?.names == Names::Arriving;
        let (mirror, identity) = (self.store.read(&id).await?.record, self.ledger_id().await?);
        let is_replaced = mirror.is_some_and(|mirror| {
            mirror.id == own.id && mirror.ledger.is_some_and(|link| link.identity != identity)
        });
        if is_taking_over || !is_replaced {
            return Ok(());
        }
        self.stop_own_ledger().await
    }

    /// Notes the ledger that Redis names as one that this has replaced. If it was the other way
    /// round until now, this one is behind, and so is stopped.
    pub(super) async fn note_replacing(&self) -> Result<()> {
        let own = self.ledger_id().await?;
        let Some(other) = self.redis_header().await?.filter(|h| h.ledger != own) else {
            return Ok(());
        };
        if other.replaced.contains(&own) {
            self.stop_own_ledger().await?;
            self.change_redis_header(|header| header.replaced.retain(|&id| id != own)).await?;
        }
        let noted = self.change_sql_header(|header| {
            for &id in other.replaced.iter().chain([&other.ledger]) {
                if id != own && !header.replaced.contains(&id) {
                    header.replaced.push(id);
                }
            }
        });
        noted.await.map(drop)
    }

    /// Stops and refuses this client's ledger, if Redis's header says that it was replaced.
    pub(super) async fn check_not_replaced(&self, header: Option<&RedisHeader>) -> Result<()> {
        let own = self.ledger_id().await?;
        if !header.is_some_and(|header| header.replaced.contains(&own)) {
            return Ok(());
        }
        self.stop_own_ledger().await?;
        let cause = "this Redis has a different ledger, which has replaced this one; use that";
        Err(Error::setup(self.last_word().url(), cause))
    }

    /// Stops a ledger whose `init` never finished, once Redis has lost sequences. They may have
    /// been leased from in the meantime, without a ledger or with another.
    pub(super) async fn stop_if_left_unfinished(&self) -> Result<()> {
        let header = self.stored_sql_header().await?.filter(|h| h.names == Names::Arriving);
        match header {
            Some(header) if self.store.names().await?.len() < header.names_to_come => {
                self.stop_own_ledger().await
            }
            _ => Ok(()),
        }
    }

    async fn stop_own_ledger(&self) -> Result<()> {
        let ledger = self.last_word();
        self.change_sql_header(|header| header.names = Names::Some).await?;
        for name in ledger.names().await? {
            let (id, mut rounds) = (CounterId::of(&name), self.rounds());
            while let Some(view) = View::of(&id, &ledger.read(&id).await?)?
                && view.record.state == State::Live
                && !record::is_stopped_for_all(&view)
            {
                rounds.next().await?;
                let write = view.record_write(record::doubted(&view, Cause::Rollback));
                self.write_at(Place::Ledger, &write).await?;
            }
        }
        Ok(())
    }
}
