//! A number as an integer, by arithmetic on its parts.

use super::{Format, PartitionAt};
use crate::{PartitionName, Period};

/// A run of digits. Both fields saturate, and text that is not all digits has the largest value.
#[derive(Clone, Copy)]
pub(crate) struct Digits {
    value: u64,
    /// Ten to the power of its length.
    scale: u64,
}

const POWERS: [u64; 20] = {
    let (mut powers, mut exponent) = ([1; 20], 1);
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Digits {
    pub(super) const NONE: Digits = Digits { value: 0, scale: 1 };

    #[inline]
    pub fn of_text(text: &[u8]) -> Digits {
        let value = |byte: u8| char::from(byte).to_digit(10).map_or(u64::MAX, u64::from);
        text.iter()
            .fold(Digits::NONE, |all, &byte| all.then(Digits { value: value(byte), scale: 10 }))
    }

    #[inline(always)]
    fn of_serial(value: u64, width: u8) -> Digits {
        let padded = POWERS[usize::from(width)];
        let scale = if value < padded && width > 0 {
            padded
        } else {
            POWERS[value.max(1).ilog10() as usize + 1]
        };
        Digits { value, scale }
    }

    #[inline(always)]
    fn then(self, next: Digits) -> Digits {
        let value = self.value.saturating_mul(next.scale).saturating_add(next.value);
        Digits { value, scale: self.scale.saturating_mul(next.scale) }
    }

    #[inline(always)]
    pub fn as_i64(self) -> Option<i64> {
        self.value.try_into().ok()
    }

    /// Only true of digits that fit an `i64`, which has at most 19 that count.
    #[inline(always)]
    pub fn begins_with_zero(self) -> bool {
        self.scale == u64::MAX || self.value < self.scale / 10
    }
}

impl Format {
    /// The digits that [`Format::render`] would print, if the format is plain.
    #[inline(always)]
    pub fn digits(&self, partition: &PartitionName, date: Period, serial: u64) -> Digits {
        let ([before, between, after], width) =
            self.with_stamp(date, |stamp| (stamp.pieces.map(|piece| piece.digits), stamp.width));
        let (serial, partition) =
            (Digits::of_serial(serial, width), || Digits::of_text(partition.as_bytes()));
        let middle = match self.partition_at {
            PartitionAt::Nowhere => serial,
            PartitionAt::Front => partition().then(between).then(serial),
            PartitionAt::Back => serial.then(between).then(partition()),
        };
        before.then(middle).then(after)
    }
}
