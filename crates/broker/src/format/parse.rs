//! Reading a printed number back.

use super::{Fixed, Format, Part};
use crate::{Period, Unit};

/// The fields of a printed number.
pub(crate) struct Reading<'a> {
    pub partition: &'a str,
    pub date: Period,
    pub serial: i64,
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

    /// How many digits the serial of `text` most likely has.
    pub fn likely_digits(&self, text: &str) -> usize {
        let fixed =
            self.parts.iter().map(|part| if let Part::Fixed(f) = part { f.text.len() } else { 0 });
        let last_run = || text.bytes().rev().take_while(u8::is_ascii_digit).count();
        let rest = if self.prints_partition() {
            last_run()
        } else {
            text.len().saturating_sub(fixed.sum())
        };
        self.width.map_or(rest.clamp(1, 19), usize::from)
    }

    /// Splits `text` into its fields, given how many digits its serial has.
    pub fn read<'a>(&self, text: &'a str, digits: usize) -> Result<Reading<'a>, String> {
        let fixed_length = |part: &Part| if let Part::Fixed(f) = part { f.text.len() } else { 0 };
        let known = self.parts.iter().map(fixed_length).sum::<usize>() + digits;
        let partition_length = text.len().saturating_sub(known);
        if text.len() < known || (partition_length > 0) != self.prints_partition() {
            return Err(format!("its length does not fit the format {}", self.pattern));
        }

        // Fields that the format does not print keep a value that suits any date.
        let mut fields = [20, 0, 1, 1, 0, 0, 0, 0];
        let (mut rest, mut partition, mut serial) = (text, "", "");
        for part in &self.parts {
            let length = match part {
                Part::Fixed(fixed) => fixed.text.len(),
                Part::Serial => digits,
                Part::Partition => partition_length,
            };
            let mismatch = || format!("it does not match the format {} at {rest:?}", self.pattern);
            let (head, after) = rest.split_at_checked(length).ok_or_else(mismatch)?;
            match part {
                Part::Fixed(fixed) => fixed.read(head, &mut fields).ok_or_else(mismatch)?,
                Part::Serial if head.bytes().all(|byte| byte.is_ascii_digit()) => serial = head,
                Part::Serial => return Err(mismatch()),
                Part::Partition => partition = head,
            }
            rest = after;
        }

        let date = Period::from_fields(fields, self.printed);
        if self.printed != Unit::Never && date.start().is_none() {
            return Err(format!("the calendar has no {date}"));
        }
        let serial = serial.parse().map_err(|_| format!("its serial {serial} is too large"))?;
        Ok(Reading { partition, date, serial })
    }
}

impl Fixed {
    fn read(&self, text: &str, fields: &mut [u8; 8]) -> Option<()> {
        let mut literals = text.as_bytes().to_vec();
        for &(at, byte) in &self.pairs {
            let digit = |at: usize| char::from(literals[at]).to_digit(10);
            fields[usize::from(byte)] = (digit(at)? * 10 + digit(at + 1)?) as u8;
            literals[at..at + 2].fill(b'0');
        }
        (literals == self.text).then_some(())
    }
}
