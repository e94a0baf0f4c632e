//! A client's hold on one counter: what it last read, and what it has leased itself.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Cause, Millis, Period, Rules,
    decide::{LastLease, View},
    error::{Error, Result},
    record::Record,
    store::{Cell, CounterId, Leased},
    token::{FloorEpoch, RunId},
};

/// How far the store's clock may step back before it is an error to go on with the later date.
const CLOCK_TOLERANCE: Millis = 5 * 60_000;

/// A sequence as it was last read from the store.
#[derive(Debug)]
pub struct CachedRecord {
    pub(crate) record: Record,
    pub(crate) rules: Rules,
    pub(crate) is_in_redis: bool,
}

impl CachedRecord {
    pub(crate) fn of(view: &View) -> Arc<CachedRecord> {
        let (record, rules) = (view.record.clone(), view.rules.clone());
        Arc::new(CachedRecord { record, rules, is_in_redis: view.is_redis() })
    }

    /// Its checked definition.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The earliest date that may still be printed, even if the store's clock has stepped back.
    pub fn open_from(&self) -> Period {
        self.record.open_from
    }

    /// Whether a fault of Redis stops it until a floor arrives, since it has no ledger.
    pub fn is_on_lone_redis(&self) -> bool {
        self.is_in_redis && self.record.ledger.is_none()
    }

    /// Changes whenever there is doubt about what the store remembers.
    pub fn floor_epoch(&self) -> FloorEpoch {
        self.record.floor_epoch
    }

    /// The floor of all its counters in `period`, if it has one.
    pub fn floor(&self, period: Period) -> Option<i64> {
        self.record.floor_in(period)
    }

    /// Fails if `date` begins minutes after `now`, the store's time. That clock was then ahead
    /// when the date was first printed, and has since been put right.
    pub fn check_clock(&self, date: Period, now: Millis) -> Result<()> {
        check_clock(&self.rules, self.open_from(), now)?;
        if is_ahead(&self.rules, date, now) {
            let today = self.rules.date(now);
            let reason =
                format!("reached {date}, but the store's clock says {today}; open it again");
            return Err(Error::conflict(&self.record.definition.name, reason));
        }
        Ok(())
    }

    /// Whether counters of periods before `period` may still be in the store.
    pub fn needs_sweep(&self, period: Period) -> bool {
        self.record.swept < period
    }
}

/// Whether `date` begins minutes after `now`.
pub(crate) fn is_ahead(rules: &Rules, date: Period, now: Millis) -> bool {
    date > rules.date(now.saturating_add(CLOCK_TOLERANCE))
}

/// Fails if the present date was closed by a clock that was ahead.
pub(crate) fn check_clock(rules: &Rules, open_from: Period, now: Millis) -> Result<()> {
    if !is_ahead(rules, open_from, now) {
        return Ok(());
    }
    let today = rules.date(now);
    Err(Error::NeedsFloor {
        counter: CounterId::of(&rules.definition().name).to_string(),
        cause: Cause::ClockAhead,
        last_known: None,
        remedy: format!(
            "It is closed before {open_from}, and the store's clock says {today}. If that clock is \
             right, `recover` with the numbers in use opens {today} again"
        ),
    })
}

/// What happened to a counter since the client last asked.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct News {
    /// The store went back, so buffered IDs may have been leased to someone else as well.
    pub rolled_back: bool,
    /// Each fault from which this client resumed the counter, with the number of IDs skipped.
    pub recoveries: Vec<(Cause, u64)>,
    /// A floor above any that this client knew. It must drop every ID at or below it.
    pub floor: Option<i64>,
    /// Where the counter stands in the store, if that was read.
    pub level: Option<Level>,
}

/// Where a counter stands in the store.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// The last value that was leased or skipped.
    pub value: i64,
    /// How many IDs lie between that and its ceiling, if it has one.
    pub headroom: Option<u64>,
}

/// The state in which a counter was found sound. A lease takes one round trip while it lasts.
#[derive(Clone, Debug)]
pub(crate) struct LeaseCondition {
    pub lineage: Option<String>,
    pub run: RunId,
    pub cached: Arc<CachedRecord>,
}

/// One counter, as one client holds it. Calls on it may overlap, but only one may be a lease.
#[derive(Debug)]
pub struct Counter {
    id: CounterId,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    cached: Arc<CachedRecord>,
    last_lease: Option<LastLease>,
    condition: Option<LeaseCondition>,
    /// The run and the ceiling in Redis that were last compared with the ledger.
    compared: Option<(RunId, i64)>,
    floor: i64,
    news: News,
}

