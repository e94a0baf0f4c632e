//! The date fields of a format.

use jiff::civil::{Date, DateTime};

use crate::{
    Unit,
    cycle::{YearStart, days_after},
};

/// Something that can be said of a moment. The years come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quantity {
    Year,
    /// The calendar year in which the fiscal year begins.
    FiscalStart,
    /// The one in which it ends.
    FiscalEnd,
    /// The year of the ISO week.
    WeekYear,
    Quarter,
    Month,
    Week,
    DayOfYear,
    Day,
    Hour,
    Minute,
    Second,
}

/// How a quantity is printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spelling {
    /// This many of its last digits.
    Digits(usize),
    MonthName,
    CapitalMonthName,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Field {
    pub letters: &'static str,
    pub quantity: Quantity,
    pub spelling: Spelling,
}

const fn digits(letters: &'static str, quantity: Quantity, count: usize) -> Field {
    Field { letters, quantity, spelling: Spelling::Digits(count) }
}

pub(super) const FIELDS: [Field; 18] = [
    digits("yyyy", Quantity::Year, 4),
    digits("yy", Quantity::Year, 2),
    digits("MM", Quantity::Month, 2),
    digits("dd", Quantity::Day, 2),
    digits("HH", Quantity::Hour, 2),
    digits("mm", Quantity::Minute, 2),
    digits("ss", Quantity::Second, 2),
    digits("FY", Quantity::FiscalStart, 4),
    digits("FY2", Quantity::FiscalStart, 2),
    digits("FYE", Quantity::FiscalEnd, 4),
    digits("FYE2", Quantity::FiscalEnd, 2),
    digits("Q", Quantity::Quarter, 1),
    digits("GGGG", Quantity::WeekYear, 4),
    digits("GG", Quantity::WeekYear, 2),
    digits("ww", Quantity::Week, 2),
    digits("DDD", Quantity::DayOfYear, 3),
    Field { letters: "MMM", quantity: Quantity::Month, spelling: Spelling::MonthName },
    Field { letters: "MMM:upper", quantity: Quantity::Month, spelling: Spelling::CapitalMonthName },
];

const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

impl Quantity {
    pub const COUNT: usize = Quantity::Second as usize + 1;

    pub fn is_year(self) -> bool {
        self <= Quantity::WeekYear
    }

    /// How often it changes.
    pub fn unit(self) -> Unit {
        use Quantity::*;
        match self {
            Year | FiscalStart | FiscalEnd | WeekYear => Unit::Year,
            Quarter => Unit::Quarter,
            Month => Unit::Month,
            Week => Unit::Week,
            DayOfYear | Day => Unit::Day,
            Hour => Unit::Hour,
            Minute => Unit::Minute,
            Second => Unit::Second,
        }
    }

    pub fn at(self, time: DateTime, years: YearStart) -> i16 {
        let day = time.date();
        match self {
            Quantity::Year => day.year(),
            Quantity::FiscalStart => years.year_of(day),
            Quantity::FiscalEnd => years.year_of(day) + i16::from(years != YearStart::default()),
            Quantity::WeekYear => day.iso_week_date().year(),
            Quantity::Quarter => (years.quarter_of(day) + 1).into(),
            Quantity::Month => day.month().into(),
            Quantity::Week => day.iso_week_date().week().into(),
            Quantity::DayOfYear => day.day_of_year(),
            Quantity::Day => day.day().into(),
            Quantity::Hour => time.hour().into(),
            Quantity::Minute => time.minute().into(),
            Quantity::Second => time.second().into(),
        }
    }

    /// A day after `day`, on which it is not `wanted`, that is no later than the next on which it is.
    pub fn skip_towards(self, wanted: i16, day: Date, years: YearStart) -> Option<Date> {
        let monday = || days_after(day, 7 - i32::from(day.weekday().to_monday_zero_offset()));
        let ahead = i32::from(wanted - self.at(day.into(), years));
        match self {
            Quantity::Day | Quantity::DayOfYear if ahead > 0 => {
                days_after(day, ahead).min(day.last_of_month().tomorrow().ok())
            }
            Quantity::Year | Quantity::DayOfYear => day.last_of_year().tomorrow().ok(),
            Quantity::FiscalStart | Quantity::FiscalEnd => years.first_day(years.year_of(day), 4),
            Quantity::Quarter => years.first_day(years.year_of(day), years.quarter_of(day) + 1),
            // The first week of a year begins on 29 December at the earliest.
            Quantity::WeekYear => Date::new(self.at(day.into(), years), 12, 29)
                .ok()
                .filter(|&turn| turn > day)
                .or_else(monday),
            Quantity::Week => days_after(monday()?, 7 * (ahead - 1).clamp(0, 52)),
            _ => day.last_of_month().tomorrow().ok(),
        }
    }
}

impl Field {
    /// Whether it is some digits of `yyyyMMddHHmmss`. If so, where they begin there.
    pub fn place_in_date(self) -> Option<usize> {
        let end = match self.quantity {
            Quantity::Year => 4,
            Quantity::Month => 6,
            Quantity::Day => 8,
            Quantity::Hour => 10,
            Quantity::Minute => 12,
            Quantity::Second => 14,
            _ => return None,
        };
        matches!(self.spelling, Spelling::Digits(_)).then(|| end - self.length())
    }

    pub fn length(self) -> usize {
        if let Spelling::Digits(count) = self.spelling { count } else { 3 }
    }

    /// Whether it prints a year without its century, which is then taken to be 2000.
    pub fn hides_century(self) -> bool {
        self.quantity.is_year() && self.length() == 2
    }

    /// Fills `text`, which has the field's length.
    pub fn write(self, value: i16, text: &mut [u8]) {
        let Spelling::Digits(_) = self.spelling else {
            text.copy_from_slice(MONTHS[value as usize - 1]);
            if self.spelling == Spelling::CapitalMonthName {
                text.make_ascii_uppercase();
            }
            return;
        };
        let mut rest = value;
        for digit in text.iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }

    /// Undoes [`Field::write`], in any letter case.
    pub fn read(self, text: &[u8]) -> Option<i16> {
        let Spelling::Digits(_) = self.spelling else {
            let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(text))?;
            return Some(month as i16 + 1);
        };
        let add = |sum, &byte| Some(10 * sum + char::from(byte).to_digit(10)? as i16);
        text.iter().try_fold(if self.hides_century() { 20 } else { 0 }, add)
    }
}
