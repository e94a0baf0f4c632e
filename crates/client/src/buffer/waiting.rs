//! The slow path: a caller who finds the buffer dry leaves a request for the feeder, and sleeps.

use std::{
    future::poll_fn,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use idlease_broker::{Error, Result};
use parking_lot::MutexGuard;

use super::{
    batch::{Batch, MAX_BATCH},
    inbox::{Answer, Drawn, Inbox, Reply, Waiter},
    open::OpenPartition,
};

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

impl OpenPartition {
    /// Takes `count` IDs of one period, from both slots or else from the feeder: all, or none.
    #[cold]
    #[inline(never)]
    pub fn poll_for<T: Ids>(
        &self,
        count: u64,
        partition: Option<&Arc<str>>,
        answer: &mut Option<Answer>,
        context: &mut Context<'_>,
    ) -> Poll<Result<Drawn<T>>> {
        self.sequence.process.check()?;
        let reply = match answer {
            Some(answer) => {
                if self.sequence.is_strict {
                    self.serve_if_alone();
                }
                ready!(answer.poll_unpin(context))
            }
            None => match self.reply_at_once(count, partition) {
                Some(reply) => Ok(reply),
                None => {
                    ready!(answer.insert(self.ask(count, partition, context)).poll_unpin(context))
                }
            },
        };
        *answer = None;
        let Drawn { ids, date, layout } = reply.unwrap_or(Err(Error::Closed))?;
        Poll::Ready(Ok(Drawn { ids: T::of(ids).ok_or(Error::Dry)?, date, layout }))
    }

    /// The error is boxed, so that the caller's result can stay in registers.
    #[cold]
    #[inline(never)]
    pub fn block_for<T: Ids>(
        &self,
        count: u64,
        partition: Option<&Arc<str>>,
    ) -> Result<Drawn<T>, Box<Error>> {
        let mut answer = None;
        let reply = poll_fn(|context| self.poll_for(count, partition, &mut answer, context));
        pollster::block_on(reply).map_err(Box::new)
    }

    fn reply_at_once(&self, count: u64, partition: Option<&Arc<str>>) -> Option<Reply> {
        if self.sequence.is_partitioned && partition.is_none() {
            return self.sequence.known().rules().check_partition(None).err().map(Err);
        }
        match count {
            0 => Some(self.refusal().map_or_else(|| Ok(Drawn::default()), Err)),
            1..=MAX_BATCH if self.sequence.is_strict => None,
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
    pub async fn filled(&self) -> Result<()> {
        if !self.is_filled.load(Relaxed) {
            let mut answer = None;
            let filled = poll_fn(|context| {
                let answer = answer.get_or_insert_with(|| self.ask(0, None, context));
                answer.poll_unpin(context).map(|reply| reply.unwrap_or(Err(Error::Closed)))
            });
            self.sequence.process.wait_for(filled).await?;
            self.is_filled.store(true, Relaxed);
        }
        Ok(())
    }

    /// Asks the feeder for `count` IDs. It keeps the deadline, so the caller needs no runtime.
    fn ask(&self, count: u64, partition: Option<&Arc<str>>, context: &Context<'_>) -> Answer {
        let inbox = self.inbox.lock();
        if let Some(feeder) = inbox.inline.clone() {
            drop(inbox);
            let (reply, answer) = oneshot::channel();
            let _ = reply.send(feeder.serve(count, partition));
            return answer;
        }
        // A caller who may be alone first lets its thread's other tasks run. If one of them asks
        // too, they share a lease.
        let may_be_alone = inbox.lendable.is_some() && inbox.waiters.is_empty();
        let answer = self.enqueue(inbox, count, partition, may_be_alone);
        if may_be_alone {
            context.waker().wake_by_ref();
        }
        answer
    }

    /// Joins the queue, and wakes the feeder unless that `is_unrung`.
    pub fn enqueue(
        &self,
        mut inbox: MutexGuard<'_, Inbox>,
        count: u64,
        partition: Option<&Arc<str>>,
        is_unrung: bool,
    ) -> Answer {
        let (reply, answer) = oneshot::channel();
        match inbox.closed.as_deref() {
            Some(refusal) => drop(reply.send(Err(refusal.clone()))),
            None => {
                inbox.waiters.push(Waiter {
                    count,
                    partition: partition.cloned(),
                    reply,
                    since: None,
                });
                inbox.is_unrung = is_unrung;
                drop(inbox);
                if !is_unrung {
                    self.bell.ring();
                }
            }
        }
        answer
    }

    /// Runs the feeder on this thread if nobody has woken it, and wakes it for what is left.
    fn serve_if_alone(&self) {
        let mut inbox = self.inbox.lock();
        if !std::mem::take(&mut inbox.is_unrung) {
            return;
        }
        let feeder = inbox.lendable.as_ref().and_then(Weak::upgrade);
        drop(inbox);
        if !feeder.is_some_and(|feeder| feeder.serve_here()) {
            self.bell.ring();
        }
    }

    /// The answer to a caller who found the buffer dry, and will not wait.
    #[cold]
    pub fn miss<T: Ids>(&self, partition: Option<&Arc<str>>) -> Result<Drawn<T>> {
        self.sequence.process.check()?;
        let inbox = self.inbox.lock();
        if inbox.inline.is_some() {
            drop(inbox);
            return self.block_for(1, partition).map_err(|error| *error);
        }
        if self.sequence.is_strict {
            return Err(Error::Invalid("a strict sequence buffers nothing; use next".to_owned()));
        }
        let error = inbox.closed.as_deref().or(inbox.stopped.as_deref()).cloned();
        drop(inbox);
        self.was_missed.store(true, Relaxed);
        self.bell.ring();
        Err(error.unwrap_or(Error::Dry))
    }

    /// Moves new waiters to `queue`, and returns why the partition is closed, if it is.
    pub fn collect(&self, queue: &mut Vec<Waiter>) -> Option<Error> {
        let mut inbox = self.inbox.lock();
        // Free both lists once nobody waits. A strict sequence would only allocate them again.
        if inbox.waiters.is_empty() && queue.is_empty() && !self.sequence.is_strict {
            (inbox.waiters, *queue) = Default::default();
        }
        queue.append(&mut inbox.waiters);
        inbox.is_unrung = false;
        inbox.closed.as_deref().cloned()
    }
}
