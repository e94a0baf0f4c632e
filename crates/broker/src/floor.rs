//! Floors: values that the user vouches for.

use std::{pin::Pin, sync::Arc};

use crate::{
    Period, Rules,
    error::{Result, invalid},
};

/// The user's word that no ID in use lies above this one.
///
/// Make one from the highest ID or printed number, as an `i64` or as text. `None`, which is what
/// `SELECT max(…)` gives for no rows, and `0` both say that nothing is in use. The text
/// `serial:7` is [`Floor::serial`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Floor(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Nothing,
    Printed(String),
    Serial(i64),
}

impl Floor {
    /// The highest bare serial of the counter in question, where printed numbers are not at hand.
    pub fn serial(serial: i64) -> Floor {
        Floor(Kind::Serial(serial))
    }

    /// Whether it says that nothing is in use.
    pub(crate) fn is_nothing(&self) -> bool {
        match &self.0 {
            Kind::Nothing => true,
            Kind::Printed(text) => text.trim() == "0",
            Kind::Serial(_) => false,
        }
    }

    /// The same, where digits that are no number of the sequence stand for a bare serial. Digits
    /// that can be either need `serial:` or `number:` before them.
    pub(crate) fn or_serial(self, rules: &Rules, current: Period) -> Result<Floor> {
        let Kind::Printed(text) = &self.0 else { return Ok(self) };
        let text = text.trim();
        let number = rules.parse_loosely(None, text).ok().map(|number| number.serial());
        match (number, text.parse::<i64>()) {
            (None, Ok(serial)) => Ok(Floor::serial(serial)),
            (None, Err(_)) => Ok(text.strip_prefix("number:").unwrap_or(text).into()),
            (Some(own), Ok(bare)) if own < bare && bare < rules.limit(current) => invalid!(
                "{text} can be a serial, or the number whose serial is {own}; write serial:{text} \
                 or number:{text}"
            ),
            (Some(_), _) => Ok(self),
        }
    }

    /// Like [`Floor::read`], for a floor that `SELECT max(number)` may have found.
    pub(crate) fn resolve(
        &self,
        rules: &Rules,
        current: Period,
        is_for_all: bool,
    ) -> Result<Vouched> {
        let floor = self.read(rules, current, is_for_all)?;
        let Kind::Printed(text) = &self.0 else { return Ok(floor) };
        let text = text.trim();
        let reason = match floor.serial_in(current) {
            Some(_) if rules.has_finer_date_first() => {
                format!("the date in {text} changes more often than the serial restarts")
            }
            Some(_) if rules.is_of_earlier_format(text) => {
                format!("{text} has a format that was altered since")
            }
            _ => return Ok(floor),
        };
        invalid!(
            "{reason}, so the largest text need not have the highest serial; give the list of all \
             numbers in use, or the highest serial, as in serial:123"
        )
    }

    /// Reads the floor by a sequence's rules. It cannot lie after the period `current`, to which
    /// a bare serial belongs. `is_for_all` says that it is the highest of all partitions.
    pub(crate) fn read(&self, rules: &Rules, current: Period, is_for_all: bool) -> Result<Vouched> {
        let unplaced = |serial| Vouched { partition: None, period: current, serial };
        let text = match &self.0 {
            _ if rules.definition().scrambled && !self.is_nothing() => invalid!(
                "the highest of scrambled numbers says nothing of those in use, so it is no floor; \
                 only the list of all of them is, as `recover --from` takes it"
            ),
            _ if rules.definition().scrambled => return Ok(unplaced(None)),
            Kind::Nothing => return Ok(unplaced(None)),
            Kind::Serial(serial @ 0..) => return Ok(unplaced(Some(*serial))),
            Kind::Serial(serial) => invalid!("the floor {serial} is negative"),
            Kind::Printed(text) => text.trim(),
        };
        if rules.definition().format.is_none() {
            return match text.parse() {
                Ok(id) => Floor::serial(id).read(rules, current, is_for_all),
                Err(_) => invalid!("the floor {text:.40} is not a 64-bit integer"),
            };
        }
        match rules.parse_loosely(None, text) {
            // Such a number says nothing of the serials that `current` has used.
            Ok(number) if number.period() > Some(current) => invalid!(
                "the floor {number} lies after the period {current}, which the store's clock is \
                 in; if that clock is right, give the list of all numbers in use instead"
            ),
            Ok(number)
                if number.period().is_some_and(|period| period < current)
                    && !rules.sorts_by_period(is_for_all) =>
            {
                invalid!(
                    "the floor {number} lies before the period {current}, and this format does not \
                     sort by date, or was altered, so its largest text says nothing of {current}; \
                     give that period's highest number, 0 if it has none, or the list of all \
                     numbers in use"
                )
            }
            Ok(number) => Ok(Vouched {
                partition: number.partition().map(str::to_owned),
                period: number.period().unwrap_or_default(),
                serial: Some(number.serial()),
            }),
            Err(_) if text == "0" => Ok(unplaced(None)),
            Err(error) => invalid!("a floor is the highest printed number, but {error}"),
        }
    }
}

impl From<i64> for Floor {
    fn from(highest: i64) -> Floor {
        highest.to_string().into()
    }
}

impl From<&str> for Floor {
    fn from(highest: &str) -> Floor {
        highest.to_owned().into()
    }
}

impl From<String> for Floor {
    fn from(highest: String) -> Floor {
        let serial = highest.trim().strip_prefix("serial:").and_then(|rest| rest.parse().ok());
        serial.map_or(Floor(Kind::Printed(highest)), Floor::serial)
    }
}

impl<T: Into<Floor>> From<Option<T>> for Floor {
    fn from(highest: Option<T>) -> Floor {
        highest.map_or(Floor(Kind::Nothing), Into::into)
    }
}

/// A floor, read by a sequence's rules.
pub(crate) struct Vouched {
    /// The partition that the number prints.
    pub partition: Option<String>,
    pub period: Period,
    pub serial: Option<i64>,
}

impl Vouched {
    /// The highest serial in use in `period`. The highest number of all lies in the last period
    /// that was used, so later ones have none.
    pub fn serial_in(&self, period: Period) -> Option<i64> {
        self.serial.filter(|_| period == self.period)
    }
}

/// Tells a floor hook which counter is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FloorRequest {
    /// The sequence's name.
    pub sequence: String,
    /// The partition, if the sequence has them.
    pub partition: Option<String>,
    /// The period, if the serial restarts. If it has no number yet, the answer may be one of
    /// an earlier period, provided that the format sorts by date.
    pub period: Option<Period>,
}

/// An application's way to find a floor, such as `SELECT max(id)`. It fails with a reason.
pub type FloorHook = Arc<
    dyn Fn(FloorRequest) -> Pin<Box<dyn Future<Output = Result<Floor, String>> + Send>>
        + Send
        + Sync,
>;
