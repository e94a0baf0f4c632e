//! A client's hold on one counter: what it last read, and what it has leased itself.

use std::{borrow::Cow, sync::Arc};

use parking_lot::Mutex;

use crate::{
    CachedRecord, Cause, PartitionName, Period, Segment,
    decide::{LastLease, View, counter::Resumed, shortcut},
    error::{Error, Result},
    store::{Cell, CounterId, Leased},
    token::RunId,
};

/// The target under which gaps are logged, at the level `INFO`.
pub const GAP_LOG: &str = "idlease::gaps";

/// What happened to a counter since the client last asked.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct News {
    /// The store went back, or its ledger may have, so buffered IDs may have been leased to someone else as well.
    pub rolled_back: bool,
    /// Each fault from which this client resumed the counter, with the number of IDs skipped.
    pub recoveries: Vec<(Cause, u64)>,
    /// A floor above any that this client knew. It must drop every ID at or below it.
    pub floor: Option<i64>,
    /// Where the counter stands in the store, if that was read.
    pub level: Option<Level>,
    /// The sequence, if it was read and had changed.
    pub record: Option<Arc<CachedRecord>>,
}

/// Where a counter stands in the store.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// The last value that was leased or skipped.
    pub value: i64,
    /// How many IDs lie between that and its ceiling, if it has one.
    pub headroom: Option<u64>,
}

/// The state in which a counter was found sound. Without a run, only its record was.
#[derive(Clone, Debug)]
pub(crate) struct LeaseCondition {
    pub run: Option<RunId>,
    pub cached: Arc<CachedRecord>,
}

/// One counter, as one client holds it. Calls on it may overlap, but only one may be a lease.
#[derive(Debug)]
pub struct Counter {
    id: CounterId,
    /// The partition as the caller spelled it.
    spelling: Option<Arc<str>>,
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

impl State {
    fn keep(&mut self, cached: Arc<CachedRecord>) {
        (self.cached, self.news.record) = (cached.clone(), Some(cached));
    }

    fn note_floor(&mut self, floor: i64) {
        if floor > self.floor {
            (self.floor, self.news.floor) = (floor, Some(floor));
        }
    }
}

impl Counter {
    /// The counter of this partition and period. Nothing is read until it is used.
    pub fn new(cached: &Arc<CachedRecord>, partition: Option<Arc<str>>, period: Period) -> Counter {
        let key = partition.as_ref().map(|spelling| match cached.rules.partition_key(spelling) {
            Cow::Borrowed(_) => spelling.clone(),
            Cow::Owned(folded) => folded.into(),
        });
        let id =
            CounterId { partition: key, period, ..CounterId::of(&cached.record.definition.name) };
        let state = State {
            cached: cached.clone(),
            last_lease: None,
            condition: None,
            compared: None,
            floor: cached.rules.origin(),
            news: News::default(),
        };
        Counter { id, spelling: partition, state: Mutex::new(state) }
    }

    /// Which counter this is.
    pub fn id(&self) -> &CounterId {
        &self.id
    }

    /// Its sequence, as last read.
    pub fn known(&self) -> Arc<CachedRecord> {
        self.state.lock().cached.clone()
    }

    /// Takes over the sequence as another of its counters has read it, if nothing else is needed
    /// for that. So after a change of the record, one counter reads it for all.
    pub fn catch_up(&self, latest: &Arc<CachedRecord>) {
        let mut state = self.state.lock();
        if Arc::ptr_eq(&state.cached, latest) || !latest.is_sound {
            return;
        }
        let is_unused = state.last_lease.is_none() && state.condition.is_none();
        if latest.continues(&state.cached)
            || (is_unused && latest.rules.is_like(&state.cached.rules))
        {
            state.cached = latest.clone();
            state.note_floor(shortcut::least_value(latest, self.id.period));
            let condition = state.condition.as_mut();
            if let Some(condition) = condition.filter(|old| latest.continues(&old.cached)) {
                condition.cached = latest.clone();
            }
        }
    }

    /// Logs that these IDs will never be handed out.
    pub fn log_gap(&self, gap: &Segment, reason: impl std::fmt::Display) {
        if gap.size() == 0 {
            return;
        }
        let (known, period) = (self.known(), self.id.period);
        let rules = known.rules();
        // A date that is finer than the period is printed only when a number is taken.
        let text = |serial: i64| match rules.prints_in_order(period) {
            true => {
                let partition = PartitionName::new(self.spelling());
                rules.layout(period).number(partition, period, serial).to_string()
            }
            false => format!("serial {serial}"),
        };
        let (id, count) = (&self.id, gap.size());
        tracing::info!(
            target: GAP_LOG,
            "{id} skips {count}, from {} to {}: {reason}",
            text(gap.start()),
            text(gap.end())
        );
    }

