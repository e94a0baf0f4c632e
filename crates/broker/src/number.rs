//! A business number.

use std::{fmt, sync::Arc};

use crate::{
    Period, Segment, Unit,
    error::{Error, Result},
    format::Format,
};

/// One number of a sequence, such as `OP2_202012_0000012`. `Display` prints it.
#[derive(Clone)]
pub struct Number {
    pub(crate) format: &'static Format,
    pub(crate) partition: Option<Arc<str>>,
    pub(crate) date: Period,
    pub(crate) serial: i64,
    pub(crate) width: u8,
}

impl Number {
    /// The counter's value. It is unique only within its partition and period.
    #[inline]
    pub fn serial(&self) -> i64 {
        self.serial
    }

    /// The period whose counter gave the serial, unless the sequence never restarts.
    pub fn period(&self) -> Option<Period> {
        (self.format.reset != Unit::Never).then(|| self.date.within(self.format.reset))
    }

    /// The partition, if the sequence has them. After `parse`, only if the format prints it.
    pub fn partition(&self) -> Option<&str> {
        self.partition.as_deref()
    }

    /// Appends the number's UTF-8 text to `out`, allocating only if `out` is full.
    #[inline]
    pub fn write_to(&self, out: &mut Vec<u8>) {
        let partition = self.partition().unwrap_or_default();
        self.format.render(out, partition, self.date, self.serial as u64, self.width);
    }

    /// Appends this number with each of `serials` in turn, each followed by `separator`.
    #[doc(hidden)]
    pub fn write_run(mut self, out: &mut Vec<u8>, separator: &[u8], mut serials: Segment) {
        // Within a thousand, only the last three digits change. So one such block is printed, and
        // then copied for each later one, where only the digits before those three are set.
        const BLOCK: i64 = 1000;
        let mut model: Option<(usize, usize)> = None;
        while serials.size() > 0 {
            let is_whole = serials.stride() == 1
                && serials.start() % BLOCK == 0
                && serials.start() > 0
                && serials.size() >= BLOCK as u64;
            let count = if serials.stride() == 1 { BLOCK - serials.start() % BLOCK } else { BLOCK };
            let (block, start) = (serials.split_front(count as u64), out.len());
            self.serial = block.start();
            self.write_to(out);
            let length = out.len() - start + separator.len();
            match model.filter(|&(_, same)| is_whole && same == length) {
                Some((from, _)) => {
                    let changed = (0..length - separator.len())
                        .filter(|at| out[from + at] != out[start + at]);
                    let changed: Vec<_> = changed.map(|at| (at, out[start + at])).collect();
                    out.truncate(start);
                    out.extend_from_within(from..start);
                    for (at, digit) in changed {
                        out[start + at..].iter_mut().step_by(length).for_each(|byte| *byte = digit);
                    }
                }
                None => {
                    out.truncate(start);
                    for serial in block {
                        self.serial = serial;
                        self.write_to(out);
                        out.extend_from_slice(separator);
                    }
                }
            }
            model = is_whole.then_some((start, length));
        }
    }

    /// The whole number as an integer, such as `20190217000001`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is not all digits, or does not fit.
    pub fn as_i64(&self) -> Result<i64> {
        let text = self.to_string();
        let digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let value = text.parse().ok().filter(|_| digits);
        value.ok_or_else(|| Error::Invalid(format!("the number {text} is not a 64-bit integer")))
    }

    fn text(&self) -> Vec<u8> {
        let mut text = Vec::with_capacity(64);
        self.write_to(&mut text);
        text
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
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
        self.partition == other.partition && self.text() == other.text()
    }
}

impl Eq for Number {}

impl std::hash::Hash for Number {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.partition(), self.text()).hash(state);
    }
}
