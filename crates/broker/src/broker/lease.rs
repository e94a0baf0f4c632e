//! Leasing a segment, keeping room above it, and giving its tail back.

use super::{Broker, prepare::Goal};
use crate::{
    Counter, MAX_STEP, Period, Result, Segment,
    decide::{
        View,
        ceiling::{self, Room},
        counter::Put,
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

/// A granted lease.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lease {
    /// The IDs, which now belong to this client alone.
    pub segment: Segment,
    /// The earliest date that could be printed at the moment of the lease.
    pub date: Period,
    /// How many IDs lie between the counter and its ceiling, if it has one.
    pub headroom: Option<u64>,
    /// Whether it is time for [`Broker::top_up`].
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
            if let Some(pass) = counter.pass().filter(|pass| pass.known.open_from() >= want.date) {
                let rules = pass.known.rules();
                let (stride, limit) = (rules.definition().stride, rules.limit(period));
                let request = LeaseRequest {
                    counter: counter.id().clone(),
                    lineage: pass.lineage.clone(),
                    revision: pass.known.record.revision,
                    token: pass.token,
                    last: rules.align(counter.seen().map_or(i64::MIN, |seen| seen.last)),
                    limit,
                    least: least as i64 * stride,
                    most: most as i64 * stride,
                };
                if let Some(leased) = self.store().lease(&request).await? {
                    counter.leased(&pass, leased);
                    let count = rules.count(leased.after, leased.through);
                    let room = rules.count(leased.through, leased.ceiling.min(limit));
                    let low =
                        ceiling::low_water(ceiling::reserve(want.reserve, rules.span(period)));
                    return Ok(Some(Lease {
                        segment: Segment::new(leased.after + stride, count, stride),
                        date: pass.known.open_from(),
                        headroom: pass.lineage.is_some().then_some(room),
                        is_low: room < low && leased.ceiling < limit,
                    }));
                }
            }
            let raised = most + reserve(counter, want.reserve);
            let room = Room { needed: least, wanted: least, raised };
            let goal = Goal { room, date: want.date, patient: true, ..Goal::default() };
            if !Box::pin(self.prepare(counter, goal)).await? {
                return Ok(None);
            }
        }
    }

    /// Raises the counter's ceiling ahead of need, finding a floor first if it has to.
    pub async fn top_up(&self, counter: &Counter, wish: u64) -> Result<()> {
        let raised = reserve(counter, wish);
        let room = Room { needed: 0, wanted: ceiling::low_water(raised), raised };
        self.prepare(counter, Goal { room, patient: true, ..Goal::default() }).await.map(drop)
    }

    /// Compares the counter with what this client has seen, and reports that if a floor is needed.
    /// Call it whenever the mark of [`Broker::pulse`] changes. It never waits or calls a hook.
    pub async fn check(&self, counter: &Counter) -> Result<()> {
        self.prepare(counter, Goal { thorough: true, ..Goal::default() }).await.map(drop)
    }

    /// Gives back the unused end of the last segment, if no one has leased since. The caller must
    /// have made sure that none of it can still be handed out, whatever the outcome.
    pub async fn give_back(&self, counter: &Counter, tail: &Segment) -> Result<bool> {
        let (Some(seen), Some(pass)) = (counter.forget(), counter.pass()) else { return Ok(false) };
        if tail.size() == 0 || tail.end() != seen.last {
            return Ok(false);
        }
        let snapshot = self.store().read(counter.id()).await?;
        let Some(record) = snapshot.record.clone() else { return Ok(false) };
        let view = View::new(counter.id(), &snapshot, record)?;
        let unchanged =
            view.lineage() == pass.lineage && view.record.revision == pass.known.record.revision;
        let guard =
            view.cell.guard.clone().filter(|guard| unchanged && Some(guard.token) == seen.token);
        let Some(guard) = guard else { return Ok(false) };
        // The write renews the guard's revision, so a second copy of it does nothing.
        let value = Value::Move { from: seen.last, to: tail.start() - tail.stride() };
        self.store.put_counter(&view, &Put::new(guard, value)).await
    }
}

fn reserve(counter: &Counter, wish: u64) -> u64 {
    ceiling::reserve(wish, counter.known().rules().span(counter.id().period))
}
