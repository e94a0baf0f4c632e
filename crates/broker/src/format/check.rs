//! Check digits.
//!
//! Either scheme is a machine that reads digits from the left. What it makes of the text before
//! the serial is worked out once for each date, and the serial is read in groups, from tables.

/// The scheme of a `{check}`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Check {
    /// Catches every wrong digit, and every swap of neighbours.
    Damm,
    /// The same, but for a swap of 0 and 9.
    Luhn,
}

/// What a scheme has made of the digits so far. Damm needs only the first. For Luhn, they are the
/// sums if an even and if an odd number of digits follow.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally([u8; 2]);

/// The totally anti-symmetric quasigroup of order 10 from H. Michael Damm's thesis (2004).
const DAMM: [&[u8; 10]; 10] = [
    b"0317598642",
    b"7092154863",
    b"4206871359",
    b"1750983426",
    b"6123045978",
    b"3674209581",
    b"5869720134",
    b"8945362017",
    b"9438617205",
    b"2581436790",
];

/// Where the groups of no, one, two and three digits begin in [`DAMM_GROUPS`].
const GROUPS_AT: [usize; 4] = [0, 1, 11, 111];

/// For each group of up to three digits, the state that it leads to from each state.
static DAMM_GROUPS: [[u8; 10]; 1111] = {
    let (mut groups, mut at) = ([[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]; 1111], 1);
    while at < 1111 {
        let (shorter, digit, mut state) = ((at - 1) / 10, (at - 1) % 10, 0);
        while state < 10 {
            groups[at][state] = DAMM[groups[shorter][state] as usize][digit] - b'0';
            state += 1;
        }
        at += 1;
    }
    groups
};

const fn doubled(digit: u8) -> u8 {
    2 * digit % 10 + digit / 5
}

/// Luhn's sum of four digits, of which the last is doubled.
static LUHN_GROUPS: [u8; 10_000] = {
    let (mut sums, mut group) = ([0; 10_000], 1);
    while group < 10_000 {
        sums[group] = sums[group / 100] + (group / 10 % 10) as u8 + doubled((group % 10) as u8);
        group += 1;
    }
    sums
};

impl Check {
    /// Reads on through the digits of `text`.
    pub(super) fn after_text(self, tally: Tally, text: &[u8]) -> Tally {
        let digits = text.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0');
        digits.fold(tally, |Tally([even, odd]), digit| match self {
            Check::Damm => Tally([DAMM[usize::from(even)][usize::from(digit)] - b'0', 0]),
            Check::Luhn => Tally([(odd + doubled(digit)) % 10, (even + digit) % 10]),
        })
    }

    /// The check digit, if no more digits follow.
    #[inline(always)]
    pub(super) fn digit(self, Tally([even, _]): Tally) -> u8 {
        b'0' + if self == Check::Damm { even } else { (250 - even) % 10 }
    }

    /// The check digit, if only a serial follows that is printed with `length` digits, at most 12.
    #[inline(always)]
    pub(super) fn digit_after(self, Tally(tally): Tally, serial: u64, length: usize) -> u8 {
        let last = match self {
            Check::Damm => {
                let (high, low) = ((serial / 1_000_000) as u32, (serial % 1_000_000) as u32);
                let after = |state: u8, group: u32, digits_to_follow: usize| {
                    let digits = length.saturating_sub(digits_to_follow).min(3);
                    DAMM_GROUPS[GROUPS_AT[digits] + group as usize][usize::from(state)]
                };
                let mut state = tally[0];
                if length > 6 {
                    state = after(after(state, high / 1000, 9), high % 1000, 6);
                }
                after(after(state, low / 1000, 3), low % 1000, 0)
            }
            Check::Luhn => {
                let (high, low) = (serial / 100_000_000, serial % 100_000_000);
                let sum = |group: u64| LUHN_GROUPS[group as usize];
                tally[length % 2] + sum(high) + sum(low / 10_000) + sum(low % 10_000)
            }
        };
        self.digit(Tally([last, 0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_give_what_single_digits_do() {
        let mut random = fastrand::Rng::with_seed(3);
        for check in [Check::Damm, Check::Luhn] {
            for length in (1..=12).cycle().take(5000) {
                let before =
                    check.after_text(Tally::default(), random.u32(..).to_string().as_bytes());
                let serial = random.u64(..10_u64.pow(length as u32));
                let whole = check.after_text(before, format!("{serial:0length$}").as_bytes());
                assert_eq!(check.digit_after(before, serial, length), check.digit(whole));
            }
        }
    }
}
