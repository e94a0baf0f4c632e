//! Setting a SQL store or a ledger up, and checking that it was.
//!
//! An empty place proves nothing: it may be the wrong folder, database or prefix. So tables and
//! header are made only on the user's word, and only then does a missing name count as new.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use super::{Broker, StoreReport, headers::encode};
use crate::{
    Advice, Cause,
    decide::{
        View, record,
        step::{Depth, Goal},
    },
    error::{Error, Result},
    header::{Names, SqlHeader},
    store::CounterId,
    token::LedgerId,
};

/// A name to read where only the server's account of itself is wanted.
pub(super) const ANY_NAME: &str = "idlease";

/// On what occasion a store is set up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion<'a> {
    /// The user asks for just that, and so also vouches that any other ledger is lost.
    Init,
    /// A first sequence is created.
    Create,
    /// Sequences are about to arrive, and no missing name counts as new until they have.
    #[cfg_attr(not(feature = "import"), expect(dead_code))]
    Import(&'a str),
}

impl Broker {
    /// Checks that the store can be used, and the ledger. A ledger that is merely down is no
    /// error, since leasing goes on without it while grants last.
    pub async fn check_setup(&self) -> Result<()> {
        match self.store.is_redis() {
            true => self.check_redis().await?,
            false => self.check_place(&self.required_header().await?).await?,
        }
        match self.ledger() {
            Some(_) => self.check_own_ledger().await.or_else(|error| {
                let warn = || tracing::warn!(target: crate::WAIT_LOG, "{error}");
                error.is_retryable().then(warn).ok_or(error)
            }),
            None => Ok(()),
        }
    }

    async fn check_own_ledger(&self) -> Result<()> {
        self.ledger_id().await?;
        self.check_not_replaced(self.redis_header().await?.as_ref()).await?;
        self.stop_if_left_unfinished().await
    }

    /// Refuses a server that shows no whole lineage, and names the store to use instead.
    async fn check_redis(&self) -> Result<()> {
        match self.store.read(&CounterId::of(ANY_NAME)).await {
            Err(Error::Setup { store, cause }) if cause.ends_with(Error::NO_LINEAGE) => {
                Err(Error::setup(&store, format!("{cause}: {}", self.advise(Advice::UseSqlStore))))
            }
            read => read.map(drop),
        }
    }

    /// Whether the SQL store or the ledger was set up under this prefix. Redis needs no setting up.
    pub async fn is_set_up(&self) -> Result<bool> {
        Ok(self.last_word().is_redis() || self.sql_header().await?.is_some())
    }

    /// Sets the SQL store or the ledger up, on the user's word that it is new or that the old one
    /// is lost for good. A ledger is given every sequence that Redis has, even one of another
    /// ledger. It can be repeated.
    pub async fn init(&self) -> Result<StoreReport> {
        self.set_up(Occasion::Init).await
    }

    /// The same on the word that it is new, which takes nothing from another ledger. It does
    /// nothing if the store was set up already.
    pub async fn set_up_if_missing(&self) -> Result<()> {
        self.set_up_once(Occasion::Create).await
    }

    pub(super) async fn set_up_once(&self, occasion: Occasion<'_>) -> Result<()> {
        let look = || async {
            if !self.last_word().is_redis()
                && self.sql_header().await?.is_none_or(|header| header.names == Names::Arriving)
            {
                self.set_up(occasion).await?;
            }
            Ok(())
        };
        self.was_set_up.get_or_try_init(look).await.copied()
    }

    async fn set_up(&self, occasion: Occasion<'_>) -> Result<StoreReport> {
        let replaces_ledger = occasion == Occasion::Init;
        let mut first = SqlHeader::default();
        if let Occasion::Import(digest) = occasion {
            first.imports.insert(digest.to_owned());
        }
        if self.store.is_redis() {
            self.check_redis().await?;
        }
        let is_made = !self.is_set_up().await?;
        if self.ledger.is_none() {
            if is_made {
                self.make(first).await?;
            } else if occasion == Occasion::Init && !self.store.is_redis() {
                self.check_place(&self.required_header().await?).await?;
            }
            return Ok(StoreReport { is_made, ..self.report().await? });
        }

        self.takes_all_names.store(true, Relaxed);
        self.mend_names().await?;
        match replaces_ledger {
            true => self.check_other_ledger_is_lost().await?,
            false => self.check_no_other_ledger().await?,
        }
        if is_made {
            let names_to_come = self.store.names().await?.len();
            let names = if names_to_come == 0 { Names::All } else { Names::Arriving };
            self.make(SqlHeader { names, names_to_come, ..first }).await?;
        }
        let ledger = self.ledger_id().await?;
        self.stop_if_left_unfinished().await?;
        if replaces_ledger {
            self.note_replacing().await?;
        }
        self.compare_losses().await?;
        if replaces_ledger && self.check_no_other_ledger().await.is_err() {
            self.change_sql_header(|header| {
                if header.names == Names::All {
                    header.names = Names::Arriving;
                }
            })
            .await?;
        }
        let found = self.each_name(async |name| {
            let id = CounterId::of(&name);
            let in_redis = View::of(&id, &self.store.read(&id).await?)?;
            let joins_after_loss = in_redis
                .as_ref()
                .is_some_and(|view| view.record.ledger.is_none() && record::shows_loss(view));
            let foreign =
                in_redis.filter(|view| view.record.ledger.is_some_and(|l| l.identity != ledger));
            let is_behind = foreign.is_none() && self.is_ledger_behind(&name).await?;
            let goal = Goal { depth: Depth::LastWord, replaces_ledger, ..Goal::default() };
            self.settle_alone(&id, None, goal)
                .await
                .0
                .map(|_| (foreign, (is_behind, joins_after_loss)))
        });
        let (foreign, (behind, after_loss)): (Vec<_>, (Vec<_>, Vec<_>)) =
            found.await?.into_iter().unzip();
        if behind.contains(&true) {
            self.repair_ledger(None, Cause::Rollback).await?;
        }
        // Only a ledger can show that no name is missing, so one that replaces another never can.
        let had_other = self.redis_header().await?.is_some_and(|header| header.ledger != ledger);
        let is_whole =
            !had_other && foreign.iter().all(Option::is_none) && !after_loss.contains(&true);
        let (lost, count) = (self.lost_names().await?, self.names().await?.len());
        self.change_sql_header(|header| {
            match header.names {
                _ if !is_whole => header.names = Names::Some,
                Names::Arriving if count < header.names_to_come => header.names = Names::Some,
                Names::Arriving => header.names = Names::All,
                Names::All | Names::Some => {}
            }
            lost.iter().for_each(|name| header.note_lost(name));
        })
        .await?;
        self.name_ledger_in_redis(None).await?;
        self.change_redis_header(|header| header.second_ledger = None).await?;
        Ok(StoreReport {
            is_made,
            taken_over: foreign.iter().flatten().count(),
            ..self.report().await?
        })
    }

