//! Formats: the pattern language, and the check that a pattern never prints one number twice.
//!
//! A printed number determines its partition, period and serial. So every unit from the year down
//! to the reset is printed, and the two fields of varying length cannot run into each other.

mod integer;
mod order;
pub(crate) mod overlap;
mod parse;
mod render;
mod stamp;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use once_cell::race::OnceBox;
pub(crate) use render::append_start;

use crate::{
    Unit,
    error::{Error, Result, invalid},
};

/// The longest format, in bytes.
pub const MAX_FORMAT: usize = 256;

/// The widest serial: 18 digits always fit an `i64`.
pub const MAX_WIDTH: u8 = 18;

/// The date fields: their letters, their unit, and the bytes of a `Period` that they print.
const DATE_FIELDS: [(&str, Unit, &[u8]); 7] = [
    ("yyyy", Unit::Year, &[0, 1]),
    ("yy", Unit::Year, &[1]),
    ("MM", Unit::Month, &[2]),
    ("dd", Unit::Day, &[3]),
    ("HH", Unit::Hour, &[4]),
    ("mm", Unit::Minute, &[5]),
    ("ss", Unit::Second, &[6]),
];

/// Text of a fixed length: literals, with `00` wherever a date field goes.
#[derive(Debug, Default)]
struct Fixed {
    text: Vec<u8>,
    /// Where in `text` each pair of digits goes, and which byte of the period it prints.
    pairs: Vec<(usize, u8)>,
}

#[derive(Debug)]
enum Part {
    Fixed(Fixed),
    Serial,
    Partition,
}

/// Where the partition is printed, as seen from the serial.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PartitionAt {
    Nowhere,
    Front,
    Back,
}

/// A checked pattern.
#[derive(Debug)]
pub(crate) struct Format {
    /// Differs from that of any other format.
    index: usize,
    partition_at: PartitionAt,
    pattern: String,
    parts: Vec<Part>,
    /// Where `{seq…}` stands in `pattern`.
    serial_field: std::ops::Range<usize>,
    pub width: Option<u8>,
    /// The finest unit printed.
    pub printed: Unit,
    pub reset: Unit,
}

impl Format {
    /// Checks a pattern. Each distinct format is kept for the life of the process, so that a
    /// `Number` can point to it without touching a reference count.
    pub fn get(pattern: &str, reset: Option<Unit>) -> Result<&'static Format> {
        /// A tree that only grows, and branches by the bits of a hash. It has no lock, since a
        /// forked child could inherit that while it is held.
        struct Known {
            format: Format,
            reset: Option<Unit>,
            branches: [OnceBox<Known>; 2],
        }
        static ROOT: OnceBox<Known> = OnceBox::new();

