//! The rows of a table that are not blank, each with its line as an editor shows it.

use std::io::{Chain, Read, Take};

use csv::{ReaderBuilder, StringRecord};
use idlease_client::Result;

use super::at_line;

/// A row that is put after the text. A quote that is never closed swallows it.
const END: &str = "\n\0";

/// The longest row, in bytes. Each of its cells takes memory, even an empty one.
const MAX_ROW: usize = 1 << 20;

/// What is left of a file, and the line that it begins in.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub rest: &'a str,
    pub line: u32,
}

pub(super) struct Rows<'a> {
    text: &'a str,
    reader: csv::Reader<Take<Chain<&'a [u8], &'static [u8]>>>,
    row: StringRecord,
    /// Where the row begins: its byte, and its line.
    start: usize,
    line: u32,
}

impl<'a> Rows<'a> {
    pub fn new(Text { rest: text, line }: Text<'a>, delimiter: char) -> Rows<'a> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter as u8);
        let reader = builder.from_reader(text.as_bytes().chain(END.as_bytes()).take(0));
        Rows { text, reader, row: StringRecord::new(), start: 0, line }
    }

    /// Moves to the next row, and returns its line.
    pub fn advance(&mut self) -> Result<Option<u32>> {
        loop {
            let rest = self.text.get(self.reader.position().byte() as usize..).unwrap_or_default();
            let start = self.text.len() - rest.trim_start_matches(['\r', '\n']).len();
            self.line += line_breaks(&self.text[self.start..start]);
            self.start = start;
            let blank = rest.len() - (self.text.len() - start);
            self.reader.get_mut().set_limit((blank + MAX_ROW) as u64);
            let read = self.reader.read_record(&mut self.row);
            if self.reader.get_ref().limit() == 0 {
                let reason = "begins a row of over 1 MiB, or opens a quote that is never closed";
                return Err(at_line(self.line, reason));
            }
            if !read.map_err(|error| at_line(self.line, error))? || self.row.as_slice() == "\0" {
                return Ok(None);
            }
            if self.row.as_slice().ends_with(END) {
                return Err(at_line(self.line, "opens a quote that is never closed"));
            }
            if self.filled() > 0 {
                return Ok(Some(self.line));
            }
        }
    }

    /// How many cells of the row are not empty.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.row.iter().map(|cell| {
            let cell =
                cell.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c));
            // Exports keep leading zeros as ="007", and a quote after a space is not the parser's.
            let quoted = cell.strip_prefix("=\"").or_else(|| cell.strip_prefix('"'));
            quoted.and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(cell)
        })
    }
}

pub(super) fn line_breaks(text: &str) -> u32 {
    let bytes = text.as_bytes();
    let ends_line = |&at: &usize| match bytes[at] {
        b'\r' => bytes.get(at + 1) != Some(&b'\n'),
        byte => byte == b'\n',
    };
    (0..bytes.len()).filter(ends_line).count() as u32
}
