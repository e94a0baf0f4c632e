//! Leasing a segment, keeping room above it, and giving its tail back.

use super::Broker;
use crate::{
    Counter, MAX_STEP, Period, Result, Segment,
    decide::{
        View,
        ceiling::{self, Room},
        step::{Goal, Place},
    },
    store::{LeaseRequest, Value},
};

/// How many IDs a client asks for.
#[derive(Clone, Copy, Debug)]
pub struct Want {
    /// Fewer than this are of no use.
    pub least: u64,
    /// The step. Fewer come back near a ceiling or the maximum.
    pub most: u64,
    /// How much room it would like above the counter afterwards.
    pub reserve: u64,
    /// For a strict sequence, the date that it will print. No earlier one is leased for again.
    pub date: Period,
}

impl Want {
    /// Exactly `count` IDs.
    pub fn exactly(count: u64) -> Want {
        Want { least: count, most: count, reserve: 0, date: Period::NONE }
    }
}

/// A lease that succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lease {
    /// The IDs, which now belong to this client alone.
    pub segment: Segment,
    /// The earliest date that could be printed at the moment of the lease.
    pub date: Period,
    /// How many IDs lie between the counter and its ceiling, if it has one.
    pub headroom: Option<u64>,
    /// Whether it is time for [`Broker::top_up`]: the room is low, or the ceiling is a new one
    /// that has yet to be compared with the ledger.
    pub is_low: bool,
}

impl Broker {
    /// Leases a segment, in one round trip unless something has changed. Returns `None` if the
    /// counter's period is closed.
    pub async fn lease(&self, counter: &Counter, want: Want) -> Result<Option<Lease>> {
        let most = want.most.clamp(1, MAX_STEP);
        let least = want.least.clamp(1, most);
        let period = counter.id().period;
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            let condition = counter.condition().filter(|c| c.cached.open_from() >= want.date);
            if let Some(condition) = condition {
                let (cached, rules) = (&condition.cached, condition.cached.rules());
                let (stride, limit) = (rules.definition().stride, rules.limit(period));
                let request = LeaseRequest {
                    counter: counter.id().clone(),
                    lineage: condition.lineage.clone(),
                    revision: cached.record.revision,
                    run: condition.run,
                    last: rules.align(counter.last_lease().map_or(i64::MIN, |own| own.end)),
                    limit,
                    least: least as i64 * stride,
                    most: most as i64 * stride,
                };
                if let Some(leased) = self.store.lease(&request).await? {
                    counter.leased(&condition, leased);
                    if !self.store.is_redis() {
                        *self.latest_lease.lock() = Some((request.counter, leased.through));
                    }
                    let count = rules.count(leased.after, leased.through);
                    let room = rules.count(leased.through, leased.ceiling.min(limit));
                    let low = ceiling::low_water(reserve(counter, want.reserve));
                    let is_compared = counter.compared() == Some((condition.run, leased.ceiling));
                    return Ok(Some(Lease {
                        segment: Segment::new(leased.after + stride, count, stride),
                        date: cached.open_from(),
                        headroom: cached.is_in_redis.then_some(room),
                        is_low: (room < low && leased.ceiling < limit)
                            || (self.ledger.is_some() && !is_compared),
                    }));
                }
            }
            let reserve = reserve(counter, want.reserve);
            let room = Room { needed: least, wanted: least, step: most, reserve };
            let goal = Goal { room, date: want.date, may_wait: true, ..Goal::default() };
            if !Box::pin(self.settle_counter(counter, goal)).await? {
                return Ok(None);
            }
        }
    }

    /// Raises the counter's ceiling ahead of need, finding a floor first if it has to. With a wish
    /// of 0 it takes no room.
    pub async fn top_up(&self, counter: &Counter, wish: u64) -> Result<()> {
        let reserve = reserve(counter, wish);
        let room = Room { wanted: ceiling::low_water(reserve), reserve, ..Room::default() };
        // A lease may have gone ahead without the ledger. This call has time to wait for it.
        let is_uncompared = counter
            .last_lease()
            .is_some_and(|own| counter.compared() != own.run.zip(Some(own.ceiling)));
        let goal =
            Goal { room, may_wait: true, must_read_ledger: is_uncompared, ..Goal::default() };
        self.settle_counter(counter, goal).await.map(drop)
    }

    /// Compares the counter with what this client has leased, and reports that if a floor is
    /// needed. Call it whenever the mark of [`Broker::pulse`] changes. It never calls a hook.
    pub async fn check(&self, counter: &Counter) -> Result<()> {
        self.settle_counter(counter, Goal { must_read_ledger: true, ..Goal::default() })
            .await
            .map(drop)
    }

    /// Gives back the unused end of the last segment, if no one has leased since. The caller must
    /// have made sure that none of it can still be handed out, whatever the outcome.
    pub async fn give_back(&self, counter: &Counter, tail: &Segment) -> Result<bool> {
        let Some((own, condition)) = counter.forget().zip(counter.condition()) else {
            return Ok(false);
        };
        if tail.size() == 0 || tail.end() != own.end {
            return Ok(false);
        }
        let Some(view) = View::of(counter.id(), &self.store.read(counter.id()).await?)? else {
            return Ok(false);
        };
        let to = tail.start() - tail.stride();
        let is_allowed = view.condition() == condition.lineage
            && view.record.revision == condition.cached.record.revision
            && to >= view.least_value();
        let guard =
            view.cell.guard.clone().filter(|guard| is_allowed && Some(guard.run) == own.run);
        let Some(guard) = guard else { return Ok(false) };
        if let Some((_, end)) = self.latest_lease.lock().as_mut().filter(|l| l.0 == *counter.id()) {
            *end = to;
        }
        // The write renews the guard's revision, so a second copy of it does nothing.
        self.write_at(Place::Store, &view.counter_write(guard, Value::Move { from: own.end, to }))
            .await
    }
}

fn reserve(counter: &Counter, wish: u64) -> u64 {
    ceiling::reserve(wish, counter.known().rules().span(counter.id().period))
}
