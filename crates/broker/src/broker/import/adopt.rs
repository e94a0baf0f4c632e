//! Making this store's sequence continue a source's.

use super::{Action, Imported, Series};
use crate::{
    Broker, CachedRecord, Counter, Floor, Period, Rules,
    broker::prepare::Goal,
    decide::{
        View,
        counter::{self, Verdict},
    },
    error::{Error, Result},
    record::{Record, fresh_token},
    store::{Cell, Change, CounterId, CounterWrite, Guard},
};

impl Broker {
    /// Says what [`Broker::adopt`] would do, or why it cannot.
    pub(super) async fn plan(&self, series: &Series) -> Result<Imported> {
        let name = &series.definition.name;
        let rules = Rules::new(&series.definition).map_err(|error| {
            let advice = "name the ones to import, with OLD=NEW to rename one";
            Error::Invalid(format!("cannot import {name:?}: {error}; {advice}"))
        })?;
        let period = rules.period(self.pulse().await?.now);
        let above = series.highest(period).filter(|&above| above > rules.origin());
        let action = match self.live(&CounterId::of(name), None).await? {
            _ if series.is_pool => Action::Skip,
            None if period == Period::NONE && above >= Some(rules.limit(period)) => {
                let reason = "is exhausted; make room in it with `idlease alter`, or leave it out";
                return Err(Error::conflict(name, reason));
            }
            None => Action::Create,
            Some(view) if !view.rules.is_like(&rules) => {
                let [here, there] = [&view.record.definition, rules.definition()]
                    .map(|each| format!("{name}{}", each.options()));
                return Err(Error::conflict(
                    name,
                    format!("is `{here}` here, but `{there}` there"),
                ));
            }
            Some(view) if self.is_behind(&view, series).await? => Action::Raise,
            Some(_) => Action::Keep,
        };
        Ok(Imported { definition: rules.definition().clone(), action, above })
    }

    /// Fails if a counter needs a floor: an old source's value must not be taken for one.
    async fn is_behind(&self, view: &View, series: &Series) -> Result<bool> {
        let period = view.current_period();
        let origin = View { id: CounterId { period, ..view.id.clone() }, ..view.clone() }.origin();
        let floor = series.floor.filter(|floor| floor.through >= period);
        let mut is_behind = floor.is_some_and(|floor| view.rules.align(floor.above) > origin);
        for (id, value) in series.counters_from(period).filter(|(id, _)| id.period == period) {
            is_behind |= self.level(view, &id).await?.unwrap_or(origin) < view.rules.align(value);
        }
        Ok(is_behind)
    }

    pub(super) async fn adopt(&self, series: &Series) -> Result<()> {
        let name = &series.definition.name;
        let id = CounterId::of(name);
        if self.live(&id, None).await?.is_none() {
            let is_first = self.original(&id).await?.is_none();
            let period = Rules::new(&series.definition)?.period(self.pulse().await?.now);
            let above = series.highest(period).filter(|&above| above >= 0).map(Floor::serial);
            self.create_new(&series.definition.clone().above(above)).await?;
            if is_first && series.definition.partitioned {
                self.separate(series).await?;
            }
        }
        let merged = |view: &View| {
            let mut record = view.record.clone();
            series.floor.inspect(|&floor| record.raise_floor(floor, view.current_period()));
            record.open_from = record.open_from.max(series.open_from);
            record.original = record.original.or(series.original.clone());
            Ok(record)
        };
        self.amend(name, merged).await?;

        let view = self.find(name).await?;
        for (id, value) in series.counters_from(view.current_period()) {
            let counter = Counter::new(&CachedRecord::of(&view), id.partition, id.period);
            self.check(&counter).await?;
            let goal = Goal { floor: Some(Some(value)), thorough: true, ..Goal::default() };
            self.prepare(&counter, goal).await?;
        }
        self.publish(&view).await
    }

    /// A new sequence begins with one floor above all its partitions. One write swaps that for a
    /// counter for each. If it fails, the floor stays, which only leaves gaps.
    async fn separate(&self, series: &Series) -> Result<()> {
        let Some(view) = self.original(&CounterId::of(&series.definition.name)).await? else {
            return Ok(());
        };
        let record = Record { floor: series.floor, ..view.record.clone() };
        let counters = series.counters_from(view.current_period()).map(|(id, value)| {
            let new = View { id, record: record.clone(), cell: Cell::default(), ..view.clone() };
            let Verdict::Put(put) = counter::judge(&new, None, Some(Some(value))) else {
                return None;
            };
            let guard = Guard { revision: fresh_token(), ..put.guard };
            let change = Change::Put { revision: 0, guard, value: put.value };
            Some(CounterWrite { counter: new.id, change })
        });
        if let Some(counters) = counters.collect() {
            self.authority().put_record_with(&view, record, counters).await?;
        }
        Ok(())
    }
}
