//! Printing a number.

use super::{Format, Part};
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

impl Format {
    /// Appends a number to `out`, with the serial padded to `width`.
    #[inline]
    pub fn render(&self, out: &mut Vec<u8>, partition: &str, date: Period, serial: u64, width: u8) {
        for part in &self.parts {
            match part {
                Part::Fixed(fixed) => {
                    let start = out.len();
                    out.extend_from_slice(&fixed.text);
                    let (text, fields) = (&mut out[start..], date.fields());
                    for &(at, byte) in &fixed.pairs {
                        let field = fields[usize::from(byte) % fields.len()];
                        text[at..at + 2].copy_from_slice(&PAIRS[usize::from(field)]);
                    }
                }
                Part::Serial => {
                    let mut digits = itoa::Buffer::new();
                    let digits = digits.format(serial).as_bytes();
                    out.resize(out.len() + usize::from(width).saturating_sub(digits.len()), b'0');
                    out.extend_from_slice(digits);
                }
                Part::Partition => out.extend_from_slice(partition.as_bytes()),
            }
        }
    }
}
