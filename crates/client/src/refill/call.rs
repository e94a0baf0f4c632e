//! The calls to the broker that a feeder asks for, and their outcomes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use idlease_broker::{
    Broker, CachedRecord, Counter, Error, Layout, Lease, News, Period, Result, Segment, Want,
};

use crate::{
    buffer::{batch::Batch, inbox::Moment, open::OpenSequence},
    stats::tally,
};

/// A counter, and the highest floor that it has told of. A lease in flight shares both with its
/// feeder, so the floor still binds if the lease arrives after its period has ended.
#[derive(Debug)]
pub(crate) struct HeldCounter {
    pub counter: Counter,
    pub floor: AtomicI64,
}

impl HeldCounter {
    pub fn new(counter: Counter) -> Arc<HeldCounter> {
        Arc::new(HeldCounter { counter, floor: AtomicI64::new(i64::MIN) })
    }

    /// The IDs of a lease, less those beneath a floor that was learnt of while it was on its way.
    pub fn above_floor(&self, sequence: &OpenSequence, segment: Segment) -> Batch {
        let mut ids = Batch::from_segment(segment);
        self.skip(sequence, &ids.drop_through(self.floor.load(Relaxed)), Some(BENEATH_FLOOR));
        ids
    }

    /// Counts IDs that will never be handed out, and logs them if there is a `reason` to give.
    pub fn skip(&self, sequence: &OpenSequence, ids: &Batch, reason: Option<&str>) {
        for gap in ids.segments() {
            sequence.totals.lock().skipped += gap.size();
            reason.inspect(|reason| self.counter.log_gap(&gap, reason));
        }
    }

    /// How its numbers are printed.
    pub fn layout(&self) -> Layout {
        self.counter.known().rules().layout(self.counter.id().period)
    }

    /// The share of its range or period that lies at or below `value`.
    pub fn share_used(&self, value: i64) -> f64 {
        self.counter.known().rules().share_used(self.counter.id().period, value)
    }
}

/// Takes what the broker has learnt in the course of any call, and tells `sequence` its part.
pub(super) fn take_news(counter: &Counter, sequence: &OpenSequence) -> News {
    let mut news = counter.take_news();
    news.record.take().into_iter().for_each(|known| sequence.set_known(known));
    if news.rolled_back || !news.recoveries.is_empty() {
        let mut totals = sequence.totals.lock();
        totals.rollbacks += u64::from(news.rolled_back);
        for &(cause, skipped) in &news.recoveries {
            tally(&mut totals.recoveries, cause);
            totals.skipped += skipped;
        }
    }
    news
}

pub(super) const BENEATH_FLOOR: &str = "they were leased before a floor, a new start or a deletion";
pub(super) const ON_CLOSING: &str = "they were unused on closing, and could not be given back";

/// Counts a lease that took this long, and logs a failure that differs from the one before it.
pub(super) fn count_lease<T>(
    sequence: &OpenSequence,
    result: &Result<T>,
    took: Duration,
    before: Option<&Error>,
) {
    crate::metrics::record_lease(took);
    let code = result.as_ref().map_or_else(Error::code, |_| "ok");
    tally(&mut sequence.totals.lock().leases, code);
    if let Err(error) = result
        && before.is_none_or(|before| before.code() != code)
    {
        tracing::warn!("a lease failed: {error}");
    }
}

pub(crate) struct Call {
    pub held: Arc<HeldCounter>,
    pub request: Request,
}

pub(crate) enum Request {
    Lease {
        want: Want,
        sent: Moment,
    },
    Check,
    TopUp {
        wish: u64,
    },
    Sweep {
        keep: Period,
    },
    GiveBack {
        tail: Segment,
    },
    /// Reads the sequence again. The counter only names it.
    Reopen,
}

pub(crate) struct Done {
    pub held: Arc<HeldCounter>,
    pub outcome: Outcome,
}

pub(crate) enum Outcome {
    Leased { result: Result<Option<Lease>>, sent: Moment },
    Checked(Result<()>),
    ToppedUp(Result<()>),
    Swept,
    GaveBack { tail: Segment, is_back: bool },
    Reopened(Result<Arc<CachedRecord>>),
}

impl Call {
    /// The removal of counters of periods that are long closed, unless another partition or client has
    /// seen to that. `held` is of the present period.
    pub fn sweep(sequence: &OpenSequence, held: &Arc<HeldCounter>) -> Option<Call> {
        let keep = sequence.known().rules().first_kept(held.counter.id().period);
        let is_first = sequence.swept.fetch_max(keep.to_bits(), Relaxed) < keep.to_bits();
        let is_due = is_first && sequence.known().needs_sweep(keep);
        is_due.then(|| Call { held: held.clone(), request: Request::Sweep { keep } })
    }

    pub async fn run(self, broker: &Broker) -> Done {
        let counter = &self.held.counter;
        let outcome = match self.request {
            Request::Lease { want, sent } => {
                Outcome::Leased { result: broker.lease(counter, want).await, sent }
            }
            // The rare calls are boxed, so that their size is not allocated for each lease.
            Request::Check => Outcome::Checked(Box::pin(broker.check(counter)).await),
            Request::TopUp { wish } => {
                Outcome::ToppedUp(Box::pin(broker.top_up(counter, wish)).await)
            }
            Request::Sweep { keep } => {
                if let Err(error) = Box::pin(broker.sweep(counter, keep)).await {
                    tracing::debug!("closed periods stay until the next one: {error}");
                }
                Outcome::Swept
            }
            Request::Reopen => {
                Outcome::Reopened(Box::pin(broker.open(&counter.id().sequence)).await)
            }
            Request::GiveBack { tail } => {
                let is_back = Box::pin(broker.give_back(counter, &tail)).await.unwrap_or(false);
                Outcome::GaveBack { tail, is_back }
            }
        };
        Done { held: self.held, outcome }
    }
}
