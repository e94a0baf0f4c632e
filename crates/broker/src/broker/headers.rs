//! Reading and changing the headers of the SQL store or the ledger, and of Redis.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Serialize, de::DeserializeOwned};

use super::{Broker, setup::ANY_NAME};
use crate::{
    Advice,
    error::{Error, Result},
    header::{RedisHeader, SqlHeader},
    lineage::Timeline,
    record::decode_versioned,
    store::{CounterId, Store},
    token::LedgerId,
};

impl Broker {
    pub(super) async fn first_header(&self) -> Result<SqlHeader> {
        let timeline = self.timeline().await?;
        let place = self.last_word().place().await?;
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
        if let Some(header) = self.stored_sql_header().await? {
            return Ok(Some(header));
        }
        let has_sequences = !sql.names().await?.is_empty();
        self.header_is_stale.fetch_or(has_sequences, Relaxed);
        Ok(has_sequences.then(SqlHeader::default))
    }

    /// The header as it is stored, in tables that are known to exist.
    pub(super) async fn stored_sql_header(&self) -> Result<Option<SqlHeader>> {
        Ok(read_header(self.last_word()).await?.map(|(_, header)| header))
    }

    /// [`Broker::required_header`] from a reading that began after this call. Callers who wait together share one.
    pub(super) async fn fresh_header(&self) -> Result<SqlHeader> {
        self.header_reading.run(self.required_header()).await
    }

    pub(super) async fn required_header(&self) -> Result<SqlHeader> {
        self.sql_header().await?.ok_or_else(|| {
            let what = if self.ledger.is_some() { "ledger" } else { "store" };
            let (prefix, advice) = (&self.prefix, self.advise(Advice::SetUp));
            let cause = format!("there is no such {what} with the prefix \"{prefix}\". {advice}");
            Error::setup(self.last_word().url(), cause)
        })
    }

    /// Whether a SQL store or a ledger may once have had a record of this name.
    pub(super) async fn may_have_lost(&self, name: &str) -> Result<bool> {
        if self.last_word().is_redis() {
            return Ok(false);
        }
        let (header, timeline) = (self.required_header().await?, self.timeline().await?);
        Ok(header.may_have_lost(name, timeline.as_ref()))
    }

    /// Gives a store of format 1 its header, and any its present place.
    pub(super) async fn mend_header(&self) -> Result<()> {
        if self.header_is_stale.load(Relaxed) {
            self.accept_place().await?;
            self.header_is_stale.store(false, Relaxed);
        }
        Ok(())
    }

    pub(super) async fn accept_place(&self) -> Result<()> {
        let place = self.last_word().place().await?;
        self.change_sql_header(|header| header.place.clone_from(&place)).await.map(drop)
    }

    pub(super) async fn change_sql_header(
        &self,
        change: impl Fn(&mut SqlHeader),
    ) -> Result<SqlHeader> {
        self.change_header(self.last_word(), self.first_header().await?, change).await
    }

    pub(super) async fn redis_header(&self) -> Result<Option<RedisHeader>> {
        Ok(read_header(self.store()).await?.map(|(_, header)| header))
    }

    pub(super) async fn change_redis_header(
        &self,
        change: impl Fn(&mut RedisHeader),
    ) -> Result<RedisHeader> {
        self.change_header(self.store(), RedisHeader::default(), change).await
    }

    /// The ledger's path, if it is a file.
    pub(super) async fn ledger_file(&self) -> Result<Option<String>> {
        let is_file = self.last_word().url().starts_with("sqlite:");
        Ok(self.last_word().place().await?.into_iter().next().filter(|_| is_file))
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

    /// Returns the header as it was written.
    async fn change_header<Header: Clone + Serialize + DeserializeOwned>(
        &self,
        store: &dyn Store,
        first: Header,
        change: impl Fn(&mut Header),
    ) -> Result<Header> {
        let mut rounds = self.rounds();
        loop {
            let (old, header) = read_header(store).await?.unzip();
            let mut header = header.unwrap_or_else(|| first.clone());
            change(&mut header);
            let new = encode(&header);
            if old.as_ref() == Some(&new) || store.put_header(old.as_deref(), &new).await? {
                return Ok(header);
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

pub(super) fn encode(header: &impl Serialize) -> String {
    serde_json::to_string(header).expect("a header has only string keys")
}
