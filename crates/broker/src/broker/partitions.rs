//! Listing, starting and deleting single partitions. All three concern the present period.

use futures_util::future::try_join_all;
use serde::Serialize;

use super::{Broker, settle::pause_for};
use crate::{
    CachedRecord, Counter, Floor, Period,
    decide::{
        View, grant,
        record::REPORT_WINDOW,
        step::{Goal, Place},
    },
    error::{Result, invalid},
    record::Record,
    store::{Cell, CounterId, Guard, Value},
};

/// The most partitions on one page.
pub const MAX_PAGE: usize = 1000;

/// Some of the partitions that were used in the present period.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PartitionPage {
    /// The period, if the serial restarts.
    #[serde(serialize_with = "crate::exact::optional")]
    pub period: Option<Period>,
    /// In an order of the store's own, which stays the same from page to page.
    pub partitions: Vec<Partition>,
    /// What to pass as `after` for the next page, unless this is the last.
    pub next: Option<String>,
}

/// One partition and its counter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// Its name; in small letters, if all spellings share the counter.
    pub name: String,
    /// The last value leased or skipped, if any was.
    #[serde(serialize_with = "crate::exact::optional")]
    pub counter: Option<i64>,
}

/// Whether a partition was not deleted, or was used again since.
pub(super) fn is_listed(cell: &Cell) -> bool {
    let deleted_at = cell.guard.as_ref().and_then(|guard| guard.deleted_at);
    deleted_at.is_none() || cell.value > deleted_at
}

impl Broker {
    /// Up to `count` partitions that follow `after`. It writes nothing.
    pub async fn list_partitions(
        &self,
        name: &str,
        after: Option<&str>,
        count: usize,
    ) -> Result<PartitionPage> {
        if !(1..=MAX_PAGE).contains(&count) {
            invalid!("the limit is {count}; it must be from 1 to {MAX_PAGE}");
        }
        let front = self.find(name).await?;
        let mut id = counter_of(&front, after.unwrap_or("first"))?;
        id.partition.take_if(|_| after.is_none());
        let view = self.in_service(name, self.peek_last_word(&id).await?)?;
        // One more than is asked for shows whether a page follows.
        let mut cells = Vec::new();
        while cells.len() <= count {
            let page = self.store_of(&view).page(&id, count + 1).await?;
            let last = page.get(count).map(|(id, _)| id.clone());
            cells.extend(page.into_iter().filter(|(_, cell)| is_listed(cell)));
            let Some(last) = last else { break };
            id = last;
        }
        let has_next = cells.len() > count;
        cells.truncate(count);
        let each = cells.into_iter().map(|(id, cell)| self.listed_partition(&view, id, cell));
        let partitions = try_join_all(each).await?;
        Ok(PartitionPage {
            period: Some(id.period).filter(|&period| period != Period::NONE),
            next: partitions.last().filter(|_| has_next).map(|last| last.name.clone()),
            partitions,
        })
    }

    async fn listed_partition(&self, view: &View, id: CounterId, cell: Cell) -> Result<Partition> {
        let mut value = cell.value;
        // A ledger knows what it has granted, and Redis how much of that is used.
        if self.ledger.is_some()
            && !view.is_redis()
            && let Some(front) = View::of(&id, &self.store.read(&id).await?)?
            && let Some((used, guard)) = grant::running(&front.record, &front.cell)
            && grant::is_intact(&front)
            && guard.has_grant()
        {
            value = Some(used);
        }
        let floor = cell.guard.and_then(|guard| guard.floor).max(view.record.floor_in(id.period));
        Ok(Partition {
            name: id.partition.as_deref().unwrap_or_default().to_owned(),
            counter: value.max(floor).filter(|&value| value > view.rules.origin()),
        })
    }

