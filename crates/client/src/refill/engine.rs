//! What a client's handles, feeders and heartbeat share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use idlease_broker::{Broker, Error, Millis};
use parking_lot::RwLock;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{
    calendar::Today, named_dates::NamedDates, open_sequences::OpenSequences, readiness::Readiness,
};
use crate::{
    buffer::{bell::Bell, open::OpenSequence},
    clock::{Clock, MILLI},
    fork::Process,
};

/// How often the store is checked, demand measured, and metrics published.
pub(crate) const TICK: Duration = Duration::from_secs(1);

/// A counter is idle once nobody has taken an ID for this long.
pub(super) const IDLE: Duration = Duration::from_secs(2);

/// How often a feeder looks whether the date is known again, while callers wait for that.
pub(super) const CLOCK_POLL: Duration = Duration::from_millis(5);

/// How long closing waits for unused IDs to be given back.
const CLOSING: Duration = Duration::from_secs(3);

/// Something that a feeder does to keep IDs unique. A simulation leaves it out to show that it
/// would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// Checking each counter when the store has changed, which tells the store what is held.
    Report,
    /// Dropping buffered IDs after a rollback, or below a floor.
    Drop,
}

/// The time, as a feeder is handed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub at: Instant,
    /// The latest time that the store's clock can show, unless that is unknown.
    pub store: Option<Millis>,
    /// How many readings of the store's clock have gone into that.
    pub readings: u64,
}

pub(crate) struct Engine {
    pub broker: Broker,
    pub deadline: Duration,
    pub clock: Arc<Clock>,
    pub process: Process,
    pub open_sequences: RwLock<OpenSequences>,
    pub named_dates: NamedDates,
    pub readiness: Readiness,
    /// Whether the heartbeat's last look at the store failed.
    pub is_store_away: AtomicBool,
    /// Counts the changes of the store's mark; feeders check their counters after each.
    pub changes: AtomicU64,
    /// Asks the heartbeat to read the store's clock at once.
    pub read_clock: Bell,
    /// Each feeder holds a receiver, so this tells when all have finished.
    pub feeders: watch::Sender<()>,
    /// Only ever set in a simulation.
    pub omitted: Option<Safeguard>,
}

impl Engine {
    pub fn new(broker: Broker, deadline: Duration) -> Engine {
        Engine {
            broker,
            deadline,
            clock: Arc::new(Clock::new(None)),
            process: Process::current(),
            open_sequences: RwLock::default(),
            named_dates: NamedDates::default(),
            readiness: Readiness::default(),
            is_store_away: AtomicBool::new(false),
            changes: AtomicU64::new(0),
            read_clock: Bell::default(),
            feeders: watch::Sender::new(()),
            omitted: None,
        }
    }

    pub fn now(&self) -> Now {
        let store = self.clock.now().map(|nanos| nanos as Millis / MILLI);
        Now { at: Instant::now(), store, readings: self.clock.readings() }
    }

    /// Does what a feeder's look at the calendar calls for. Returns `None` if it has no date.
    pub(super) fn heed(&self, sequence: &Arc<OpenSequence>, today: Today) -> Option<()> {
        match today {
            Today::Same | Today::New => return Some(()),
            Today::Unknown | Today::Ahead(None) => self.read_clock.ring(),
            Today::Ahead(Some(error)) => self.close_sequence(sequence, &error),
            Today::Unprintable(_) => {}
        }
        None
    }

    /// Acts on the success or failure of any call. Returns whether a floor is needed, if it shows.
    pub(super) fn note(&self, sequence: &Arc<OpenSequence>, error: Option<&Error>) -> Option<bool> {
        match error {
            Some(error @ (Error::NotFound { .. } | Error::Conflict { .. })) => {
                self.close_sequence(sequence, error);
                None
            }
            Some(Error::NeedsFloor { .. }) => Some(true),
            Some(_) => None,
            None => Some(false),
        }
    }

    /// Whether the store's mark has changed since `seen`, which is brought up to date.
    pub(super) fn has_changed(&self, seen: &mut u64) -> bool {
        let changes = self.changes.load(Relaxed);
        std::mem::replace(seen, changes) != changes && self.omitted != Some(Safeguard::Report)
    }

    /// The error for a caller whose deadline has passed, given why the last lease failed.
    pub(super) fn overdue(&self, sequence: &str, failure: Option<&Error>) -> Error {
        failure.cloned().unwrap_or_else(|| self.broker.overdue(Some(sequence), self.deadline))
    }

    /// Closes all partitions of `sequence` with `error`. Opening its name again starts afresh.
    pub fn close_sequence(&self, sequence: &Arc<OpenSequence>, error: &Error) {
        let mut open_sequences = self.open_sequences.write();
        if open_sequences.holds(sequence) {
            open_sequences.remove(&sequence.name, error);
        }
    }

    /// Refuses all callers from now on.
    pub fn close(&self) {
        let mut open_sequences = self.open_sequences.write();
        open_sequences.is_closed = true;
        for open in open_sequences.partitions(|_| true) {
            open.sequence.closed.get_or_init(|| Error::Closed);
            open.close(&Error::Closed);
        }
    }

    /// Closes, waits for the feeders to give their IDs back, and lets go of the store.
    pub async fn wind_down(&self) {
        self.close();
        let _ = timeout(CLOSING, self.feeders.closed()).await;
        let _ = timeout(TICK, self.broker.close()).await;
    }
}
