//! The state machine that serves all callers of a strict sequence, in every partition.
//!
//! Nothing is buffered. Each partition in use has a line of callers, and one lease in flight for
//! all of them. The store sends the leases of many lines in one round trip.

mod line;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use idlease_broker::{CachedRecord, Counter, Error};
use tokio::{sync::watch, time::Instant};

use self::line::{Context, Line};
use super::{
    calendar::{Calendar, Today},
    call::{Call, Done, HeldCounter, Outcome, Request},
    chore::Chore,
    driver::{Feed, Step},
    engine::{Engine, Now, TICK},
    open_sequences::MAX_OPEN_PARTITIONS,
};
use crate::{
    buffer::{
        inbox::{Moment, Waiter},
        open::OpenPartition,
    },
    stats::Reading,
};

/// Without partitions, callers who come during a lease can only wait for the next. So for this
/// long the feeder does not listen to the bell, which spares them the cost of waking it. It is
/// longer than a nearby store takes, and too short to matter to a deadline.
const IGNORE_WAKES: Duration = Duration::from_millis(20);

/// Up to this many lines are all looked at in each step. More are when one needs it, and each second.
const FEW_LINES: usize = 16;

/// A partition's counter's name; empty if the sequence has no partitions.
type Key = Arc<str>;

pub(crate) struct StrictFeeder {
    engine: Arc<Engine>,
    /// The whole sequence, whose inbox takes the callers of all partitions.
    whole: Arc<OpenPartition>,
    calls: Vec<Call>,
    steps: u64,
    calendar: Calendar,
    arrived: Vec<Waiter>,
    /// Idle lines are kept for what they know of their counter, which the store must not be behind.
    lines: HashMap<Key, Box<Line>, foldhash::fast::RandomState>,
    /// Every key once, the longest unused first, roughly.
    order: VecDeque<Key>,
    /// The lines that the next step must look at.
    due: Vec<Key>,
    /// When all lines must next be looked at.
    next_tour: Option<Instant>,
    /// A tour takes a time in proportion to the lines, so many must not call for one each. This is
    /// the earliest time for the next.
    rests_until: Option<Instant>,
    /// The value of `Engine::changes` that the lines were last told of.
    changes: u64,
    /// Reading the sequence again, for numbers that are taken in transactions and so have no line.
    reopen: Chore,
    sweeps: usize,
    _running: watch::Receiver<()>,
}

impl StrictFeeder {
    pub fn new(engine: Arc<Engine>, whole: Arc<OpenPartition>) -> Box<StrictFeeder> {
        Box::new(StrictFeeder {
            calls: Vec::new(),
            steps: 0,
            calendar: Calendar::new(),
            arrived: Vec::new(),
            lines: HashMap::default(),
            order: VecDeque::new(),
            due: Vec::new(),
            next_tour: None,
            rests_until: None,
            changes: engine.changes.load(Relaxed),
            reopen: Chore::default(),
            sweeps: 0,
            _running: engine.feeders.subscribe(),
            engine,
            whole,
        })
    }

    fn work(&mut self, now: Now) -> Step {
        let (at, known) = (now.at, self.whole.sequence.known());
        self.steps += 1;
        let period_before = self.calendar.period;
        let today = self.calendar.follow(&known, now, 0);
        let refusal =
            if let Today::Unprintable(error) = &today { Some(error.clone()) } else { None };
        let date = self.engine.heed(&self.whole.sequence, today).map(|()| self.calendar.date);
        let moment = Moment { step: self.steps, at, date };
        self.whole.sequence.totals.lock().waits += self.arrived.len() as u64;
        for waiter in std::mem::take(&mut self.arrived) {
            self.line_up(Waiter { since: Some(moment), ..waiter }, &known, at);
        }

        let has_changed = self.engine.has_changed(&mut self.changes);
        self.reopen.is_due |= has_changed && self.whole.sequence.is_lent.load(Relaxed);
        let whole = || HeldCounter::new(Counter::new(&known, None, self.calendar.period));
        if self.reopen.start(at) {
            self.calls.push(Call { held: whole(), request: Request::Reopen });
        }
        if self.calendar.period != period_before
            && let Some(sweep) = Call::sweep(&self.whole.sequence, &whole())
        {
            self.sweeps += 1;
            self.calls.push(sweep);
        }

        let is_tour = has_changed || self.lines.len() <= FEW_LINES || self.next_tour <= Some(at);
        let mut until = self.next_tour.filter(|_| !is_tour).unwrap_or(at + TICK);
        let mut reading = Reading { is_ready: true, ..Reading::default() };
        let (engine, calendar) = (&*self.engine, &self.calendar);
        let context = Context { engine, calendar, known: &known, moment, has_changed };
        let mut attend = |key: &Key| {
            let Some(line) = self.lines.get_mut(key) else { return };
            refusal.iter().for_each(|error| line.refuse(error));
            until = line.attend(&context, &mut self.calls).map_or(until, |time| until.min(time));
            if is_tour {
                reading = reading.merge(line.reading(calendar, at));
            }
        };
        if is_tour {
            self.order.iter().for_each(&mut attend);
            self.rests_until = Some(at + Duration::from_micros(self.order.len() as u64));
            reading.period_seconds = calendar.period_left().map(|left| left.as_secs_f64());
            *self.whole.reading.lock() = (reading, Some(at));
        } else {
            self.due.iter().for_each(attend);
        }
        self.due.clear();
        self.forget_idle_lines();

        let lead = self.calendar.until_lead(0.0).filter(|lead| !lead.is_zero());
        let times = [lead.map(|lead| at + lead), self.reopen.wakes_at()];
        let until = times.into_iter().flatten().fold(until, Instant::min);
        let until = until.max(self.rests_until.unwrap_or(at));
        self.next_tour = Some(until);
        match self.lines.get("").filter(|line| line.is_leasing()) {
            Some(line) if at < line.sent + IGNORE_WAKES => {
                Step::Wait { until: until.min(line.sent + IGNORE_WAKES), hears_bell: false }
            }
            _ => Step::Wait { until, hears_bell: true },
        }
    }

