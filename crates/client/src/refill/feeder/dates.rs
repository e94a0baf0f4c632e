//! Following the store's calendar: choosing the date, and keeping a stock for each period in use.

use std::time::Duration;

use idlease_broker::{CachedRecord, Counter, LEAD, Millis, Period, Rules, Unit};

use super::{Feeder, stock::Stock};
use crate::refill::engine::Now;

/// The next period is leased ahead if an ID was taken within this time, and within three periods.
const RECENTLY: Duration = Duration::from_secs(600);

impl Feeder {
    /// Brings the date and the stocks up to the store's clock. Returns how long they hold, or
    /// `None` if no date can be printed just now.
    pub(super) fn follow_calendar(&mut self, now: Now) -> Option<Duration> {
        let known = self.stocks.first().map(|stock| stock.held.counter.known());
        let known = known.unwrap_or_else(|| self.partition.sequence.known());
        let rules = known.rules();
        if rules.printed() == Unit::Never {
            if self.stocks.is_empty() {
                self.open_stock(Period::NONE, Period::NONE);
            }
            return Some(Duration::MAX);
        }
        let Some(store_time) = now.store else {
            self.engine.read_clock.ring();
            return None;
        };
        // Dates never go back, whether this process has passed them or the record has closed them.
        let time = store_time.max(self.partition.dates.latest_began());
        if time >= self.date_ends || known.open_from() > self.date {
            let date = rules.date(time).max(known.open_from()).max(self.date);
            self.check_clock(&known, date, store_time, now.readings)?;
            if let Err(error) = rules.check_date(date) {
                self.queue.fail_beyond(0, &error);
                return None;
            }
            self.enter(rules, date);
        } else if store_time < self.date_checked {
            self.check_clock(&known, self.date, store_time, now.readings)?;
        }

        let left = self.period_ends.saturating_sub(time);
        self.reading.period_seconds =
            (rules.reset() != Unit::Never).then_some(left as f64 / 1000.0);
        let lead = LEAD.min(self.period_length.as_millis().min(1 << 40) as Millis * 3 / 4);
        let recently = RECENTLY.min(self.period_length.saturating_mul(3));
        if left <= lead && self.was_used_within(recently, now.at) && self.stocks.len() == 1 {
            self.open_stock(rules.period(self.period_ends), rules.date(self.period_ends));
        }
        let holds = (self.date_ends - time).min(if left > lead { left - lead } else { left });
        Some(Duration::from_millis(holds.max(1) as u64))
    }

    /// Returns `None`, and stops all numbers, if `date` lies minutes ahead of the store's clock.
    ///
    /// The store's clock may only just have jumped forward, which another client saw first. So the
    /// sequence is closed only if a fresh reading agrees. That is the second from now, since the
    /// first may be on its way already.
    fn check_clock(
        &mut self,
        known: &CachedRecord,
        date: Period,
        store_time: Millis,
        readings: u64,
    ) -> Option<()> {
        let Err(error) = known.check_clock(date, store_time) else {
            (self.date_checked, self.ahead_since) = (store_time, None);
            return Some(());
        };
        (0..self.stocks.len()).for_each(|index| self.withdraw(index));
        self.date_checked = Millis::MAX;
        if readings >= *self.ahead_since.get_or_insert(readings) + 2 {
            self.engine.close_sequence(&self.partition.sequence, &error);
        } else {
            self.engine.read_clock.ring();
        }
        None
    }

    /// Makes `date` the present one, and drops the stocks of the periods before it.
    fn enter(&mut self, rules: &Rules, date: Period) {
        let (calendar, period) = (rules.calendar(), date.within(rules.reset()));
        if period == Period::NONE && rules.day(date) != rules.day(self.date) {
            // The check notes the day in the record, even if the buffer lasts all day.
            self.stocks.iter_mut().for_each(|stock| stock.check.is_due |= stock.is_started);
        }
        (self.date, self.date_ends) = (date, calendar.end(date));
        self.partition.dates.publish(date, self.date_ends, true);
        let next = rules.date(self.date_ends);
        if rules.check_date(next).is_ok() {
            self.partition.dates.publish(next, calendar.end(next), false);
        }

        let is_new = self.stocks.first().is_none_or(|stock| stock.period() != period);
        while self.stocks.first().is_some_and(|stock| stock.period() != period) {
            self.drop_through(0, i64::MAX);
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
            self.partition.inbox.lock().stopped = None;
            self.start_sweep(period.previous());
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
