//! What all handles of one sequence and partition share, and their way to its feeder.
//!
//! Callers take from a buffer without a lock. Only one that finds it dry joins the queue.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU8, AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    task::{Context, Poll, ready},
    time::Instant,
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use idlease_broker::{Error, Period, Result, Unit};
use parking_lot::Mutex;

use crate::{
    Batch, MAX_BATCH, bell::Bell, buffer::Buffer, clock::Clock, dial::Dial, feeder::Relay,
    registry::Family, stats::Reading,
};

/// The buffer of one period.
#[derive(Debug)]
pub(crate) struct Lane {
    pub buffer: Buffer,
    period: AtomicU64,
    width: AtomicU8,
}

impl Lane {
    /// Gives a sealed lane to another period.
    pub fn assign(&self, period: Period) {
        // Release: pairs with the Acquires in `Source::draw`, and follows the seal.
        self.period.store(period.to_bits(), Release);
    }

    /// Call before offering IDs, whose slot then publishes the width.
    pub fn set_width(&self, width: u8) {
        self.width.store(width, Relaxed);
    }
}

/// What a caller got, and how to print it.
#[derive(Debug, Default)]
pub(crate) struct Drawn<T> {
    pub ids: T,
    pub date: Period,
    pub width: u8,
}

/// What a waiting caller is sent.
#[derive(Debug)]
pub(crate) struct Reply {
    pub outcome: Result<Drawn<Batch>>,
    /// Other callers, whom this one wakes by dropping it.
    pub _relay: Option<Relay>,
}

impl From<Result<Drawn<Batch>>> for Reply {
    fn from(outcome: Result<Drawn<Batch>>) -> Reply {
        Reply { outcome, _relay: None }
    }
}

pub(crate) type Answer = oneshot::Receiver<Reply>;

impl Drawn<i64> {
    /// An ID that is not printed.
    #[inline(always)]
    pub fn plain(id: i64) -> Drawn<i64> {
        Drawn { ids: id, date: Period::NONE, width: 0 }
    }
}

/// A caller in the queue. One that asks for no IDs waits for the buffer to be filled.
#[derive(Debug)]
pub(crate) struct Waiter {
    pub count: u64,
    pub reply: oneshot::Sender<Reply>,
    /// When the feeder first saw it, and the date at that moment.
    pub since: Option<(Instant, Period)>,
}

#[derive(Debug, Default)]
struct Inbox {
    waiters: Vec<Waiter>,
    /// The answer to everyone, once the source is shut.
    shut: Option<Box<Error>>,
    /// Why leasing has stopped, if it will not resume by itself.
    stopped: Option<Box<Error>>,
}

#[derive(Debug)]
pub(crate) struct Source {
    /// The present period's lane and the next one's, in either order. Without periods, one.
    first: Lane,
    second: Option<Box<Lane>>,
    pub dial: Dial,
    /// Only for a sequence that prints dates.
    clock: Option<Arc<Clock>>,
    reset: Unit,
    /// Changes whenever cursors must drop their blocks. Relaxed: it publishes nothing.
    pub epoch: AtomicU64,
    pub bell: Bell,
    /// Set by a caller who found the buffer dry and did not wait.
    pub missed: AtomicBool,
    /// Set once the buffer has been filled, and on each use of a partition.
    pub opened: AtomicBool,
    pub touched: AtomicBool,
    pub family: Arc<Family>,
    pub partition: Option<Arc<str>>,
    pub reading: Mutex<Reading>,
    inbox: Mutex<Inbox>,
    #[cfg(feature = "test-util")]
    pub direct: Option<Arc<crate::testing::InMemory>>,
}

impl Source {
    pub fn new(family: Arc<Family>, partition: Option<Arc<str>>, clock: &Arc<Clock>) -> Source {
        let known = family.known();
        let rules = known.rules();
        let lane = |period| Lane {
            buffer: Buffer::new(rules.definition().stride),
            period: AtomicU64::new(period),
            width: AtomicU8::new(0),
        };
        Source {
            first: lane(Period::NONE.to_bits()),
            second: (rules.reset() != Unit::Never).then(|| Box::new(lane(u64::MAX))),
            dial: Dial::default(),
            clock: (rules.printed() != Unit::Never).then(|| clock.clone()),
            reset: rules.reset(),
            epoch: AtomicU64::new(0),
            bell: Bell::default(),
            missed: AtomicBool::new(false),
            opened: AtomicBool::new(false),
            touched: AtomicBool::new(false),
            family,
            partition,
            reading: Mutex::default(),
            inbox: Mutex::default(),
            #[cfg(feature = "test-util")]
            direct: None,
        }
    }