        let mut path = BuildHasherDefault::<DefaultHasher>::new().hash_one(pattern);
        let mut place = &ROOT;
        loop {
            let known = place.get_or_try_init(|| {
                let format = Format::compile(pattern, reset)?;
                Ok::<_, Error>(Box::new(Known { format, reset, branches: Default::default() }))
            })?;
            if known.format.pattern == pattern && known.reset == reset {
                return Ok(&known.format);
            }
            place = &known.branches[path as usize % 2];
            path = path.rotate_right(1);
        }
    }

    fn compile(pattern: &str, reset: Option<Unit>) -> Result<Format> {
        if pattern.len() > MAX_FORMAT {
            invalid!("the format is {} bytes long; the limit is {MAX_FORMAT}", pattern.len());
        }
        if pattern.chars().any(char::is_control) || pattern.trim() != pattern {
            invalid!("the format {pattern:?} holds a control character, or a space at one end");
        }
        static COMPILED: AtomicUsize = AtomicUsize::new(0);
        let mut format = Format {
            index: COMPILED.fetch_add(1, Relaxed),
            partition_at: PartitionAt::Nowhere,
            pattern: pattern.to_owned(),
            parts: Vec::new(),
            serial_field: 0..0,
            width: None,
            printed: Unit::Never,
            reset: Unit::Never,
        };
        format.scan(pattern)?;
        if format.serial_field.is_empty() {
            invalid!("the format {pattern:?} has no {{seq}}, so its numbers would repeat");
        }
        format.reset = reset.unwrap_or(format.printed);
        format.check_period()?;
        if format.width.is_none() {
            format.check_varying_width()?;
        }
        Ok(format)
    }

    fn scan(&mut self, pattern: &str) -> Result<()> {
        let mut rest = pattern;
        while let Some(brace) = rest.find(['{', '}']) {
            self.literal(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                self.literal(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let Some((field, after)) = rest.strip_prefix('{').and_then(|r| r.split_once('}'))
            else {
                invalid!("the format {pattern:?} has an unmatched brace; double it to print one");
            };
            self.field(field, pattern.len() - rest.len()..pattern.len() - after.len())?;
            rest = after;
        }
        self.literal(rest);
        Ok(())
    }

    fn field(&mut self, field: &str, place: std::ops::Range<usize>) -> Result<()> {
        if field == "partition" {
            if self.prints_partition() {
                invalid!("the format has {{partition}} twice");
            }
            self.partition_at =
                if self.serial_field.is_empty() { PartitionAt::Front } else { PartitionAt::Back };
            self.parts.push(Part::Partition);
        } else if field == "seq" || field.starts_with("seq:") {
            if !self.serial_field.is_empty() {
                invalid!("the format has {{seq}} twice");
            }
            self.width = match field.strip_prefix("seq:").map(str::parse) {
                None => None,
                Some(Ok(width @ 1..=MAX_WIDTH)) => Some(width),
                Some(_) => invalid!("the width in {{{field}}} must be from 1 to {MAX_WIDTH}"),
            };
            self.serial_field = place;
            self.parts.push(Part::Serial);
        } else {
            self.date_fields(field)?;
        }
        Ok(())
    }

    fn date_fields(&mut self, field: &str) -> Result<()> {
        let mut rest = field;
        loop {
            let run = rest.len() - rest.trim_start_matches(|c| rest.starts_with(c)).len();
            let (letters, after) = rest.split_at(run);
            if let Some((_, unit, bytes)) = DATE_FIELDS.iter().find(|date| date.0 == letters) {
                self.printed = self.printed.max(*unit);
                for &byte in *bytes {
                    let fixed = self.fixed();
                    fixed.pairs.push((fixed.text.len(), byte));
                    fixed.text.extend(b"00");
                }
            } else if letters.starts_with(['-', '_', '/', '.', ':', ' ']) {
                self.literal(letters);
            } else {
                let meant = DATE_FIELDS.iter().find(|date| date.0.eq_ignore_ascii_case(letters));
                let hint = meant.map(|date| format!("; write {} for {letters}", date.0));
                invalid!(
                    "unknown field {{{field}}}: the fields are yyyy, yy, MM, dd, HH, mm, ss, seq, \
                     seq:WIDTH and partition{}",
                    hint.unwrap_or_default()
                );
            }
            rest = after;
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    fn literal(&mut self, text: &str) {
        if !text.is_empty() {
            self.fixed().text.extend(text.as_bytes());
        }
    }

    fn fixed(&mut self) -> &mut Fixed {
        if !matches!(self.parts.last(), Some(Part::Fixed(_))) {
            self.parts.push(Part::Fixed(Fixed::default()));
        }
        match self.parts.last_mut() {
            Some(Part::Fixed(fixed)) => fixed,
            _ => unreachable!("a fixed part was just pushed"),
        }
    }

    fn check_period(&self) -> Result<()> {
        let Format { pattern, reset, printed, .. } = self;
        let restarts = |unit: &Unit| *unit != Unit::Never && unit <= reset;
        let Some(missing) = Unit::ALL.into_iter().filter(restarts).find(|&u| !self.prints(u))
        else {
            return Ok(());
        };
        let fix = if missing == Unit::Month && self.prints(Unit::Minute) {
            "mm is the minute: write MM for the month".to_owned()
        } else if reset > printed {
            format!("print it, or reset by {printed}")
        } else {
            let letters = DATE_FIELDS.iter().find(|date| date.1 == missing).map_or("", |d| d.0);
            format!("add {{{letters}}}, or reset by {}", Unit::ALL[missing as usize - 1])
        };
        invalid!(
            "the format {pattern:?} would repeat numbers: its serial restarts each {reset}, but it \
             does not print the {missing}; {fix}"
        )
    }

    /// Checks that the serial can be told from the partition when its width is not known.
    pub fn check_varying_width(&self) -> Result<()> {
        let varying = |part: &Part| !matches!(part, Part::Fixed(_));
        let mut between = self.parts.iter().skip_while(|part| !varying(part)).skip(1);
        let apart = matches!(between.next(), Some(Part::Fixed(fixed))
            if !fixed.text.iter().all(u8::is_ascii_digit));
        if self.prints_partition() && !apart {
            invalid!(
                "the format {:?} would repeat numbers: with a serial of varying width, partition \
                 \"a1\" with serial 1 reads like \"a\" with 11; put a separator such as - between \
                 {{partition}} and {{seq}}",
                self.pattern
            );
        }
        Ok(())
    }

    /// The pattern with a serial of another width.
    pub fn pattern_with_width(&self, width: u8) -> String {
        let mut pattern = self.pattern.clone();
        pattern.replace_range(self.serial_field.clone(), &format!("{{seq:{width}}}"));
        pattern
    }

    #[inline]
    pub fn prints_partition(&self) -> bool {
        self.partition_at != PartitionAt::Nowhere
    }

    /// Whether the year is printed with two digits only, which stand for 2000 to 2099.
    pub fn hides_century(&self) -> bool {
        self.prints(Unit::Year) && !self.prints_byte(0)
    }

    fn prints(&self, unit: Unit) -> bool {
        self.prints_byte(unit as u8)
    }

    fn prints_byte(&self, byte: u8) -> bool {
        let prints = |fixed: &Fixed| fixed.pairs.iter().any(|pair| pair.1 == byte);
        self.parts.iter().any(|part| matches!(part, Part::Fixed(fixed) if prints(fixed)))
    }
}