    fn line_up(&mut self, waiter: Waiter, known: &Arc<CachedRecord>, now: Instant) {
        let spelling = waiter.partition.as_deref().unwrap_or_default();
        let name = known.rules().partition_key(spelling);
        let key = match self.lines.get_key_value(&*name) {
            Some((key, _)) => key.clone(),
            None => {
                let counter = Counter::new(known, waiter.partition.clone(), self.calendar.period);
                let key = key_of(&counter);
                self.lines.insert(key.clone(), Line::new(counter, waiter.partition.clone(), now));
                self.order.push_back(key.clone());
                key
            }
        };
        self.lines.get_mut(&key).expect("it was just found or made").join(waiter);
        self.due.push(key);
    }

    /// Keeps the lines within their limit. One that was used since it was last here gets a second
    /// chance, and one with callers or calls stays.
    fn forget_idle_lines(&mut self) {
        for _ in 0..2 * self.order.len().saturating_sub(MAX_OPEN_PARTITIONS) {
            let is_full = self.order.len() > MAX_OPEN_PARTITIONS;
            let Some(key) = self.order.pop_front_if(|_| is_full) else { return };
            if self.lines.get_mut(&key).is_some_and(|line| line.asks_to_stay()) {
                self.order.push_back(key);
            } else {
                self.lines.remove(&key);
            }
        }
    }

    fn refuse_all(&mut self, refusal: &Error) {
        for waiter in self.arrived.drain(..) {
            let _ = waiter.reply.send(Err(refusal.clone()));
        }
        for key in &self.order {
            self.lines.get_mut(key).into_iter().for_each(|line| line.refuse(refusal));
        }
    }
}

fn key_of(counter: &Counter) -> Key {
    counter.id().partition.clone().unwrap_or_default()
}

impl Feed for StrictFeeder {
    fn step(&mut self, now: &dyn Fn() -> Now) -> Step {
        let Some(refusal) = self.whole.collect(&mut self.arrived) else { return self.work(now()) };
        self.refuse_all(&refusal);
        *self.whole.reading.lock() = Default::default();
        // A lease that is cancelled between its two writes would leave a grant unused.
        match self.sweeps > 0 || self.lines.values().any(|line| line.is_leasing()) {
            true => Step::Wait { until: now().at + TICK, hears_bell: false },
            false => Step::End,
        }
    }

    fn finish(&mut self, Done { held, outcome }: Done, now: Now) {
        let (engine, sequence) = (&*self.engine, &self.whole.sequence);
        match outcome {
            Outcome::Swept => self.sweeps -= 1,
            Outcome::Reopened(result) => {
                let retries = result.as_ref().is_err_and(Error::is_retryable);
                self.reopen.finish(now.at, retries.then_some(TICK));
                engine.note(sequence, result.as_ref().err());
                result.into_iter().for_each(|known| sequence.set_known(known));
            }
            outcome => {
                let key = key_of(&held.counter);
                if let Some(line) = self.lines.get_mut(&key) {
                    line.finish(engine, sequence, &self.calendar, Done { held, outcome }, now);
                    self.due.push(key);
                }
            }
        }
    }

    fn calls(&mut self) -> &mut Vec<Call> {
        &mut self.calls
    }

    fn partition(&self) -> &Arc<OpenPartition> {
        &self.whole
    }
}

/// Whatever ends a feeder, no caller may be left waiting for it.
impl Drop for StrictFeeder {
    fn drop(&mut self) {
        if self.engine.process.is_current() {
            self.whole.close(&Error::Closed);
            self.whole.collect(&mut self.arrived);
        }
    }
}
