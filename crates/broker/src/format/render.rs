//! Printing a number.

use super::{Format, PartitionAt, radix::encode, stamp::Stamp};
use crate::{PartitionName, Period};

impl Format {
    /// Appends a number to `out`.
    #[inline(always)]
    pub fn render(&self, out: &mut Vec<u8>, partition: &PartitionName, date: Period, serial: u64) {
        if !self.is_plain {
            return self.render_coded(out, partition, date, serial);
        }
        self.with_stamp(
            date,
            #[inline(always)]
            |stamp| {
                self.surround(
                    out,
                    stamp,
                    partition,
                    #[inline(always)]
                    |out, width| encode::<10>(out, serial, width, decimal_symbols),
                );
            },
        );
    }

    /// The same for a serial that is scrambled, is in another base, or has a check digit.
    #[inline(never)]
    fn render_coded(
        &self,
        out: &mut Vec<u8>,
        partition: &PartitionName,
        date: Period,
        serial: u64,
    ) {
        let serial =
            if self.scrambler.is_some() { self.hide(partition, date, serial) } else { serial };
        self.with_stamp(
            date,
            #[inline(always)]
            |stamp| {
                let start = out.len();
                self.surround(
                    out,
                    stamp,
                    partition,
                    #[inline(always)]
                    |out, width| self.radix.encode(out, serial, width),
                );
                let Some(check) = self.check else { return };
                let at = stamp.check_place(out.len(), partition);
                let serial_at = start + stamp.length_before_serial();
                out[at] = match stamp.tally.filter(|_| at - serial_at <= 12) {
                    Some(tally) => check.digit_after(tally, serial, at - serial_at),
                    None => check.digit(check.after_text(Default::default(), &out[start..at])),
                };
            },
        );
    }

    /// Appends the stamp and the partition, and in their midst what `serial` does, given the width.
    #[inline(always)]
    fn surround(
        &self,
        out: &mut Vec<u8>,
        stamp: &Stamp,
        partition: &PartitionName,
        serial: impl FnOnce(&mut Vec<u8>, u8),
    ) {
        stamp.append(out, 0);
        if self.partition_at == PartitionAt::Front {
            partition.write_to(out);
            stamp.append(out, 1);
        }
        serial(out, stamp.width);
        if self.partition_at == PartitionAt::Back {
            stamp.append(out, 1);
            partition.write_to(out);
        }
        stamp.append(out, 2);
    }

    #[cold]
    fn hide(&self, partition: &PartitionName, date: Period, serial: u64) -> u64 {
        let (period, partition) = (self.cycle.of(date), partition.as_str().unwrap_or_default());
        // A serial beyond the width is never leased, and would print longer than any other.
        let hidden = self.scrambler.as_ref().and_then(|own| own.hide(period, partition, serial));
        hidden.unwrap_or(serial)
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

/// The eight digits of `value`, one a byte, the first in the lowest. Each line halves every group
/// of digits, by multiplying with the reciprocal of 100 or 10.
#[inline]
pub(super) fn decimal_symbols(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let high = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = high | ((fours - 100 * high) << 16);
    let high = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    high | ((twos - 10 * high) << 8) | u64::from_le_bytes([b'0'; 8])
}
