//! Spans of civil time: a year, a month, down to a second.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, civil::DateTime};
use serde::{Deserialize, Serialize};

use crate::{
    Cycle,
    error::{Error, Result, invalid},
};

/// How often a serial restarts. Finer units compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Unit {
    Never,
    Year,
    Quarter,
    Month,
    /// From Monday to Sunday.
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

impl Unit {
    const ALL: [Unit; 9] = {
        use Unit::*;
        [Never, Year, Quarter, Month, Week, Day, Hour, Minute, Second]
    };

    /// The units of which each is named by one more field of a date than the one before it.
    pub(crate) const NESTED: [Unit; 7] =
        [Unit::Never, Unit::Year, Unit::Month, Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];

    fn name(self) -> &'static str {
        ["never", "year", "quarter", "month", "week", "day", "hour", "minute", "second"]
            [self as usize]
    }

    /// How many two-digit fields name a period of this unit; the year has two.
    #[inline]
    fn fields(self) -> usize {
        [0, 2, 4, 3, 4, 4, 5, 6, 7][self as usize]
    }

    /// The bits of a [`Period`] that hold those fields.
    #[inline]
    pub(crate) fn mask(self) -> u64 {
        !(u64::MAX >> (8 * self.fields()))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Unit> {
        match Unit::ALL.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(text)) {
            Some(unit) => Ok(unit),
            None => invalid!(
                "{text:?} is not year, quarter, month, week, day, hour, minute, second or never"
            ),
        }
    }
}

/// A span of civil time in a sequence's zone, such as `2020-12`. Later periods compare greater.
///
/// A fiscal year, a quarter or a week is given as its first day.
// One byte each, from the top: century, year, month, day, hour, minute, second, unit. Printing a
// field is then one table look-up, and the whole fits an atomic.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Period(u64);

impl Period {
    /// The one period of a sequence that never restarts. It is less than any other.
    pub const NONE: Period = Period(0);

    /// Later than any date that is printed.
    pub(crate) const LAST: Period =
        Period(u64::from_be_bytes([99, 99, 12, 31, 23, 59, 59, Unit::Second as u8]));

    pub(crate) fn of(time: DateTime, unit: Unit) -> Period {
        let (century, year) = ((time.year() / 100) as i8, (time.year() % 100) as i8);
        let fields =
            [century, year, time.month(), time.day(), time.hour(), time.minute(), time.second(), 0];
        Period::from_fields(fields.map(|field| field as u8), unit)
    }

    pub(crate) fn from_fields(fields: [u8; 8], unit: Unit) -> Period {
        Period(u64::from_be_bytes(fields)).within(unit)
    }

    #[inline]
    pub(crate) fn fields(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// The period of a coarser `unit` in which this one lies, in years that begin on 1 January.
    pub fn within(self, unit: Unit) -> Period {
        match unit {
            Unit::Quarter | Unit::Week => Cycle::new(unit, Default::default()).of(self),
            _ => Period(self.0 & unit.mask() | unit as u64),
        }
    }

    /// Whether it is less exact than a period of `unit` is.
    #[inline(always)]
    pub(crate) fn is_coarser_than(self, unit: Unit) -> bool {
        (self.0 as u8) < unit as u8
    }

    /// The period of `unit` in which this one begins.
    pub fn first(self, unit: Unit) -> Period {
        self.start().map_or(self, |start| Period::of(start, unit))
    }

    /// A period of a finer `unit` that no other in this one comes after. It may be 31 February.
    pub(crate) fn last(self, unit: Unit) -> Period {
        let finer = Period::LAST.0 & (u64::MAX >> (8 * self.unit().fields()));
        if self == Period::NONE { self } else { Period(self.0 | finer).within(unit) }
    }

    /// The period before this one.
    pub fn previous(self) -> Period {
        let before =
            self.start().and_then(|start| start.checked_sub(SignedDuration::from_secs(1)).ok());
        before.map_or(Period::NONE, |before| Period::of(before, self.unit()))
    }

    /// Whether this is a month, a day and so on.
    pub fn unit(self) -> Unit {
        Unit::ALL[usize::from(self.fields()[7]).min(Unit::Second as usize)]
    }

    /// The first moment of the period, if the calendar has such a date.
    pub fn start(self) -> Option<DateTime> {
        let [century, year, month, day, hour, minute, second, _] = self.fields().map(|f| f as i8);
        let or_first = |field, unit| if self.unit() < unit { 1 } else { field };
        let (month, day) = (or_first(month, Unit::Month), or_first(day, Unit::Day));
        let year = i16::from(century) * 100 + i16::from(year);
        DateTime::new(year, month, day, hour, minute, second, 0).ok().filter(|_| year > 0)
    }

    /// The period as one word, for an atomic.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// Undoes [`Period::to_bits`].
    #[inline]
    pub const fn from_bits(bits: u64) -> Period {
        Period(bits)
    }

    /// The period as it stands in keys and records: `202012`.
    pub(crate) fn digits(self) -> String {
        self.ascii_digits().map(char::from).collect()
    }

    pub(crate) fn ascii_digits(self) -> impl Iterator<Item = u8> {
        let fields = self.fields().into_iter().take(self.unit().fields());
        fields.flat_map(|field| [b'0' + field / 10, b'0' + field % 10])
    }

    pub(crate) fn from_digits(digits: &str) -> Result<Period> {
        let unit = Unit::NESTED.into_iter().find(|unit| 2 * unit.fields() == digits.len());
        let Some(unit) = unit.filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit())) else {
            return Err(Error::Unreadable(format!("{digits:?} is not a period")));
        };
        let mut fields = [0; 8];
        for (field, pair) in fields.iter_mut().zip(digits.as_bytes().chunks(2)) {
            *field = (pair[0] - b'0') * 10 + pair[1] - b'0';
        }
        Ok(Period::from_fields(fields, unit))
    }
}

impl From<Period> for String {
    fn from(period: Period) -> String {
        period.digits()
    }
}

impl TryFrom<String> for Period {
    type Error = Error;

    fn try_from(digits: String) -> Result<Period> {
        Period::from_digits(&digits)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = ["", "", "-", "-", "T", ":", ":"];
        let fields = self.fields().into_iter().zip(separators).take(self.unit().fields());
        fields.into_iter().try_for_each(|(field, separator)| write!(f, "{separator}{field:02}"))
    }
}

impl fmt::Debug for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Period({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_survives_its_stored_form() {
        let time = jiff::civil::datetime(2020, 12, 7, 5, 0, 9, 0);
        let shown = Unit::NESTED.map(|unit| Period::of(time, unit).to_string());
        assert_eq!(shown[..4], ["", "2020", "2020-12", "2020-12-07"]);
        assert_eq!(shown[6], "2020-12-07T05:00:09");
        for unit in Unit::NESTED {
            let period = Period::of(time, unit);
            assert_eq!(Period::from_digits(&period.digits()), Ok(period));
            assert_eq!(Period::of(time, Unit::Second).within(unit), period);
        }
    }
}
