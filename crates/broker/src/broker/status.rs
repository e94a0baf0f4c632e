//! Showing how full a sequence is, and whether it has stopped. Nothing here writes.

use serde::Serialize;

use super::Broker;
use crate::{
    Cause, Definition, Period, Result,
    counter::is_ahead,
    decide::{
        View,
        counter::{self, Verdict},
        grant, record,
    },
    store::{Cell, CounterId},
};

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
    /// The state of a sequence, or of one of its partitions.
    pub async fn show(&self, name: &str, partition: Option<&str>) -> Result<Status> {
        let view = self.find(name).await?;
        let period = view.current_period();
        let mut id = CounterId { partition: partition.map(Into::into), period, ..view.id.clone() };
        let mut partitions = None;
        if partition.is_none() && view.record.definition.partitioned {
            let mut cells = self
                .scan(&self.peek_last_word(&id).await.ok().flatten().unwrap_or(view))
                .await?
                .cells;
            cells.retain(|(id, _)| id.period == period);
            partitions = Some(cells.len());
            id = cells.into_iter().max_by_key(|(_, cell)| cell.value).map_or(id, |(id, _)| id);
        } else {
            view.rules.check_partition(partition)?;
        }

        let mut view = self.in_service(name, self.peek(&id).await?)?;
        let has_ledger = view.record.ledger.is_some();
        let mut needs_floor =
            is_ahead(&view.rules, view.record.open_from, view.now).then_some(Cause::ClockAhead);
        let is_mirror = has_ledger && view.is_redis();
        if !(is_mirror
            && grant::is_intact(&view)
            && grant::judge(&view, None).is_ok_and(|(_, guard)| guard.has_grant()))
        {
            view = if is_mirror { self.peek_last_word(&id).await?.unwrap_or(view) } else { view };
            view = self.as_reviewed(view).await?;
            needs_floor = needs_floor.or(stoppage(&view));
        }

        let Cell { value, guard } = &view.cell;
        let value = value.unwrap_or(i64::MIN).max(view.least_value());
        let max = view.rules.limit(period);
        Ok(Status {
            has_ledger,
            partition: id.partition.as_deref().map(str::to_owned),
            partitions,
            period: Some(period).filter(|&period| period != Period::NONE),
            counter: Some(value).filter(|&value| value > view.rules.origin()),
            ceiling: guard.as_ref().map(|guard| guard.ceiling).filter(|_| view.is_redis()),
            max,
            left: view.rules.count(value, max),
            used: view.rules.share_used(period, value),
            needs_floor,
            definition: view.record.definition,
        })
    }

    /// The view with the doubt or the new epoch that the next lease would give its record.
    pub(super) async fn as_reviewed(&self, view: View) -> Result<View> {
        let header = match view.timeline.is_some() && view.record.lineage.is_none() {
            true => self.sql_header().await?,
            false => None,
        };
        let record = match record::review(&view, header.as_ref()) {
            None => return Ok(view),
            Some(Ok(record)) => record,
            Some(Err(cause)) => record::doubted(&view, cause),
        };
        Ok(View { record, ..view })
    }
}

fn stoppage(view: &View) -> Option<Cause> {
    match counter::judge(view, None, None, None) {
        Verdict::Doubt(cause) | Verdict::Stopped { cause, has_floor: false, .. } => Some(cause),
        Verdict::Sound(..) | Verdict::Put(_) | Verdict::Stopped { .. } => None,
    }
}
