//! The lines and cells of a list, whatever its numbers mean.

use std::io::BufRead;

use super::{MAX_LINE, SEPARATORS};
use crate::error::{Error, Result, invalid};

/// Whether no tool puts this character between a value and what stands beside it.
pub(super) fn is_plain(c: char) -> bool {
    let is_border = matches!(c, '\u{2500}'..='\u{257f}');
    c.is_ascii_alphanumeric()
        || "_-.@".contains(c)
        || !(c.is_ascii() || c.is_whitespace() || is_border)
}

/// A cell without a table's borders, the separators of empty columns, and the quotes around it.
pub(super) fn bare(cell: &str) -> &str {
    let cell = cell.trim_end_matches(|c: char| c.is_whitespace() || "|;,".contains(c));
    let cell = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '|');
    let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.replace("\"\"", "").contains('"')).map_or(cell, str::trim)
}

/// The two cells of a row such as `'it''s',7`.
pub(super) fn sql_literals(line: &str) -> Option<(String, &str)> {
    let (first, last) = line.rsplit_once(SEPARATORS)?;
    let partition = first.trim().strip_prefix('\'')?.strip_suffix('\'')?;
    Some((partition.replace("''", "'"), last.trim().trim_matches('\'')))
}

/// Whether this row of a table with borders, or one that `psql` marks as wrapped, has something in
/// its first cell, and nothing in its last.
pub(super) fn may_continue_row(line: &str) -> bool {
    let inside = line.trim().strip_prefix('|').and_then(|rest| rest.strip_suffix('|'));
    let inside = inside.or(line.strip_prefix(['.', '…']));
    let cells = inside.and_then(|inside| inside.rsplit_once(['|', '│']));
    cells.is_some_and(|(first, last)| !first.trim().is_empty() && last.trim().is_empty())
}

/// Notices a list that has each row of two columns as two lines, each of a column's name and its
/// value, with an empty line between rows. The names would pass for partitions.
#[derive(Default)]
pub(super) struct Expanded {
    lines_in_group: u64,
    pairs: u64,
    has_other_group: bool,
    is_announced: bool,
}

impl Expanded {
    pub fn note(&mut self, line: &str) {
        match line.trim() {
            "Expanded display is on." => self.is_announced = true,
            "" => match std::mem::take(&mut self.lines_in_group) {
                0 => {}
                2 => self.pairs += 1,
                _ => self.has_other_group = true,
            },
            _ => self.lines_in_group += 1,
        }
    }

    /// Whether the list was one, given how many counters it seemed to name.
    pub fn seems_likely(mut self, counters: usize) -> bool {
        self.note("");
        counters == 2 && (self.is_announced || (self.pairs > 1 && !self.has_other_group))
    }
}

/// Whether a database's client has printed this in place of rows.
pub(super) fn is_failure(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    line.contains("error:") || line.contains("fatal:") || line.starts_with("error ")
}

/// Whether this is an empty row, a ruler, a row whose number is `NULL`, a count of rows, or a
/// heading. Words after the first number are no heading: they may be a tenant's, or a complaint.
pub(super) fn holds_no_number(line: &str, is_after_first: bool) -> bool {
    let inside_borders = line.trim().strip_prefix('|').and_then(|rest| rest.strip_suffix('|'));
    let last_cell = inside_borders.unwrap_or(line).rsplit(SEPARATORS).next();
    let is_null = matches!(last_cell.map(bare), Some("" | "NULL" | "null" | "\\N"));
    let is_text = is_after_first && line.contains(char::is_alphabetic) && !is_null;
    let words: Vec<_> = line.trim().trim_start_matches('(').split(' ').collect();
    let is_count = matches!(words[..], [count, "row)" | "rows)"] | [count, "row" | "rows", "in", "set", ..]
        if count.bytes().all(|byte| byte.is_ascii_digit()));
    is_count || !(is_text || line.contains(char::is_numeric))
}

/// Reads up to the next `\n` or `\r`, which it returns. The last line may lack one.
pub(super) fn read_line(
    input: &mut impl BufRead,
    line: &mut Vec<u8>,
    number: u64,
) -> Result<Option<u8>> {
    line.clear();
    loop {
        let failed = |error| Error::Invalid(format!("cannot read line {number}: {error}"));
        let ahead = input.fill_buf().map_err(failed)?;
        if ahead.is_empty() {
            return Ok((!line.is_empty()).then_some(b'\n'));
        }
        let end = ahead.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (length, last) = (end.unwrap_or(ahead.len()), end.map(|end| ahead[end]));
        if line.len() + length > MAX_LINE {
            invalid!("line {number} is longer than {MAX_LINE} bytes; give one number a line");
        }
        line.extend_from_slice(&ahead[..length]);
        input.consume(length + usize::from(last.is_some()));
        if last.is_some() {
            return Ok(last);
        }
    }
}
