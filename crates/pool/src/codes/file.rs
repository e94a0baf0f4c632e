//! Reading codes from a file, as an editor or a spreadsheet saves it.
//!
//! A code stays text, with its leading zeros. What could be read in two ways is refused.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};
use idlease_client::{Error, Result};

use super::{Codes, Collector, at_line};

/// The largest file, in bytes.
pub const MAX_FILE: usize = 1 << 30;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 20;

/// A first line that is one of these is hardly a code.
const HEADINGS: [&str; 9] =
    ["code", "codes", "coupon", "coupon code", "id", "serial", "sku", "voucher", "voucher code"];

/// A row that is put after the text. A quote that is never closed swallows it.
const END: &str = "\n\0";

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
    let delimiter = DELIMITERS.into_iter().find(|&each| each != '|' && text.contains(each));
    let mut rows = Rows::new(text, delimiter.unwrap_or(','));
    while let Some(line) = rows.advance()? {
        let mut cells = rows.cells().filter(|cell| !cell.is_empty());
        let (Some(code), None) = (cells.next(), cells.next()) else {
            let reason = "has several columns; name the codes' column, or put the code in quotes";
            return Err(at_line(line, reason));
        };
        if codes.lines.is_empty() && HEADINGS.iter().any(|heading| is_heading(code, heading)) {
            let reason = format!("is the heading {code:?}; name it as the column, or remove it");
            return Err(at_line(line, reason));
        }
        push(codes, line, code)?;
    }
    Ok(())
}

fn read_column(text: &str, column: &str, codes: &mut Collector) -> Result<()> {
    let tables = DELIMITERS.into_iter().rev().filter_map(|each| find_header(text, each, column));
    let Some((mut rows, line)) = tables.max_by_key(|(rows, _)| rows.row.len()) else {
        let reason = format!("no heading {column:?} is in the first {TITLE_ROWS} rows");
        return Err(Error::Invalid(reason));
    };
    let header: Vec<String> = rows.cells().map(str::to_owned).collect();
    let mut places = (0..header.len()).filter(|&at| is_heading(&header[at], column));
    let (Some(place), None) = (places.next(), places.next()) else {
        return Err(at_line(line, format!("has the heading {column:?} more than once")));
    };
    while let Some(line) = rows.advance()? {
        if rows.cells().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(at_line(line, "has more columns than the header"));
        }
        // Files that were joined have a header each.
        if !rows.cells().eq(&header) {
            push(codes, line, rows.cells().nth(place).unwrap_or_default())?;
        }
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
    let plain = |text: &str| text.trim().to_lowercase().replace(['_', '\u{a0}'], " ");
    plain(cell) == plain(heading)
}

fn push(codes: &mut Collector, line: u32, code: &str) -> Result<()> {
    let is_rounded = code.split_once("E+").is_some_and(|(digits, power)| {
        let is_number = |text: &str| text.bytes().all(|b| b.is_ascii_digit() || b".,".contains(&b));
        power.len() == 2 && is_number(power) && is_number(digits) && !digits.is_empty()
    });
    if is_rounded {
        let reason = "is a number that a spreadsheet has rounded, like 1.23E+11; \
                      format the column as text, and fill it again";
        return Err(at_line(line, reason));
    }
    codes.push(line, code)
}

/// The rows of a table that are not blank.
struct Rows<'a> {
    text: &'a str,
    reader: csv::Reader<std::io::Chain<&'a [u8], &'static [u8]>>,
    row: StringRecord,
    /// Where the row begins: its byte, and its line as an editor shows it.
    start: usize,
    line: u32,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, delimiter: char) -> Rows<'a> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter as u8);
        let reader = builder.from_reader(text.as_bytes().chain(END.as_bytes()));
        Rows { text, reader, row: StringRecord::new(), start: 0, line: 1 }
    }

    /// Moves to the next row, and returns its line.
    fn advance(&mut self) -> Result<Option<u32>> {
        loop {
            let rest = self.text.get(self.reader.position().byte() as usize..).unwrap_or_default();
            let start = self.text.len() - rest.trim_start_matches(['\r', '\n']).len();
            self.line += line_breaks(&self.text[self.start..start]);
            self.start = start;
            let read = self.reader.read_record(&mut self.row);
            if !read.map_err(|error| at_line(self.line, error))? || self.row.as_slice() == "\0" {
                return Ok(None);
            }
            if self.row.as_slice().ends_with(END) {
                return Err(at_line(self.line, "opens a quote that is never closed"));
            }
            if self.cells().any(|cell| !cell.is_empty()) {
                return Ok(Some(self.line));
            }
        }
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.row.iter().map(|cell| {
            let cell =
                cell.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c));
            // Exports keep leading zeros as ="007", and a quote after a space is not the parser's.
            let quoted = cell.strip_prefix("=\"").or_else(|| cell.strip_prefix('"'));
            quoted.and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(cell)
        })
    }
}

fn line_breaks(text: &str) -> u32 {
    let bytes = text.as_bytes();
    let ends_line = |&at: &usize| match bytes[at] {
        b'\r' => bytes.get(at + 1) != Some(&b'\n'),
        byte => byte == b'\n',
    };
    (0..bytes.len()).filter(ends_line).count() as u32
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
