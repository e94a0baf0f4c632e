//! Following the store's calendar: which date to print, and when its period ends.

use std::time::Duration;

use idlease_broker::{CachedRecord, Error, LEAD, Millis, Period, Unit};

use super::engine::Now;

/// What a look at the store's clock has shown.
pub(super) enum Today {
    /// The date holds.
    Same,
    /// A new date has begun.
    New,
    /// The store's clock must be read first.
    Unknown,
    /// The date lies minutes ahead of the store's clock, so no number may be printed. There is an
    /// error once that is certain, and the sequence must be closed.
    Ahead(Option<Error>),
    /// The format cannot print the date.
    Unprintable(Error),
}

#[derive(Debug)]
pub(super) struct Calendar {
    /// The date to print, and its period.
    pub date: Period,
    pub period: Period,
    /// The store's times at which those two end.
    pub date_ends: Millis,
    pub period_ends: Millis,
    pub period_length: Duration,
    /// The store's time at the last look.
    time: Millis,
    /// The store's time when `date` was last found not to lie too far ahead of it.
    date_checked: Millis,
    /// While the date does seem too far ahead: `Now::readings` when that began.
    ahead_since: Option<u64>,
    /// The `edition_mark` of the rules that it follows.
    pub edition: u64,
}

impl Calendar {
    pub fn new() -> Calendar {
        Calendar {
            date: Period::NONE,
            period: Period::NONE,
            date_ends: Millis::MIN,
            period_ends: Millis::MAX,
            period_length: Duration::MAX,
            time: 0,
            date_checked: Millis::MAX,
            ahead_since: None,
            edition: 0,
        }
    }

    /// Moves on to the store's time. Dates never go back, whether this process has reached them,
    /// which it has up to `not_before`, or the record has closed them.
    pub fn follow(&mut self, known: &CachedRecord, now: Now, not_before: Millis) -> Today {
        let rules = known.rules();
        if std::mem::replace(&mut self.edition, rules.edition_mark()) != self.edition {
            self.date_ends = Millis::MIN;
        }
        if rules.printed() == Unit::Never {
            self.date_ends = Millis::MAX;
            return Today::Same;
        }
        let Some(store_time) = now.store else { return Today::Unknown };
        self.time = store_time.max(not_before);
        let is_over = self.time >= self.date_ends || known.open_from() > self.date;
        if !is_over && store_time >= self.date_checked {
            return Today::Same;
        }
        let date = match is_over {
            true => {
                rules.date(self.time).max(known.open_from()).max(self.date).first(rules.printed())
            }
            false => self.date,
        };
        if let Err(error) = known.check_clock(date, store_time) {
            // The store's clock may only just have jumped forward, which another client saw first.
            // So a fresh reading must agree. That is the second from now, since the first may be
            // on its way already.
            self.date_checked = Millis::MAX;
            let is_certain = now.readings >= *self.ahead_since.get_or_insert(now.readings) + 2;
            return Today::Ahead(is_certain.then_some(error));
        }
        (self.date_checked, self.ahead_since) = (store_time, None);
        if !is_over {
            return Today::Same;
        }
        if let Err(error) = rules.check_date(date) {
            return Today::Unprintable(error);
        }
        let period = rules.cycle().of(date);
        (self.date, self.date_ends) = (date, rules.calendar().end(date));
        if std::mem::replace(&mut self.period, period) != period || self.edition != 0 {
            self.period_ends = rules.end(period);
            let length = self.period_ends.saturating_sub(rules.end(rules.cycle().previous(period)));
            self.period_length = Duration::from_millis(length.max(1000) as u64);
        }
        Today::New
    }

    pub fn is_ahead(&self) -> bool {
        self.ahead_since.is_some()
    }

    /// How long the date still holds.
    pub fn date_left(&self) -> Duration {
        self.until(self.date_ends)
    }

    /// How long the period still lasts, if the serial restarts.
    pub fn period_left(&self) -> Option<Duration> {
        (self.period != Period::NONE).then(|| self.until(self.period_ends))
    }

    /// How long it is until the next period may be leased from. That is a few seconds before it
    /// begins, and the later the greater `spread` is, from 0 to 1.
    pub fn until_lead(&self, spread: f64) -> Option<Duration> {
        let longest = Duration::from_millis(LEAD as u64).min(self.period_length / 4 * 3);
        Some(self.period_left()?.saturating_sub(longest.mul_f64(1.0 - 0.8 * spread)))
    }

    fn until(&self, time: Millis) -> Duration {
        Duration::from_millis(time.saturating_sub(self.time).clamp(0, 1 << 40) as u64)
    }
}
