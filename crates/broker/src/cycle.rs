//! When a serial restarts.
//!
//! A calendar year, a month and all shorter units are the leading fields of a date. A fiscal year,
//! a quarter and a week are not, so such a period is named by its first day.

use std::{fmt, str::FromStr};

use jiff::{Span, civil::Date};

use crate::{
    Period, Unit,
    error::{Error, Result, invalid},
};

/// The day on which a sequence's years and their first quarters begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct YearStart {
    month: i8,
    day: i8,
}

impl Default for YearStart {
    fn default() -> YearStart {
        YearStart { month: 1, day: 1 }
    }
}

impl YearStart {
    /// The calendar year in which the year of `date` began.
    pub fn year_of(self, date: Date) -> i16 {
        date.year() - i16::from((date.month(), date.day()) < (self.month, self.day))
    }

    /// The quarter of `date`, from 0 to 3.
    pub fn quarter_of(self, date: Date) -> i8 {
        let is_before_turn = date.day() < self.day.min(date.days_in_month());
        (date.month() - self.month - i8::from(is_before_turn)).rem_euclid(12) / 3
    }

    /// The first day of a quarter of the year that began in `year`. Quarter 4 begins the next year.
    /// In a month that is too short, a quarter begins on the last day.
    pub fn first_day(self, year: i16, quarter: i8) -> Option<Date> {
        let months = self.month - 1 + 3 * quarter;
        let month = Date::new(year + i16::from(months / 12), months % 12 + 1, 1).ok()?;
        Date::new(month.year(), month.month(), self.day.min(month.days_in_month())).ok()
    }
}

impl FromStr for YearStart {
    type Err = Error;

    fn from_str(text: &str) -> Result<YearStart> {
        let fields = text.trim().split_once('-');
        let fields = fields.and_then(|(month, day)| month.parse().ok().zip(day.parse().ok()));
        match fields {
            Some((2, 29)) => invalid!("a year cannot start on 29 February, which most years lack"),
            Some((month, day)) if Date::new(2001, month, day).is_ok() => {
                Ok(YearStart { month, day })
            }
            _ => invalid!("the year's start is {text:.16?}; write it as MM-DD, such as 04-01"),
        }
    }
}

impl fmt::Display for YearStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}-{:02}", self.month, self.day)
    }
}

/// The periods of one sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle {
    mask: u64,
    pub(crate) unit: Unit,
    pub(crate) year_start: YearStart,
    pub(crate) is_named_by_day: bool,
}

impl Cycle {
    pub(crate) fn new(unit: Unit, year_start: YearStart) -> Cycle {
        let is_fiscal = unit == Unit::Year && year_start != YearStart::default();
        let is_named_by_day = is_fiscal || matches!(unit, Unit::Quarter | Unit::Week);
        Cycle { mask: unit.mask(), unit, year_start, is_named_by_day }
    }

    /// The period in which `date` lies, or begins.
    #[inline(always)]
    pub fn of(&self, date: Period) -> Period {
        match self.is_named_by_day {
            false => Period::from_bits(date.to_bits() & self.mask | self.unit as u64),
            true => self.first_day_of(date),
        }
    }

    #[inline(never)]
    fn first_day_of(&self, date: Period) -> Period {
        let first = date.start().and_then(|start| {
            let (day, years) = (start.date(), self.year_start);
            match self.unit {
                Unit::Week => days_after(day, -day.weekday().to_monday_zero_offset() as i32),
                Unit::Quarter => years.first_day(years.year_of(day), years.quarter_of(day)),
                _ => years.first_day(years.year_of(day), 0),
            }
        });
        first.map_or(date.within(Unit::Day), period_of_day)
    }

    /// The period before `period`.
    pub fn previous(&self, period: Period) -> Period {
        match period.previous() {
            Period::NONE => Period::NONE,
            before => self.of(before),
        }
    }

    /// A span that ends when `period` does: its last day, or else the period itself.
    pub(crate) fn last_part(&self, period: Period) -> Period {
        let first = period.start().filter(|_| self.is_named_by_day);
        // This many days after its first one, the next period has begun and not ended.
        let days = match self.unit {
            Unit::Week => 7,
            Unit::Quarter => 100,
            _ => 400,
        };
        let later = first.and_then(|first| days_after(first.date(), days));
        later.map_or(period, |later| self.of(period_of_day(later)).previous())
    }
}

pub(crate) fn period_of_day(day: Date) -> Period {
    Period::of(day.into(), Unit::Day)
}

pub(crate) fn days_after(day: Date, days: i32) -> Option<Date> {
    day.checked_add(Span::new().days(days)).ok()
}

#[cfg(test)]
mod tests {
    use jiff::{ToSpan, civil::date};

    use super::*;

    #[test]
    fn periods_tile_the_days_whenever_the_year_starts() {
        for start in ["01-01", "04-06", "01-31", "11-30", "03-01", "02-28", "12-31"] {
            for (unit, days) in
                [(Unit::Year, 365..=366), (Unit::Quarter, 88..=93), (Unit::Week, 7..=7)]
            {
                let cycle = Cycle::new(unit, start.parse().unwrap());
                let all: Vec<_> = date(2026, 6, 1).series(1.day()).take(1500).collect();
                let periods: Vec<_> = all
                    .chunk_by(|a, b| cycle.of(period_of_day(*a)) == cycle.of(period_of_day(*b)))
                    .collect();
                for whole in &periods[1..periods.len() - 1] {
                    let [first, last] = [whole[0], whole[whole.len() - 1]].map(period_of_day);
                    let period = cycle.of(last);
                    assert!(days.contains(&whole.len()), "{start} {unit} {period}");
                    assert_eq!(period.first(Unit::Day), first);
                    assert_eq!(cycle.last_part(period).last(Unit::Day), last);
                    assert_eq!(cycle.previous(period), cycle.of(first.previous()));
                }
            }
        }
    }
}
