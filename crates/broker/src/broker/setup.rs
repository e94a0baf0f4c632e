//! Setting a SQL store or a ledger up, and checking that it was.
//!
//! An empty place proves nothing: it may be the wrong folder, database or prefix. So tables and
//! header are made only on the user's word, and only then does a missing name count as new.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Serialize, de::DeserializeOwned};

use super::{Broker, StoreReport};
use crate::{
    Advice,
    decide::step::{Depth, Goal, Refusal},
    error::{Error, Result},
    header::{Names, RedisHeader, SqlHeader},
    lineage::Timeline,
    record::decode_versioned,
    store::{CounterId, Store},
    token::LedgerId,
};

/// A name to read where only the server's account of itself is wanted.
pub(super) const ANY_NAME: &str = "idlease";

impl Broker {
    /// Checks that the store can be used, and the ledger. A ledger that is merely down is no
    /// error, since leasing goes on without it while grants last.
    pub async fn check_setup(&self) -> Result<()> {
        match self.store.is_redis() {
            true => self.check_redis().await?,
            false => drop(self.required_header().await?),
        }
        match self.ledger() {
            Some(_) => self.ledger_id().await.map(drop).or_else(|error| {
                error.is_retryable().then(|| tracing::warn!("{error}")).ok_or(error)
            }),
            None => Ok(()),
        }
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
        self.set_up(true).await
    }

    /// The same on the word that it is new, which takes nothing from another ledger. It does
    /// nothing if the store was set up already.
    pub async fn set_up_if_missing(&self) -> Result<()> {
        let look = || async {
            if !self.last_word().is_redis()
                && self.sql_header().await?.is_none_or(|header| header.names == Names::Arriving)
            {
                self.set_up(false).await?;
            }
            Ok(())
        };
        self.was_set_up.get_or_try_init(look).await.copied()
    }

    async fn set_up(&self, replaces_ledger: bool) -> Result<StoreReport> {
        if self.store.is_redis() {
            self.check_redis().await?;
        }
        let is_made = !self.is_set_up().await?;
        if self.ledger.is_none() {
            if is_made {
                self.make(Names::All).await?;
            }
            return Ok(StoreReport { is_made, ..self.report().await? });
        }

        let in_redis = self.store.names().await?;
        if !replaces_ledger {
            self.check_no_other_ledger(&in_redis).await?;
        }
        if is_made {
            self.make(if in_redis.is_empty() { Names::All } else { Names::Arriving }).await?;
        }
        let ledger = self.ledger_id().await?;
        let goal = Goal { depth: Depth::LastWord, replaces_ledger, ..Goal::default() };
        let taken_over = self.each_name(async |name| {
            let id = CounterId::of(&name);
            let link = self.store.read(&id).await?.record.and_then(|record| record.ledger);
            let is_foreign = link.is_some_and(|link| link.identity != ledger);
            let goal = Goal { suspects_ledger: self.is_ledger_behind(&name).await?, ..goal };
            self.settle_alone(&id, None, goal).await.0.map(|_| usize::from(is_foreign))
        });
        let taken_over = taken_over.await?.into_iter().sum();
        self.change_redis_header(|header| *header = RedisHeader { ledger, ..Default::default() })
            .await?;
        self.change_sql_header(|header| {
            header.names = if header.names == Names::Arriving { Names::All } else { header.names };
        })
        .await?;
        Ok(StoreReport { is_made, taken_over, ..self.report().await? })
    }

    /// Refuses to set a second ledger up for a Redis that has one.
    async fn check_no_other_ledger(&self, in_redis: &[String]) -> Result<()> {
        let ledger = self.last_word();
        let own = if ledger.exists().await? { Some(ledger.identity().await?) } else { None };
        for name in in_redis {
            let link = self.store.read(&CounterId::of(name)).await?.record.and_then(|r| r.ledger);
            // Another process may be setting this very ledger up.
            if link.is_some_and(|link| Some(link.identity) != own) && !self.is_set_up().await? {
                return Err(self.refusal(name, Refusal::OtherLedger));
            }
        }
        Ok(())
    }

    /// Makes the tables and the header, unless another process is first.
    pub(super) async fn make(&self, names: Names) -> Result<()> {
        self.last_word().make().await?;
        let header = SqlHeader { names, ..self.first_header().await? };
        self.last_word().put_header(None, &encode(&header)).await.map(drop)
    }

    async fn first_header(&self) -> Result<SqlHeader> {
        let timeline = self.timeline().await?;
        let place =
            if self.ledger.is_some() { self.last_word().place().await? } else { Vec::new() };
        Ok(SqlHeader {
            lineage: timeline.as_ref().map(Timeline::lineage),
            place,
            ..SqlHeader::default()
        })
    }

    pub(super) async fn timeline(&self) -> Result<Option<Timeline>> {
        Ok(self.last_word().read(&CounterId::of(ANY_NAME)).await?.timeline)
    }