    /// Makes a partition continue above an ID, a printed number or a bare serial. It never lowers
    /// a counter, and does not resume one that needs a floor.
    ///
    /// It returns at once, unless running clients or an old primary may hold IDs of the partition.
    /// Clients then get a few seconds to learn of the floor.
    pub async fn set_partition(&self, name: &str, partition: &str, above: Floor) -> Result<()> {
        let view = self.find(name).await?;
        let id = counter_of(&view, partition)?;
        let floor = above.or_serial(&view.rules, id.period)?.read(&view.rules, id.period, false)?;
        if floor
            .partition
            .as_ref()
            .is_some_and(|of| Some(&*view.rules.partition_key(of)) != id.partition.as_deref())
        {
            invalid!("that number belongs to another partition than {partition:?}");
        }
        if floor.period != id.period {
            invalid!("that number is of {}, and the present period is {}", floor.period, id.period);
        }
        let (floor, limit) = (floor.serial.unwrap_or(0), view.rules.limit(id.period));
        if floor >= limit {
            invalid!("no serial lies above {floor}; the maximum is {limit}");
        }

        let before = self.in_service(name, self.peek_last_word(&id).await?)?;
        let after = self.raise_partition(&before, partition, floor).await?;
        let began_above = |guard: &Guard| guard.base >= after.rules.align(floor);
        let is_unheld =
            before.cell == Cell::default() && after.cell.guard.as_ref().is_some_and(began_above);
        // Behind a ledger, an old primary may still have room that lies beneath the floor.
        if !(is_unheld || (after.record.definition.strict && self.ledger.is_none())) {
            self.announce().await?;
            pause_for(REPORT_WINDOW).await;
        }
        Ok(())
    }

    /// Takes a partition off the list. Its counter stays, so if its name is used again, its
    /// numbers do not return. Returns `false` if it was not listed.
    pub async fn delete_partition(&self, name: &str, partition: &str) -> Result<bool> {
        let id = counter_of(&self.find(name).await?, partition)?;
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            let view = self.in_service(name, self.peek_last_word(&id).await?)?;
            if view.cell.guard.is_none() || !is_listed(&view.cell) {
                return Ok(false);
            }
            let last = view.cell.value.unwrap_or(0).max(0);
            let view = self.raise_partition(&view, partition, last).await?;
            let Cell { value: deleted_at, guard: Some(guard) } = view.cell.clone() else {
                continue;
            };
            let write = view.counter_write(Guard { deleted_at, ..guard }, Value::Keep);
            if self.write_at(Place::Ledger, &write).await? {
                self.make_durable(&view).await?;
                if !view.record.definition.strict {
                    self.announce().await?;
                }
                return Ok(true);
            }
        }
    }

    /// Stores a floor for the counter of `view`, and returns that as the last word has it then.
    async fn raise_partition(&self, view: &View, spelling: &str, floor: i64) -> Result<View> {
        let (name, id) = (&*view.id.sequence, &view.id);
        let with_floors = |view: &View| {
            let record = self.in_service(name, Some(view.clone()))?.record;
            Ok(Some(Record { has_counter_floors: true, ..record }))
        };
        let marked = self.in_service(name, self.change_record_alone(name, with_floors).await?)?;
        let counter = Counter::new(&CachedRecord::of(&marked), Some(spelling.into()), id.period);
        let goal = Goal { must_read_ledger: true, may_wait: true, ..Goal::default() };
        // A wish for a start says nothing of what is in use, so any doubt is answered first.
        if marked.record.doubt.is_some() || view.cell != Cell::default() {
            self.settle_counter(&counter, goal).await?;
        }
        let floor = Some((marked.record.floor_epoch, Some(floor)));
        if !self.settle_counter(&counter, Goal { floor, keeps_floor: true, ..goal }).await? {
            invalid!("the period {} has just ended; try again", id.period);
        }
        self.make_durable(&marked).await?;
        self.in_service(name, self.peek_last_word(id).await?)
    }
}

fn counter_of(view: &View, partition: &str) -> Result<CounterId> {
    view.rules.check_partition(Some(partition))?;
    let partition = Some(view.rules.partition_key(partition).into());
    Ok(CounterId { partition, period: view.current_period(), ..view.id.clone() })
}
