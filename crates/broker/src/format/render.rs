//! Printing a number.

use std::io::Write;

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
    #[inline(always)]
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

/// Prints sixteen digits at once, and keeps as many as are needed.
#[inline]
fn render_serial(out: &mut Vec<u8>, serial: u64, width: u8) {
    const EIGHT_DIGITS: u64 = 100_000_000;
    if serial >= EIGHT_DIGITS * EIGHT_DIGITS || width > 16 {
        return render_long_serial(out, serial, width);
    }
    let (high, low) = match serial {
        ..EIGHT_DIGITS => (0, spread(serial)),
        _ => (spread(serial / EIGHT_DIGITS), spread(serial % EIGHT_DIGITS)),
    };
    let digits = u128::from(high) | u128::from(low) << 64;
    let unused = (digits.trailing_zeros() / 8).min(16 - u32::from(width.max(1)));
    let text = (digits >> (8 * unused)) | u128::from_le_bytes([b'0'; 16]);
    let end = out.len() + 16 - unused as usize;
    out.extend_from_slice(&text.to_le_bytes());
    out.truncate(end);
}

#[cold]
fn render_long_serial(out: &mut Vec<u8>, serial: u64, width: u8) {
    let _ = write!(out, "{serial:0width$}", width = usize::from(width));
}

/// The eight digits of `value`, one a byte, the first in the lowest. Each line halves every group
/// of digits, by multiplying with the reciprocal of 100 or 10.
#[inline]
fn spread(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let high = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = high | ((fours - 100 * high) << 16);
    let high = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    high | ((twos - 10 * high) << 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_serial_prints_as_the_standard_library_prints_it() {
        let edges = (0..19).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
        let groups = (0..10_000).map(|group| group * 1_0001_0001_0001);
        for serial in edges.chain(groups).chain([i64::MAX as u64]) {
            for width in [0, 1, 7, 16, 18] {
                let mut out = b"x".to_vec();
                render_serial(&mut out, serial, width);
                assert_eq!(out, format!("x{serial:0width$}", width = width.into()).as_bytes());
            }
        }
    }
}
