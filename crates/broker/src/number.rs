//! A business number.

use std::{cell::Cell, fmt, ops::Range};

use crate::{
    PartitionName, Period, Segment, Unit,
    error::{Error, Result},
    format::{Digits, Format, Radix},
};

/// One number of a sequence, such as `OP2_202012_0000012`. `Display` prints it.
#[derive(Clone)]
pub struct Number {
    pub(crate) format: &'static Format,
    pub(crate) partition: PartitionName,
    pub(crate) date: Period,
    pub(crate) serial: i64,
}

/// How the numbers of one period are printed. A copy is one word.
#[derive(Clone, Copy, Debug)]
pub struct Layout(pub(crate) &'static Format);

impl Layout {
    /// A number from fields that are known to suit its sequence.
    #[inline(always)]
    pub fn number(self, partition: PartitionName, date: Period, serial: i64) -> Number {
        Number { format: self.0, partition, date, serial }
    }

    /// Whether `date` is exact enough. One from before an alteration may not be.
    #[inline(always)]
    pub fn can_print(self, date: Period) -> bool {
        !date.is_coarser_than(self.0.printed)
    }
}

impl Number {
    /// The counter's value. It is unique only within its partition and period.
    #[inline]
    pub fn serial(&self) -> i64 {
        self.serial
    }

    /// The period whose counter gave the serial, unless the sequence never restarts.
    pub fn period(&self) -> Option<Period> {
        (self.format.cycle.unit != Unit::Never).then(|| self.format.cycle.of(self.date))
    }

    /// The partition, if the sequence has them. After `parse`, only if the format prints it.
    pub fn partition(&self) -> Option<&str> {
        self.partition.as_str()
    }

    /// The format that it is printed by.
    pub fn format(&self) -> &str {
        &self.format.pattern
    }

    /// Appends the number's UTF-8 text to `out`. It allocates only if `out` has less than 40 bytes
    /// to spare beyond that.
    #[inline(always)]
    pub fn write_to(&self, out: &mut Vec<u8>) {
        self.format.render(out, &self.partition, self.date, self.serial as u64);
    }

    /// The number's text. It is what `Display` prints, without the cost of a formatter.
    #[inline]
    #[allow(clippy::inherent_to_string_shadow_display)]
    pub fn to_string(&self) -> String {
        let mut text = Vec::with_capacity(56);
        self.write_to(&mut text);
        String::from_utf8(text).expect("a format and a partition are text")
    }

    /// The number of the same partition and date that has this serial.
    #[inline]
    pub fn with_serial(&self, serial: i64) -> Number {
        Number { serial, ..self.clone() }
    }

    /// The same number, printed with another day. That must lie in its period.
    pub fn on_day(self, day: jiff::civil::Date) -> Number {
        Number { date: Period::of(day.into(), self.format.printed), ..self }
    }

    /// Appends this number with each of `serials` in turn, each followed by `separator`.
    ///
    /// Within a thousand of a plain serial, only the last three digits change. So one thousand is printed, and then
    /// copied for the next, where only the few digits that differ are set.
    pub fn write_run(mut self, out: &mut Vec<u8>, separator: &[u8], mut serials: Segment) {
        const THOUSAND: i64 = 1000;
        let is_dense = serials.stride() == 1 && self.format.is_plain;
        let mut line = |out: &mut Vec<u8>, serial| {
            self.serial = serial;
            self.write_to(out);
            separator.iter().for_each(|&byte| out.push(byte));
        };
        // Where the last thousand begins in `out`, and the length of its lines, if it was whole.
        let mut model: Option<(usize, usize)> = None;
        while serials.size() > 0 {
            let count = if is_dense { THOUSAND - serials.start() % THOUSAND } else { THOUSAND };
            let (block, start) = (serials.split_front(count as u64), out.len());
            let is_whole = is_dense && block.size() == THOUSAND as u64 && block.start() > 0;
            line(out, block.start());
            let length = out.len() - start;
            match model.filter(|&(_, same)| is_whole && same == length) {
                Some((from, _)) => copy_thousand(out, from..start, length),
                None => block.skip(1).for_each(|serial| line(out, serial)),
            }
            model = is_whole.then_some((start, length));
        }
    }

    /// The whole number as an integer, such as `20190217000001`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is not all decimal digits, or does not fit. Also if it begins with a zero
    /// without which it could be another number, as that of the partition `01` would be of `1`.
    #[inline(always)]
    pub fn as_i64(&self) -> Result<i64> {
        let digits = match self.format.is_plain {
            true => self.format.digits(&self.partition, self.date, self.serial as u64),
            false => self.printed_digits(),
        };
        match digits.as_i64() {
            None if self.format.radix != Radix::Decimal => Err(self.refusal("is not decimal")),
            None => Err(self.refusal("is not a 64-bit integer")),
            Some(_) if digits.begins_with_zero() && self.format.needs_leading_zeros() => Err(self
                .refusal(
                    "begins with a zero, so as an integer it could be another of its sequence",
                )),
            Some(value) => Ok(value),
        }
    }

    /// A serial in another base is no integer, even where it happens to have no letter.
    #[inline(never)]
    fn printed_digits(&self) -> Digits {
        let is_decimal = self.format.radix == Radix::Decimal;
        self.with_text(|text| Digits::of_text(if is_decimal { text } else { b"x" }))
    }

    #[cold]
    fn refusal(&self, why: &str) -> Error {
        Error::Invalid(format!("the number {self} {why}"))
    }

    /// Prints into a buffer that the thread keeps, so as not to allocate.
    pub(crate) fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut text = SCRATCH.try_with(Cell::take).unwrap_or_default();
        text.clear();
        self.write_to(&mut text);
        let result = read(&text);
        let _ = SCRATCH.try_with(|scratch| scratch.set(text));
        result
    }
}

/// Completes a thousand whose first line ends `out`, from the whole thousand `model` before it.
fn copy_thousand(out: &mut Vec<u8>, model: Range<usize>, length: usize) {
    let Range { start: old, end: new } = model;
    out.extend_from_within(old + length..new);
    for at in 0..length {
        let digit = out[new + at];
        if digit != out[old + at] {
            out[new..].chunks_exact_mut(length).for_each(|line| line[at] = digit);
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.pad(str::from_utf8(text).map_err(|_| fmt::Error)?))
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Number({self})")
    }
}

/// Numbers are equal if they print alike and belong to the same partition.
impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        self.partition == other.partition
            && self.with_text(|text| other.with_text(|same| text == same))
    }
}

impl Eq for Number {}

impl std::hash::Hash for Number {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.with_text(|text| (self.partition(), text).hash(state));
    }
}
