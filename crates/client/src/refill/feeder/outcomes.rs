//! What a feeder does with the outcome of a call to the broker.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use idlease_broker::{Error, Lease, Level};
use tokio::time::Instant;

use super::Feeder;
use crate::{
    buffer::{batch::Batch, inbox::Moment},
    refill::{
        call::{self, BENEATH_FLOOR, Done, HeldCounter, ON_CLOSING, Outcome, count_lease},
        engine::{Now, Safeguard},
    },
};

impl Feeder {
    pub(super) fn take_outcome(&mut self, Done { held, outcome }: Done, now: Now) {
        // There is no stock if its period ended during the call.
        let index = self.stocks.iter().position(|stock| Arc::ptr_eq(&stock.held, &held));
        self.take_news(&held, index);
        let sequence = &self.partition.sequence;
        match (outcome, index) {
            (Outcome::Leased { result, sent }, _) => {
                let before = index.and_then(|index| self.stocks[index].chores.failure.as_deref());
                count_lease(sequence, &result, now.at - sent.at, before);
                match (&result, index) {
                    (Ok(lease), Some(index)) => self.lease_answered(index, lease.as_ref(), now.at),
                    (Err(error), Some(index)) => self.lease_failed(index, error, now.at),
                    (_, None) => {}
                }
                if let Ok(Some(lease)) = result {
                    self.use_lease(&held, index, lease, sent, now);
                }
            }
            (Outcome::Checked(result), Some(index)) => {
                self.stocks[index].chores.checked(&result, now.at);
                // Unlike an outage, this lasts: the client can neither report nor learn of a floor.
                if let Err(Error::Setup { .. }) = result {
                    self.drop_through(
                        index,
                        i64::MAX,
                        Some("the store or its ledger refuses this client"),
                    );
                }
                self.note(index, result.as_ref().err());
            }
            (Outcome::ToppedUp(result), Some(index)) => {
                self.stocks[index].chores.topped_up(&result, now.at);
                self.note(index, result.as_ref().err());
            }
            (Outcome::Checked(_) | Outcome::ToppedUp(_) | Outcome::Reopened(_), _) => {}
            (Outcome::Swept, _) => self.is_sweeping = false,
            (Outcome::GaveBack { tail, is_back: true }, _) => {
                sequence.totals.lock().given_back += tail.size();
            }
            (Outcome::GaveBack { tail, .. }, _) => {
                held.skip(sequence, &Batch::from_segment(tail), Some(ON_CLOSING));
            }
        }
    }

    /// Acts on what the broker has learnt of a counter in the course of any call.
    pub(super) fn take_news(&mut self, held: &HeldCounter, index: Option<usize>) {
        let news = call::take_news(&held.counter, &self.partition.sequence);
        let drops = self.engine.omitted != Some(Safeguard::Drop);
        if let Some(floor) = news.floor.filter(|_| drops) {
            held.floor.fetch_max(floor, Relaxed);
            index
                .into_iter()
                .for_each(|index| self.drop_through(index, floor, Some(BENEATH_FLOOR)));
        }
        if let Some(index) = index.filter(|_| news.rolled_back && drops) {
            let reason = "the store went back, and may have leased them again";
            self.drop_through(index, i64::MAX, Some(reason));
        }
        if let (Some(level), Some(index)) = (news.level, index) {
            self.set_level(index, level);
        }
    }

    fn set_level(&mut self, index: usize, level: Level) {
        self.stocks[index].level = level.value;
        if index == 0 {
            self.reading.headroom = level.headroom;
            self.reading.used = self.stocks[0].held.share_used(level.value);
        }
    }

    fn lease_answered(&mut self, index: usize, lease: Option<&Lease>, now: Instant) {
        let chores = &mut self.stocks[index].chores;
        if chores.failure.is_some() {
            self.partition.inbox.lock().stopped = None;
        }
        chores.lease_answered(lease, now);
        self.note(index, None);
    }

    /// Adds a lease to its stock. If its period is over, it goes straight to those waiting callers
    /// who may have it, and the rest is skipped.
    fn use_lease(
        &mut self,
        held: &HeldCounter,
        index: Option<usize>,
        lease: Lease,
        sent: Moment,
        now: Now,
    ) {
        let level = Level { value: lease.segment.end(), headroom: lease.headroom };
        let sequence = &self.partition.sequence;
        let mut ids = held.above_floor(sequence, lease.segment);
        if let Some(index) = index {
            let stock = &mut self.stocks[index];
            self.partition.buffers.get(stock.buffer).set_layout(held.layout());
            stock.add(&ids, sequence.prefetch.max_age.and_then(|age| now.at.checked_add(age)));
            return self.set_level(index, level);
        }

        // Only calls that began before the period ended may print it.
        let (period, cycle) = (held.counter.id().period, *held.counter.known().rules().cycle());
        let date_for = |since: Moment| {
            let date = since.date.filter(|&date| cycle.of(date) <= period)?;
            sent.date.max(Some(date)).filter(|_| !self.calendar.is_ahead())
        };
        self.queue.release_openers();
        self.taken += self.queue.serve(&mut ids, held.layout(), date_for);
        held.skip(sequence, &ids, None);
    }

    fn lease_failed(&mut self, index: usize, error: &Error, now: Instant) {
        let stock = &mut self.stocks[index];
        if let (Some(left), 0) = (stock.chores.lease_failed(error, now), index) {
            // Callers who ask for no more than is left can still be served, by a smaller lease.
            self.queue.fail_beyond(stock.size() + left, error);
            self.partition.inbox.lock().stopped = stock.chores.failure.clone();
        }
        self.note(index, Some(error));
    }

    fn note(&mut self, index: usize, error: Option<&Error>) {
        if let (Some(needs_floor), 0) = (self.engine.note(&self.partition.sequence, error), index) {
            self.reading.needs_floor = needs_floor;
        }
    }
}
