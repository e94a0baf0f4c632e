//! The callers of one partition of a strict sequence, and what the client knows of its counter.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use idlease_broker::{CachedRecord, Counter, Error, Lease, Level, Period, Want};
use tokio::time::Instant;

use crate::{
    buffer::{
        inbox::{Moment, Waiter},
        open::OpenSequence,
    },
    refill::{
        calendar::Calendar,
        call::{Call, Done, HeldCounter, Outcome, Request, count_lease, take_news},
        chore::Chores,
        demand::Demand,
        engine::{CLOCK_POLL, Engine, IDLE, Now},
        queue::Queue,
    },
    stats::Reading,
};

/// What all lines share in one step.
pub(super) struct Context<'a> {
    pub engine: &'a Engine,
    pub calendar: &'a Calendar,
    pub known: &'a Arc<CachedRecord>,
    pub moment: Moment,
    /// Whether the store's mark has changed.
    pub has_changed: bool,
}

pub(super) struct Line {
    /// The counter that it last leased from. It moves on to a new period with the next lease.
    held: Arc<HeldCounter>,
    spelling: Option<Arc<str>>,
    queue: Queue,
    chores: Chores,
    /// When its last lease was sent.
    pub sent: Instant,
    demand: Demand,
    /// When a caller was last served, which is also when demand was last measured.
    last_used: Instant,
    was_used_again: bool,
    /// The period whose end it has prepared for.
    prepared: Period,
    used: f64,
    headroom: Option<u64>,
    needs_floor: bool,
}

impl Line {
    pub fn new(counter: Counter, spelling: Option<Arc<str>>, now: Instant) -> Box<Line> {
        Box::new(Line {
            held: HeldCounter::new(counter),
            spelling,
            queue: Queue::default(),
            chores: Chores::default(),
            sent: now,
            demand: Demand::default(),
            last_used: now,
            was_used_again: false,
            prepared: Period::NONE,
            used: 0.0,
            headroom: None,
            needs_floor: false,
        })
    }

    pub fn join(&mut self, waiter: Waiter) {
        self.was_used_again = self.chores.is_started;
        self.queue.push(waiter);
    }

    pub fn refuse(&mut self, error: &Error) {
        self.queue.fail_beyond(0, error);
    }

    pub fn is_leasing(&self) -> bool {
        self.chores.lease.is_running
    }

    /// Whether it has work, or was used again since this was last asked.
    pub fn asks_to_stay(&mut self) -> bool {
        std::mem::take(&mut self.was_used_again)
            || !self.queue.is_empty()
            || self.chores.are_running()
    }

    /// Starts the calls that are due. Returns when it next needs attention, if it waits for a time.
    pub fn attend(&mut self, context: &Context, calls: &mut Vec<Call>) -> Option<Instant> {
        let Context { engine, calendar, known, moment, .. } = *context;
        let now = moment.at;
        if self.queue.first_deadline(engine.deadline).is_some_and(|first| first <= now) {
            let error =
                engine.overdue(&known.rules().definition().name, self.chores.failure.as_deref());
            self.queue.fail_overdue(now, engine.deadline, &error);
        }
        if context.has_changed {
            self.chores.store_changed();
        }
        let (mut call, wish) = (
            |held: &_, request| calls.push(Call { held: Arc::clone(held), request }),
            self.wish(calendar, now),
        );

        let wanted = if self.is_leasing() { 0 } else { self.queue.wanted() };
        self.chores.lease.is_due = wanted > 0;
        if let Some(date) = moment.date
            && self.chores.start_lease(now, true)
        {
            if self.period() != calendar.period {
                self.held = self.counter_of(known, calendar.period);
                (self.used, self.needs_floor) = (0.0, false);
            }
            self.held.counter.catch_up(known);
            self.sent = now;
            let want = Want { least: wanted, most: wanted, reserve: wish, date };
            call(&self.held, Request::Lease { want, sent: moment });
        }

        // A counter whose period is over needs no more care.
        if self.period() == calendar.period {
            if self.chores.start_top_up(&self.held.counter, now, self.is_idle(now)) {
                call(&self.held, Request::TopUp { wish });
            }
            if self.chores.check.start(now) {
                call(&self.held, Request::Check);
            }
        }
        // A busy line gets room in the next period early, since that can mean a wait for a disk.
        if wish > 0
            && self.prepared != calendar.period
            && calendar.until_lead(0.0).is_some_and(|lead| lead.is_zero())
        {
            self.prepared = calendar.period;
            let next = known.rules().period(calendar.period_ends);
            call(&self.counter_of(known, next), Request::TopUp { wish });
        }

        let waits_for_date = moment.date.is_none() && !self.queue.is_empty();
        let times =
            [self.queue.first_deadline(engine.deadline), waits_for_date.then(|| now + CLOCK_POLL)];
        self.chores.wake_at().into_iter().chain(times).flatten().filter(|&time| time > now).min()
    }

