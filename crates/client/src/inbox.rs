//! The slow path: a caller who finds the buffer dry leaves a request for the feeder, and sleeps.

use std::{
    future::poll_fn,
    sync::atomic::Ordering::Relaxed,
    task::{Context, Poll, ready},
    time::Instant,
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use idlease_broker::{Error, Period, Result};

use crate::{
    Batch, MAX_BATCH,
    source::{Drawn, Source},
};

/// What a waiting caller is sent.
pub(crate) type Reply = Result<Drawn<Batch>>;

pub(crate) type Answer = oneshot::Receiver<Reply>;

/// What a call returns: one ID, or many.
pub(crate) trait Ids: Sized {
    fn of(batch: Batch) -> Option<Self>;
}

impl Ids for i64 {
    fn of(mut batch: Batch) -> Option<i64> {
        batch.next()
    }
}

impl Ids for Batch {
    fn of(batch: Batch) -> Option<Batch> {
        Some(batch)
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
pub(crate) struct Inbox {
    waiters: Vec<Waiter>,
    /// The answer to everyone, once the source is shut.
    shut: Option<Box<Error>>,
    /// Why leasing has stopped, if it will not resume by itself.
    stopped: Option<Box<Error>>,
}

impl Source {
    /// Takes `count` IDs of one period, from both slots or else from the feeder: all, or none.
    #[cold]
    #[inline(never)]
    pub fn poll_for<T: Ids>(
        &self,
        count: u64,
        answer: &mut Option<Answer>,
        context: &mut Context<'_>,
    ) -> Poll<Result<Drawn<T>>> {
        let reply = match answer.is_none().then(|| self.reply_at_once(count)).flatten() {
            Some(reply) => reply,
            None => ready!(answer.get_or_insert_with(|| self.enqueue(count)).poll_unpin(context))
                .unwrap_or(Err(Error::Closed)),
        };
        *answer = None;
        let Drawn { ids, date, width } = reply?;
        Poll::Ready(Ok(Drawn { ids: T::of(ids).ok_or(Error::Dry)?, date, width }))
    }

    /// The error is boxed, so that the caller's result can stay in registers.
    #[cold]
    #[inline(never)]
    pub fn block_for<T: Ids>(&self, count: u64) -> Result<Drawn<T>, Box<Error>> {
        let mut answer = None;
        let reply = poll_fn(|context| self.poll_for(count, &mut answer, context));
        pollster::block_on(reply).map_err(Box::new)
    }

    fn reply_at_once(&self, count: u64) -> Option<Reply> {
        match count {
            0 => Some(self.refusal().map_or_else(|| Ok(Drawn::default()), Err)),
            1..=MAX_BATCH if self.family.is_strict => None,
            1..=MAX_BATCH => {
                let ring = || self.bell.ring();
                self.draw(|buffer| buffer.take_many(|_| count, ring).map(Batch::of)).map(Ok)
            }
            _ => {
                let reason = format!("a batch of {count} is above the limit of {MAX_BATCH}");
                Some(Err(Error::Invalid(reason)))
            }
        }
    }

    /// Waits until the buffer has been filled once.
    pub async fn open(&self) -> Result<()> {
        if !self.opened.load(Relaxed) {
            self.enqueue(0).await.unwrap_or(Err(Error::Closed))?;
            self.opened.store(true, Relaxed);
        }
        Ok(())
    }

    /// Joins the queue. The feeder keeps the deadline, so the caller needs no runtime.
    fn enqueue(&self, count: u64) -> Answer {
        let (reply, answer) = oneshot::channel();
        let mut inbox = self.inbox.lock();
        let outcome = inbox.shut.as_deref().cloned().map(Err);
        #[cfg(feature = "test-util")]
        let outcome = outcome.or_else(|| Some(self.direct.as_ref()?.take(self, count)));
        match outcome {
            Some(outcome) => drop(reply.send(outcome)),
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
    pub fn miss<T: Ids>(&self) -> Result<Drawn<T>> {
        #[cfg(feature = "test-util")]
        if self.direct.is_some() {
            return self.block_for(1).map_err(|error| *error);
        }
        if self.family.is_strict {
            return Err(Error::Invalid("a strict sequence buffers nothing; use next".to_owned()));
        }
        self.missed.store(true, Relaxed);
        self.bell.ring();
        let inbox = self.inbox.lock();
        Err(inbox.shut.as_deref().or(inbox.stopped.as_deref()).cloned().unwrap_or(Error::Dry))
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
