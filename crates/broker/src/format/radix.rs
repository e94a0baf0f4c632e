//! The codec between a serial and its text, in each base.

use super::render::{append_start, decimal_symbols};

/// The base in which a serial is printed. Each alphabet is in ASCII order, so padded serials sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Radix {
    Decimal = 10,
    Hex = 16,
    /// Crockford's, which has no I, L, O or U.
    Base32 = 32,
    Base36 = 36,
    Base62 = 62,
}

const ALL_SYMBOLS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CROCKFORD: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

impl Radix {
    /// By the word that chooses it in a format.
    pub const NAMED: [(&str, Radix); 4] = [
        ("hex", Radix::Hex),
        ("base32", Radix::Base32),
        ("base36", Radix::Base36),
        ("base62", Radix::Base62),
    ];

    pub const fn alphabet(self) -> &'static [u8] {
        match self {
            Radix::Base32 => CROCKFORD,
            _ => ALL_SYMBOLS.split_at(self as usize).0,
        }
    }

    /// The most symbols that always fit an `i64`.
    pub fn widest(self) -> u8 {
        i64::MAX.ilog(self as i64) as u8
    }

    /// The largest serial of this many symbols.
    pub fn largest(self, width: usize) -> i64 {
        (self as i64).checked_pow(width as u32).map_or(i64::MAX, |count| count - 1)
    }

    /// How many symbols `serial` has without padding.
    pub fn length(self, serial: i64) -> usize {
        serial.max(1).ilog(self as i64) as usize + 1
    }

    /// Whether text in this base means the same in either letter case.
    pub fn ignores_case(self) -> bool {
        self != Radix::Base62
    }

    /// What a symbol stands for, as people type it.
    pub fn value(self, symbol: u8) -> Option<i64> {
        let symbol = if self.ignores_case() { symbol.to_ascii_uppercase() } else { symbol };
        let symbol = match (self, symbol) {
            (Radix::Base32, b'O') => b'0',
            (Radix::Base32, b'I' | b'L') => b'1',
            _ => symbol,
        };
        self.alphabet().binary_search(&symbol).ok().map(|value| value as i64)
    }

    /// The serial that `text` stands for, unless it has another symbol or is too large.
    pub fn decode(self, text: &[u8]) -> Option<i64> {
        text.iter().try_fold(0_i64, |sum, &symbol| {
            sum.checked_mul(self as i64)?.checked_add(self.value(symbol)?)
        })
    }

    /// Appends `serial`, padded with zeros to `width`.
    #[inline(always)]
    pub fn encode(self, out: &mut Vec<u8>, serial: u64, width: u8) {
        match self {
            Radix::Decimal => encode::<10>(out, serial, width, decimal_symbols),
            Radix::Hex => encode::<16>(out, serial, width, by_pairs(&HEX_PAIRS)),
            Radix::Base32 => encode::<32>(out, serial, width, by_pairs(&BASE32_PAIRS)),
            Radix::Base36 => encode::<36>(out, serial, width, by_pairs(&BASE36_PAIRS)),
            Radix::Base62 => encode::<62>(out, serial, width, by_pairs(&BASE62_PAIRS)),
        }
    }
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Prints sixteen symbols at once, and keeps as many as are needed. `eight` gives the symbols of a
/// value that has at most eight, one a byte, the first in the lowest.
#[inline(always)]
pub(super) fn encode<const BASE: u64>(
    out: &mut Vec<u8>,
    mut serial: u64,
    mut width: u8,
    eight: impl Fn(u64) -> u64,
) {
    let half = const { BASE.pow(8) };
    // Only decimal serials can have more than sixteen.
    if BASE == 10 && (serial / half >= half || width > 16) {
        encode_leading(out, serial / half / half, width.saturating_sub(16));
        (serial, width) = (serial % (half * half), 16);
    }
    let (high, low) = match serial < half {
        true => (ZEROS, eight(serial)),
        false => (eight(serial / half), eight(serial % half)),
    };
    let symbols = u128::from(high) | u128::from(low) << 64;
    let zeros = (symbols ^ u128::from_le_bytes([b'0'; 16])).trailing_zeros() / 8;
    let unused = zeros.min(16 - u32::from(width.max(1)));
    append_start(out, &(symbols >> (8 * unused)).to_le_bytes(), 16 - unused as usize);
}

#[cold]
#[inline(never)]
fn encode_leading(out: &mut Vec<u8>, value: u64, width: u8) {
    Radix::Decimal.encode(out, value, width);
}

#[inline(always)]
fn by_pairs<const COUNT: usize>(pairs: &[u16; COUNT]) -> impl Fn(u64) -> u64 {
    #[inline(always)]
    |value| {
        let square = (COUNT * COUNT) as u64;
        let four = |value: u32| {
            let (high, low) = (value as usize / COUNT, value as usize % COUNT);
            u64::from(pairs[high]) | u64::from(pairs[low]) << 16
        };
        four((value / square) as u32) | four((value % square) as u32) << 32
    }
}

static HEX_PAIRS: [u16; 16 * 16] = pairs(Radix::Hex);
static BASE32_PAIRS: [u16; 32 * 32] = pairs(Radix::Base32);
static BASE36_PAIRS: [u16; 36 * 36] = pairs(Radix::Base36);
static BASE62_PAIRS: [u16; 62 * 62] = pairs(Radix::Base62);

/// The two symbols of each value that has at most two.
const fn pairs<const COUNT: usize>(radix: Radix) -> [u16; COUNT] {
    let (alphabet, mut pairs, mut value) = (radix.alphabet(), [0; COUNT], 0);
    while value < COUNT {
        let base = alphabet.len();
        pairs[value] = u16::from_le_bytes([alphabet[value / base], alphabet[value % base]]);
        value += 1;
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_base_prints_as_long_division_does_and_reads_back() {
        for radix in Radix::NAMED.map(|named| named.1).into_iter().chain([Radix::Decimal]) {
            let edges = (0..=radix.widest()).map(|width| radix.largest(width.into()));
            let groups = (0..10_000).map(|group| group * 1_0001_0001_0001);
            for serial in edges.flat_map(|edge| [edge, edge + 1]).chain(groups).chain([i64::MAX]) {
                for width in [0, 1, 7, radix.widest().min(16), radix.widest()] {
                    let (mut expected, mut rest) = (Vec::new(), serial as usize);
                    while rest > 0 || expected.len() < width.max(1).into() {
                        expected.insert(0, radix.alphabet()[rest % radix as usize]);
                        rest /= radix as usize;
                    }
                    let mut out = b"x".to_vec();
                    radix.encode(&mut out, serial as u64, width);
                    assert_eq!(out[1..], expected, "{radix:?}");
                    assert_eq!(radix.decode(&expected), Some(serial));
                }
            }
        }
    }
}
