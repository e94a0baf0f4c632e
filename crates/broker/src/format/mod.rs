//! Formats: a checked pattern, which prints numbers and reads them back.
//!
//! A printed number determines its partition, period and serial. So no two periods print the same
//! date, and the two fields of varying length cannot run into each other.

mod check;
mod dates;
mod field;
mod integer;
mod order;
pub(crate) mod overlap;
mod parse;
mod pattern;
mod radix;
mod render;
pub(crate) mod scramble;
mod stamp;

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use once_cell::race::{OnceBool, OnceBox};

use self::{
    check::Check,
    field::{Field, Spelling},
    scramble::{Scrambler, Secret},
};
pub(crate) use self::{integer::Digits, radix::Radix, render::append_start};
use crate::{
    Cycle, Unit,
    cycle::YearStart,
    error::{Error, Result, invalid},
};

/// The longest format, in bytes.
pub const MAX_FORMAT: usize = 256;

/// Text of a fixed length: literals, with zeros wherever a date field or the check digit goes.
#[derive(Default)]
struct Fixed {
    text: Vec<u8>,
    /// Each date field, and where in `text` it begins.
    fields: Vec<(usize, Field)>,
    check_at: Option<usize>,
}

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

/// What decides a format, beside its pattern.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Options {
    pub reset: Option<Unit>,
    pub year_start: YearStart,
    pub secret: Option<Secret>,
}

/// A checked pattern.
pub(crate) struct Format {
    /// Differs from that of any other format.
    index: usize,
    partition_at: PartitionAt,
    /// Whether the serial is printed as it is, in decimal and without a check digit.
    pub is_plain: bool,
    pub radix: Radix,
    pub width: Option<u8>,
    /// How exact a date must be to be printed: `finest`, or a day if that is not enough.
    pub printed: Unit,
    /// The finest unit among its date fields.
    pub finest: Unit,
    pub cycle: Cycle,
    check: Option<Check>,
    scrambler: Option<Scrambler>,
    pub pattern: String,
    options: Options,
    parts: Vec<Part>,
    /// Where `{seq…}` stands in `pattern`.
    serial_field: std::ops::Range<usize>,
    needs_leading_zeros: OnceBool,
}

impl Format {
    /// Checks a pattern. Each distinct format is kept for the life of the process, so that a
    /// `Number` can point to it without touching a reference count.
    pub fn get(pattern: &str, options: Options) -> Result<&'static Format> {
        /// A tree that only grows, and branches by the bits of a hash. It has no lock, since a
        /// forked child could inherit that while it is held.
        struct Known {
            format: Format,
            branches: [OnceBox<Known>; 2],
        }
        static ROOT: OnceBox<Known> = OnceBox::new();

