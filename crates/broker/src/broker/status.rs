//! Listing sequences, and showing how full one is.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Broker;
use crate::{
    Cause, Definition, Period, Result,
    decide::{
        View,
        counter::{self, Verdict},
        grant,
    },
    store::{Cell, CounterId},
};

/// How many sequences are read at once for a list.
const READERS: usize = 64;

/// The state of a sequence's current counter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The definition.
    pub definition: Definition,
    /// Whether the sequence has a ledger.
    pub has_ledger: bool,
    /// The partition that was asked for, or else the fullest one.
    pub partition: Option<String>,
    /// How many partitions were used in this period, if none was asked for.
    pub partitions: Option<usize>,
    /// The period, if the serial restarts.
    #[serde(serialize_with = "crate::exact::optional")]
    pub period: Option<Period>,
    /// The last value leased, if any was.
    #[serde(serialize_with = "crate::exact::optional")]
    pub counter: Option<i64>,
    /// How far Redis may lease without a raise.
    #[serde(serialize_with = "crate::exact::optional")]
    pub ceiling: Option<i64>,
    /// The last ID or serial of the period.
    #[serde(serialize_with = "crate::exact::serialize")]
    pub max: i64,
    /// How many IDs can still be leased.
    #[serde(serialize_with = "crate::exact::serialize")]
    pub left: u64,
    /// The share of the range or period that is used, from 0 to 1.
    pub used: f64,
    /// Why leasing has stopped, if it has.
    pub needs_floor: Option<Cause>,
}

impl Broker {
    /// The definitions of all sequences, by name.
    pub async fn list(&self) -> Result<Vec<Definition>> {
        let definitions = stream::iter(self.names().await?).map(|name| async move {
            let view = self.live(&CounterId::of(&name), None).await?;
            Ok(view.map(|view| view.record.definition))
        });
        let definitions: Result<Vec<_>> = definitions.buffered(READERS).try_collect().await;
        Ok(definitions?.into_iter().flatten().collect())
    }

    /// The state of a sequence, or of one of its partitions.
    pub async fn show(&self, name: &str, partition: Option<&str>) -> Result<Status> {
        let view = self.find(name).await?;
        let period = view.current_period();
        let mut id = CounterId { partition: partition.map(Into::into), period, ..view.id };
        let mut partitions = None;
        if partition.is_none() && view.record.definition.partitioned {
            let mut cells = self.authority().store.scan(name, true).await?.cells;
            cells.retain(|(id, _)| id.period == period);
            partitions = Some(cells.len());
            id = cells.into_iter().max_by_key(|(_, cell)| cell.value).map_or(id, |(id, _)| id);
        } else {
            view.rules.check_partition(partition)?;
        }

        let mut view = self.live(&id, None).await?.ok_or_else(|| self.not_found(name, None))?;
        let has_ledger = view.record.ledger.is_some();
        let mut needs_floor = None;
        let has_grant = view.cell.guard.as_ref().is_some_and(|guard| guard.ceiling > guard.base);
        if !(has_ledger && has_grant && grant::judge(&view, None, None).is_none()) {
            view = if has_ledger { self.original(&id).await?.unwrap_or(view) } else { view };
            needs_floor = stoppage(&view);
        }

        let Cell { value, guard } = &view.cell;
        let value = value.unwrap_or(i64::MIN).max(view.origin());
        let max = view.rules.limit(period);
        Ok(Status {
            has_ledger,
            partition: id.partition.as_deref().map(str::to_owned),
            partitions,
            period: Some(period).filter(|&period| period != Period::NONE),
            counter: Some(value).filter(|&value| value > view.rules.origin()),
            ceiling: guard.as_ref().map(|guard| guard.ceiling).filter(|_| view.server.is_some()),
            max,
            left: view.rules.count(value, max),
            used: view.rules.share_used(period, value),
            needs_floor,
            definition: view.record.definition,
        })
    }
}

fn stoppage(view: &View) -> Option<Cause> {
    match counter::judge(view, None, None) {
        Verdict::Doubt(cause) | Verdict::Stopped { cause, .. } => Some(cause),
        Verdict::Sound | Verdict::Put(_) => None,
    }
}
