//! Reading a number back, by whichever edition of the format has printed it.

use super::Rules;
use crate::{
    Number, PartitionName, Period, Unit,
    error::{Result, invalid},
    format::{Format, MAX_FORMAT},
    name::{self, MAX_NAME},
};

/// How far an attempt to read a text came. The reason of the one that came furthest is given.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Fields,
    Padding,
    Meaning,
}

/// A counter's partition and period, and a serial of it.
type InUse = (Option<String>, Period, i64);

impl Rules {
    /// See [`crate::Definition::parse`], and `parse_for` if a partition is given.
    pub fn parse(&self, partition: Option<&str>, text: &str) -> Result<Number> {
        if partition.is_some() {
            self.check_partition(partition)?;
        }
        let number = self.read(partition, text, |number| self.check_number(number))?;
        let [named, printed] =
            [partition, number.partition()].map(|p| p.map(|p| self.partition_key(p)));
        if let Some((named, printed)) = named.zip(printed).filter(|(a, b)| a != b) {
            invalid!("{number} belongs to the partition {printed:?}, not to {named:?}");
        }
        Ok(number)
    }

    /// Reads any text of the sequence's patterns, even one that it would not hand out itself.
    pub(crate) fn parse_loosely(&self, partition: Option<&str>, text: &str) -> Result<Number> {
        self.read(partition, text, |_| Ok(()))
    }

    /// Whether `text` is a number of a format that has since been changed, while its serial
    /// carried on. Numbers of the later format may then sort before it, and have higher serials.
    pub(crate) fn is_of_earlier_format(&self, text: &str) -> bool {
        let printed = |rules: &Rules, text: &str| {
            rules.parse_loosely(None, text).ok().map(|number| number.to_string())
        };
        let mut earlier = self.editions().skip_while(|e| e.format.pattern == self.format.pattern);
        let exact = printed(self, text).filter(|_| self.reset() == Unit::Never);
        exact.is_some_and(|text| {
            earlier.any(|edition| printed(edition, &text).as_ref() == Some(&text))
        })
    }

    /// Whether a number can be all digits, and begin with a zero that is not its serial's.
    pub(crate) fn can_begin_with_fixed_zero(&self) -> bool {
        self.editions().any(|edition| edition.format.can_begin_with_fixed_zero())
    }

    /// What an ID or a number in use stands for. `partition` is the one that stood beside it.
    pub(crate) fn read_in_use(&self, partition: Option<&str>, text: &str) -> Result<InUse> {
        if self.definition.format.is_none() {
            return match text.parse() {
                Ok(id @ 0..) => Ok((partition.map(str::to_owned), Period::NONE, id)),
                _ => invalid!("{text:.40?} is not a 64-bit integer of 0 or more"),
            };
        }
        let number = self.parse_loosely(partition, text)?;
        let (partition, period) = (number.partition(), number.period().unwrap_or_default());
        Ok((partition.map(str::to_owned), period, number.serial()))
    }

    /// The same of a number whose serial is padded to another width than the format says.
    pub(crate) fn read_in_any_width(&self, partition: Option<&str>, text: &str) -> Result<InUse> {
        let padded = self.editions().filter(|edition| edition.format.width.is_some());
        let mut readings = padded.flat_map(|edition| {
            let lengths = 1..=edition.format.radix.widest();
            lengths.filter_map(move |length| {
                let fields = edition.format.read(text, length.into()).ok()?;
                let (partition, period) =
                    (fields.partition.or(partition), self.cycle().of(fields.date));
                // A check digit covers the padding, so it depends on the width.
                let mut widths = edition.narrower.iter().chain([&edition.format]);
                let serial = widths.find_map(|format| format.serial_of(&fields, partition).ok())?;
                Some((partition.map(str::to_owned), period, serial))
            })
        });
        match readings.next() {
            Some(reading) => Ok(reading),
            None => invalid!("{text:?} fits the format in no width"),
        }
    }

    /// Tries each edition and each length of serial. Checked formats leave at most one meaning that
    /// prints `text` again in its period's edition. That goes before one which differs as people's
    /// typing does, or which is of another edition, as after an alteration that a restore delayed.
    fn read(
        &self,
        partition: Option<&str>,
        text: &str,
        accept: impl Fn(&Number) -> Result<()>,
    ) -> Result<Number> {
        let (text, name) = (text.trim(), &self.definition.name);
        if text.len() > MAX_FORMAT + MAX_NAME + 20 {
            invalid!("{} bytes are too many for a number of \"{name}\"", text.len());
        }
        self.check_printable()?;
        let is_tweak_unknown = self.definition.scrambled && self.definition.partitioned;
        if is_tweak_unknown && partition.is_none() && !self.prints_partition() {
            invalid!(
                "each partition of \"{name}\" is scrambled in its own way; name that of {text:?}"
            );
        }
        let (mut forgiven, mut closest) = (None, None::<(Stage, String)>);
        for edition in self.editions() {
            let text = edition.format.respaced(text);
            let is_in_force = |number: &Number| {
                number.period().is_none_or(|period| std::ptr::eq(edition, self.edition_in(period)))
            };
            for length in edition.format.serial_lengths(&text) {
                let number = self.read_by(edition, partition, &text, length).and_then(|number| {
                    accept(&number)
                        .map(|()| number)
                        .map_err(|error| (Stage::Meaning, error.to_string()))
                });
                match number {
                    Ok(number)
                        if is_in_force(&number)
                            && number.with_text(|own| own == text.as_bytes()) =>
                    {
                        return Ok(number);
                    }
                    Ok(number) => forgiven = forgiven.or(Some(number)),
                    Err(failure) if closest.as_ref().is_none_or(|best| failure.0 > best.0) => {
                        closest = Some(failure);
                    }
                    Err(_) => {}
                }
            }
        }
        match forgiven {
            Some(number) => Ok(number),
            None => {
                let reason = closest.map(|failure| failure.1).unwrap_or_default();
                invalid!("{text:?} is not a number of \"{name}\": {reason}")
            }
        }
    }

    /// Reads `text` by one edition, given how many symbols its serial has.
    fn read_by(
        &self,
        edition: &Rules,
        partition: Option<&str>,
        text: &str,
        length: usize,
    ) -> Result<Number, (Stage, String)> {
        let fields = edition.format.read(text, length).map_err(|reason| (Stage::Fields, reason))?;
        let (date, partition) = (fields.date, fields.partition.or(partition));
        let named = partition.map_or(Ok(()), name::check_partition);
        named.map_err(|error| (Stage::Padding, error.to_string()))?;
        let layout = edition.own_layout(self.cycle().of(date));
        let format: &Format = layout.0;
        let padded = format.radix.length(fields.value).max(format.width.map_or(0, usize::from));
        let number = |serial| layout.number(PartitionName::new(partition), date, serial);
        match format.serial_of(&fields, partition) {
            Ok(serial) if length == padded => Ok(number(serial)),
            Ok(serial) => Err((Stage::Padding, format!("it would be written {}", number(serial)))),
            Err(reason) => {
                Err((if length == padded { Stage::Meaning } else { Stage::Padding }, reason))
            }
        }
    }
}
