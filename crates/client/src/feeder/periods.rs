//! Following the store's calendar: turning the dial, and keeping a stock for each period in use.

use std::time::{Duration, Instant};

use idlease_broker::{Counter, LEAD, Millis, Period, Rules, Unit};

use super::{Feeder, stock::Stock};

/// Stands for the date while the store's clock is unknown. It is later than any other.
pub(super) const UNKNOWN: Period = Period::from_bits(u64::MAX);

/// How often waiting callers make the feeder look whether the clock is known again.
pub(super) const CLOCK_POLL: Duration = Duration::from_millis(5);

/// The next period is leased ahead if an ID was taken within this time, and within three periods.
const RECENTLY: Duration = Duration::from_secs(600);

impl Feeder {
    /// Brings the date and the stocks up to the store's clock. Returns how long they hold, or
    /// `None` if no date can be printed just now.
    pub(super) fn turn(&mut self, now: Instant) -> Option<Duration> {
        let known =
            self.stocks.first().map_or_else(|| self.source.family.known(), |s| s.counter.known());
        let rules = known.rules();
        if rules.printed() == Unit::Never {
            if self.stocks.is_empty() {
                self.open_stock(Period::NONE, Period::NONE);
            }
            return Some(Duration::MAX);
        }
        let Some(time) = self.engine.clock.now() else {
            self.engine.resync.ring();
            return None;
        };
        let time = self.source.dial.not_before_reached(time);
        if time >= self.date_ends || known.open_from() > self.date {
            let date = rules.date(time).max(known.open_from()).max(self.date);
            if let Err(error) = rules.check_date(date) {
                self.queue.fail_beyond(0, &error);
                return None;
            }
            self.enter(rules, date);
        }

        let left = self.period_ends.saturating_sub(time);
        self.reading.period_seconds =
            (rules.reset() != Unit::Never).then_some(left as f64 / 1000.0);
        let lead = LEAD.min(self.period_length.as_millis().min(1 << 40) as Millis * 3 / 4);
        let recently = RECENTLY.min(self.period_length.saturating_mul(3));
        let is_in_use = self.last_taken.is_some_and(|taken| now - taken < recently);
        if left <= lead && is_in_use && self.stocks.len() == 1 {
            self.open_stock(rules.period(self.period_ends), rules.date(self.period_ends));
        }
        let next_turn = (self.date_ends - time).min(if left > lead { left - lead } else { left });
        Some(Duration::from_millis(next_turn.max(1) as u64))
    }

    fn enter(&mut self, rules: &Rules, date: Period) {
        let (calendar, period) = (rules.calendar(), date.within(rules.reset()));
        (self.date, self.date_ends) = (date, calendar.end(date));
        self.source.dial.show(date, self.date_ends, true);
        let next = rules.date(self.date_ends);
        if rules.check_date(next).is_ok() {
            self.source.dial.show(next, calendar.end(next), false);
        }

        let is_new = self.stocks.first().is_none_or(|stock| stock.period() != period);
        while self.stocks.first().is_some_and(|stock| stock.period() != period) {
            let unused = self.empty(0).size();
            self.source.family.totals.lock().skipped += unused;
            self.stocks.remove(0);
        }
        if self.stocks.is_empty() {
            self.open_stock(period, date);
        }
        if is_new && period != Period::NONE {
            self.period_ends = calendar.end(period);
            let length = self.period_ends.saturating_sub(calendar.end(period.previous()));
            self.period_length = Duration::from_millis(length.max(1000) as u64);
            (self.reading.used, self.reading.needs_floor) = (0.0, false);
            self.source.set_stopped(None);
            self.start_sweep(period.previous());
        }
    }

    fn open_stock(&mut self, period: Period, date: Period) {
        let lane = self.stocks.first().map_or(0, |stock| 1 - stock.lane);
        self.source.lane(lane).assign(period);
        let counter =
            Counter::new(&self.source.family.known(), self.source.partition.clone(), period);
        self.stocks.push(Stock::new(counter, lane, date));
    }
}
