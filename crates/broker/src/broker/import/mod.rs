//! Continuing series that were kept elsewhere.
//!
//! Nothing is written until the source has stood still and every sequence is known to fit. No
//! counter is ever lowered, and none exists below its source's value, even for a moment. A
//! sequence of another idlease store is retired there before it begins here.

mod adopt;
mod foreign;
mod native;
mod pattern;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{Broker, setup::Occasion};
use crate::{
    Definition, Period, Rules,
    decide::{View, succession},
    error::{Error, Result, invalid},
    header::{Names, SqlHeader},
    record::{Moved, Record, State},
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
    /// Redis keys that hold an integer: Redisson's, or those of `INCR`. A name may be a pattern,
    /// such as `invoice:{partition}:{yyyy}`.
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
    /// How many partitions the source has used in that period.
    pub partitions: usize,
    /// Whether a layer above keeps a manifest with it. What that describes is not copied.
    pub has_manifest: bool,
    /// Whether it came here in an earlier import, and has since moved on or been deleted.
    pub has_gone_on: bool,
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
}

/// One sequence as its source has it, under its name here.
#[derive(Clone, Debug)]
struct Series {
    record: Record,
    /// The last value leased from each counter.
    counters: BTreeMap<CounterId, i64>,
    /// Its address, if it lies in an idlease store.
    source: Option<String>,
}

impl Series {
    fn plain(definition: Definition, value: i64) -> Series {
        let counters = BTreeMap::from([(CounterId::of(&definition.name), value.max(0))]);
        Series { record: Record::new(definition), counters, source: None }
    }

    fn name(&self) -> &str {
        &self.record.definition.name
    }

    fn renamed(mut self, name: &str) -> Series {
        let Record { definition, original, .. } = &mut self.record;
        for definition in original.as_deref_mut().into_iter().chain([definition]) {
            name.clone_into(&mut definition.name);
        }
        let rename = |(id, value)| (CounterId { sequence: name.into(), ..id }, value);
        Series { counters: self.counters.into_iter().map(rename).collect(), ..self }
    }

    /// Whether this is the very sequence of `record`, and both are live.
    fn continues(&self, record: &Record) -> bool {
        self.record.id == record.id && [&self.record, record].iter().all(|r| r.state == State::Live)
    }

    fn is_tombstone(&self) -> bool {
        self.record.state != State::Live
    }

    /// Whether a sequence in service here describes something else than the source's does.
    fn differs_in_manifest(&self, here: &View) -> bool {
        self.record.manifest != here.record.manifest && self.record.id != here.record.id
    }

    /// Its record, as if it lay in the store of `here`.
    fn beside(&self, here: &View) -> Result<View> {
        let record = self.record.clone();
        Ok(View { rules: Rules::new(&record.definition)?, record, ..here.clone() })
    }

