//! What a sequence is: the part of its record that users choose.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Floor, Millis, Number, Period, Result, Rules, Unit, format::scramble::Key, record::is_default,
};

/// The definition of a sequence. It is checked when it is first used.
///
/// ```
/// use idlease_broker::Definition;
///
/// let orders = Definition::new("orders").format("OP2_{yyyyMM}_{seq:7}").timezone("Asia/Shanghai");
/// let number = orders.parse("OP2_202012_0000012")?;
/// assert_eq!((number.period().unwrap().to_string(), number.serial()), ("2020-12".into(), 12));
/// # Ok::<(), idlease_broker::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Definition {
    /// The sequence's name.
    pub name: String,
    /// The first ID, or the first serial of every period.
    #[serde(with = "crate::exact")]
    pub start: i64,
    /// The largest ID or serial.
    #[serde(with = "crate::exact")]
    pub max: i64,
    /// How numbers are printed.
    pub format: Option<String>,
    /// The IANA zone of a dated format.
    pub timezone: Option<String>,
    /// How often the serial restarts, if not with the finest unit printed.
    pub reset: Option<Unit>,
    /// Whether each use names a partition.
    pub partitioned: bool,
    /// Whether IDs rise across all processes.
    pub strict: bool,
    /// The distance between IDs.
    pub stride: i64,
    /// What every ID leaves when divided by the stride.
    pub offset: i64,
    /// The day on which years and their quarters begin, as `04-01`, unless that is 1 January.
    #[serde(default, skip_serializing_if = "is_default")]
    pub year_starts: Option<String>,
    /// How long a period stays open after it has ended, as `45d`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backdate: Option<String>,
    /// Whether serials are printed through a keyed permutation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scrambled: bool,
    /// How it printed before each `alter` of its format or zone, the earliest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) editions: Vec<Edition>,
    /// Its maximum before each `alter` that lowered it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lowered_from: Vec<Exact>,
    /// A copy of its record's, in a definition that was read from a store.
    #[serde(skip)]
    pub(crate) key: Uncompared<Option<Key>>,
    /// The widths that the serial had before `alter`, each with the first period that outgrew it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) narrower: Vec<(u8, Period)>,
    /// `None` leaves the choice to the creation. It needs format 2 if it is `true`.
    #[serde(default, skip_serializing_if = "does_not_fold")]
    pub(crate) folds_partitions: Uncompared<Option<bool>>,
    #[serde(skip)]
    pub(crate) above: Option<Floor>,
    #[serde(skip)]
    pub(crate) start_was_set: Uncompared<bool>,
}

/// A format and a zone that a sequence had, or has until its next period.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edition {
    pub format: String,
    pub timezone: Option<String>,
    pub narrower: Vec<(u8, Period)>,
    /// The first period that it does not print; none if the serial never restarts.
    pub until: Period,
    /// When its zone ends.
    pub ended: Millis,
}

/// An ID as it is stored, in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exact(#[serde(with = "crate::exact")] pub i64);

fn does_not_fold(choice: &Uncompared<Option<bool>>) -> bool {
    choice.0 != Some(true)
}

/// A field that makes no difference to whether two definitions are equal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Uncompared<T>(pub T);

impl<T> PartialEq for Uncompared<T> {
    fn eq(&self, _: &Uncompared<T>) -> bool {
        true
    }
}

impl<T> Eq for Uncompared<T> {}

impl Definition {
    /// A plain sequence: 1, 2, 3, up to `i64::MAX`.
    pub fn new(name: impl Into<String>) -> Definition {
        Definition {
            name: name.into(),
            start: 1,
            max: i64::MAX,
            format: None,
            timezone: None,
            reset: None,
            partitioned: false,
            strict: false,
            stride: 1,
            offset: 0,
            year_starts: None,
            backdate: None,
            scrambled: false,
            editions: Vec::new(),
            lowered_from: Vec::new(),
            key: Uncompared(None),
            narrower: Vec::new(),
            folds_partitions: Uncompared(None),
            above: None,
            start_was_set: Uncompared(false),
        }
    }

    /// Sets the first ID, or the first serial of every period: 0 or more.
    pub fn start(self, start: i64) -> Definition {
        Definition { start, start_was_set: Uncompared(true), ..self }
    }

    /// Sets the largest ID or serial.
    pub fn max(self, max: i64) -> Definition {
        Definition { max, ..self }
    }

    /// Prints numbers by a pattern such as `OP2_{yyyyMM}_{seq:7}`.
    pub fn format(self, format: impl Into<String>) -> Definition {
        Definition { format: Some(format.into()), ..self }
    }

    /// Sets the IANA time zone, which a dated format needs.
    pub fn timezone(self, timezone: impl Into<String>) -> Definition {
        Definition { timezone: Some(timezone.into()), ..self }
    }

    /// Restarts the serial less often than the finest unit printed.
    pub fn reset(self, reset: Unit) -> Definition {
        Definition { reset: Some(reset), ..self }
    }

    /// Sets the day on which years and their quarters begin, as `04-01`.
    pub fn year_starts(self, month_and_day: impl Into<String>) -> Definition {
        Definition { year_starts: Some(month_and_day.into()), ..self }
    }

