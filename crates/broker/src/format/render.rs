//! Printing a number.

use std::io::Write;

use super::{Format, PartitionAt};
use crate::{PartitionName, Period};

impl Format {
    /// Appends a number to `out`, with the serial padded to `width`.
    #[inline(always)]
    pub fn render(
        &self,
        out: &mut Vec<u8>,
        partition: &PartitionName,
        date: Period,
        serial: u64,
        width: u8,
    ) {
        self.with_stamp(
            date,
            #[inline(always)]
            |stamp| {
                stamp.append(out, 0);
                if self.partition_at == PartitionAt::Front {
                    partition.write_to(out);
                    stamp.append(out, 1);
                }
                render_serial(out, serial, width);
                if self.partition_at == PartitionAt::Back {
                    stamp.append(out, 1);
                    partition.write_to(out);
                }
                stamp.append(out, 2);
            },
        );
    }
}

/// Appends the first `length` bytes of `block`, by copying all of it and cutting the rest off. A
/// copy of a known size is a few instructions, where any other is a call.
#[inline(always)]
pub(crate) fn append_start<const SIZE: usize>(
    out: &mut Vec<u8>,
    block: &[u8; SIZE],
    length: usize,
) {
    let end = out.len() + length;
    out.extend_from_slice(block);
    out.truncate(end);
}

/// Prints sixteen digits at once, and keeps as many as are needed.
#[inline(always)]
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
    append_start(out, &text.to_le_bytes(), 16 - unused as usize);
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
