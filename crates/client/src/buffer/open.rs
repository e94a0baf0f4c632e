//! What the handles of an open sequence share with each other, and with their feeder.

use std::sync::{
    Arc, OnceLock,
    atomic::{
        AtomicBool, AtomicI64, AtomicU64, AtomicUsize,
        Ordering::{Relaxed, Release},
    },
};

use idlease_broker::{CachedRecord, Cycle, Error, Period, Unit};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    batch::{Batch, MAX_BATCH},
    bell::Bell,
    date_cache::DateCache,
    double::Buffer,
    inbox::{Drawn, Inbox},
    periods::PeriodBuffers,
};
use crate::{
    clock::Clock,
    fork::{self, Process},
    prefetch::Prefetch,
    stats::{Reading, Totals},
};

/// What all partitions of an open sequence share.
#[derive(Debug)]
pub(crate) struct OpenSequence {
    pub name: Arc<str>,
    pub is_strict: bool,
    pub is_partitioned: bool,
    pub is_bounded: bool,
    pub prefetch: Prefetch,
    pub process: Process,
    opened_as: Arc<CachedRecord>,
    known: Mutex<Arc<CachedRecord>>,
    /// The address of `known`, for comparing without the lock.
    known_at: AtomicUsize,
    /// Why the whole sequence was closed, once it is.
    pub closed: OnceLock<Error>,
    /// The bits of the latest period before which a feeder has set out to remove counters.
    pub swept: AtomicU64,
    /// Whether numbers are taken in applications' transactions.
    pub is_lent: AtomicBool,
    pub totals: Mutex<Totals>,
    /// The totals as of their last publication as metrics.
    pub published: Mutex<Totals>,
}

impl OpenSequence {
    pub fn new(known: Arc<CachedRecord>, prefetch: Prefetch) -> OpenSequence {
        let definition = known.rules().definition();
        OpenSequence {
            name: definition.name.as_str().into(),
            is_strict: definition.strict,
            is_partitioned: definition.partitioned,
            is_bounded: known.rules().is_bounded(),
            prefetch: if definition.strict { Prefetch::NONE } else { prefetch },
            process: Process::current(),
            opened_as: known.clone(),
            known_at: AtomicUsize::new(Arc::as_ptr(&known).addr()),
            known: Mutex::new(known),
            closed: OnceLock::new(),
            swept: AtomicU64::new(0),
            is_lent: AtomicBool::new(false),
            totals: Mutex::default(),
            published: Mutex::default(),
        }
    }

    /// The sequence as it was last read. A forked child, which may take no lock, gets it as it was
    /// first read.
    pub fn known(&self) -> Arc<CachedRecord> {
        if self.process.is_current() { self.known.lock().clone() } else { self.opened_as.clone() }
    }

    pub fn set_known(&self, known: Arc<CachedRecord>) {
        self.store_known(&mut self.known.lock(), known);
    }

    /// The same, unless it was read again since `old`. That reading may be the later one.
    #[cfg(feature = "sql")]
    pub fn replace_known(&self, old: &Arc<CachedRecord>, known: Arc<CachedRecord>) {
        let mut own = self.known.lock();
        if Arc::ptr_eq(&own, old) {
            self.store_known(&mut own, known);
        }
    }

    fn store_known(&self, own: &mut Arc<CachedRecord>, known: Arc<CachedRecord>) {
        self.known_at.store(Arc::as_ptr(&known).addr(), Relaxed);
        *own = known;
    }
}

/// One partition of an open sequence, or the whole of a sequence that has none or is strict.
#[derive(Debug)]
pub(crate) struct OpenPartition {
    pub buffers: PeriodBuffers,
    pub dates: DateCache,
    /// Whether the sequence prints dates. Relaxed: `draw` checks the date against the layout.
    pub is_dated: AtomicBool,
    clock: Arc<Clock>,
    cycle: Cycle,
    /// Differs from that of any other partition that this process has opened.
    pub index: u64,
    /// Cursors must drop every ID at or below this from their blocks. It only rises.
    pub cursor_floor: AtomicI64,
    /// How many they have dropped since the feeder last looked.
    pub dropped_by_cursors: AtomicU64,
    /// Wakes the feeder.
    pub bell: Bell,
    /// Set by a caller who found the buffer dry and did not wait.
    pub was_missed: AtomicBool,
    /// Set once the buffer has been filled.
    pub is_filled: AtomicBool,
    /// Set whenever it is asked for by name, so that a partition in use stays open.
    pub was_asked_for: AtomicBool,
    pub sequence: Arc<OpenSequence>,
    pub name: Option<Arc<str>>,
    /// How many IDs the buffers held when the feeder last looked.
    pub counted: AtomicU64,
    /// The feeder's last reading, and its time.
    pub reading: Mutex<(Reading, Option<Instant>)>,
    pub inbox: Mutex<Inbox>,
}

