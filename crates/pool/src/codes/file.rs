//! Reading codes from a file, as an editor or a spreadsheet saves it.
//!
//! A code stays text, with its leading zeros. What could be read in two ways is refused.

use std::io::Read;

use idlease_client::{Error, Result};

use super::{
    Codes, Collector, at_line,
    edges::{self, EDGE, Start},
    rows::{Rows, Text, line_breaks},
};

/// The largest file, in bytes.
pub const MAX_FILE: usize = 1 << 30;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// What a spreadsheet saves for a formula that has failed.
const FAILED_FORMULAS: [&str; 7] =
    ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

impl Codes {
    /// Reads one code a line, or the `column` of a CSV that has this heading or number.
    ///
    /// The text is UTF-8, or UTF-16 with a byte order mark. Blank lines, and spaces and quotes
    /// around a code, are dropped. Lines that do not look like the codes are
    /// [skipped](Codes::skipped) if they are at either end and surely are none, and otherwise refused.
    ///
    /// ```
    /// let codes = idlease_pool::Codes::read(&b"Value;Code\r\n5;007\r\n"[..], Some("code"))?;
    /// assert_eq!(codes.list().get(0), Some("007"));
    /// # Ok::<(), idlease_client::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Invalid`, with the line and the cause.
    pub fn read(file: impl Read, column: Option<&str>) -> Result<Codes> {
        let (codes, start) = read_file(file, column, true)?;
        edges::sift(codes, start)
    }

    /// Like [`Codes::read`], on your word that every line is a code.
    ///
    /// # Errors
    /// `Invalid`, with the line and the cause.
    pub fn read_as_is(file: impl Read, column: Option<&str>) -> Result<Codes> {
        Ok(read_file(file, column, false)?.0)
    }
}

fn read_file(file: impl Read, column: Option<&str>, has_comments: bool) -> Result<(Codes, Start)> {
    let bytes = read_up_to(file, MAX_FILE)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let advice = "save the file as \"CSV UTF-8\", or as text in UTF-8";
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == '\u{fffd}')) {
        return Err(at_line(1 + line_breaks(&text[..at]), format!("is not UTF-8 text; {advice}")));
    }
    if text.trim_start().starts_with('<') && text.contains("</") {
        return Err(Error::Invalid(format!("the file is XML or HTML; {advice}")));
    }
    let mut codes = Collector::default();
    let has_heading = column.is_some_and(|column| column.parse::<u8>().is_err());
    let text = match has_comments && !has_heading {
        true => after_comments(&text, &mut codes.skipped),
        false => Text { rest: &text, line: 1 },
    };
    let start = match column.map(|column| (column, column.parse::<u8>())) {
        Some((_, Ok(number))) => read_numbered_column(text, number.into(), &mut codes)?,
        Some((heading, _)) => {
            read_column(text, heading, &mut codes).map(|()| Start::UnderHeading)?
        }
        None => read_lines(text, &mut codes).map(|()| Start::Unknown)?,
    };
    Ok((codes.finish()?, start))
}

/// Passes over the first lines that are `#` and a space, or `#` alone. They need not be sound CSV.
fn after_comments<'a>(whole: &'a str, skipped: &mut Vec<u32>) -> Text<'a> {
    let mut text = Text { rest: whole, line: 1 };
    loop {
        let start = text.rest.trim_start();
        let (first, _) = start.split_once(['\r', '\n']).unwrap_or((start, ""));
        if first.split([' ', '\t']).next() != Some("#") {
            return text;
        }
        text.line += line_breaks(&text.rest[..text.rest.len() - start.len()]);
        skipped.push(text.line);
        text.rest = &start[first.len()..];
    }
}

fn read_up_to(file: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(limit as u64 + 1).read_to_end(&mut bytes) {
        Ok(size) if size <= limit => Ok(bytes),
        Ok(_) => Err(Error::Invalid(format!("the file is above {limit} bytes; load it in parts"))),
        Err(error) => Err(Error::Invalid(format!("cannot read the file: {error}"))),
    }
}

fn read_lines(text: Text, codes: &mut Collector) -> Result<()> {
    // A bar is at home in a code, and no spreadsheet writes one.
    let is_unquoted = |each| text.rest.split('"').step_by(2).any(|outside| outside.contains(each));
    let delimiter = DELIMITERS.into_iter().find(|&each| each != '|' && is_unquoted(each));
    let mut rows = Rows::new(text, delimiter.unwrap_or(','));
    while let Some(line) = rows.advance()? {
        let mut cells = rows.cells().filter(|cell| !cell.is_empty());
        let (Some(code), None) = (cells.next(), cells.next()) else {
            let reason = "has several columns; give the heading or number of the codes' column, or put the code in quotes";
            return Err(at_line(line, reason));
        };
        if !is_excel_hint(line, code) {
            push(codes, line, code)?;
        }
    }
    Ok(())
}

/// Whether this cell is the `sep=;` that tells Excel the delimiter.
fn is_excel_hint(line: u32, cell: &str) -> bool {
    line == 1 && cell.strip_prefix("sep=").is_some_and(|rest| rest.len() <= 1)
}

