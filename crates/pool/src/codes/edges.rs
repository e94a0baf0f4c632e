//! The lines of a file that do not look like its codes: titles, headings and totals. A customer
//! must never get one as a voucher. Most stand at the ends, where it takes less to doubt a line.

use std::ops::Range;

use idlease_client::{Error, Result};

use super::{Codes, Collector, LISTED};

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
const LETTERS: [u128; 3] = [kind(b'a'), kind(b'A'), kind(0x80)];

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
        let is_far_shorter = self.longest + 3 <= codes.shortest;
        own_kinds & SPACE != 0
            || is_word
            || (is_far_shorter && (are_even || codes.count >= TELLING))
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

/// What the rest of a file says about its first line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Unknown,
    /// The codes began under a heading that the user named.
    UnderHeading,
    /// The other columns of this line look like headings.
    MayBeHeading(u32),
}

/// Drops the lines that surely are no codes, and refuses those that may be none.
pub(super) fn sift(codes: Codes, start: Start) -> Result<Codes> {
    let codes = trim(codes, start == Start::UnderHeading)?;
    let mut doubtful = strays(&codes);
    if start == Start::MayBeHeading(codes.lines[0]) && doubtful.first() != Some(&codes.lines[0]) {
        doubtful.insert(0, codes.lines[0]);
    }
    if doubtful.is_empty() { Ok(codes) } else { Err(refusal(&doubtful)) }
}

/// The lines that stand out wherever they are, as where files were joined or a page ends.
fn strays(codes: &Codes) -> Vec<u32> {
    let (count, mut lines_with) = (codes.lines.len(), [0; 3]);
    let mut lines_with_space = 0;
    let looks = || codes.list.iter().map(|code| (code, Look::of(code).in_any));
    for (_, kinds) in looks() {
        lines_with_space += usize::from(kinds & SPACE != 0);
        for (lines, letter) in lines_with.iter_mut().zip(LETTERS) {
            *lines += usize::from(kinds & letter != 0);
        }
    }
    let rare_letters = LETTERS.into_iter().zip(lines_with).filter(|(_, lines)| 10 * lines <= count);
    let rare_space = if 2 * lines_with_space < count { SPACE } else { 0 };
    let rare = rare_letters.fold(rare_space, |rare, (letter, _)| rare | letter);
    let letters_or_digits = LETTERS.into_iter().fold(DIGIT, |all, letter| all | letter);
    let is_stray = |(code, kinds): (&str, u128)| {
        // An export that found nothing has only its heading, or a message.
        let is_lone_text = count == 1 && kinds & DIGIT == 0 && kinds & (SPACE | CAPITALIZED) != 0;
        let has_comment = kinds & SPACE != 0 && code.contains(" # ");
        kinds & rare != 0 || kinds & letters_or_digits == 0 || is_lone_text || has_comment
    };
    looks().zip(&codes.lines).filter_map(|(look, &line)| is_stray(look).then_some(line)).collect()
}

/// Judges the ends. With `has_header`, only the last lines are in question.
fn trim(codes: Codes, has_header: bool) -> Result<Codes> {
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
    let mut numbers: Vec<_> = lines.iter().take(LISTED).map(u32::to_string).collect();
    if lines.len() > LISTED {
        numbers.push(format!("and {} more", lines.len() - LISTED));
    }
    let which = match &numbers[..] {
        [only] => format!("line {only} does"),
        several => format!("lines {} do", several.join(", ")),
    };
    Error::Invalid(format!(
        "{which} not look like the other codes; name a heading as the column (--column), remove \
         what is no code, or load the file as it is (--as-is)"
    ))
}