    /// The header of the SQL store or the ledger. Format 1 had none, so there, any sequence shows
    /// that the store was set up.
    pub(super) async fn sql_header(&self) -> Result<Option<SqlHeader>> {
        let sql = self.last_word();
        if !sql.exists().await? {
            return Ok(None);
        }
        if let Some((_, header)) = read_header(sql).await? {
            return Ok(Some(header));
        }
        let has_sequences = !sql.names().await?.is_empty();
        self.header_is_stale.fetch_or(has_sequences, Relaxed);
        Ok(has_sequences.then(SqlHeader::default))
    }

    pub(super) async fn required_header(&self) -> Result<SqlHeader> {
        self.sql_header().await?.ok_or_else(|| {
            let what = if self.ledger.is_some() { "ledger" } else { "store" };
            let (prefix, advice) = (&self.prefix, self.advise(Advice::SetUp));
            let cause = format!("there is no such {what} with the prefix \"{prefix}\". {advice}");
            Error::setup(self.last_word().url(), cause)
        })
    }

    /// What tells this client's ledger from any other. It refuses one that was not set up, and
    /// one that lies somewhere else than it did: a copy has the identity of its original.
    pub(super) async fn ledger_id(&self) -> Result<LedgerId> {
        if let Some(&id) = self.ledger_id.get() {
            return Ok(id);
        }
        let (ledger, header) = (self.last_word(), self.required_header().await?);
        let (id, place) = (ledger.identity().await?, ledger.place().await?);
        if let Some(earlier) = header.place.first()
            && !header.place.iter().any(|name| place.contains(name))
        {
            self.tell_of_second_ledger(
                id,
                format!("{} was refused, as a copy of {earlier}", ledger.url()),
            )
            .await;
            let advice = self.advise(Advice::ExplainCopy);
            let cause = format!(
                "this ledger was at {earlier}, so it is a second one, or has moved. {advice}"
            );
            return Err(Error::setup(ledger.url(), cause));
        }
        self.header_is_stale.fetch_or(header.place != place, Relaxed);
        Ok(*self.ledger_id.get_or_init(|| id))
    }

    /// Gives a store of format 1 its header, and a ledger its present place.
    pub(super) async fn mend_header(&self) -> Result<()> {
        if self.header_is_stale.load(Relaxed) {
            self.accept_place().await?;
            self.header_is_stale.store(false, Relaxed);
        }
        Ok(())
    }

    pub(super) async fn accept_place(&self) -> Result<()> {
        let place = self.first_header().await?.place;
        self.change_sql_header(|header| header.place.clone_from(&place)).await
    }

    pub(super) async fn change_sql_header(&self, change: impl Fn(&mut SqlHeader)) -> Result<()> {
        self.change_header(self.last_word(), self.first_header().await?, change).await
    }

    pub(super) async fn redis_header(&self) -> Result<Option<RedisHeader>> {
        Ok(read_header(self.store()).await?.map(|(_, header)| header))
    }

    async fn change_redis_header(&self, change: impl Fn(&mut RedisHeader)) -> Result<()> {
        self.change_header(self.store(), RedisHeader::default(), change).await
    }

    /// Keeps clients without the ledger from creating sequences that it would know nothing of.
    pub(super) async fn name_ledger_in_redis(&self) -> Result<()> {
        let ledger = self.ledger_id().await?;
        self.change_redis_header(|header| header.ledger = ledger).await
    }

    /// Leaves word for `doctor`, if this Redis has a ledger of that identity.
    pub(super) async fn tell_of_second_ledger(&self, ledger: LedgerId, sign: String) {
        let told = self.change_redis_header(|header| {
            if header.ledger == ledger {
                header.second_ledger = Some(sign.clone());
            }
        });
        if self.redis_header().await.is_ok_and(|header| header.is_some()) {
            let _ = told.await.inspect_err(|error| tracing::debug!("{sign}, and {error}"));
        }
    }

    async fn change_header<Header: Clone + Serialize + DeserializeOwned>(
        &self,
        store: &dyn Store,
        first: Header,
        change: impl Fn(&mut Header),
    ) -> Result<()> {
        let mut rounds = self.rounds();
        loop {
            let (old, header) = read_header(store).await?.unzip();
            let mut header = header.unwrap_or_else(|| first.clone());
            change(&mut header);
            let new = encode(&header);
            if old.as_ref() == Some(&new) || store.put_header(old.as_deref(), &new).await? {
                return Ok(());
            }
            rounds.next().await?;
        }
    }
}

async fn read_header<Header: DeserializeOwned>(
    store: &dyn Store,
) -> Result<Option<(String, Header)>> {
    let Some(text) = store.header().await? else { return Ok(None) };
    let header = decode_versioned(&format!("the header of {}", store.url()), &text)?;
    Ok(Some((text, header)))
}

fn encode(header: &impl Serialize) -> String {
    serde_json::to_string(header).expect("a header has only string keys")
}
