//! Reading another idlease store: its definitions, and the counters of all partitions.

use std::collections::BTreeMap;

use super::{Import, Series};
use crate::{
    Broker, Cause, Definition, Result,
    decide::{View, counter, handover},
    store::CounterId,
};

pub(super) async fn read(source: &Broker, import: &Import) -> Result<Vec<Series>> {
    let names = source.list().await?.into_iter().map(|each| (each.name.clone(), each.name));
    let mut found = Vec::new();
    for (here, there) in import.pick(names.collect())? {
        let mut series = source.export(&there).await?;
        let renamed = series.original.as_deref_mut().into_iter().chain([&mut series.definition]);
        renamed.for_each(|definition: &mut Definition| definition.name.clone_from(&here));
        found.push(series);
    }
    Ok(found)
}

impl Broker {
    /// Refuses a sequence that needs a floor, since its counters may be behind its IDs.
    async fn export(&self, name: &str) -> Result<Series> {
        let front = self.find(name).await?;
        let view = self.original(&front.id).await?.ok_or_else(|| self.not_found(name, None))?;
        let stopped = |cause| self.needs_floor(&view, cause, None, None);
        let scan = self.authority().scan(&view).await?.ok_or_else(|| stopped(Cause::KeysLost))?;
        if let Some(doubt) = handover::tombstone(&view, &scan).doubt {
            return Err(stopped(doubt.cause));
        }

        let mut counters = BTreeMap::new();
        for (id, cell) in &scan.cells {
            let mut value = counter::known(cell);
            let is_unbroken = cell.guard.as_ref().is_some_and(|g| g.life == view.record.life);
            if id.period == view.current_period() {
                let exact = self.level(&view, id).await?;
                value = if is_unbroken { exact } else { value.max(exact) };
            }
            let key = (id.period, id.partition.as_deref().map(str::to_owned));
            counters.extend(value.map(|value| (key, value)));
        }
        let open_from = view.record.open_from.max(front.record.open_from);
        let record = view.record;
        Ok(Series {
            definition: record.definition,
            counters,
            original: record.original,
            floor: record.floor,
            open_from,
            is_pool: record.annex.is_some(),
        })
    }

    /// The last value leased from a counter of the present period, unless it needs a floor.
    pub(super) async fn level(&self, view: &View, id: &CounterId) -> Result<Option<i64>> {
        let status = self.show(&id.sequence, id.partition.as_deref()).await?;
        let Some(cause) = status.needs_floor else { return Ok(status.counter) };
        let view = View { id: id.clone(), ..view.clone() };
        Err(self.needs_floor(&view, cause, status.counter, None))
    }
}
