//! Continuing series that were kept elsewhere.
//!
//! Nothing is written until the source has stood still and every sequence is known to fit. No
//! counter is ever lowered, and none exists below its source's value, even for a moment.

mod adopt;
mod foreign;
mod native;

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::Broker;
use crate::{
    Definition, Period,
    error::{Error, Result, invalid},
    record::StoredFloor,
    store::{CounterId, redact},
};

/// The system whose counters are read.
#[derive(Clone)]
pub enum System {
    /// Meituan Leaf's table `leaf_alloc`.
    Leaf,
    /// Didi TinyID's table `tiny_id_info`.
    TinyId,
    /// CosId's Redis keys, each named as `NAMESPACE.NAME`.
    CosId,
    /// Redis keys that hold an integer: Redisson's, or those of `INCR`.
    Keys,
    /// Another idlease store.
    Idlease {
        /// Its ledger's URL.
        ledger: Option<String>,
        /// Its key prefix.
        prefix: String,
    },
}

/// What to import. It holds passwords, so it is not `Debug`.
#[derive(Clone)]
pub struct Import {
    /// What wrote the counters.
    pub system: System,
    /// Where they are, as a store URL.
    pub url: String,
    /// Which of them, each as `NAME` or `NAME=NEW_NAME`. None means all, except for Redis keys.
    pub names: Vec<String>,
    /// How long the source must stand still.
    pub watch: Duration,
    /// Whether only to say what would happen.
    pub dry_run: bool,
}

/// What an import did to one sequence, or would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The sequence, as the source defines it.
    pub definition: Definition,
    /// What became of it.
    pub action: Action,
    /// The source's highest counter in the present period, if it has used any.
    #[serde(serialize_with = "crate::exact::optional")]
    pub above: Option<i64>,
}

/// What becomes of a sequence in an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It did not exist.
    Create,
    /// It was behind the source.
    Raise,
    /// It was level with the source, or ahead.
    Keep,
    /// It belongs to a pool, whose codes are not copied.
    Skip,
}

/// One sequence as its source has it, under its name here.
#[derive(Clone, Debug, PartialEq)]
struct Series {
    definition: Definition,
    /// The last value leased, by period and partition.
    counters: BTreeMap<(Period, Option<String>), i64>,
    original: Option<Box<Definition>>,
    floor: Option<StoredFloor>,
    open_from: Period,
    is_pool: bool,
}

impl Series {
    fn plain(definition: Definition, value: i64) -> Series {
        Series {
            definition,
            counters: BTreeMap::from([((Period::NONE, None), value.max(0))]),
            original: None,
            floor: None,
            open_from: Period::NONE,
            is_pool: false,
        }
    }

    /// Each counter from `period` on, with its value.
    fn counters_from(&self, period: Period) -> impl Iterator<Item = (CounterId, i64)> {
        self.counters.range((period, None)..).map(|((period, partition), value)| {
            let partition = partition.as_deref().map(Into::into);
            (
                CounterId { partition, period: *period, ..CounterId::of(&self.definition.name) },
                *value,
            )
        })
    }

    /// The highest value of any counter in `period`.
    fn highest(&self, period: Period) -> Option<i64> {
        let floor = self.floor.filter(|floor| floor.through >= period).map(|floor| floor.above);
        let present = self.counters_from(period).filter(|(id, _)| id.period == period);
        present.map(|(_, value)| value).max().max(floor)
    }
}

impl Broker {
    /// Creates or raises a sequence for each of the source's, on the user's word that this store
    /// has not lost it. It can be repeated.
    pub async fn import(&self, import: &Import) -> Result<Vec<Imported>> {
        if let System::Idlease { prefix, .. } = &import.system
            && (redact(&import.url).as_str(), prefix) == (self.store().url(), &self.prefix)
            && (import.names.is_empty() || import.asked().any(|(there, here)| there == here))
        {
            invalid!(
                "{} is both the source and the target; name the new one with --store",
                self.store().url()
            );
        }
        let found = import.read().await?;
        let mut report = Vec::new();
        for series in &found {
            report.push(self.plan(series).await?);
        }
        tokio::time::sleep(import.watch).await;
        import.check_still(&found, "nothing was imported").await?;
        if import.dry_run {
            return Ok(report);
        }
        for series in found.iter().filter(|series| !series.is_pool) {
            self.adopt(series).await?;
        }
        import
            .check_still(&found, "what was imported is behind it, so do not use that yet")
            .await?;
        Ok(report)
    }
}

impl Import {
    async fn read(&self) -> Result<Vec<Series>> {
        let found = match &self.system {
            System::Leaf | System::TinyId => foreign::table(self).await?,
            System::CosId | System::Keys => foreign::keys(self).await?,
            System::Idlease { ledger, prefix } => {
                let source = Broker::new(self.existing_url()?, ledger.as_deref(), prefix)?;
                let found = native::read(&source, self).await;
                source.close().await;
                found?
            }
        };
        let mut names: Vec<_> = found.iter().map(|series| &series.definition.name).collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            invalid!("two counters would both become \"{}\"", pair[0]);
        }
        if found.is_empty() {
            invalid!("{} holds nothing to import", redact(&self.url));
        }
        Ok(found)
    }

    /// The URL, unless opening it would make an empty SQLite file.
    fn existing_url(&self) -> Result<&str> {
        if let crate::store::Address::Sqlite(path) = crate::store::Address::parse(&self.url)?
            && !path.exists()
        {
            invalid!("there is no file {}", path.display());
        }
        Ok(&self.url)
    }

    /// Each name that was asked for, as it is there and as it will be here.
    fn asked(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().map(|name| name.rsplit_once('=').unwrap_or((name, name)))
    }

    /// Those of `all` that were asked for, each with its name here.
    fn pick<T: Clone>(&self, all: Vec<(String, T)>) -> Result<Vec<(String, T)>> {
        if self.names.is_empty() {
            return Ok(all);
        }
        let find = |(there, here): (&str, &str)| {
            let found = all.iter().find(|(name, _)| name == there);
            found.map(|(_, item)| (here.to_owned(), item.clone())).ok_or_else(|| self.absent(there))
        };
        self.asked().map(find).collect()
    }

    fn absent(&self, name: &str) -> Error {
        Error::NotFound { name: name.to_owned(), store: redact(&self.url), nearest: None }
    }

    async fn check_still(&self, before: &[Series], consequence: &str) -> Result<()> {
        let now = self.read().await?;
        let moved = before.iter().zip(&now).find(|(before, now)| before != now).map(|pair| pair.1);
        let Some(moved) = moved.or(now.get(before.len())) else { return Ok(()) };
        let reason = format!(
            "is still moving in {}; {consequence}. Stop all that use it, and import again",
            redact(&self.url)
        );
        Err(Error::conflict(&moved.definition.name, reason))
    }
}