/// Reads the column of this number, from 1. The delimiter is the one that is in most of the first rows.
fn read_numbered_column(text: Text, number: usize, codes: &mut Collector) -> Result<Start> {
    let Some(place) = number.checked_sub(1) else {
        return Err(Error::Invalid("columns are counted from 1".to_owned()));
    };
    let split_rows = |&delimiter: &char| {
        let mut rows = Rows::new(text, delimiter);
        let widths = (0..EDGE).map_while(|_| rows.advance().ok()?.map(|_| rows.cells().count()));
        widths.filter(|&width| width > 1).count()
    };
    // Where they tie, the others are less likely than a comma to be part of a cell.
    let delimiter = ['|', ',', ';', '\t'].into_iter().max_by_key(split_rows).unwrap_or(',');
    let (mut rows, mut first_rows) = (Rows::new(text, delimiter), Vec::new());
    while let Some(line) = rows.advance()? {
        if !is_excel_hint(line, rows.cells().next().unwrap_or_default()) {
            push(codes, line, rows.cells().nth(place).unwrap_or_default())?;
            if first_rows.len() < EDGE {
                first_rows.push(rows.cells().map(is_word).collect());
            }
        }
    }
    Ok(match has_word_above_numbers(&first_rows) {
        true => Start::MayBeHeading(codes.lines[0]),
        false => Start::Unknown,
    })
}

/// `Some(true)` for a cell with letters, `Some(false)` for any other that is not empty.
fn is_word(cell: &str) -> Option<bool> {
    (!cell.is_empty()).then(|| cell.contains(char::is_alphabetic))
}

/// Whether any column begins with a word, and goes on with numbers or dates only.
fn has_word_above_numbers(rows: &[Vec<Option<bool>>]) -> bool {
    let [first, below @ ..] = rows else { return false };
    let has_numbers = |column| below.iter().all(|row| row.get(column) == Some(&Some(false)));
    !below.is_empty() && (0..first.len()).any(|at| first[at] == Some(true) && has_numbers(at))
}

fn read_column(text: Text, column: &str, codes: &mut Collector) -> Result<()> {
    let tables = DELIMITERS.into_iter().rev().filter_map(|each| find_header(text, each, column));
    let Some((mut rows, line)) = tables.max_by_key(|(rows, _)| rows.cells().count()) else {
        let reason = format!("no heading {column:?} is in the first {EDGE} rows");
        return Err(Error::Invalid(reason));
    };
    let header: Vec<String> = rows.cells().map(str::to_owned).collect();
    let mut places = (0..header.len()).filter(|&at| is_heading(&header[at], column));
    let (Some(place), None) = (places.next(), places.next()) else {
        return Err(at_line(line, format!("has the heading {column:?} more than once")));
    };
    let headings = rows.filled();
    while let Some(line) = rows.advance()? {
        if rows.cells().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(at_line(line, "has more columns than the header"));
        }
        let code = rows.cells().nth(place).unwrap_or_default();
        // Files that were joined have a header each.
        if is_heading(code, column) {
            continue;
        }
        // A cell may hold the heading's word as a value, but then not in a row like a header.
        if rows.cells().any(|cell| is_heading(cell, column))
            && (rows.filled() > headings || header.iter().any(|each| is_heading(code, each)))
        {
            let reason = format!(
                "has the heading {column:?} again, in another column; keep one header, and no \
                 title with that name"
            );
            return Err(at_line(line, reason));
        }
        push(codes, line, code)?;
    }
    Ok(())
}

/// The rows, at the one that has the heading, and its line.
fn find_header<'a>(text: Text<'a>, delimiter: char, column: &str) -> Option<(Rows<'a>, u32)> {
    let mut rows = Rows::new(text, delimiter);
    for _ in 0..EDGE {
        let line = rows.advance().ok()??;
        if rows.cells().any(|cell| is_heading(cell, column)) {
            return Some((rows, line));
        }
    }
    None
}

fn is_heading(cell: &str, heading: &str) -> bool {
    fn plain(text: &str) -> impl Iterator<Item = char> {
        let spaced = text.trim().chars().map(|c| if matches!(c, '_' | '\u{a0}') { ' ' } else { c });
        spaced.flat_map(char::to_lowercase)
    }
    plain(cell).eq(plain(heading))
}

fn push(codes: &mut Collector, line: u32, code: &str) -> Result<()> {
    let is_rounded = code.split_once('+').is_some_and(|(digits, power)| {
        let digits = digits.strip_suffix(['E', 'e']).unwrap_or_default();
        let is_number = |text: &str| text.bytes().all(|b| b.is_ascii_digit() || b".,".contains(&b));
        (2..=3).contains(&power.len())
            && is_number(power)
            && is_number(digits)
            && !digits.is_empty()
    });
    if is_rounded {
        let reason = "is a number that a spreadsheet has rounded, like 1.23E+11; \
                      format the column as text, and fill it again";
        return Err(at_line(line, reason));
    }
    if FAILED_FORMULAS.contains(&code) {
        return Err(at_line(line, format!("is {code}, a spreadsheet's formula that has failed")));
    }
    codes.push(line, code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_without_end_is_refused_at_the_limit() {
        assert_eq!(read_up_to(&[b'x'; 100][..], 100).unwrap().len(), 100);
        let error = read_up_to(std::io::repeat(b'x'), 100).unwrap_err();
        assert!(error.to_string().contains("above 100 bytes"), "{error}");
    }
}