        let key = options.secret.map(|secret| secret.key);
        let mut path = BuildHasherDefault::<DefaultHasher>::new().hash_one((pattern, key));
        let mut place = &ROOT;
        loop {
            let known = place.get_or_try_init(|| {
                let format = Format::compile(pattern, options)?;
                Ok::<_, Error>(Box::new(Known { format, branches: Default::default() }))
            })?;
            if known.format.pattern == pattern && known.format.options == options {
                return Ok(&known.format);
            }
            place = &known.branches[path as usize % 2];
            path = path.rotate_right(1);
        }
    }

    fn compile(pattern: &str, options: Options) -> Result<Format> {
        static COMPILED: AtomicUsize = AtomicUsize::new(0);
        let mut format = Format {
            index: COMPILED.fetch_add(1, Relaxed),
            partition_at: PartitionAt::Nowhere,
            is_plain: true,
            radix: Radix::Decimal,
            width: None,
            printed: Unit::Never,
            finest: Unit::Never,
            cycle: Cycle::new(Unit::Never, options.year_start),
            check: None,
            scrambler: None,
            pattern: pattern.to_owned(),
            options,
            parts: Vec::new(),
            serial_field: 0..0,
            needs_leading_zeros: OnceBool::new(),
        };
        format.scan(pattern)?;
        format.cycle = Cycle::new(options.reset.unwrap_or(format.finest), options.year_start);
        format.printed =
            if format.has_nested_dates() { format.finest } else { format.finest.max(Unit::Day) };
        format.check_period()?;
        if format.width.is_none() {
            format.check_varying_width()?;
        }
        #[cfg(feature = "scramble")]
        if let Some((secret, width)) = options.secret.zip(format.width) {
            format.scrambler = Some(Scrambler::new(secret, format.radix, width));
        }
        format.is_plain =
            format.radix == Radix::Decimal && format.check.is_none() && options.secret.is_none();
        Ok(format)
    }

    /// Checks that the serial can be told from the partition when its width is not known.
    pub fn check_varying_width(&self) -> Result<()> {
        let varying = |part: &Part| !matches!(part, Part::Fixed(_));
        let mut between = self.parts.iter().skip_while(|part| !varying(part)).skip(1);
        let apart = matches!(between.next(), Some(Part::Fixed(fixed))
            if fixed.text.iter().any(|&byte| self.radix.value(byte).is_none()));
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
        let named = Radix::NAMED.iter().find(|named| named.1 == self.radix);
        let base = named.map(|named| format!(":{}", named.0)).unwrap_or_default();
        let mut pattern = self.pattern.clone();
        pattern.replace_range(self.serial_field.clone(), &format!("{{seq:{width}{base}}}"));
        pattern
    }

    /// Whether a text that both print means the same by both: they differ only in letter case, or
    /// in the width of a serial that is set off from the partition.
    pub fn means_the_same_as(&self, other: &Format) -> bool {
        self.pattern_with_width(1).eq_ignore_ascii_case(&other.pattern_with_width(1))
            && self.fields().eq(other.fields())
            && (self.width == other.width || self.check_varying_width().is_ok())
    }

    pub fn ends_in_plain_serial(&self) -> bool {
        self.is_plain && matches!(self.parts.last(), Some(Part::Serial))
    }

    /// Whether its numbers are all decimal digits, if their partitions are.
    pub fn is_all_digits(&self) -> bool {
        let is_digits = |fixed: &Fixed| fixed.text.iter().all(u8::is_ascii_digit);
        let has_name = self.fields().any(|field| !matches!(field.spelling, Spelling::Digits(_)));
        self.radix == Radix::Decimal && !has_name && self.fixed_parts().all(is_digits)
    }

    /// The same format with a serial of another width.
    pub fn with_width(&self, width: u8) -> Result<&'static Format> {
        Format::get(&self.pattern_with_width(width), self.options)
    }

    /// The largest serial that its width allows.
    pub fn largest_serial(&self) -> i64 {
        self.width.map_or(i64::MAX, |width| self.radix.largest(width.into()))
    }

    #[inline]
    pub fn prints_partition(&self) -> bool {
        self.partition_at != PartitionAt::Nowhere
    }

    pub fn is_scrambled(&self) -> bool {
        self.options.secret.is_some()
    }

    /// Whether its periods and all its date fields are leading parts of `yyyyMMddHHmmss`.
    pub fn has_nested_dates(&self) -> bool {
        !self.cycle.is_named_by_day && self.fields().all(|field| field.place_in_date().is_some())
    }

    fn fixed_parts(&self) -> impl Iterator<Item = &Fixed> {
        self.parts.iter().filter_map(Part::as_fixed)
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        self.fixed_parts().flat_map(|fixed| &fixed.fields).map(|&(_, field)| field)
    }

    fn prints(&self, unit: Unit) -> bool {
        self.fields().any(|field| field.quantity.unit() == unit)
    }
}

impl Part {
    fn as_fixed(&self) -> Option<&Fixed> {
        if let Part::Fixed(fixed) = self { Some(fixed) } else { None }
    }
}

impl Fixed {
    /// Writes its text for `time` over `text`, which has its length. The check digit stays zero.
    fn write(&self, time: jiff::civil::DateTime, years: YearStart, text: &mut [u8]) {
        text.copy_from_slice(&self.text);
        for &(at, field) in &self.fields {
            field.write(field.quantity.at(time, years), &mut text[at..at + field.length()]);
        }
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Format").field(&self.pattern).finish()
    }
}
