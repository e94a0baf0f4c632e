//! Leasing for a document's date. Nothing is buffered, so each call makes a lease of its own.

use std::{pin::pin, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::TryFutureExt;
use idlease_broker::{
    Counter, Error, Millis, Number, Period, Result, Segment, jiff::civil::Date, retry_until,
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{call::take_news, demand::Demand, engine::Engine};
use crate::buffer::open::OpenSequence;

/// How many counters a client remembers between calls.
const MOST_KEPT: usize = 1000;

/// A sequence's name, a partition as it was spelled, and a period.
type Key = (Arc<str>, Option<Arc<str>>, Period);

/// What is known of a counter from earlier calls. The store must not be behind its last lease.
struct Kept {
    counter: Counter,
    of: Arc<OpenSequence>,
    demand: Demand,
    last_used: Instant,
}

/// A counter is lent to one call at a time. Callers who come meanwhile make their own.
#[derive(Default)]
pub(crate) struct NamedDates(Mutex<HashMap<Key, Kept>>);

pub(crate) struct DatedRequest {
    pub sequence: Arc<OpenSequence>,
    pub partition: Option<Arc<str>>,
    pub period: Period,
    pub day: Date,
    /// The store's time.
    pub now: Millis,
    pub count: u64,
    /// Whether to try again until the deadline while the store is away, which needs timers.
    pub is_patient: bool,
}

impl Engine {
    /// Returns the serials, and the first one's number.
    pub async fn take_on(&self, request: DatedRequest) -> Result<(Number, Segment)> {
        let DatedRequest { sequence, partition, period, day, now, count, is_patient } = request;
        let (known, key) = (sequence.known(), (sequence.name.clone(), partition, period));
        let kept = self.named_dates.0.lock().remove(&key);
        let mut kept =
            kept.filter(|kept| Arc::ptr_eq(&kept.of, &sequence)).unwrap_or_else(|| Kept {
                counter: Counter::new(&known, key.1.clone(), period),
                of: sequence.clone(),
                demand: Demand::default(),
                last_used: Instant::now(),
            });
        kept.counter.catch_up(&known);
        kept.demand.record(0, std::mem::replace(&mut kept.last_used, Instant::now()).elapsed());
        let reserve = if is_patient { kept.demand.reserve(0, Duration::MAX) } else { 0 };

        let attempt = || self.broker.take_on(&kept.counter, (day, now), (count, reserve));
        let taken = if is_patient {
            self.until_deadline(&sequence.name, attempt).await
        } else {
            attempt().await
        };
        take_news(&kept.counter, &sequence);
        self.note(&sequence, taken.as_ref().err());
        if taken.is_ok() {
            kept.demand.record(count, Duration::ZERO);
            sequence.totals.lock().issued += count;
        }
        let mut all = self.named_dates.0.lock();
        if all.len() >= MOST_KEPT {
            all.clear();
        }
        all.insert(key, kept);
        taken
    }

    /// Repeats `attempt` while waiting can help, and cuts the last one short at the deadline.
    async fn until_deadline<T, Attempt>(
        &self,
        name: &str,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T>
    where
        Attempt: Future<Output = Result<T>>,
    {
        let failure = Mutex::new(None);
        let note = |error: &Error| *failure.lock() = Some(error.clone());
        // They outlive the time-out, so that its error can name whom they wait for.
        let mut attempts = pin!(retry_until(self.deadline, || attempt().inspect_err(note)));
        let outcome = timeout(self.deadline, &mut attempts).await;
        outcome.unwrap_or_else(|_| Err(self.overdue(name, failure.lock().as_ref())))
    }
}
