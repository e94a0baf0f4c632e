//! Taking a number inside an application's own transaction, so that a rollback returns it.
//!
//! It locks the counter's row and advances it, under the conditions of `decide::shortcut`. If
//! they fail, the state machine mends what it can through our own connection, which commits at once.
//! Only on SQLite, where the open transaction shuts that out, does it work within the transaction.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::{Broker, settle::Within};
use crate::{
    CachedRecord, Counter, Error, Millis, Number, PartitionName, Period, Result,
    decide::{
        View,
        ceiling::Room,
        shortcut::{self, Date},
        step::Goal,
    },
    record::Record,
    store::{
        CounterId, LeaseReply, Snapshot, Write,
        sql::{Advance, Borrowed, SqlStore, SqlTransaction},
    },
};

/// How often the statement is tried. Only the first try can fail in the normal course of things.
const TRIES: u32 = 4;

/// How many counters are remembered to have a row.
const MOST_ROWS: usize = 100_000;

/// What our own connection must do before a transaction can take from a counter.
pub struct Preparation {
    counter: Counter,
    date: Date,
    /// Whether the counter is most likely new.
    is_first: bool,
}

impl Broker {
    /// Takes the next number of a strict sequence inside `transaction`, with `now` as the store's
    /// time, and by a document's date if there is a `day`. Also returns the sequence as it was last read.
    ///
    /// `elsewhere` must run [`Broker::prepare`] on the runtime that has the broker's connections.
    pub async fn take_in<Prepared: Future<Output = Result<Arc<CachedRecord>>>>(
        &self,
        transaction: &mut dyn SqlTransaction,
        mut cached: Arc<CachedRecord>,
        partition: Option<Arc<str>>,
        (day, now): (Option<jiff::civil::Date>, Millis),
        elsewhere: impl Fn(Preparation) -> Prepared,
    ) -> Result<(Number, Arc<CachedRecord>)> {
        let store = self.store_for_transactions(&cached)?;
        cached.rules.check_partition(partition.as_deref())?;
        let mut borrowed = Mutex::new(store.borrow(transaction)?);
        for attempt in 0..TRIES {
            cached.check_clock(Period::NONE, now)?;
            let date = match day {
                Some(day) => Date::Named(cached.named_date(day, now)?),
                None => Date::Present(cached.rules.date(now).max(cached.open_from())),
            };
            cached.rules.check_date(date.printed())?;
            let period = cached.rules.cycle().of(date.printed());
            let counter = Counter::new(&cached, partition.clone(), period);
            if self.is_prepared(store, &counter, date)
                && let Some((serial, time)) =
                    advance(borrowed.get_mut(), &cached, counter.id()).await?
            {
                return Ok((number(&cached, partition, date, serial, time), cached));
            }
            borrowed.get_mut().become_writer().await?;
            if attempt > 0 || store.has_one_writer() {
                explain(borrowed.get_mut(), &cached, counter.id()).await?;
            }
            cached = if store.has_one_writer() {
                self.settle_within(&borrowed, &counter, goal(date)).await?;
                counter.known()
            } else {
                elsewhere(Preparation { counter, date, is_first: attempt == 0 }).await?
            };
        }
        let cause = "the transaction's snapshot is older than the counter; run it again";
        Err(Error::unavailable(self.store.url(), cause))
    }

