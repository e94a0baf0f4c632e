//! The callers who found the buffer dry, first come first.

use std::time::Duration;

use futures_channel::oneshot::Sender;
use idlease_broker::{Error, Layout, MAX_STEP, Period};
use tokio::time::Instant;

use crate::buffer::{
    batch::Batch,
    inbox::{Drawn, Moment, Reply, Waiter},
    open::OpenPartition,
};

#[derive(Debug, Default)]
pub(super) struct Queue {
    waiters: Vec<Waiter>,
    served: Vec<(Sender<Reply>, Drawn<Batch>)>,
}

impl Queue {
    /// Takes in new callers. Returns how many want IDs, or why the partition is closed.
    pub fn collect(&mut self, partition: &OpenPartition) -> Result<u64, Error> {
        let old = self.waiters.len();
        partition.collect(&mut self.waiters).map_or(Ok(()), Err)?;
        Ok(self.waiters[old..].iter().filter(|waiter| waiter.count > 0).count() as u64)
    }

    pub fn push(&mut self, waiter: Waiter) {
        self.waiters.push(waiter);
    }

    /// Notes when new callers were first seen, which is after their calls began.
    pub fn stamp(&mut self, moment: Moment) {
        let new = self.waiters.iter_mut().rev().take_while(|waiter| waiter.since.is_none());
        new.for_each(|waiter| waiter.since = Some(moment));
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Drops callers who have been cancelled, and returns how many IDs the others want.
    pub fn wanted(&mut self) -> u64 {
        self.waiters.retain(|waiter| !waiter.reply.is_canceled());
        self.waiters.iter().fold(0, |sum, waiter| (sum + waiter.count).min(MAX_STEP))
    }

    /// Whether `size` IDs would satisfy anyone who wants some.
    pub fn can_use(&self, size: u64) -> bool {
        self.waiters.iter().any(|waiter| (1..=size).contains(&waiter.count))
    }

    /// Serves everyone whose whole count fits into `ids`. Given when a caller was first seen,
    /// `date` says which date it must print, or `None` to pass it over. Returns how many IDs were
    /// used.
    pub fn serve(
        &mut self,
        ids: &mut Batch,
        layout: Layout,
        date: impl Fn(Moment) -> Option<Period>,
    ) -> u64 {
        let before = ids.size();
        let mut left = before;
        self.served.reserve(self.waiters.len());
        let servable = self.waiters.extract_if(.., |waiter| {
            let is_eligible = waiter.since.and_then(&date).is_some();
            let is_eligible = is_eligible && !waiter.reply.is_canceled();
            let fits = is_eligible && (1..=left).contains(&waiter.count);
            left -= if fits { waiter.count } else { 0 };
            fits
        });
        for Waiter { count, reply, since, .. } in servable {
            let date = since.and_then(&date).unwrap_or_default();
            self.served
                .push((reply, Drawn { ids: ids.split_front(count), date, layout: Some(layout) }));
        }
        before - ids.size()
    }

    /// Wakes those who were served. Call it once the buffer is filled, or they find it dry again.
    pub fn wake_served(&mut self) {
        for (reply, drawn) in std::mem::take(&mut self.served) {
            let _ = reply.send(Ok(drawn));
        }
    }

    /// Answers those who only wait for the buffer to be filled.
    pub fn release_openers(&mut self) {
        for waiter in self.waiters.extract_if(.., |waiter| waiter.count == 0) {
            let _ = waiter.reply.send(Ok(Drawn::default()));
        }
    }

    /// Fails everyone who does not fit into `room` IDs.
    pub fn fail_beyond(&mut self, mut room: u64, error: &Error) {
        self.fail(error, |waiter| {
            let fits = waiter.count.max(1) <= room;
            room -= if fits { waiter.count } else { 0 };
            !fits
        });
    }

    /// When the first caller's deadline passes.
    pub fn first_deadline(&self, deadline: Duration) -> Option<Instant> {
        Some(self.waiters.first()?.since?.at + deadline)
    }

    /// Fails everyone whose deadline has passed.
    pub fn fail_overdue(&mut self, now: Instant, deadline: Duration, error: &Error) {
        self.fail(error, |waiter| waiter.since.is_some_and(|since| since.at + deadline <= now));
    }

    fn fail(&mut self, error: &Error, which: impl FnMut(&mut Waiter) -> bool) {
        for waiter in self.waiters.extract_if(.., which) {
            let _ = waiter.reply.send(Err(error.clone()));
        }
    }
}