    /// The only buffer of a sequence without dates.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.first.buffer
    }

    pub fn lane(&self, index: usize) -> &Lane {
        self.second.as_deref().filter(|_| index == 1).unwrap_or(&self.first)
    }

    /// Runs `take` on the buffer of the present period.
    #[inline(always)]
    pub fn draw<T>(&self, take: impl FnOnce(&Buffer) -> Option<T>) -> Option<Drawn<T>> {
        let date = match &self.clock {
            Some(clock) => self.dial.date(clock.now()?, || self.bell.ring())?,
            None => Period::NONE,
        };
        let period = date.within(self.reset).to_bits();
        // Acquire: pairs with the Release in `Lane::assign`. Looking again afterwards shows that
        // the lane was not given to a later period in between.
        let serves = |lane: &&Lane| lane.period.load(Acquire) == period;
        let lane =
            Some(&self.first).filter(serves).or_else(|| self.second.as_deref().filter(serves))?;
        let ids = take(&lane.buffer)?;
        let width = lane.width.load(Relaxed);
        serves(&lane).then_some(Drawn { ids, date, width })
    }

    /// Waits for one ID.
    #[cold]
    #[inline(never)]
    pub fn poll_one(
        &self,
        answer: &mut Option<Answer>,
        context: &mut Context<'_>,
    ) -> Poll<Result<Drawn<i64>>> {
        let reply = ready!(answer.get_or_insert_with(|| self.enqueue(1)).poll_unpin(context));
        *answer = None;
        let Drawn { mut ids, date, width } =
            reply.map_or(Err(Error::Closed), |reply| reply.outcome)?;
        Poll::Ready(Ok(Drawn { ids: ids.next().ok_or(Error::Dry)?, date, width }))
    }

    /// The error is boxed, so that the caller's result can stay in registers.
    #[cold]
    #[inline(never)]
    pub fn block_for_one(&self) -> Result<Drawn<i64>, Box<Error>> {
        let mut answer = None;
        pollster::block_on(poll_fn(|context| self.poll_one(&mut answer, context))).map_err(Box::new)
    }

    /// Takes `count` IDs of one period: all of them, or none.
    #[inline]
    pub async fn take(&self, count: u64) -> Result<Drawn<Batch>> {
        match self.take_buffered(count) {
            Some(drawn) => Ok(drawn),
            None => self.wait_for(count).await,
        }
    }

    #[inline]
    pub fn take_blocking(&self, count: u64) -> Result<Drawn<Batch>> {
        self.take_buffered(count).map_or_else(|| pollster::block_on(self.wait_for(count)), Ok)
    }

    #[inline]
    fn take_buffered(&self, count: u64) -> Option<Drawn<Batch>> {
        let size = |_| if count <= MAX_BATCH { count } else { 0 };
        self.draw(|buffer| buffer.take_many(size, || self.bell.ring()).map(Batch::of))
    }

    async fn wait_for(&self, count: u64) -> Result<Drawn<Batch>> {
        match count {
            0 => self.refusal().map_or_else(|| Ok(Drawn::default()), Err),
            1..=MAX_BATCH => self.wait(count).await,
            _ => {
                Err(Error::Invalid(format!("a batch of {count} is above the limit of {MAX_BATCH}")))
            }
        }
    }

    /// Joins the queue. The feeder keeps the deadline, so the caller needs no runtime.
    pub async fn wait(&self, count: u64) -> Result<Drawn<Batch>> {
        self.enqueue(count).await.map_or(Err(Error::Closed), |reply| reply.outcome)
    }

    #[cold]
    fn enqueue(&self, count: u64) -> Answer {
        let (reply, answer) = oneshot::channel();
        let mut inbox = self.inbox.lock();
        let outcome = inbox.shut.as_deref().cloned().map(Err);
        #[cfg(feature = "test-util")]
        let outcome = outcome.or_else(|| Some(self.direct.as_ref()?.take(self, count)));
        match outcome {
            Some(outcome) => drop(reply.send(outcome.into())),
            None => {
                inbox.waiters.push(Waiter { count, reply, since: None });
                drop(inbox);
                self.bell.ring();
            }
        }
        answer
    }

    /// The answer to a caller who found the buffer dry, and will not wait.
    #[cold]
    pub fn miss(&self) -> Result<Drawn<i64>> {
        #[cfg(feature = "test-util")]
        if self.direct.is_some() {
            return self.block_for_one().map_err(|error| *error);
        }
        if self.family.is_strict {
            return Err(Error::Invalid("a strict sequence buffers nothing; use next".to_owned()));
        }
        self.missed.store(true, Relaxed);
        self.bell.ring();
        let inbox = self.inbox.lock();
        Err(inbox.shut.as_deref().or(inbox.stopped.as_deref()).cloned().unwrap_or(Error::Dry))
    }

    /// Whether a call would be answered now: from the buffer, or, where nothing is buffered on
    /// purpose, by a store that answered last time.
    pub fn is_ready(&self) -> bool {
        let is_buffered = self.draw(|buffer| (buffer.len() > 0).then_some(())).is_some();
        is_buffered || (self.refusal().is_none() && self.reading.lock().is_ready)
    }

    /// Why the source is shut, if it is.
    pub fn refusal(&self) -> Option<Error> {
        self.inbox.lock().shut.as_deref().cloned()
    }

    /// Refuses all later callers with `error`, and tells the feeder to finish.
    pub fn shut(&self, error: &Error) {
        self.inbox.lock().shut.get_or_insert_with(|| Box::new(error.clone()));
        self.epoch.fetch_add(1, Relaxed);
        self.bell.ring();
    }

    pub fn set_stopped(&self, error: Option<Box<Error>>) {
        self.inbox.lock().stopped = error;
    }

    /// Moves new waiters to `queue`, and returns why the source is shut, if it is.
    pub fn collect(&self, queue: &mut Vec<Waiter>) -> Option<Error> {
        let mut inbox = self.inbox.lock();
        // Each keeps its room only while callers keep coming.
        if inbox.waiters.is_empty() && queue.is_empty() && !self.family.is_strict {
            (inbox.waiters, *queue) = Default::default();
        }
        queue.append(&mut inbox.waiters);
        inbox.shut.as_deref().cloned()
    }
}
