//! A number as an integer, by arithmetic on its parts, and what dropping its leading zeros does.

use super::{Field, Format, Part, PartitionAt};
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

    /// Whether a number can be all digits, and begin with a zero of its date or its literal text.
    /// A list may hold numbers of any year, so only one of four digits is sure to have none.
    pub fn can_begin_with_fixed_zero(&self) -> bool {
        self.is_all_digits() && self.starts_with_zero_unless(|field| field.length() == 4)
    }

    /// Whether it begins with a literal zero, or with a date field other than one that `has_none`.
    fn starts_with_zero_unless(&self, has_none: impl Fn(Field) -> bool) -> bool {
        let Some(Part::Fixed(first)) = self.parts.first() else { return false };
        let is_exempt = first.fields.first().is_some_and(|&(at, field)| at == 0 && has_none(field));
        first.text[0] == b'0' && !is_exempt
    }

    /// Whether it prints the serial as it is, and nothing else.
    pub fn is_bare_serial(&self) -> bool {
        self.is_plain && matches!(self.parts[..], [Part::Serial])
    }

    /// Whether a number of either, without its leading zeros, can be another number of the other.
    pub fn shares_integers_with(&self, other: &Format) -> bool {
        let shrinks_into = |one: &Format, other: &Format| {
            let shortest = if other.can_lose_zeros() { 1 } else { other.shortest() };
            one.can_lose_zeros() && (one.width.is_none() || shortest < one.shortest())
        };
        let has_one_length = self.width.is_some()
            && other.width.is_some()
            && !(self.prints_partition() || other.prints_partition())
            && self.shortest() == other.shortest();
        self.is_all_digits()
            && other.is_all_digits()
            && !(has_one_length || self.pattern == other.pattern)
            && (shrinks_into(self, other) || shrinks_into(other, self))
    }

    /// Whether `Number::as_i64` can drop leading zeros. No year from 2010 on has one.
    fn can_lose_zeros(&self) -> bool {
        let has_zero = match self.parts.first() {
            Some(Part::Fixed(_)) => self.starts_with_zero_unless(|field| field.quantity.is_year()),
            _ => self.width.is_some_and(|width| width > 1),
        };
        has_zero && !self.needs_leading_zeros()
    }

    /// The length of its shortest number.
    fn shortest(&self) -> usize {
        let fixed: usize = self.fixed_parts().map(|fixed| fixed.text.len()).sum();
        fixed + usize::from(self.width.unwrap_or(1)) + usize::from(self.prints_partition())
    }

    /// Whether two numbers that differ could be the same once a leading zero is dropped.
    pub fn needs_leading_zeros(&self) -> bool {
        self.needs_leading_zeros.get_or_init(|| {
            self.prints_partition() || (self.width.is_none() && !self.sorts_by_period(true))
        })
    }
}
