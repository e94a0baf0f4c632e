//! The codes of one load, each with the line that it came from.
//!
//! Codes may be secret, so errors name lines and never quote them.

mod edges;
mod file;
mod rows;

use std::collections::HashMap;

use idlease_client::{Error, Result};

pub use self::file::MAX_FILE;
use crate::{List, list::Packer};

/// The longest code of a [`Pool`](crate::Pool), in bytes.
pub const MAX_CODE: usize = 1024;

/// How many lines an error lists.
const LISTED: usize = 20;

/// Codes to load into a [`Pool`](crate::Pool). There is at least one.
#[derive(Clone)]
pub struct Codes {
    pub(crate) list: List,
    lines: Vec<u32>,
    skipped: Vec<u32>,
}

#[derive(Default)]
struct Collector {
    packer: Packer,
    lines: Vec<u32>,
    skipped: Vec<u32>,
}

impl Collector {
    fn push(&mut self, line: u32, code: &str) -> Result<()> {
        if code.is_empty() {
            return Err(at_line(line, "has no code"));
        }
        if code.len() > MAX_CODE {
            let size = code.len();
            return Err(at_line(
                line,
                format!("has a code of {size} bytes; the limit is {MAX_CODE}"),
            ));
        }
        if let Some(control) = code.chars().find(|c| c.is_control()) {
            return Err(at_line(
                line,
                format!("has the control character {control:?} in its code"),
            ));
        }
        self.lines.push(line);
        self.packer.push(code)
    }

    fn finish(self) -> Result<Codes> {
        if self.lines.is_empty() {
            return Err(Error::Invalid("there are no codes to load".to_owned()));
        }
        Ok(Codes { list: self.packer.finish(), lines: self.lines, skipped: self.skipped })
    }
}

fn at_line(line: u32, reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("line {line} {reason}"))
}

impl Codes {
    /// Takes codes exactly as they are. In errors, the first is line 1.
    ///
    /// # Errors
    /// `Invalid` if there is none, or one is empty, too long, or holds a control character.
    pub fn new(codes: impl IntoIterator<Item: AsRef<str>>) -> Result<Codes> {
        let mut collector = Collector::default();
        (1..).zip(codes).try_for_each(|(line, code)| collector.push(line, code.as_ref()))?;
        collector.finish()
    }

    /// The codes, in order.
    pub fn list(&self) -> &List {
        &self.list
    }

    /// The lines that [`Codes::read`] took for comments, a title or a footer.
    pub fn skipped(&self) -> &[u32] {
        &self.skipped
    }

    /// Refuses codes that stand twice, or that are among the `earlier` ones.
    pub(crate) fn check_repeats(&self, earlier: &List) -> Result<()> {
        let mut lines = HashMap::with_capacity(self.lines.len());
        let (mut count, mut listed) = (0, Vec::new());
        let mut note = |repeat: std::fmt::Arguments| {
            count += 1;
            if count <= LISTED {
                listed.push(repeat.to_string());
            }
        };
        for (code, &line) in self.list.iter().zip(&self.lines) {
            let first = *lines.entry(code).or_insert(line);
            if first != line {
                note(format_args!("line {line} repeats line {first}"));
            }
        }
        for (position, code) in (1_u64..).zip(earlier.iter()) {
            if let Some(line) = lines.get(code) {
                note(format_args!("line {line} is already in the pool, at position {position}"));
            }
        }
        if count > LISTED {
            listed.push(format!("and {} more", count - LISTED));
        }
        match listed.is_empty() {
            true => Ok(()),
            false => Err(Error::Invalid(format!("codes are repeated: {}", listed.join("; ")))),
        }
    }
}

impl std::fmt::Debug for Codes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Codes").field(&self.list).finish()
    }
}