    /// If either this or the sequence `here` is deleted: refuses another that could repeat it.
    fn check_succession(&self, here: &View) -> Result<()> {
        let there = self.beside(here)?;
        match (here.record.state, self.is_tombstone()) {
            _ if here.record.moved.is_some() => Ok(()),
            (State::Live, true) => succession::successor(here, &there).map(drop),
            (State::Deleted, false) => succession::successor(&there, here).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether, by its `rules`, it has had a format or a zone that the sequence here knows nothing of.
    fn has_other_editions(&self, rules: &Rules, here: &View) -> bool {
        self.record.id != here.record.id && !here.rules.covers(rules)
    }

    /// Each counter from `period` on, with its value.
    fn counters_from(&self, period: Period) -> impl Iterator<Item = (CounterId, i64)> {
        self.counters
            .iter()
            .filter(move |(id, _)| id.period >= period)
            .map(|(id, value)| (id.clone(), *value))
    }

    /// The highest value of any counter in `period`.
    fn highest(&self, period: Period) -> Option<i64> {
        let present = self.counters.iter().filter(|(id, _)| id.period == period);
        present.map(|(_, &value)| value).max().max(self.record.floor_in(period))
    }
}

impl Broker {
    /// Creates or raises a sequence for each of the source's, on the user's word that this store
    /// has not lost it. It can be repeated.
    pub async fn import(&self, import: &Import) -> Result<Vec<Imported>> {
        let System::Idlease { ledger, prefix } = &import.system else {
            return self.import_from(None, import).await;
        };
        let mut source = Broker::new(import.existing_url()?, ledger.as_deref(), prefix)?;
        source.set_advisor(self.advisor);
        let is_itself = source.address_of("") == self.address_of("");
        if is_itself
            && (import.names.is_empty() || import.asked().any(|(there, here)| there == here))
        {
            invalid!(
                "{} is both the source and the target; name the new one as the store",
                self.store.url()
            );
        }
        let imported = self.import_from(Some(&source), import).await;
        source.close().await;
        imported
    }

    /// The same from an idlease store that is already open, if `source` is one.
    pub async fn import_from(
        &self,
        source: Option<&Broker>,
        import: &Import,
    ) -> Result<Vec<Imported>> {
        let whole_store = source.filter(|_| import.names.is_empty());
        if let Some(source) = whole_store.filter(|_| !import.dry_run) {
            source.mend_names().await?;
        }
        let read = async || import.read(source, self).await;
        let (mut found, is_set_up) = (read().await?, self.is_set_up().await?);
        let mut report = Vec::new();
        for (_, series) in &found {
            let planned = self.plan(series, is_set_up).await?;
            report.extend((!series.is_tombstone()).then_some(planned));
        }
        tokio::time::sleep(import.watch).await;
        import.check_still(&found, &read().await?, "nothing was imported")?;
        if import.dry_run {
            return Ok(report);
        }

        let names: BTreeSet<_> = found.iter().map(|(_, series)| series.name()).collect();
        let digest = redis::Script::new(&Vec::from_iter(names).join(" ")).get_hash().to_owned();
        self.set_up_once(Occasion::Import(&digest)).await?;
        if let Some(source) = source {
            // Under another URL, the target may be the source itself.
            for (there, series) in &found {
                let here = self.peek(&CounterId::of(series.name())).await?;
                let theirs = source.peek(&CounterId::of(there)).await?;
                if here
                    .zip(theirs)
                    .is_some_and(|(a, b)| a.record.floor_epoch == b.record.floor_epoch)
                {
                    invalid!(
                        "\"{there}\" is the same sequence in the source and the target, or a copy of it"
                    );
                }
            }
        }
        self.note_import(|header| _ = header.imports.insert(digest.clone())).await?;
        if let Some(source) = source {
            self.retire_all(source, &found, false).await?;
            found = read().await?;
            // Retiring it repairs a ledger that had gone back to before a deletion.
            let live = found.iter().map(|(_, series)| series).filter(|each| !each.is_tombstone());
            let live: BTreeMap<_, _> = live.map(|each| (each.name(), &each.record)).collect();
            report.retain_mut(|each| {
                let record = live.get(&*each.definition.name);
                record.inspect(|record| each.definition = record.definition.clone()).is_some()
            });
        }
        for (_, series) in &found {
            self.adopt(series).await?;
        }
        let (lacks_names, lost) = match whole_store {
            Some(source) => (source.may_lack_names().await?, source.lost_names().await?),
            None => (false, Vec::new()),
        };
        self.note_import(|header| {
            header.imports.remove(&digest);
            lost.iter().for_each(|name| header.note_lost(name));
            if lacks_names {
                header.names = Names::Some;
            }
        })
        .await?;
        match source {
            Some(source) => self.retire_all(source, &found, true).await?,
            None => import.check_still(
                &found,
                &read().await?,
                "what was imported is behind it, so do not use that yet",
            )?,
        }
        Ok(report)
    }

    /// Keeps `ensure` from making a name anew that is on its way here, or that the source had lost.
    async fn note_import(&self, change: impl Fn(&mut SqlHeader)) -> Result<()> {
        if self.last_word().is_redis() {
            Ok(())
        } else {
            self.change_sql_header(change).await.map(drop)
        }
    }

    async fn retire_all(
        &self,
        source: &Broker,
        found: &[(String, Series)],
        has_arrived: bool,
    ) -> Result<()> {
        for (there, series) in found {
            source.retire(there, Moved { to: self.address_of(series.name()), has_arrived }).await?;
        }
        source.announce().await
    }
}

impl Import {
    /// Each sequence, with its name in an idlease source.
    async fn read(
        &self,
        source: Option<&Broker>,
        target: &Broker,
    ) -> Result<Vec<(String, Series)>> {
        let unnamed =
            |all: Vec<Series>| all.into_iter().map(|series| (String::new(), series)).collect();
        let found: Vec<_> = match (source, &self.system) {
            (Some(source), _) => native::read(source, self, target).await?,
            (None, System::Leaf | System::TinyId) => unnamed(foreign::table(self, target).await?),
            (None, _) => unnamed(foreign::keys(self, target).await?),
        };
        let mut names: Vec<_> = found.iter().map(|(_, series)| series.name()).collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            invalid!("two counters would both become \"{}\"", pair[0]);
        }
        let mut sources: Vec<_> =
            found.iter().filter_map(|(_, series)| series.source.as_ref()).collect();
        sources.sort();
        if let Some(pair) = sources.windows(2).find(|pair| pair[0] == pair[1]) {
            invalid!("{} cannot move to two names", pair[0]);
        }
        if found.is_empty() {
            let hint = if self.dry_run && source.is_some() {
                "; a real run also looks for sequences that Redis no longer lists"
            } else {
                ""
            };
            invalid!("{} holds nothing to import{hint}", redact(&self.url));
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
        let store = format!("the source, {}", redact(&self.url));
        Error::NotFound { name: name.to_owned(), store, nearest: None }
    }

    fn check_still(
        &self,
        before: &[(String, Series)],
        now: &[(String, Series)],
        consequence: &str,
    ) -> Result<()> {
        let moved = before.iter().zip(now).find(|((_, before), (_, now))| {
            before.record.definition != now.record.definition || before.counters != now.counters
        });
        let Some((_, moved)) = moved.map(|pair| pair.1).or(now.get(before.len())) else {
            return Ok(());
        };
        let reason = format!(
            "is still moving in {}; {consequence}. Stop all that use it, and import again",
            redact(&self.url)
        );
        Err(Error::conflict(moved.name(), reason))
    }
}
