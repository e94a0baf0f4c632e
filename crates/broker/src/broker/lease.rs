//! Leasing a segment, keeping room above it, and giving its tail back.

use std::sync::Arc;

use super::Broker;
use crate::{
    CachedRecord, Counter, MAX_STEP, Period, Result, Segment,
    counter::LeaseCondition,
    decide::{
        View,
        ceiling::{self, Room},
        shortcut::{self, Date},
        step::{Goal, Place},
    },
    guard::Grant,
    store::{Guard, LeaseReply, LeaseRequest, Leased, Snapshot, Value},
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
    /// The date that it will print. Of a strict sequence, no earlier one is leased for again.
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

/// One attempt to lease without the state machine.
struct Attempt<'a> {
    counter: &'a Counter,
    condition: LeaseCondition,
    room: Room,
    date: Date,
    /// A grant that it took from the ledger.
    taken: Option<Grant>,
}

impl Broker {
    /// Leases a segment, in one round trip unless something has changed. With a ledger, a new
    /// counter is compared with that, and a spent grant is followed by the next. Returns `None` if
    /// the counter's period is closed, or an alteration calls for a more exact date.
    pub async fn lease(&self, counter: &Counter, want: Want) -> Result<Option<Lease>> {
        self.lease_for(counter, want, Date::Present(want.date)).await
    }

