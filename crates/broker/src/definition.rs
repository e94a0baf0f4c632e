//! What a sequence is: the part of its record that users choose.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Floor, Number, Period, Result, Rules, Unit};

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

    /// Reads a printed number back, forgiving spaces around it.
    ///
    /// # Errors
    /// `Invalid`, with the reason why `text` is not one of this sequence's numbers.
    pub fn parse(&self, text: &str) -> Result<Number> {
        Rules::new(self)?.parse(text)
    }

    /// Whether it says more than a name.
    pub(crate) fn is_spelled_out(&self) -> bool {
        self.start_was_set.0
            || Definition { above: None, ..self.clone() } != Definition::new(&self.name)
    }
}

/// A change to a sequence in use. Both kinds only make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alteration {
    /// Raises the largest ID or serial.
    Max(i64),
    /// Widens the serial from the next period on. Without periods, the serial keeps its padding
    /// and may grow to this many digits.
    Width(u8),
}
