//! What the order of a format's fields says about the order of its numbers.

use super::{Format, Part};
use crate::{
    Unit,
    error::{Result, invalid},
};

impl Format {
    /// Whether every number of a later period sorts after every number of an earlier one: within
    /// each partition, or else across all of them.
    pub fn sorts_by_period(&self, across_partitions: bool) -> bool {
        self.leading_unit(across_partitions).is_some_and(|unit| unit >= self.reset)
    }

    /// The unit down to which the date is printed before the serial, from the year on and in
    /// order. `None` if a field comes out of turn before the reset is reached.
    fn leading_unit(&self, stops_at_partition: bool) -> Option<Unit> {
        let is_end = |part: &&Part| match part {
            Part::Fixed(_) => false,
            Part::Serial => true,
            Part::Partition => stops_at_partition,
        };
        let mut reached = 0;
        for part in self.parts.iter().take_while(|part| !is_end(part)) {
            let Part::Fixed(fixed) = part else { continue };
            for &(_, byte) in &fixed.pairs {
                if byte > reached + 1 {
                    let unit = Unit::ALL[usize::from(reached)];
                    return (self.reset != Unit::Never && unit >= self.reset).then_some(unit);
                }
                reached = reached.max(byte);
            }
        }
        Some(Unit::ALL[usize::from(reached)])
    }

    /// Checks what is asked only of a new sequence. Stored ones open whatever their format.
    pub fn check_new(&self, is_strict: bool) -> Result<()> {
        let pattern = &self.pattern;
        if self.prints(Unit::Minute) && !self.prints(Unit::Hour) {
            invalid!(
                "the format {pattern:?} prints the minute without the hour; mm is the minute: \
                 write MM for the month"
            );
        }
        if is_strict && !self.sorts_by_period(false) {
            invalid!(
                "a strict sequence's numbers must rise, and those of the format {pattern:?} would \
                 not; print the date before the serial, from the year down"
            );
        }
        let is_digits = |part: &Part| match part {
            Part::Fixed(fixed) => fixed.text.iter().all(u8::is_ascii_digit),
            _ => true,
        };
        if is_strict
            && self.width.is_none()
            && self.reset != Unit::Never
            && self.parts.iter().all(is_digits)
        {
            invalid!(
                "a strict sequence's numbers must rise, and those of the format {pattern:?} would \
                 get shorter with each period; give the serial a width, as in {{seq:6}}"
            );
        }
        Ok(())
    }

    /// Whether two numbers that differ could be the same once a leading zero is dropped.
    pub fn needs_leading_zeros(&self) -> bool {
        self.prints_partition()
            || (self.width.is_none() && self.printed != Unit::Never && !self.sorts_by_period(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_format_must_rise() {
        for (pattern, reset, rises) in [
            ("{partition}-{yyyyMMdd}{seq:6}", None, true),
            ("INV-{yyyy}-{seq}", None, true),
            ("{yyyy}{seq:5}/{ddMM}", Some(Unit::Year), true),
            ("{seq:5}/{yyyy}", Some(Unit::Never), true),
            ("{seq:5}/{yyyy}", None, false),
            ("{ddMMyyyy}{seq:4}", None, false),
            ("{ddMMyyyy}{seq:4}", Some(Unit::Never), false),
            ("{yyyyMMdd}{seq}", None, false),
        ] {
            let format = Format::get(pattern, reset).unwrap();
            assert_eq!(format.check_new(true).is_ok(), rises, "{pattern}");
            assert_eq!(format.check_new(false), Ok(()));
        }
    }
}