    /// Makes a counter fit for transactions, and returns its sequence.
    pub async fn prepare(&self, preparation: Preparation) -> Result<Arc<CachedRecord>> {
        let Preparation { counter, date, is_first } = preparation;
        let (id, known) = (counter.id(), counter.known());
        self.rows_for_transactions.lock().remove(id);
        let mut is_sound = false;
        if !known.record.is_taken_in_transactions {
            let marked = |view: &View| {
                let record = Record { is_taken_in_transactions: true, ..view.record.clone() };
                Ok(Some(record).filter(Record::is_in_service))
            };
            self.change_record_alone(&id.sequence, marked).await?;
        } else if is_first && self.condition_for(&counter, date).is_some() {
            // A lease of nothing makes a new counter, and does not wait for a row that is held.
            let request = shortcut::lease(&known, id, None, None, Room::default());
            is_sound = matches!(self.store.lease(request).await, Ok(LeaseReply::Leased(_)));
        }
        if !is_sound {
            self.settle_counter(&counter, goal(date)).await?;
        }
        if self.store.as_sql().is_some_and(SqlStore::locks_gaps) {
            let mut rows = self.rows_for_transactions.lock();
            if rows.len() >= MOST_ROWS {
                rows.clear();
            }
            rows.insert(id.clone());
        }
        Ok(counter.known())
    }

    fn store_for_transactions(&self, cached: &CachedRecord) -> Result<&SqlStore> {
        let refuse = |reason| Error::conflict(&cached.record.definition.name, reason);
        let store = self.store.as_sql().ok_or_else(|| {
            refuse("is leased through Redis, which no rollback reaches; make the application's own database its store")
        })?;
        if !cached.record.definition.strict {
            return Err(refuse("is not strict, so buffers would leave gaps; create it as strict"));
        }
        Ok(store)
    }

    fn is_prepared(&self, store: &SqlStore, counter: &Counter, date: Date) -> bool {
        let cached = counter.known();
        cached.is_sound
            && shortcut::is_open(&cached, counter.id().period, date)
            && shortcut::knows_day(&cached, date)
            && (store.has_one_writer() || cached.record.is_taken_in_transactions)
            && (!store.locks_gaps() || self.rows_for_transactions.lock().contains(counter.id()))
    }
}

fn goal(date: Date) -> Goal {
    Goal {
        date: date.closes(),
        room: Room { needed: 1, ..Room::default() },
        may_wait: true,
        ..Goal::default()
    }
}

async fn advance(
    borrowed: &mut Borrowed<'_>,
    cached: &CachedRecord,
    counter: &CounterId,
) -> Result<Option<(i64, Millis)>> {
    let last = cached.rules.limit(counter.period) - cached.record.definition.stride;
    let from = shortcut::least_value(cached, counter.period)..=last;
    let lineage = cached.lineage.as_deref();
    borrowed.advance(&Advance { counter, record: &cached.record, lineage, from }).await
}

/// Fails if the statement missed for a reason that only the transaction can see.
async fn explain(borrowed: &mut Borrowed<'_>, cached: &CachedRecord, id: &CounterId) -> Result<()> {
    borrowed.check_database(cached.lineage.as_deref()).await?;
    let snapshot = borrowed.read(id).await?;
    let is_same = snapshot.record.is_some_and(|record| record.revision == cached.record.revision);
    match snapshot.cell.value.filter(|&value| is_same && value >= cached.rules.limit(id.period)) {
        Some(value) => Err(cached.rules.exhausted(id, value)),
        None => Ok(()),
    }
}

/// The number of a call that began on `date`, and got its row at `time`. It prints the later of
/// the two within its period, so that dates rise with the serials.
fn number(
    cached: &CachedRecord,
    partition: Option<Arc<str>>,
    date: Date,
    serial: i64,
    time: Millis,
) -> Number {
    let (rules, period) = (&cached.rules, cached.rules.cycle().of(date.printed()));
    let date = match date {
        Date::Present(date) if rules.printed() > rules.reset() => {
            date.max(rules.date(time.min(rules.end(period).saturating_sub(1))))
        }
        date => date.printed(),
    };
    rules.layout(period).number(PartitionName::new(partition.as_deref()), date, serial)
}

#[async_trait]
impl Within for Mutex<Borrowed<'_>> {
    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        self.lock().await.read(counter).await
    }

    async fn write(&self, write: Write) -> Result<bool> {
        self.lock().await.write(write).await
    }
}