    pub fn finish(
        &mut self,
        engine: &Engine,
        sequence: &Arc<OpenSequence>,
        calendar: &Calendar,
        done: Done,
        now: Now,
    ) {
        let Done { held, outcome } = done;
        let news = take_news(&held.counter, sequence);
        held.floor.fetch_max(news.floor.unwrap_or(i64::MIN), Relaxed);
        // The top-up for the next period is nobody's chore.
        if held.counter.id().period > self.period() {
            return;
        }
        news.level.into_iter().for_each(|level| self.set_level(&held, level));
        let error = match outcome {
            Outcome::Leased { result, sent } => {
                count_lease(sequence, &result, now.at - sent.at, self.chores.failure.as_deref());
                match result {
                    Ok(lease) => {
                        self.chores.lease_answered(lease.as_ref(), now.at);
                        lease
                            .into_iter()
                            .for_each(|lease| self.serve(sequence, calendar, lease, sent, now));
                        None
                    }
                    Err(error) => {
                        // Callers who ask for no more than is left can still be served.
                        let left = self.chores.lease_failed(&error, now.at);
                        left.into_iter().for_each(|left| self.queue.fail_beyond(left, &error));
                        Some(error)
                    }
                }
            }
            Outcome::Checked(result) => {
                self.chores.checked(&result, now.at);
                result.err()
            }
            Outcome::ToppedUp(result) => {
                self.chores.topped_up(&result, now.at);
                result.err()
            }
            Outcome::Swept | Outcome::GaveBack { .. } | Outcome::Reopened(_) => return,
        };
        self.needs_floor = engine.note(sequence, error.as_ref()).unwrap_or(self.needs_floor);
    }

    /// Hands a lease to the callers for whom it was sent. Those who came later could otherwise get
    /// a lower ID than a call that ended before theirs began.
    fn serve(
        &mut self,
        sequence: &OpenSequence,
        calendar: &Calendar,
        lease: Lease,
        sent: Moment,
        now: Now,
    ) {
        let held = self.held.clone();
        self.set_level(&held, Level { value: lease.segment.end(), headroom: lease.headroom });
        // The lease brings its own date, which another client may have moved far ahead.
        let fits_clock = |time| held.counter.known().check_clock(lease.date, time).is_ok();
        let is_date_right = !calendar.is_ahead()
            && (Some(lease.date) <= sent.date || now.store.is_some_and(fits_clock));
        let date_for =
            |since: Moment| (since.step <= sent.step && is_date_right).then_some(lease.date);
        let mut ids = held.above_floor(sequence, lease.segment.clone());
        let taken = self.queue.serve(&mut ids, held.layout(), date_for);
        held.skip(sequence, &ids, Some("their callers had given up"));
        sequence.totals.lock().issued += taken;
        self.demand.record(taken, now.at - std::mem::replace(&mut self.last_used, now.at));
        self.queue.wake_served();
    }

    pub fn reading(&self, calendar: &Calendar, now: Instant) -> Reading {
        let is_present = self.period() == calendar.period;
        Reading {
            rate: self.demand.rate_after(now - self.last_used),
            headroom: self.headroom.filter(|_| is_present),
            used: if is_present { self.used } else { 0.0 },
            needs_floor: self.needs_floor && is_present,
            is_ready: self.chores.failure.is_none(),
            ..Reading::default()
        }
    }

    fn set_level(&mut self, held: &HeldCounter, level: Level) {
        (self.used, self.headroom) = (held.share_used(level.value), level.headroom);
    }

    fn period(&self) -> Period {
        self.held.counter.id().period
    }

    fn counter_of(&self, known: &Arc<CachedRecord>, period: Period) -> Arc<HeldCounter> {
        HeldCounter::new(Counter::new(known, self.spelling.clone(), period))
    }

    fn is_idle(&self, now: Instant) -> bool {
        self.queue.is_empty() && now - self.last_used >= IDLE
    }

    /// The room to ask for under the ceiling; none while it is idle.
    fn wish(&self, calendar: &Calendar, now: Instant) -> u64 {
        if self.is_idle(now) {
            return 0;
        }
        let mut demand = self.demand;
        demand.record(0, now - self.last_used);
        demand.reserve(0, calendar.period_length)
    }
}