impl Counter {
    /// The counter of this partition and period. Nothing is read until it is used.
    pub fn new(cached: &Arc<CachedRecord>, partition: Option<Arc<str>>, period: Period) -> Counter {
        let id = CounterId { partition, period, ..CounterId::of(&cached.record.definition.name) };
        let state = State {
            cached: cached.clone(),
            last_lease: None,
            condition: None,
            compared: None,
            floor: cached.rules.origin(),
            news: News::default(),
        };
        Counter { id, state: Mutex::new(state) }
    }

    /// Which counter this is.
    pub fn id(&self) -> &CounterId {
        &self.id
    }

    /// Its sequence, as last read.
    pub fn known(&self) -> Arc<CachedRecord> {
        self.state.lock().cached.clone()
    }

    /// Takes what has happened since the last call.
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.state.lock().news)
    }

    pub(crate) fn last_lease(&self) -> Option<LastLease> {
        self.state.lock().last_lease
    }

    pub(crate) fn condition(&self) -> Option<LeaseCondition> {
        self.state.lock().condition.clone()
    }

    pub(crate) fn compared(&self) -> Option<(RunId, i64)> {
        self.state.lock().compared
    }

    pub(crate) fn set_compared(&self, run: RunId, ceiling: i64) {
        self.state.lock().compared = Some((run, ceiling));
    }

    /// Takes note of a record that can be believed, and that was read after `last_lease`.
    /// `in_ledger` is the ledger's counter, if that was read too.
    pub(crate) fn learn(
        &self,
        view: &View,
        in_ledger: Option<&Cell>,
        last_lease: Option<LastLease>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if state.cached.record.revision != view.record.revision {
            if !state.cached.rules.is_like(&view.rules) {
                let reason = "was created again with another definition; open it again";
                return Err(Error::conflict(&self.id.sequence, reason));
            }
            state.cached = CachedRecord::of(view);
        }
        let kept = in_ledger.and_then(|cell| cell.guard.as_ref()?.floor);
        let floor = view.least_value().max(kept.unwrap_or(i64::MIN));
        if floor > state.floor {
            (state.floor, state.news.floor) = (floor, Some(floor));
        }
        let ended = last_lease.map(|l| l.floor_epoch).filter(|&e| e != view.record.floor_epoch);
        let is_news = |own: &&mut LastLease| Some(own.floor_epoch) == ended && !own.epoch_has_ended;
        if let Some(own) = state.last_lease.as_mut().filter(is_news) {
            own.epoch_has_ended = true;
            state.condition = None;
            let cause = view.record.doubt.as_ref().map(|doubt| doubt.cause);
            state.news.rolled_back |= cause == Some(Cause::Rollback);
        }
        Ok(())
    }

    /// Takes note that the counter of `view` is sound.
    pub(crate) fn admit(&self, view: &View, in_ledger: Option<&Cell>) {
        let Cell { value: Some(value), guard: Some(guard) } = &view.cell else { return };
        let mut state = self.state.lock();
        if let Some(own) = state.last_lease.as_mut() {
            // Another call has seen this epoch end since `view` was read.
            let is_outdated = own.epoch_has_ended && own.floor_epoch == view.record.floor_epoch;
            if is_outdated && view.record.ledger.is_none() {
                return;
            }
            if own.run == Some(guard.run) && view.is_redis() {
                own.ceiling = own.ceiling.max(guard.ceiling);
            }
        }
        if in_ledger.is_some() {
            state.compared = Some((guard.run, guard.ceiling));
        }
        // A run without a grant will go on from where the ledger stands.
        let granted = in_ledger.and_then(|cell| cell.value).filter(|_| !guard.has_grant());
        let headroom = view.is_redis().then(|| view.rules.count(*value, guard.ceiling));
        state.news.level = Some(Level { value: granted.unwrap_or(*value).max(*value), headroom });

        let is_cached = state.cached.record.revision == view.record.revision;
        let cached = if is_cached { state.cached.clone() } else { CachedRecord::of(view) };
        state.condition =
            Some(LeaseCondition { lineage: view.condition(), run: guard.run, cached });
    }

    pub(crate) fn leased(&self, condition: &LeaseCondition, leased: Leased) {
        let mut state = self.state.lock();
        let floor_epoch = condition.cached.record.floor_epoch;
        let has_ended = |own: LastLease| own.floor_epoch == floor_epoch && own.epoch_has_ended;
        state.last_lease = Some(LastLease {
            end: leased.through,
            ceiling: if condition.cached.is_in_redis { leased.ceiling } else { leased.through },
            run: Some(condition.run),
            floor_epoch,
            epoch_has_ended: state.last_lease.is_some_and(has_ended),
        });
    }

    pub(crate) fn recovered(&self, cause: Cause, skipped: u64) {
        tracing::info!(skipped, "{} resumes: {cause}", self.id);
        self.state.lock().news.recoveries.push((cause, skipped));
    }

    /// Forgets the last lease, whose tail is about to be given back.
    pub(crate) fn forget(&self) -> Option<LastLease> {
        self.state.lock().last_lease.take()
    }
}
