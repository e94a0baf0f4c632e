//! Printing a number.

use super::{Fixed, Format, Part};
use crate::Period;

/// `00` to `99`, indexed by a whole byte so that no look-up needs a bounds check.
const PAIRS: [[u8; 2]; 256] = {
    let mut pairs = [[0; 2]; 256];
    let mut value = 0;
    while value < 256 {
        pairs[value] = [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8];
        value += 1;
    }
    pairs
};

/// Text is copied in blocks of this size and then cut to length. A copy of a known size is a few
/// instructions, where any other is a call.
pub(super) const BLOCK: usize = 32;

impl Format {
    /// Appends a number to `out`, with the serial padded to `width`.
    #[inline]
    pub fn render(&self, out: &mut Vec<u8>, partition: &str, date: Period, serial: u64, width: u8) {
        for part in &self.parts {
            match part {
                Part::Fixed(fixed) => fixed.render(out, date),
                Part::Serial => render_serial(out, serial, width),
                Part::Partition => out.extend_from_slice(partition.as_bytes()),
            }
        }
    }
}

impl Fixed {
    #[inline]
    fn render(&self, out: &mut Vec<u8>, date: Period) {
        let start = out.len();
        if self.text.len() <= BLOCK {
            out.extend_from_slice(&self.block);
            out.truncate(start + self.text.len());
        } else {
            out.extend_from_slice(&self.text);
        }
        let text = &mut out[start..];
        for &(at, byte) in &self.pairs {
            text[at..at + 2].copy_from_slice(&PAIRS[usize::from(date.field(byte))]);
        }
    }
}

#[inline]
fn render_serial(out: &mut Vec<u8>, mut serial: u64, width: u8) {
    let digits = serial.checked_ilog10().map_or(1, |log| log as usize + 1);
    let start = out.len();
    out.extend_from_slice(&[b'0'; BLOCK]);
    out.truncate(start + digits.max(width.into()));
    let mut rest = &mut out[start..];
    while let ([before @ .., tens, ones], 10..) = (&mut *rest, serial) {
        [*tens, *ones] = PAIRS[(serial % 100) as usize];
        let length = before.len();
        (rest, serial) = (&mut rest[..length], serial / 100);
    }
    if let Some(ones) = rest.last_mut() {
        *ones += serial as u8;
    }
}