    pub(super) async fn lease_for(
        &self,
        counter: &Counter,
        want: Want,
        date: Date,
    ) -> Result<Option<Lease>> {
        let (known, step) = (counter.known(), want.most.clamp(1, MAX_STEP));
        let needed = want.least.clamp(1, step);
        let room = Room { needed, wanted: needed, step, reserve: reserve(counter, want.reserve) };
        let is_strict = known.record.definition.strict;
        let closes = if is_strict { date.closes() } else { Period::NONE };
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            let mut goal = Goal { room, date: closes, may_wait: true, ..Goal::default() };
            if let Some(condition) = self.condition_for(counter, date) {
                let mut attempt = Attempt { counter, condition, room, date, taken: None };
                match self.attempt(&mut attempt).await? {
                    Some(leased) => return Ok(Some(self.accept(&attempt, leased))),
                    None => goal.taken = attempt.taken,
                }
            }
            let is_open = Box::pin(self.settle_counter(counter, goal)).await?;
            let (now, period) = (counter.known(), counter.id().period);
            let is_altered = now.rules.printed() > known.rules.printed();
            if !is_open || shortcut::is_over(&now, period, date) || (is_strict && is_altered) {
                return Ok(None);
            }
        }
    }

    /// What a lease can depend on, unless the state machine must go first.
    pub(super) fn condition_for(&self, counter: &Counter, date: Date) -> Option<LeaseCondition> {
        let condition = counter.condition()?;
        let cached = &condition.cached;
        let has_its_ledger = match cached.record.ledger {
            Some(link) => self.ledger_id.get() == Some(&link.identity),
            None => self.ledger.is_none(),
        };
        let is_known =
            condition.run.is_some() || (has_its_ledger && shortcut::knows_day(cached, date));
        (is_known && shortcut::is_open(cached, counter.id().period, date)).then_some(condition)
    }

    async fn attempt(&self, attempt: &mut Attempt<'_>) -> Result<Option<Leased>> {
        let is_unread = attempt.condition.run.is_none();
        if is_unread && !self.store.is_redis() {
            Box::pin(self.mend_header()).await?;
        }
        match self.store.lease(attempt.request()).await? {
            LeaseReply::Leased(leased) if is_unread && self.ledger.is_some() => {
                Box::pin(self.compare(attempt, leased)).await
            }
            LeaseReply::Leased(leased) => Ok(Some(leased)),
            LeaseReply::Short(value, guard) if self.ledger.is_some() && value == guard.ceiling => {
                Box::pin(self.lease_next_grant(attempt, &guard)).await
            }
            LeaseReply::Short(..) | LeaseReply::Refused => Ok(None),
        }
    }

    /// Compares a first lease from Redis with the ledger, before any of its IDs is used. If the
    /// ledger is away, they are used, and [`Broker::top_up`] compares later.
    async fn compare(&self, attempt: &Attempt<'_>, leased: Leased) -> Result<Option<Leased>> {
        let Attempt { counter, condition, .. } = attempt;
        let Some(snapshot) = self.read_ledger_if_prompt(counter.id()).await? else {
            return Ok(Some(leased));
        };
        let in_ledger = source_of(attempt, &snapshot)?;
        if in_ledger.is_some_and(|source| shortcut::agrees(source, &snapshot.cell, leased)) {
            counter.set_compared(leased.run, leased.ceiling);
            return Ok(Some(leased));
        }
        self.settle_counter(counter, Goal { may_wait: true, ..Goal::default() }).await?;
        let is_borne_out = |now: LeaseCondition| {
            now.run == Some(leased.run) && now.cached.continues(&condition.cached)
        };
        Ok(counter.condition().is_some_and(is_borne_out).then_some(leased))
    }

    /// Takes a grant in one transaction, and puts it in force in the script that leases from it.
    async fn lease_next_grant(
        &self,
        attempt: &mut Attempt<'_>,
        guard: &Guard,
    ) -> Result<Option<Leased>> {
        let (counter, cached) = (attempt.counter, attempt.condition.cached.clone());
        if Some(self.ledger_id().await?) != cached.record.ledger.map(|link| link.identity) {
            return Ok(None);
        }
        if cached.in_ledger.get().is_none() {
            source_of(attempt, &self.last_word().read(counter.id()).await?)?;
        }
        let source = cached.in_ledger.get();
        let Some(source) = source.filter(|source| shortcut::knows_day(source, attempt.date)) else {
            return Ok(None);
        };
        self.mend_header().await?;
        self.compare_losses().await?;
        let own = counter.last_lease();
        let request = shortcut::next_grant(source, counter.id(), guard, own, attempt.room);
        let taker = request.taker;
        let LeaseReply::Leased(granted) = self.last_word().lease(request).await? else {
            return Ok(None);
        };
        let grant = taker.grant(granted.after, granted.through).expect("Redis is the taker");
        attempt.taken = Some(grant);
        let request = shortcut::with_grant(attempt.request(), guard, source, grant);
        match self.store.lease(request).await? {
            LeaseReply::Leased(leased) if leased.ceiling == grant.through => {
                counter.set_compared(leased.run, leased.ceiling);
                Ok(Some(leased))
            }
            _ => Ok(None),
        }
    }

    fn accept(&self, attempt: &Attempt<'_>, leased: Leased) -> Lease {
        let Attempt { counter, condition, room, .. } = attempt;
        counter.leased(condition, leased);
        if !self.store.is_redis() {
            *self.latest_lease.lock() = Some((counter.id().clone(), leased.through));
        }
        let (cached, rules) = (&condition.cached, condition.cached.rules());
        let (stride, limit) = (rules.definition().stride, rules.limit(counter.id().period));
        let headroom = rules.count(leased.through, leased.ceiling.min(limit));
        let is_compared = counter.compared() == Some((leased.run, leased.ceiling));
        Lease {
            segment: Segment::new(
                leased.after + stride,
                rules.count(leased.after, leased.through),
                stride,
            ),
            date: cached.open_from(),
            headroom: cached.is_in_redis.then_some(headroom),
            is_low: (headroom < ceiling::low_water(room.reserve) && leased.ceiling < limit)
                || (self.ledger.is_some() && !is_compared),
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
        let is_allowed = view.condition() == condition.cached.lineage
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

impl Attempt<'_> {
    fn request(&self) -> LeaseRequest {
        let Attempt { counter, condition, room, .. } = self;
        shortcut::lease(&condition.cached, counter.id(), condition.run, counter.last_lease(), *room)
    }
}

/// The ledger's record, if `in_ledger` shows that it is sound, and is what Redis mirrors.
fn source_of<'a>(
    attempt: &'a Attempt<'_>,
    in_ledger: &Snapshot,
) -> Result<Option<&'a Arc<CachedRecord>>> {
    let mirror = &attempt.condition.cached;
    let revision = in_ledger.record.as_ref().map(|record| record.revision);
    if revision != mirror.record.ledger.and_then(|link| link.mirrors) {
        return Ok(None);
    }
    if mirror.in_ledger.get().is_none()
        && let Some(view) = View::of(attempt.counter.id(), in_ledger)?
        && let Some(source) = Some(CachedRecord::of(&view)).filter(|source| source.is_sound)
    {
        mirror.in_ledger.get_or_init(|| source);
    }
    let lineage = in_ledger.timeline.as_ref().map(|timeline| timeline.condition());
    Ok(mirror.in_ledger.get().filter(|source| source.lineage == lineage))
}

fn reserve(counter: &Counter, wish: u64) -> u64 {
    ceiling::reserve(wish, counter.known().rules().span(counter.id().period))
}
