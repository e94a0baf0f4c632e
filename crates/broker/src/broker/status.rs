//! Showing how full a sequence is, and whether it has stopped. Nothing here writes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use super::{Broker, partitions::is_listed};
use crate::{
    Cause, Definition, Period, Result,
    cached::is_ahead,
    decide::{
        View,
        counter::{self, Verdict},
        grant, record,
    },
    store::{Cell, CounterId},
    token::SequenceId,
};

/// The state of a sequence's current counter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The definition.
    pub definition: Definition,
    /// What numbers are printed by now, if an alteration has yet to take effect.
    pub pending: Option<Pending>,
    /// Whether the sequence has a ledger.
    pub has_ledger: bool,
    /// The partition that was asked for, or else the fullest one.
    pub partition: Option<String>,
    /// How many partitions were used in this period, if none was asked for. Where there are
    /// thousands, this and the choice of the fullest can be a minute old.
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

/// The format and the zone that hold until an alteration takes effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// The first period of the new definition.
    #[serde(serialize_with = "crate::exact::serialize")]
    pub begins: Period,
    /// The format until then.
    pub format: Option<String>,
    /// The zone until then.
    pub timezone: Option<String>,
}

/// How many partitions are read at a time. A sequence with fewer is counted on every call.
const PAGE: usize = 2000;

/// How long the census of a larger sequence is used.
const CENSUS_LASTS: Duration = Duration::from_secs(60);

/// What reading all partitions of a period has shown.
#[derive(Clone)]
pub(super) struct Census {
    of: (SequenceId, Period),
    taken: Instant,
    count: usize,
    fullest: Option<(Option<i64>, CounterId)>,
}

/// By the sequence's name. Callers wait for a census that is under way.
pub(super) type Censuses =
    parking_lot::Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Census>>>>>;

impl Broker {
    /// The state of a sequence, or of one of its partitions.
    pub async fn show(&self, name: &str, partition: Option<&str>) -> Result<Status> {
        let view = self.find(name).await?;
        let period = view.current_period();
        let key = partition.map(|partition| view.rules.partition_key(partition).into());
        let mut id = CounterId { partition: key, period, ..view.id.clone() };
        let mut partitions = None;
        if partition.is_none() && view.record.definition.partitioned {
            let source = self.peek_last_word(&id).await.ok().flatten().unwrap_or(view);
            let census = self.census(&source, id.clone()).await?;
            partitions = Some(census.count);
            id = census.fullest.map_or(id, |(_, id)| id);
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
        let pending = view.rules.pending(period);
        Ok(Status {
            pending: pending.map(|(now, begins)| Pending {
                begins,
                format: now.format,
                timezone: now.timezone,
            }),
            has_ledger,
            partition: id.partition.as_deref().map(str::to_owned),
            partitions,
            period: Some(period).filter(|&period| period != Period::NONE),
            counter: Some(value).filter(|&value| value > view.rules.origin()),
            ceiling: guard
                .as_ref()
                .map(|guard| guard.ceiling.max(value))
                .filter(|_| view.is_redis()),
            max,
            left: view.rules.count(value, max),
            used: view.rules.share_used(period, value),
            needs_floor,
            definition: view.record.definition,
        })
    }

    /// Counts the partitions of the period of `after`, unless they are many and just were.
    async fn census(&self, view: &View, mut after: CounterId) -> Result<Census> {
        let (name, of) = (&view.record.definition.name, (view.record.id, after.period));
        let shared = self.censuses.lock().entry(name.clone()).or_default().clone();
        let mut last = shared.lock().await;
        if let Some(census) =
            last.as_ref().filter(|c| c.of == of && c.taken.elapsed() < CENSUS_LASTS)
        {
            return Ok(census.clone());
        }
        let (mut count, mut fullest, mut pages) = (0, None, 0);
        loop {
            let page = self.store_of(view).page(&after, PAGE).await?;
            let listed = page.iter().filter(|(_, cell)| is_listed(cell));
            count += listed.clone().count();
            fullest = fullest.max(
                listed.map(|(id, cell)| (cell.value, id)).max().map(|(v, id)| (v, id.clone())),
            );
            pages += 1;
            match page.into_iter().nth(PAGE - 1) {
                Some((id, _)) => after = id,
                None => break,
            }
        }
        let census = Census { of, taken: Instant::now(), count, fullest };
        *last = (pages > 1).then(|| census.clone());
        if last.is_none() {
            self.censuses.lock().remove(name);
        }
        Ok(census)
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
