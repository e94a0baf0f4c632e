//! Which dates a caller may name for a number.

use jiff::civil::Date;

use super::Rules;
use crate::{
    Definition, Period, Unit,
    cycle::{days_after, period_of_day},
    error::{Result, invalid},
    format::Format,
};

/// The longest that a period stays open after its end.
pub(crate) const MOST_DAYS: u16 = 1000;

/// Reads a document's date, as `2026-12-31`.
///
/// # Errors
/// `Invalid` for any other form. A time is refused, since its date would depend on its zone.
pub fn parse_date(text: &str) -> Result<Date> {
    match Date::strptime("%Y-%m-%d", text.trim()) {
        Ok(date) if text.trim().find('-') == Some(4) => Ok(date),
        _ => invalid!("{text:.32?} is not a date of the calendar, written as YYYY-MM-DD"),
    }
}

/// How many days the definition keeps a period open.
pub(super) fn days_of(definition: &Definition, format: &Format) -> Result<u16> {
    let Some(text) = definition.backdate.as_deref() else { return Ok(0) };
    let lower = text.trim().to_ascii_lowercase();
    let digits = ["days", "day", "d"].iter().find_map(|unit| lower.strip_suffix(unit));
    let Some(days @ ..=MOST_DAYS) = digits.and_then(|digits| digits.trim_end().parse().ok()) else {
        invalid!("the backdating is {text:.16?}; give it in days up to {MOST_DAYS}, such as 45d");
    };
    if format.cycle.unit == Unit::Never {
        invalid!("backdating keeps periods open, and this serial never restarts; leave it out");
    }
    check_prints_no_time(format.finest).map(|()| days)
}

fn check_prints_no_time(finest: Unit) -> Result<()> {
    if finest > Unit::Day {
        invalid!("the format prints the time of day, which a document's date does not tell");
    }
    Ok(())
}

impl Rules {
    /// Whether periods stay open after they have ended.
    pub(crate) fn is_backdated(&self) -> bool {
        self.backdate_days > 0
    }

    /// The earliest period that is open on the day on which `today` begins.
    pub(crate) fn open_on(&self, today: Period) -> Period {
        let start = today.start().filter(|_| self.is_backdated());
        let back = start.and_then(|start| days_after(start.date(), -i32::from(self.backdate_days)));
        self.cycle().of(back.map_or(today, period_of_day))
    }

    /// The earliest period whose counters are kept while `present` lasts.
    pub fn first_kept(&self, present: Period) -> Period {
        self.cycle().previous(self.open_on(present))
    }

    /// What a number of a document's `date` prints, if that lies from the period `first` to `today`.
    pub(crate) fn named_date(&self, date: Date, first: Period, today: Period) -> Result<Period> {
        let name = &self.definition.name;
        if self.printed == Unit::Never {
            invalid!("sequence \"{name}\" prints no date, so none can be named");
        }
        let first = first.start().map_or(jiff::civil::date(1970, 1, 1), |start| start.date());
        let today = today.start().map_or(first, |start| start.date());
        if !(first..=today).contains(&date) {
            let is_fixable = date < first && !self.is_backdated() && self.reset() != Unit::Never;
            let (fault, hint) = match date > today {
                true => ("lies in the future", ""),
                false if is_fixable => {
                    ("is closed", "; only a sequence with backdating keeps past periods open")
                }
                false => ("is closed", ""),
            };
            invalid!(
                "{date} {fault}: sequence \"{name}\" takes dates from {first} to {today}{hint}"
            );
        }
        let printed = Period::of(date.into(), self.printed);
        check_prints_no_time(self.layout(self.cycle().of(printed)).0.finest)?;
        self.check_date(printed).map(|()| printed)
    }
}