    /// A database that was set up without this Redis lacks its sequences. This keeps them from
    /// counting as new once Redis has lost them.
    pub(super) async fn note_names_only_in_redis(&self) -> Result<()> {
        if self.takes_all_names.load(Relaxed) || self.redis_header().await?.is_some() {
            return Ok(());
        }
        let known: BTreeSet<_> = self.last_word().names().await?.into_iter().collect();
        let mut lacking = Vec::new();
        for name in self.store.names().await?.into_iter().filter(|name| !known.contains(name)) {
            let record = self.store.read(&CounterId::of(&name)).await?.record;
            lacking.extend(record.filter(|record| record.ledger.is_none()).map(|_| name));
        }
        if !lacking.is_empty() && self.required_header().await?.names == Names::All {
            let note = |header: &mut SqlHeader| lacking.iter().for_each(|n| header.note_lost(n));
            self.change_sql_header(note).await?;
        }
        Ok(())
    }

    /// The names that are listed, and yet have no record.
    pub(super) async fn lost_names(&self) -> Result<Vec<String>> {
        let lost = self.each_name(async |name| {
            Ok(self.peek(&CounterId::of(&name)).await?.is_none().then_some(name))
        });
        let mut lost: Vec<_> = lost.await?.into_iter().flatten().collect();
        if !self.last_word().is_redis() {
            lost.extend(self.required_header().await?.lost);
        }
        Ok(lost)
    }

    /// Finds sequences that Redis no longer lists, unless its ACL forbids the search.
    pub(super) async fn mend_names(&self) -> Result<()> {
        match self.store.mend_names().await {
            Err(error @ Error::Setup { .. }) => {
                tracing::warn!("sequences that Redis no longer lists cannot be found: {error}");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Makes the tables and the header, unless another process is first.
    pub(super) async fn make(&self, header: SqlHeader) -> Result<()> {
        self.last_word().make().await?;
        let SqlHeader { lineage, place, .. } = self.first_header().await?;
        let header = SqlHeader { lineage, place, ..header };
        self.last_word().put_header(None, &encode(&header)).await.map(drop)
    }

    /// What tells this client's ledger from any other. It refuses one that was not set up, and
    /// one that lies somewhere else than it did: a copy has the identity of its original.
    pub(super) async fn ledger_id(&self) -> Result<LedgerId> {
        if let Some(&id) = self.ledger_id.get() {
            return Ok(id);
        }
        let (ledger, header) = (self.last_word(), self.required_header().await?);
        let id = ledger.identity().await?;
        let placed = self.check_place(&header).await;
        if let (Err(Error::Setup { .. }), Some(earlier)) = (&placed, header.place.first()) {
            let sign = format!("{} was refused, as a copy of {earlier}", ledger.url());
            self.tell_of_second_ledger(id, sign).await;
        }
        placed.map(|()| *self.ledger_id.get_or_init(|| id))
    }

    /// Refuses a SQL store or a ledger that lies somewhere else than it did: it may be a backup.
    async fn check_place(&self, header: &SqlHeader) -> Result<()> {
        let place = self.last_word().place().await?;
        if let Some(earlier) = header.place.first()
            && !header.place.iter().any(|name| place.contains(name))
        {
            let what = if self.ledger.is_some() { "ledger" } else { "store" };
            let advice = self.advise(Advice::ExplainCopy);
            let cause = format!(
                "this {what} was at {earlier}, so it is a second one, or has moved. {advice}"
            );
            return Err(Error::setup(self.last_word().url(), cause));
        }
        self.header_is_stale.fetch_or(header.place != place, Relaxed);
        Ok(())
    }
}
