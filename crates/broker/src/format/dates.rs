//! What a format's date fields say about the date: whether they determine the period, and which
//! date they stand for.

use std::collections::HashMap;

use jiff::{
    ToSpan,
    civil::{Date, DateTime, date},
};

use super::{
    Format,
    field::{FIELDS, Quantity},
};
use crate::{
    Period, Unit,
    cycle::{YearStart, period_of_day},
    error::{Result, invalid},
};

/// The value of each quantity that a number prints.
pub(super) type Values = [Option<i16>; Quantity::COUNT];

/// Weekdays and leap years repeat after this many years, so these hold every kind of year, beside
/// every kind of neighbour.
const ALL_KINDS_OF_YEAR: std::ops::Range<i16> = 2000..2029;

pub(super) fn days_of_every_kind() -> impl Iterator<Item = Date> {
    let first = date(ALL_KINDS_OF_YEAR.start, 1, 1);
    first.series(1.day()).take_while(|day| ALL_KINDS_OF_YEAR.contains(&day.year()))
}

impl Format {
    /// Checks that no two periods print the same date.
    pub(super) fn check_period(&self) -> Result<()> {
        let (pattern, reset, finest) = (&self.pattern, self.cycle.unit, self.finest);
        let is_needed = |unit: &Unit| {
            *unit != Unit::Never && *unit <= reset && (self.has_nested_dates() || *unit > Unit::Day)
        };
        let missing = Unit::NESTED.into_iter().filter(is_needed).find(|&unit| !self.prints(unit));
        let fault = match missing {
            Some(missing) => format!("it does not print the {missing}; {}", self.fix_for(missing)),
            None if self.has_nested_dates() || reset == Unit::Never || self.names_its_period() => {
                return Ok(());
            }
            None => match self.days_printed_alike() {
                None => return Ok(()),
                Some(_) if reset > finest => {
                    format!("it does not print the {reset}; print it, or reset by {finest}")
                }
                Some([one, other]) => {
                    format!("{one} and {other} print alike; {}", self.fix_for_calendar())
                }
            },
        };
        invalid!(
            "the format {pattern:?} would repeat numbers: its serial restarts each {reset}, but \
             {fault}"
        )
    }

    fn fix_for(&self, missing: Unit) -> String {
        let field = FIELDS.iter().find(|field| field.quantity.unit() == missing);
        let coarser = Unit::NESTED.into_iter().take_while(|&unit| unit < missing).last();
        match field.zip(coarser) {
            _ if missing == Unit::Month && self.prints(Unit::Minute) => {
                "mm is the minute: write MM for the month".to_owned()
            }
            Some((field, coarser)) if self.cycle.unit <= self.finest => {
                format!("add {{{}}}, or reset by {coarser}", field.letters)
            }
            _ => format!("print it, or reset by {}", self.finest),
        }
    }

    fn fix_for_calendar(&self) -> &'static str {
        let is_fiscal = self.cycle.year_start != YearStart::default();
        match self.cycle.unit {
            Unit::Week => "a week needs its own year: print {GGGG} and {ww}",
            Unit::Quarter if is_fiscal => "print the fiscal year, {FY} or {FYE}, and {Q}",
            Unit::Quarter => "print {yyyy} and {Q}",
            Unit::Year if is_fiscal => "print the fiscal year, {FY} or {FYE}",
            Unit::Year => "print {yyyy}; {GGGG} is the year of a week, and needs a weekly reset",
            Unit::Month => "print {yyyy} and the month",
            _ => "print {yyyy}, and {MM} with {dd}, or {DDD}",
        }
    }

    /// Whether it prints the usual fields for its period, which spares trying every day.
    fn names_its_period(&self) -> bool {
        use Quantity::*;
        let has = |all: &[Quantity]| {
            all.iter().all(|&one| self.fields().any(|field| field.quantity == one))
        };
        let is_calendar_year = self.cycle.year_start == YearStart::default();
        let has_year =
            has(&[FiscalStart]) || has(&[FiscalEnd]) || (is_calendar_year && has(&[Year]));
        has(&[Year, Month, Day])
            || has(&[Year, DayOfYear])
            || match self.cycle.unit {
                Unit::Year => has_year,
                Unit::Quarter => has_year && has(&[Quarter]),
                Unit::Month => has(&[Year, Month]),
                Unit::Week => has(&[WeekYear, Week]),
                _ => false,
            }
    }

    /// Two days of different periods on which all date fields are the same, if there are any.
    fn days_printed_alike(&self) -> Option<[Date; 2]> {
        let period = |day| self.cycle.of(period_of_day(day));
        let (mut first_days, mut last) = (HashMap::new(), None);
        days_of_every_kind().find_map(|day| {
            let mut values = Values::default();
            for quantity in self.fields().map(|field| field.quantity) {
                values[quantity as usize] = Some(quantity.at(day.into(), self.cycle.year_start));
            }
            let today = (values, period(day));
            if last.replace(today) == Some(today) {
                return None;
            }
            let first = *first_days.entry(values).or_insert(day);
            (period(first) != today.1).then_some([first, day])
        })
    }

    /// A date on which the fields have these values, if the calendar has one.
    pub(super) fn date_of(&self, values: &Values) -> Option<Period> {
        let years = self.cycle.year_start;
        let value = |quantity: Quantity| values[quantity as usize];
        let small = |quantity, default| value(quantity).map_or(default, |value| value as i8);
        let misfit = |day: Date| {
            let quantities = self.fields().map(|field| field.quantity);
            quantities
                .filter(|&each| each <= Quantity::Day)
                .filter(|&each| value(each) != Some(each.at(day.into(), years)))
                .min()
        };
        let year = values[..=Quantity::WeekYear as usize].iter().find_map(|&year| year);
        let guess =
            Date::new(year.unwrap_or(2000), small(Quantity::Month, 1), small(Quantity::Day, 1));
        let day = guess.ok().filter(|&guess| misfit(guess).is_none()).or_else(|| {
            let span = year.map_or(ALL_KINDS_OF_YEAR, |year| year - 1..year + 2);
            let mut day = Date::new(span.start, 1, 1).ok()?;
            while let Some(quantity) = misfit(day) {
                day = quantity.skip_towards(value(quantity)?, day, years)?;
                span.contains(&day.year()).then_some(())?;
            }
            Some(day)
        })?;
        let [hour, minute, second] =
            [Quantity::Hour, Quantity::Minute, Quantity::Second].map(|each| small(each, 0));
        let time = DateTime::new(day.year(), day.month(), day.day(), hour, minute, second, 0);
        Some(Period::of(time.ok().filter(|_| day.year() > 0)?, self.printed))
    }

    /// Checks that `date` can be printed without being mistaken for another.
    pub fn check_date(&self, date: Period) -> Result<()> {
        for field in self.fields().filter(|field| field.hides_century()) {
            let year = date.start().map(|time| field.quantity.at(time, self.cycle.year_start));
            if year.is_none_or(|year| year / 100 != 20) {
                let letters = field.letters;
                invalid!("{letters} stands for the years 2000 to 2099, so it cannot print {date}");
            }
        }
        Ok(())
    }
}