impl OpenPartition {
    pub fn new(sequence: Arc<OpenSequence>, name: Option<&str>, clock: &Arc<Clock>) -> Arc<Self> {
        let known = sequence.known();
        let rules = known.rules();
        static OPENED: AtomicU64 = AtomicU64::new(1);
        let partition = Arc::new(OpenPartition {
            index: OPENED.fetch_add(1, Relaxed),
            buffers: PeriodBuffers::new(
                rules.definition().stride,
                rules.reset() != Unit::Never,
                rules.layout(Period::NONE),
            ),
            dates: DateCache::default(),
            is_dated: AtomicBool::new(rules.printed() != Unit::Never),
            clock: clock.clone(),
            cycle: *rules.cycle(),
            cursor_floor: AtomicI64::new(i64::MIN),
            dropped_by_cursors: AtomicU64::new(0),
            bell: Bell::default(),
            was_missed: AtomicBool::new(false),
            is_filled: AtomicBool::new(false),
            was_asked_for: AtomicBool::new(false),
            sequence,
            name: name.map(Arc::from),
            counted: AtomicU64::new(0),
            reading: Mutex::new((Reading { is_ready: true, ..Reading::default() }, None)),
            inbox: Mutex::default(),
        });
        fork::empty_in_children(&partition);
        partition
    }

    /// The only buffer of a sequence without dates.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffers.first.ids
    }

    /// One ID of a sequence without dates.
    #[inline(always)]
    pub fn take_id(&self) -> Option<i64> {
        self.buffer().take(move || self.bell.ring())
    }

    /// One serial of the present period.
    #[inline(always)]
    pub fn take_serial(&self) -> Option<Drawn<i64>> {
        self.draw(|buffer| buffer.take(move || self.bell.ring()))
    }

    /// `count` serials of the present period, if they lie in one slot.
    #[inline(always)]
    pub fn take_run(&self, count: u64) -> Option<Drawn<Batch>> {
        let count = if count <= MAX_BATCH { count } else { 0 };
        self.draw(|buffer| buffer.try_take_run(count).map(Batch::from_segment))
    }

    /// Runs `take` on the buffer of the present period.
    #[inline(always)]
    pub fn draw<T>(&self, take: impl FnOnce(&Buffer) -> Option<T>) -> Option<Drawn<T>> {
        let date = match self.is_dated.load(Relaxed) {
            true => self.dates.date(&self.clock, || self.bell.ring())?,
            false => Period::NONE,
        };
        let (ids, layout) = self.buffers.draw(self.cycle.of(date), take)?;
        // The format may have been altered since the date was read.
        layout.can_print(date).then_some(Drawn { ids, date, layout: Some(layout) })
    }

    /// Whether its sequence is still open, and was last read as `known`.
    pub fn is_unchanged_since(&self, known: &Arc<CachedRecord>) -> bool {
        self.sequence.closed.get().is_none()
            && self.sequence.known_at.load(Relaxed) == Arc::as_ptr(known).addr()
    }

    /// Keeps the partition open for another while. It writes only if that is news.
    #[inline(always)]
    pub fn note_asked_for(&self) {
        if !self.was_asked_for.load(Relaxed) {
            self.was_asked_for.store(true, Relaxed);
        }
    }

    /// Whether callers have taken IDs that the feeder has yet to count.
    pub fn was_taken_from(&self) -> bool {
        self.buffers.len() != self.counted.load(Relaxed)
    }

    /// Makes cursors drop every ID up to `last`. Take those IDs out of the buffer first.
    pub fn drop_from_cursors(&self, last: i64) {
        // Release: pairs with the Acquire in `Cursor::refill`, which so finds the buffer sealed.
        self.cursor_floor.fetch_max(last, Release);
    }

    /// Whether a call would be answered now: from the buffer, or, where nothing is buffered on
    /// purpose, by a store that answered last time.
    pub fn is_ready(&self) -> bool {
        self.has_buffered() || (self.refusal().is_none() && self.reading.lock().0.is_ready)
    }

    /// Whether the buffer of the present period holds an ID.
    pub fn has_buffered(&self) -> bool {
        self.draw(|buffer| (buffer.len() > 0).then_some(())).is_some()
    }

    /// Why the partition is closed, if it is.
    pub fn refusal(&self) -> Option<Error> {
        let forked = self.sequence.process.check().err();
        forked.or_else(|| self.inbox.lock().closed.as_deref().cloned())
    }

    /// Refuses all later callers with `error`, and tells the feeder to finish.
    pub fn close(&self, error: &Error) {
        let mut inbox = self.inbox.lock();
        inbox.closed.get_or_insert_with(|| Box::new(error.clone()));
        // Dropping a feeder locks the inbox, so the lock has to go first.
        let _feeder = inbox.inline.take();
        drop(inbox);
        self.cursor_floor.store(i64::MAX, Relaxed);
        self.bell.ring();
    }
}

impl fork::HoldsIds for OpenPartition {
    fn empty_in_child(&self) {
        self.bell.mute();
        for index in 0..2 {
            self.buffers.get(index).ids.seal();
        }
        self.cursor_floor.store(i64::MAX, Relaxed);
    }
}