    pub(crate) fn spelling(&self) -> Option<&str> {
        self.spelling.as_deref()
    }

    /// Takes what has happened since the last call.
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.state.lock().news)
    }

    pub(crate) fn last_lease(&self) -> Option<LastLease> {
        self.state.lock().last_lease
    }

    /// The highest floor that this client knows of.
    pub(crate) fn floor(&self) -> i64 {
        self.state.lock().floor
    }

    pub(crate) fn condition(&self) -> Option<LeaseCondition> {
        let state = self.state.lock();
        let is_unread = state.last_lease.is_none() && state.cached.is_sound;
        let unread =
            || is_unread.then(|| LeaseCondition { run: None, cached: state.cached.clone() });
        state.condition.clone().or_else(unread)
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
        let is_other_epoch = state.cached.record.floor_epoch != view.record.floor_epoch;
        if state.cached.record.revision != view.record.revision {
            if !state.cached.rules.is_like(&view.rules) {
                let reason = "was created again with another definition; open it again";
                return Err(Error::conflict(&self.id.sequence, reason));
            }
            state.keep(CachedRecord::of(view));
        }
        let kept = in_ledger.and_then(|cell| cell.guard.as_ref()?.floor);
        state.note_floor(view.least_value().max(kept.unwrap_or(i64::MIN)));
        let ended = last_lease.map(|l| l.floor_epoch).filter(|&e| e != view.record.floor_epoch);
        // A rollback may come to light only after another doubt has ended the lease's epoch.
        let is_news = |own: &&mut LastLease| {
            Some(own.floor_epoch) == ended && (!own.epoch_has_ended || is_other_epoch)
        };
        if let Some(own) = state.last_lease.as_mut().filter(is_news) {
            own.epoch_has_ended = true;
            state.condition = None;
            let cause = view.record.doubt.as_ref().map(|doubt| doubt.cause);
            // A report would go to the ledger, which this client may no longer be able to reach.
            state.news.rolled_back |=
                cause == Some(Cause::Rollback) || view.record.ledger.is_some();
        }
        Ok(())
    }

    /// Has the client drop what it holds, without waiting for the call to end.
    pub(crate) fn give_up_leases(&self) {
        let mut state = self.state.lock();
        let own = state.last_lease.as_mut();
        let is_news = own.is_some_and(|own| !std::mem::replace(&mut own.epoch_has_ended, true));
        state.news.rolled_back |= is_news;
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
        let cached = match is_cached && state.cached.is_sound {
            true => state.cached.clone(),
            false => CachedRecord::of(view),
        };
        if is_cached {
            state.keep(cached.clone());
        }
        state.condition = Some(LeaseCondition { run: Some(guard.run), cached });
    }

    pub(crate) fn leased(&self, condition: &LeaseCondition, leased: Leased) {
        let mut state = self.state.lock();
        if state.condition.is_none() && condition.run.is_none() {
            let cached = condition.cached.clone();
            state.condition = Some(LeaseCondition { run: Some(leased.run), cached });
        }
        // The store may have lost that floor, so the next lease first asks the state machine.
        if leased.through <= state.floor {
            state.condition = None;
        }
        let floor_epoch = condition.cached.record.floor_epoch;
        let has_ended = |own: LastLease| own.floor_epoch == floor_epoch && own.epoch_has_ended;
        state.last_lease = Some(LastLease {
            end: leased.through,
            ceiling: if condition.cached.is_in_redis { leased.ceiling } else { leased.through },
            run: Some(leased.run),
            floor_epoch,
            epoch_has_ended: state.last_lease.is_some_and(has_ended),
        });
    }

    pub(crate) fn recovered(&self, Resumed { cause, after, through }: Resumed) {
        let known = self.known();
        let (skipped, stride) = (known.rules.count(after, through), known.record.definition.stride);
        tracing::info!("{} resumes: {cause}", self.id);
        self.log_gap(
            &Segment::new(after.saturating_add(stride), skipped, stride),
            "a recovery passes over all that may have been leased; another process may have used some",
        );
        self.state.lock().news.recoveries.push((cause, skipped));
    }

    /// Forgets the last lease, whose tail is about to be given back.
    pub(crate) fn forget(&self) -> Option<LastLease> {
        self.state.lock().last_lease.take()
    }
}
