//! A client's hold on one counter: what it last read, and what it has seen with its own eyes.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Cause, Millis, Period, Rules,
    decide::{Seen, View},
    error::{Error, Result},
    record::Record,
    store::{CounterId, Guard, Leased, Token},
};

/// How far the store's clock may step back before it is an error to go on with the later date.
pub(crate) const CLOCK_TOLERANCE: Millis = 5 * 60_000;

/// A sequence as it was last read from the store.
#[derive(Debug)]
pub struct CachedRecord {
    pub(crate) record: Record,
    pub(crate) rules: Rules,
}

impl CachedRecord {
    pub(crate) fn of(view: &View) -> Arc<CachedRecord> {
        Arc::new(CachedRecord { record: view.record.clone(), rules: view.rules.clone() })
    }

    /// Its checked definition.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The earliest date that may still be printed, even if the store's clock has stepped back.
    pub fn open_from(&self) -> Period {
        self.record.open_from
    }

    /// Fails if `date` begins minutes after `now`, the store's time. That clock was then ahead
    /// when the date was first printed, and has since been put right.
    pub fn check_clock(&self, date: Period, now: Millis) -> Result<()> {
        if date <= self.rules.date(now.saturating_add(CLOCK_TOLERANCE)) {
            return Ok(());
        }
        let (name, today) = (&self.record.definition.name, self.rules.date(now));
        let reason =
            format!("has reached {date}, but the store's clock says {today}; open it again");
        Err(Error::conflict(name, reason))
    }

    /// Whether counters of periods before `period` may still be in the store.
    pub fn needs_sweep(&self, period: Period) -> bool {
        self.record.swept < period
    }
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

/// What lets a lease go through in one round trip, for as long as nothing in it changes.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub lineage: Option<String>,
    pub token: Token,
    pub known: Arc<CachedRecord>,
}

/// One counter, as one client holds it. Calls on it may overlap, but only one may be a lease.
#[derive(Debug)]
pub struct Counter {
    id: CounterId,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    known: Arc<CachedRecord>,
    seen: Option<Seen>,
    pass: Option<Pass>,
    floor: i64,
    news: News,
}

impl Counter {
    /// The counter of this partition and period. Nothing is read until it is used.
    pub fn new(known: &Arc<CachedRecord>, partition: Option<Arc<str>>, period: Period) -> Counter {
        let id =
            CounterId { sequence: known.record.definition.name.as_str().into(), partition, period };
        let state = State {
            known: known.clone(),
            seen: None,
            pass: None,
            floor: known.rules.origin(),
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
        self.state.lock().known.clone()
    }

    /// Takes what has happened since the last call.
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.state.lock().news)
    }

    /// Read this before the store, or a lease in between would make the store look behind.
    pub(crate) fn seen(&self) -> Option<Seen> {
        self.state.lock().seen
    }

    pub(crate) fn pass(&self) -> Option<Pass> {
        self.state.lock().pass.clone()
    }

    /// Takes note of a view that was read after `seen`.
    pub(crate) fn learn(&self, view: &View, seen: Option<Seen>) -> Result<()> {
        let mut state = self.state.lock();
        if state.known.record.revision != view.record.revision {
            if !state.known.rules.is_like(&view.rules) {
                let reason = "was created again with another definition; open it again";
                return Err(Error::conflict(&self.id.sequence, reason));
            }
            state.known = CachedRecord::of(view);
        }
        if view.origin() > state.floor {
            state.floor = view.origin();
            state.news.floor = Some(state.floor);
        }
        let ended = seen.map(|seen| seen.era).filter(|&era| era != view.record.era);
        if let Some(seen) = state.seen.as_mut().filter(|s| Some(s.era) == ended && !s.era_ended) {
            seen.era_ended = true;
            state.pass = None;
            let cause = view.record.doubt.as_ref().map(|doubt| doubt.cause);
            state.news.rolled_back |= cause == Some(Cause::Rollback);
        }
        Ok(())
    }

    /// Takes note that the counter of `view` is sound.
    pub(crate) fn admit(&self, view: &View, guard: &Guard) {
        let mut state = self.state.lock();
        if let Some(seen) = state.seen.as_mut() {
            if seen.era_ended && seen.era == view.record.era && view.record.ledger.is_none() {
                return;
            }
            if seen.token == Some(guard.token) && view.server.is_some() {
                seen.ceiling = seen.ceiling.max(guard.ceiling);
            }
        }
        state.news.level = view.cell.value.map(|value| Level {
            value,
            headroom: view.server.as_ref().map(|_| view.rules.count(value, guard.ceiling)),
        });
        let is_known = state.known.record.revision == view.record.revision;
        let known = if is_known { state.known.clone() } else { CachedRecord::of(view) };
        state.pass = Some(Pass { lineage: view.lineage(), token: guard.token, known });
    }

    pub(crate) fn leased(&self, pass: &Pass, leased: Leased) {
        let mut state = self.state.lock();
        let era = pass.known.record.era;
        state.seen = Some(Seen {
            last: leased.through,
            ceiling: if pass.lineage.is_some() { leased.ceiling } else { leased.through },
            token: Some(pass.token),
            era,
            era_ended: state.seen.is_some_and(|seen| seen.era == era && seen.era_ended),
        });
    }

    pub(crate) fn recovered(&self, cause: Cause, skipped: u64) {
        tracing::info!(skipped, "{} resumes: {cause}", self.id);
        self.state.lock().news.recoveries.push((cause, skipped));
    }

    /// Forgets the last lease, whose tail is about to be given back.
    pub(crate) fn forget(&self) -> Option<Seen> {
        self.state.lock().seen.take()
    }
}
