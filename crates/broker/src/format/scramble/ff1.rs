//! FF1 from the `fpe` crate, on serials that fit a word.

use fpe::ff1::{FF1, NumeralString, Operations};

use super::{Key, Secret, shared_aes::SharedAes};
use crate::{Period, format::Radix, name::fold_partition};

impl Key {
    /// A new key, unless the system has no source of randomness.
    pub(crate) fn fresh() -> Option<Key> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).ok().map(|()| Key(key))
    }
}

pub(crate) struct Scrambler {
    cipher: FF1<SharedAes>,
    folds_partitions: bool,
    /// Zero, in the serial's base and width.
    shape: Numerals,
}

impl Scrambler {
    pub fn new(Secret { key, folds_partitions }: Secret, radix: Radix, width: u8) -> Scrambler {
        let cipher = FF1::new(&key.0, radix as u32).expect("FF1 takes every base that we have");
        let shape = Numerals::new(0, radix as u64, width.into());
        Scrambler { cipher, folds_partitions, shape }
    }

    /// What `serial` is printed as, if it fits the width.
    pub fn hide(&self, period: Period, partition: &str, serial: u64) -> Option<u64> {
        let (tweak, value) = (self.tweak(period, partition), serial);
        Some(self.cipher.encrypt(&tweak, &Numerals { value, ..self.shape }).ok()?.value)
    }

    /// Undoes [`Scrambler::hide`].
    pub fn reveal(&self, period: Period, partition: &str, value: u64) -> Option<u64> {
        let tweak = self.tweak(period, partition);
        Some(self.cipher.decrypt(&tweak, &Numerals { value, ..self.shape }).ok()?.value)
    }

    fn tweak(&self, period: Period, partition: &str) -> Vec<u8> {
        let name = if self.folds_partitions { fold_partition(partition) } else { partition.into() };
        let mut tweak = Vec::with_capacity(16 + name.len());
        tweak.extend(period.ascii_digits().chain([b'/']).chain(name.bytes()));
        tweak
    }
}

/// A string of numerals as one integer. The crate's own type uses big integers, and allocates.
#[derive(Clone, Copy)]
struct Numerals {
    value: u64,
    base: u64,
    length: u32,
    /// How many such strings there are.
    count: u64,
}

impl Numerals {
    fn new(value: u64, base: u64, length: u32) -> Numerals {
        Numerals { value, base, length, count: base.pow(length) }
    }

    /// The big-endian integer `bytes`, modulo the count. A half fits 32 bits, so FF1 gives 8 bytes.
    #[inline(always)]
    fn reduced(&self, bytes: impl Iterator<Item = u8>) -> u64 {
        bytes.fold(0, |sum, byte| sum << 8 | u64::from(byte)) % self.count
    }

    /// These numerals plus a value that is at most the count, modulo that.
    #[inline(always)]
    fn plus(self, other: u64) -> Numerals {
        let sum = self.value + other;
        Numerals { value: if sum < self.count { sum } else { sum - self.count }, ..self }
    }
}

impl NumeralString for Numerals {
    type Ops = Numerals;

    fn is_valid(&self, _radix: u32) -> bool {
        self.value < self.count
    }

    fn numeral_count(&self) -> usize {
        self.length as usize
    }

    fn split(&self) -> (Numerals, Numerals) {
        let low = Numerals::new(0, self.base, self.length.div_ceil(2));
        let high = Numerals::new(self.value / low.count, self.base, self.length / 2);
        (high, Numerals { value: self.value % low.count, ..low })
    }

    fn concat(high: Numerals, low: Numerals) -> Numerals {
        Numerals::new(high.value * low.count + low.value, high.base, high.length + low.length)
    }
}

/// The last `length` bytes of a big-endian integer.
struct LastBytes {
    bytes: [u8; 8],
    length: usize,
}

impl AsRef<[u8]> for LastBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[8 - self.length..]
    }
}

impl Operations for Numerals {
    type Bytes = LastBytes;

    fn numeral_count(&self) -> usize {
        self.length as usize
    }

    fn to_be_bytes(&self, _radix: u32, length: usize) -> LastBytes {
        LastBytes { bytes: self.value.to_be_bytes(), length }
    }

    #[inline(always)]
    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, _length: usize) -> Self {
        self.plus(self.reduced(other))
    }

    #[inline(always)]
    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, _length: usize) -> Self {
        self.plus(self.count - self.reduced(other))
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::FlexibleNumeralString;

    use super::*;

    const KEY: [u8; 16] = 0x2B7E1516_28AED2A6_ABF71588_09CF4F3C_u128.to_be_bytes();

    /// Samples 1 and 2 of NIST's examples for FF1. The third is too long for a serial.
    #[test]
    fn it_gives_the_published_vectors() {
        let cipher = FF1::<SharedAes>::new(&KEY, 10).unwrap();
        for (tweak, expected) in [(&b""[..], 2_433_477_484), (b"9876543210", 6_124_200_773)] {
            let hidden = cipher.encrypt(tweak, &Numerals::new(123_456_789, 10, 10)).unwrap();
            assert_eq!(hidden.value, expected);
            assert_eq!(cipher.decrypt(tweak, &hidden).unwrap().value, 123_456_789);
        }
    }

    #[test]
    fn each_base_and_width_agrees_with_the_numerals_of_the_crate() {
        let secret = Secret { key: Key(KEY), folds_partitions: true };
        let period = Period::from_digits("202701").unwrap();
        for radix in Radix::NAMED.map(|named| named.1).into_iter().chain([Radix::Decimal]) {
            for width in radix.length(999_999) as u8..=radix.widest() {
                let (ours, base) = (Scrambler::new(secret, radix, width), radix as u64);
                let numerals = |value: u64| -> Vec<u16> {
                    (0..width).rev().map(|at| (value / base.pow(at.into()) % base) as u16).collect()
                };
                for serial in [0, 1, radix.largest(width.into()) as u64] {
                    let plain = FlexibleNumeralString::from(numerals(serial));
                    let theirs = ours.cipher.encrypt(b"202701/acme", &plain).unwrap();
                    let hidden = ours.hide(period, "ACME", serial).unwrap();
                    assert_eq!(numerals(hidden), Vec::from(theirs), "{radix:?} {width}");
                    assert_eq!(ours.reveal(period, "Acme", hidden), Some(serial));
                }
            }
        }
    }
}
