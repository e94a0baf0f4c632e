//! Publishing the date, and keeping a stock for each period in use.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use idlease_broker::{Counter, Period, Rules, Unit};

use super::{Feeder, stock::Stock};
use crate::refill::{
    calendar::Today,
    call::Call,
    chore::spread,
    engine::{Now, TICK},
};

/// The next period is leased ahead if an ID was taken within this time, and within three periods.
const RECENTLY: Duration = Duration::from_secs(600);

/// Partitions can be many, so one is leased ahead only if it takes this many IDs a second, or
/// callers wait for it. Any other does nothing when its period ends, and its next caller waits for one round trip.
const BUSY: f64 = 0.5;

impl Feeder {
    /// Brings the date and the stocks up to the store's clock. Returns how long they need no
    /// attention, or `None` if no date can be printed just now.
    pub(super) fn follow_calendar(&mut self, now: Now) -> Option<Duration> {
        let latest = self.partition.sequence.known();
        if latest.rules().edition_mark() > self.calendar.edition {
            self.stocks.iter().for_each(|stock| stock.held.counter.catch_up(&latest));
        }
        let known = self.stocks.first().map_or(latest, |stock| stock.held.counter.known());
        let (rules, before) = (known.rules(), self.calendar.date);
        if rules.edition_mark() != self.calendar.edition {
            self.follow_alteration(rules);
        }
        let today = self.calendar.follow(&known, now, self.partition.dates.latest_began());
        match &today {
            Today::New => self.enter(rules, before),
            Today::Ahead(_) => (0..self.stocks.len()).for_each(|index| self.withdraw(index)),
            Today::Unprintable(error) => self.queue.fail_beyond(0, error),
            Today::Same | Today::Unknown => {}
        }
        self.engine.heed(&self.partition.sequence, today)?;
        if self.stocks.is_empty() {
            self.open_stock(Period::NONE, Period::NONE);
        }
        self.reading.period_seconds = self.calendar.period_left().map(|left| left.as_secs_f64());

        let lead = self.calendar.until_lead(spread(&self.stocks[0].held.counter));
        let lead = lead.filter(|&lead| self.stocks.len() == 1 && self.will_be_busy(lead, now));
        if lead.is_some_and(|lead| lead.is_zero()) {
            let next = self.calendar.period_ends;
            self.open_stock(rules.period(next), rules.date(next));
        }
        // Callers pass into the next date by themselves, and wake the feeder then. A partition
        // wakes by itself only where its buffer would outlast the two dates that are published, or
        // while callers wait: a lease that arrives after its period must go straight to them.
        let has_brief_dates = rules.printed() > rules.reset().max(Unit::Hour);
        let date = (self.partition.name.is_none() || has_brief_dates || !self.queue.is_empty())
            .then(|| self.calendar.date_left());
        let times = [lead.filter(|lead| !lead.is_zero()), date];
        Some(times.into_iter().flatten().fold(3600 * TICK, Duration::min).max(TICK / 1000))
    }

    /// Makes what is buffered print by an altered format, and withdraws the old calendar's dates.
    fn follow_alteration(&self, rules: &Rules) {
        let partition = &self.partition;
        partition.dates.begin_anew();
        partition.is_dated.store(rules.printed() != Unit::Never, Relaxed);
        for stock in &self.stocks {
            partition.buffers.get(stock.buffer).set_layout(rules.layout(stock.period()));
        }
    }

    /// Whether the next period is worth leasing ahead after `wait`, if no ID is taken until then.
    fn will_be_busy(&self, wait: Duration, now: Now) -> bool {
        if self.partition.name.is_some() {
            return self.demand.rate_after(wait) >= BUSY || !self.queue.is_empty();
        }
        self.was_used_within(RECENTLY.min(self.calendar.period_length.saturating_mul(3)), now.at)
    }

    /// Publishes the calendar's new date, and drops the stocks of the periods before it.
    fn enter(&mut self, rules: &Rules, before: Period) {
        let (date, period, ends) =
            (self.calendar.date, self.calendar.period, self.calendar.date_ends);
        if period == Period::NONE && rules.day(date) != rules.day(before) {
            // The check notes the day in the record, even if the buffer lasts all day.
            let chores = self.stocks.iter_mut().map(|stock| &mut stock.chores);
            chores.for_each(|chores| chores.check.is_due |= chores.is_started);
        }
        self.partition.dates.publish(date, ends, true);
        let next = rules.date(ends);
        if rules.check_date(next).is_ok() {
            self.partition.dates.publish(next, rules.calendar().end(next), false);
        }

        let is_new = self.stocks.first().is_none_or(|stock| stock.period() != period);
        while self.stocks.first().is_some_and(|stock| stock.period() != period) {
            self.drop_through(0, i64::MAX, None);
            self.stocks.remove(0);
        }
        if self.stocks.is_empty() {
            self.open_stock(period, date);
        }
        if is_new && period != Period::NONE {
            (self.reading.used, self.reading.needs_floor) = (0.0, false);
            self.partition.inbox.lock().stopped = None;
            let sweep = Call::sweep(&self.partition.sequence, &self.stocks[0].held);
            self.is_sweeping |= sweep.is_some();
            self.calls.extend(sweep);
        }
    }

    fn open_stock(&mut self, period: Period, date: Period) {
        let buffer = self.stocks.first().map_or(0, |stock| 1 - stock.buffer);
        self.partition.buffers.get(buffer).assign(period);
        let known = self.partition.sequence.known();
        let counter = Counter::new(&known, self.partition.name.clone(), period);
        self.stocks.push(Stock::new(counter, buffer, date));
    }
}
