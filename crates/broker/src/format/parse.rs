//! Reading a printed number back.

use super::{Fixed, Format, Part, dates::Values};
use crate::{Period, Unit};

/// The fields of a printed number.
pub(crate) struct Reading<'a> {
    pub partition: Option<&'a str>,
    pub date: Period,
    /// The serial as it is printed, which may be scrambled.
    pub value: i64,
    check: Option<u8>,
}

impl Format {
    /// `text` with just the spaces at its ends that the format prints there, as `{ yyyy}` does.
    pub fn respaced(&self, text: &str) -> String {
        let [first, last] = [self.parts.first(), self.parts.last()].map(|part| match part {
            Some(Part::Fixed(fixed)) => str::from_utf8(&fixed.text).unwrap_or_default(),
            _ => "",
        });
        let before = &first[..first.len() - first.trim_start().len()];
        [before, text.trim(), &last[last.trim_end().len()..]].concat()
    }

    /// Each length that the serial of `text` can have, the most likely first.
    pub fn serial_lengths(&self, text: &str) -> impl Iterator<Item = usize> + use<> {
        let rest = text.len().saturating_sub(self.fixed_length());
        let last_run = text.bytes().rev().take_while(|&byte| self.radix.value(byte).is_some());
        let (likely, longest) = match self.prints_partition() {
            true => (self.width.map_or_else(|| last_run.count(), usize::from), 19),
            false => (rest, 0),
        };
        let likely = likely.clamp(1, 19);
        [likely].into_iter().chain((1..=longest).filter(move |&length| length != likely))
    }

    fn fixed_length(&self) -> usize {
        self.fixed_parts().map(|fixed| fixed.text.len()).sum()
    }

    /// Splits `text` into its fields, given how many symbols its serial has.
    pub fn read<'a>(&self, text: &'a str, symbols: usize) -> Result<Reading<'a>, String> {
        let known = self.fixed_length() + symbols;
        let partition_length = text.len().saturating_sub(known);
        if text.len() < known || (partition_length > 0) != self.prints_partition() {
            return Err(format!("its length does not fit the format {}", self.pattern));
        }

        let (mut rest, mut values) = (text, Values::default());
        let (mut partition, mut serial, mut check) = (None, "", None);
        for part in &self.parts {
            let length = match part {
                Part::Fixed(fixed) => fixed.text.len(),
                Part::Serial => symbols,
                Part::Partition => partition_length,
            };
            let mismatch = || format!("it does not match the format {} at {rest:?}", self.pattern);
            let (head, after) = rest.split_at_checked(length).ok_or_else(mismatch)?;
            match part {
                Part::Fixed(fixed) => {
                    self.read_fixed(fixed, head.as_bytes(), &mut values).ok_or_else(mismatch)?;
                    check = check.or(fixed.check_at.map(|at| head.as_bytes()[at]));
                }
                Part::Serial if head.bytes().all(|byte| self.radix.value(byte).is_some()) => {
                    serial = head;
                }
                Part::Serial => return Err(mismatch()),
                Part::Partition => partition = Some(head),
            }
            rest = after;
        }

        let date =
            if self.printed == Unit::Never { Some(Period::NONE) } else { self.date_of(&values) };
        let date = date.ok_or_else(|| {
            let fields: Vec<_> = values.iter().flatten().map(|v| format!("{v:02}")).collect();
            format!("the calendar has no {}", fields.join("-"))
        })?;
        let value = self.radix.decode(serial.as_bytes());
        let value = value.ok_or_else(|| format!("its serial {serial} is too large"))?;
        Ok(Reading { partition, date, value, check })
    }

    fn read_fixed(&self, fixed: &Fixed, text: &[u8], values: &mut Values) -> Option<()> {
        let mut literals = text.to_vec();
        for &(at, field) in &fixed.fields {
            let place = at..at + field.length();
            let value = field.read(&text[place.clone()])?;
            (*values[field.quantity as usize].get_or_insert(value) == value).then_some(())?;
            literals[place].fill(b'0');
        }
        if let Some(at) = fixed.check_at {
            std::mem::replace(&mut literals[at], b'0').is_ascii_digit().then_some(())?;
        }
        let is_same = literals == fixed.text
            || (self.radix.ignores_case() && literals.eq_ignore_ascii_case(&fixed.text));
        is_same.then_some(())
    }

    /// The serial of a number that was read, in this partition. It fails on a wrong check digit.
    pub fn serial_of(&self, reading: &Reading, partition: Option<&str>) -> Result<i64, String> {
        let &Reading { date, value, check, .. } = reading;
        let serial = match &self.scrambler {
            Some(scrambler) => scrambler
                .reveal(self.cycle.of(date), partition.unwrap_or_default(), value as u64)
                .ok_or("its serial is too long")? as i64,
            None => value,
        };
        if let Some(check) = check {
            let (mut text, name) = (Vec::new(), crate::PartitionName::new(partition));
            self.render(&mut text, &name, date, serial as u64);
            if text[self.with_stamp(date, |stamp| stamp.check_place(text.len(), &name))] != check {
                return Err("its check digit is wrong, so it is most likely a typo".to_owned());
            }
        }
        Ok(serial)
    }
}
