//! Reading codes from a file, as an editor or a spreadsheet saves it.
//!
//! A code stays text, with its leading zeros. What could be read in two ways is refused.

use std::io::Read;

use idlease_client::{Error, Result};

use super::{
    Codes, Collector, at_line,
    rows::{Rows, line_breaks},
};

/// The largest file, in bytes.
pub const MAX_FILE: usize = 1 << 30;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 20;

/// One of these in the first rows is hardly a code.
const HEADINGS: [&str; 9] =
    ["code", "codes", "coupon", "coupon code", "id", "serial", "sku", "voucher", "voucher code"];

/// What a spreadsheet saves for a formula that has failed.
const FAILED_FORMULAS: [&str; 7] =
    ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

impl Codes {
    /// Reads one code a line, or the `column` of a CSV that has this heading.
    ///
    /// The text is UTF-8, or UTF-16 with a byte order mark. Blank lines, and spaces and quotes
    /// around a code, are dropped.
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
        let bytes = read_up_to(file, MAX_FILE)?;
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == '\u{fffd}')) {
            let reason = "is not UTF-8 text; save the file as \"CSV UTF-8\", or as text in UTF-8";
            return Err(at_line(1 + line_breaks(&text[..at]), reason));
        }
        let mut codes = Collector::default();
        match column {
            Some(column) => read_column(&text, column, &mut codes)?,
            None => read_lines(&text, &mut codes)?,
        }
        codes.finish()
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

fn read_lines(text: &str, codes: &mut Collector) -> Result<()> {
    // A bar is at home in a code, and no spreadsheet writes one.
    let is_unquoted = |each| text.split('"').step_by(2).any(|outside| outside.contains(each));
    let delimiter = DELIMITERS.into_iter().find(|&each| each != '|' && is_unquoted(each));
    let mut rows = Rows::new(text, delimiter.unwrap_or(','));
    while let Some(line) = rows.advance()? {
        let mut cells = rows.cells().filter(|cell| !cell.is_empty());
        let (Some(code), None) = (cells.next(), cells.next()) else {
            let reason = "has several columns; name the codes' column, or put the code in quotes";
            return Err(at_line(line, reason));
        };
        let is_common = |cell: &&str| HEADINGS.iter().any(|heading| is_heading(cell, heading));
        if codes.lines.len() < TITLE_ROWS
            && let Some(heading) = code.split('|').find(is_common)
        {
            let reason =
                format!("has the heading {heading:?}; name it as the column, or remove it");
            return Err(at_line(line, reason));
        }
        // Excel's hint, `sep=;`.
        if !(line == 1 && code.strip_prefix("sep=").is_some_and(|rest| rest.len() <= 1)) {
            push(codes, line, code)?;
        }
    }
    Ok(())
}

fn read_column(text: &str, column: &str, codes: &mut Collector) -> Result<()> {
    let tables = DELIMITERS.into_iter().rev().filter_map(|each| find_header(text, each, column));
    let Some((mut rows, line)) = tables.max_by_key(|(rows, _)| rows.cells().count()) else {
        let reason = format!("no heading {column:?} is in the first {TITLE_ROWS} rows");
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
fn find_header<'a>(text: &'a str, delimiter: char, column: &str) -> Option<(Rows<'a>, u32)> {
    let mut rows = Rows::new(text, delimiter);
    for _ in 0..TITLE_ROWS {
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
