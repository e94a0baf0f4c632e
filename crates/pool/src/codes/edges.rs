//! The lines at the start and the end of a file that do not look like the codes between them:
//! titles, headings and totals. A customer must never get one as a voucher.

use std::ops::Range;

use idlease_client::{Error, Result};

use super::{Codes, Collector};

/// How many lines at each end can be something else than codes.
pub(super) const EDGE: usize = 20;

/// So many codes show all the kinds of characters that the others have.
const TELLING: usize = 8;

/// What some lines look like, taken together. Each set has a bit for a kind of character.
#[derive(Clone, Copy)]
struct Look {
    count: usize,
    shortest: usize,
    longest: usize,
    in_any: u128,
    in_all: u128,
}

const fn kind(byte: u8) -> u128 {
    1 << match byte {
        b'0'..=b'9' => b'0',
        b'a'..=b'z' => b'a',
        b'A'..=b'Z' => b'A',
        ..0x80 => byte,
        _ => 0x7f,
    }
}

const DIGIT: u128 = kind(b'0');
const SPACE: u128 = kind(b' ');

/// Stands for a whole line that is a word with a capital, such as `Code`.
const CAPITALIZED: u128 = kind(0);

impl Look {
    const NONE: Look = Look { count: 0, shortest: usize::MAX, longest: 0, in_any: 0, in_all: !0 };

    fn of(line: &str) -> Look {
        let is_capitalized = matches!(line.as_bytes(), [b'A'..=b'Z', rest @ ..]
            if rest.len() > 1 && rest.iter().all(u8::is_ascii_lowercase));
        let first = if is_capitalized { CAPITALIZED } else { 0 };
        let kinds = line.bytes().fold(first, |kinds, byte| kinds | kind(byte));
        Look { count: 1, shortest: line.len(), longest: line.len(), in_any: kinds, in_all: kinds }
    }

    fn and(self, other: Look) -> Look {
        Look {
            count: self.count + other.count,
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
            in_any: self.in_any | other.in_any,
            in_all: self.in_all & other.in_all,
        }
    }

    fn has_length_of(self, codes: Look) -> bool {
        (codes.shortest..=codes.longest).contains(&self.longest)
    }

    /// Whether this line stands out among `codes`. The fewer those are, the more it takes.
    fn is_unlike(self, codes: Look) -> bool {
        let (own_kinds, has_digit) = (self.in_any & !codes.in_any, self.in_any & DIGIT != 0);
        let has_other_length = !self.has_length_of(codes);
        let are_even = codes.count > 1 && codes.shortest == codes.longest;
        let is_word =
            own_kinds & CAPITALIZED != 0 && (has_other_length || own_kinds != CAPITALIZED);
        own_kinds & SPACE != 0
            || is_word
            || (!has_digit && has_other_length && (are_even || codes.in_all & DIGIT != 0))
            || (own_kinds & !(DIGIT | CAPITALIZED) != 0
                && (codes.count >= TELLING || (are_even && has_other_length)))
    }

    /// Whether this line is several words, where the codes are all of one length and have none.
    fn is_surely_text_among(self, codes: Look) -> bool {
        let are_even = codes.count > 1 && codes.shortest == codes.longest;
        are_even && !self.has_length_of(codes) && self.in_any & !codes.in_any & SPACE != 0
    }
}

/// Drops the lines at the edges that surely are no codes, and refuses those that may be none.
/// `has_header` says that the codes began under a heading, so that only their end is in question.
pub(super) fn trim(codes: Codes, has_header: bool) -> Result<Codes> {
    let (count, edge) = (codes.lines.len(), EDGE.min(codes.lines.len() - 1));
    let look = |at| Look::of(codes.list.get(at).expect("each line has a code"));
    // One look for each line near an end, and one for all that lie between.
    let middle = edge..(count - edge).max(edge);
    let mut looks: Vec<_> = (0..middle.start).map(look).collect();
    let between = codes.list.iter().take(middle.end).skip(middle.start);
    looks.extend(between.map(Look::of).reduce(Look::and));
    looks.extend((middle.end..count).map(look));

    let leading = if has_header { 0 } else { edge };
    let cuts = (0..=leading).flat_map(|start| (0..=edge).map(move |end| (start, end)));
    let cuts = cuts.filter(|(start, end)| start + end < looks.len()).filter_map(|(start, end)| {
        let (before, rest) = looks.split_at(start);
        let (inner, after) = rest.split_at(rest.len() - end);
        let inner = inner.iter().copied().fold(Look::NONE, Look::and);
        let mut outer = before.iter().chain(after);
        let is_sure = outer.clone().all(|line| line.is_surely_text_among(inner));
        // A few codes cannot outvote many lines that are alike.
        let is_sure = is_sure && inner.count >= start + end;
        outer.all(|line| line.is_unlike(inner)).then_some((start..count - end, is_sure))
    });
    match cuts.min_by_key(|(kept, _)| kept.len()) {
        Some((kept, true)) if kept.len() < count => keep(&codes, kept),
        Some((kept, false)) => Err(refusal(&outside(&codes.lines, &kept))),
        _ => Ok(codes),
    }
}

fn outside(lines: &[u32], kept: &Range<usize>) -> Vec<u32> {
    [&lines[..kept.start], &lines[kept.end..]].concat()
}

fn keep(codes: &Codes, kept: Range<usize>) -> Result<Codes> {
    let skipped = [&codes.skipped[..], &outside(&codes.lines, &kept)].concat();
    let mut collector = Collector { skipped, ..Collector::default() };
    let all = codes.lines.iter().zip(codes.list.iter());
    all.take(kept.end).skip(kept.start).try_for_each(|(&line, code)| collector.push(line, code))?;
    collector.finish()
}

fn refusal(lines: &[u32]) -> Error {
    let numbers: Vec<_> = lines.iter().map(u32::to_string).collect();
    let which = match &numbers[..] {
        [only] => format!("line {only} does"),
        several => format!("lines {} do", several.join(", ")),
    };
    Error::Invalid(format!(
        "{which} not look like the other codes; name a heading as the column (--column), remove \
         what is no code, or load the file as it is (--as-is)"
    ))
}