    /// Keeps each period open for this long after it ends, as `45d`, for numbers that are taken by
    /// a document's date.
    pub fn backdate(self, days: impl Into<String>) -> Definition {
        Definition { backdate: Some(days.into()), ..self }
    }

    /// Prints each serial through a keyed permutation of its width, so that numbers do not show how
    /// many came before. It needs the feature `scramble`, and a SQL store or a ledger.
    pub fn scrambled(self) -> Definition {
        Definition { scrambled: true, ..self }
    }

    /// Gives each partition a counter of its own. `{partition}` in the format implies this.
    pub fn partitioned(self) -> Definition {
        Definition { partitioned: true, ..self }
    }

    /// Chooses whether partitions that differ only in letter case or Unicode form share a counter.
    ///
    /// In a new sequence they do, with one exception: where `ensure` has only a floor hook to tell
    /// it that the name is new. `true` is then your word that the hook answers for all spellings.
    pub fn fold_partitions(self, folds: bool) -> Definition {
        Definition { folds_partitions: Uncompared(Some(folds)), ..self }
    }

    /// What [`Definition::fold_partitions`] has chosen. A stored, partitioned sequence always says.
    pub fn folds_partitions(&self) -> Option<bool> {
        self.folds_partitions.0
    }

    /// Makes IDs rise across all processes, at the price of a round trip for each call.
    pub fn strict(self) -> Definition {
        Definition { strict: true, ..self }
    }

    /// Hands out only IDs that leave `offset` when divided by `stride`.
    pub fn stride(self, stride: i64, offset: i64) -> Definition {
        Definition { stride, offset, ..self }
    }

    /// Continues an existing series above its highest ID or printed number. Only creation heeds
    /// this; it is not stored.
    pub fn above(self, highest: impl Into<Floor>) -> Definition {
        Definition { above: Some(highest.into()), ..self }
    }

    /// The number that `serial` has at `time`: for numbering old rows by their own dates.
    ///
    /// # Errors
    /// `Invalid` if the definition is, or if the partition or the serial does not suit it.
    pub fn render(&self, time: Timestamp, partition: Option<&str>, serial: i64) -> Result<Number> {
        Rules::new(self)?.render(time.as_millisecond(), partition, serial)
    }

    /// Reads a printed number back, also one from before an alteration. It forgives spaces around
    /// it, letter case unless the base is 62, and in base 32 the letters that look like 0 and 1.
    /// A scrambled number needs the definition as it was read from the store.
    ///
    /// # Errors
    /// `Invalid`, with the reason why `text` is not one of this sequence's numbers.
    pub fn parse(&self, text: &str) -> Result<Number> {
        Rules::new(self)?.parse(None, text)
    }

    /// The same for a number of this partition. A scrambled one that does not print it needs this.
    pub fn parse_for(&self, partition: &str, text: &str) -> Result<Number> {
        Rules::new(self)?.parse(Some(partition), text)
    }

    /// The highest maximum that it has had.
    pub(crate) fn highest_max(&self) -> i64 {
        self.lowered_from.iter().fold(self.max, |highest, max| highest.max(max.0))
    }

    /// Grows with each alteration that does more than make room.
    pub(crate) fn changes(&self) -> usize {
        self.editions.len() + self.lowered_from.len()
    }

    /// Whether it says more than a name.
    pub(crate) fn is_spelled_out(&self) -> bool {
        self.start_was_set.0
            || Definition { above: None, ..self.clone() } != Definition::new(&self.name)
    }
}

/// A change to a sequence in use. One that could repeat a number is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alteration {
    /// Raises the largest ID or serial, or lowers it as far as what was leased.
    Max(i64),
    /// Widens the serial from the next period on. Without periods, the serial keeps its padding
    /// and may grow to this many digits.
    Width(u8),
    /// Prints by this format from the next period on, or at once if there are no periods. The
    /// serial restarts as often as before.
    Format(String),
    /// Follows this zone's calendar from the next period on, or at once if there are no periods.
    Timezone(String),
    /// Both together, as a format needs that prints a date for the first time.
    FormatAndTimezone(String, String),
}

impl Alteration {
    /// The one alteration that these optional settings ask for.
    ///
    /// # Errors
    /// `Invalid` if they are none, or do not go together.
    pub fn from_settings(
        max: Option<i64>,
        width: Option<u8>,
        format: Option<String>,
        timezone: Option<String>,
    ) -> Result<Alteration> {
        Ok(match (max, width, format, timezone) {
            (Some(max), None, None, None) => Alteration::Max(max),
            (None, Some(width), None, None) => Alteration::Width(width),
            (None, None, Some(format), None) => Alteration::Format(format),
            (None, None, None, Some(zone)) => Alteration::Timezone(zone),
            (None, None, Some(format), Some(zone)) => Alteration::FormatAndTimezone(format, zone),
            _ => crate::error::invalid!(
                "alter one thing at a time: the maximum, the width, or the format and the time zone"
            ),
        })
    }
}
