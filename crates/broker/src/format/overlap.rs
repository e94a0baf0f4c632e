//! Which texts of one format another could print too.
//!
//! A set of texts of one length is a [`Shape`]: a range of bytes for each position. All that a
//! format has printed is a few such sets, and two sets meet where their ranges do. Where this
//! is not exact, it finds too much in common, never too little. Letter case makes no difference, as
//! in many databases, unless a format is in base 62.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::{
    Format, Part,
    field::{Field, Quantity, Spelling},
};
use crate::{MAX_NAME, Period, Unit, cycle::period_of_day};

const DIGITS: (u8, u8) = (b'0', b'9');

/// The largest value of each byte of a period, as two digits.
const LARGEST_DATE: &[u8; 14] = b"99991939295959";

/// A range of bytes for each position.
type Shape = Vec<(u8, u8)>;

/// What stands at one position of a text.
#[derive(Clone, Copy)]
enum Position {
    /// A literal, or any byte of a range.
    Among((u8, u8)),
    /// This digit of `yyyyMMddHHmmss`. See [`Printer::other_year`].
    Date(usize),
    Serial(usize),
}

/// A format, and the widths to which its serial has been padded.
pub(crate) struct Printer<'a> {
    pub format: &'a Format,
    pub widths: Vec<usize>,
}

/// Of the texts that `old` prints up to this date and this serial, takes those that `new` could
/// print too. Returns their highest serial and latest date as `new` reads them, ignoring dates
/// before the period `from`.
pub(crate) fn overlap(
    (old, last_date, last_serial): (&Printer, Period, i64),
    (new, from): (&Printer, Period),
) -> Option<(i64, Period)> {
    let dates = match old.format.printed {
        Unit::Never => vec![Vec::new()],
        _ => up_to(format!("{:9<14}", old.digits_of(last_date)).as_bytes(), DIGITS),
    };
    let mut found: Option<(i64, Period)> = None;
    for old_digits in old.serial_lengths(last_serial) {
        let (radix, mut largest) = (old.format.radix, Vec::new());
        let serial = last_serial.min(radix.largest(old_digits));
        radix.encode(&mut largest, serial as u64, old_digits.min(radix.widest().into()) as u8);
        let serials = up_to(&largest, old.symbols());
        for (ours, theirs, new_digits) in layouts(old, old_digits, new) {
            let read = |date: &Shape, serial: &Shape| {
                let text = fill(&ours, date, &old.unpadded(serial.clone()))?;
                new.read(&theirs, &text, new_digits, from)
            };
            if read(&vec![DIGITS; 14], &vec![old.symbols(); old_digits]).is_none() {
                continue;
            }
            let pairs = dates.iter().flat_map(|date| serials.iter().map(move |s| (date, s)));
            for (serial, date) in pairs.filter_map(|(date, serial)| read(date, serial)) {
                found = Some(found.map_or((serial, date), |(s, d)| (s.max(serial), d.max(date))));
            }
        }
    }
    found
}

/// Each way in which texts of both can have the same length, and the digits of `new`'s serial.
fn layouts(
    old: &Printer,
    old_digits: usize,
    new: &Printer,
) -> Vec<(Vec<Position>, Vec<Position>, usize)> {
    let mut all = Vec::new();
    let folds = old.format.radix.ignores_case() && new.format.radix.ignores_case();
    let folded = |layout: Vec<Position>| -> Vec<Position> {
        let fold = |position| match position {
            Position::Among((low, high)) if folds && low == high => {
                Position::Among((low.to_ascii_uppercase(), low.to_ascii_uppercase()))
            }
            other => other,
        };
        layout.into_iter().map(fold).collect()
    };
    for new_digits in new.serial_lengths(i64::MAX) {
        let [ours, theirs] =
            [(old, old_digits), (new, new_digits)].map(|(p, d)| p.layout(d, 0).len());
        // Beyond this, more partition only meets more partition.
        for length in (ours..=ours + old.partition_lengths().end().min(&(theirs + 1)))
            .filter(|&l| l >= theirs)
        {
            let (own, other) = (length - ours, length - theirs);
            if old.partition_lengths().contains(&own) && new.partition_lengths().contains(&other) {
                let [ours, theirs] =
                    [old.layout(old_digits, own), new.layout(new_digits, other)].map(folded);
                all.push((ours, theirs, new_digits));
            }
        }
    }
    all
}

/// The strings of these symbols from zero up to `last`.
fn up_to(last: &[u8], symbols: (u8, u8)) -> Vec<Shape> {
    let exact: Shape = last.iter().map(|&digit| (digit, digit)).collect();
    let below = (0..last.len()).filter(|&at| last[at] > b'0').map(|at| {
        [&exact[..at], &[(b'0', last[at] - 1)], &vec![symbols; last.len() - at - 1]].concat()
    });
    below.chain([exact.clone()]).collect()
}

/// The texts of a layout with these dates and serials, if there are any.
fn fill(layout: &[Position], date: &Shape, serial: &Shape) -> Option<Shape> {
    let range = |position: &Position| match *position {
        Position::Among(range) => Some(range),
        Position::Date(digit) => meet(date[digit], (b'0', LARGEST_DATE[digit])),
        Position::Serial(digit) => Some(serial[digit]),
    };
    layout.iter().map(range).collect()
}

fn meet(one: (u8, u8), other: (u8, u8)) -> Option<(u8, u8)> {
    Some((one.0.max(other.0), one.1.min(other.1))).filter(|(low, high)| low <= high)
}

impl Printer<'_> {
    fn serial_lengths(&self, last: i64) -> RangeInclusive<usize> {
        let widest = self.widths.iter().max().copied();
        let narrowest = self.widths.iter().min().copied().unwrap_or(1);
        narrowest..=self.format.width.and(widest).unwrap_or(self.format.radix.length(last))
    }

    /// A range that holds the serial's alphabet.
    fn symbols(&self) -> (u8, u8) {
        (b'0', self.format.radix.alphabet()[self.format.radix as usize - 1])
    }

    /// The fiscal year or the week's year, if that is the only kind of year printed. It then takes
    /// the year's place in a date, and any other field counts as having had every value.
    fn other_year(&self) -> Option<Quantity> {
        let first = self.format.fields().map(|field| field.quantity).min();
        first.filter(|&first| first.is_year() && first != Quantity::Year)
    }

    /// The leading digits of `date`, as positions count them.
    fn digits_of(&self, date: Period) -> String {
        let Some(year) = self.other_year() else { return date.digits() };
        // Its day may be one that the month lacks.
        let month = || Some(date.within(Unit::Month).start()?.last_of_month());
        let time = date.start().or_else(month);
        format!(
            "{:04}",
            time.map_or(9999, |time| year.at(time, self.format.cycle.year_start)).min(9999)
        )
    }

    /// The latest date that has no higher digits than these.
    fn date_of(&self, digits: &str) -> Option<Period> {
        let date = Period::from_digits(digits).ok()?;
        let Some(year) = self.other_year() else { return Some(date) };
        let (value, years) = (digits[..4].parse::<i16>().ok()?, self.format.cycle.year_start);
        let last_day = || {
            let mut day = Date::new(value - 1, 1, 1).ok()?;
            while year.at(day.into(), years) <= value {
                day = year.skip_towards(value + 1, day, years)?;
            }
            day.yesterday().ok()
        };
        Some(last_day().map_or(Period::LAST, |day| period_of_day(day).last(Unit::Second)))
    }

    fn positions_of(&self, field: Field) -> impl Iterator<Item = Position> {
        let place = match self.other_year() {
            Some(year) => (field.quantity == year).then(|| 4 - field.length()),
            None => field.place_in_date(),
        };
        (0..field.length()).map(move |at| match (place, field.spelling) {
            (Some(place), _) => Position::Date(place + at),
            (None, Spelling::Digits(_)) => Position::Among(DIGITS),
            (None, _) => Position::Among((b'A', b'z')),
        })
    }

    fn partition_lengths(&self) -> RangeInclusive<usize> {
        if self.format.prints_partition() { 1..=MAX_NAME } else { 0..=0 }
    }

    /// A serial begins with a zero only if it was padded to its length, or is zero.
    fn unpadded(&self, mut serial: Shape) -> Shape {
        if serial.len() > 1 && !self.widths.contains(&serial.len()) {
            serial[0].0 = serial[0].0.max(b'1');
        }
        serial
    }

    fn layout(&self, digits: usize, partition: usize) -> Vec<Position> {
        let mut layout = Vec::new();
        for part in &self.format.parts {
            let start = layout.len();
            match part {
                Part::Serial => layout.extend((0..digits).map(Position::Serial)),
                Part::Partition => layout.resize(start + partition, Position::Among((0, u8::MAX))),
                Part::Fixed(fixed) => {
                    layout.extend(fixed.text.iter().map(|&byte| Position::Among((byte, byte))));
                    for &(at, field) in &fixed.fields {
                        layout.splice(
                            start + at..start + at + field.length(),
                            self.positions_of(field),
                        );
                    }
                    fixed.check_at.inspect(|at| layout[start + at] = Position::Among(DIGITS));
                }
            }
        }
        layout
    }

    /// The highest serial and the latest date among `texts`, if this format prints any of them.
    fn read(
        &self,
        layout: &[Position],
        texts: &Shape,
        digits: usize,
        from: Period,
    ) -> Option<(i64, Period)> {
        let mut date: Shape = LARGEST_DATE.iter().map(|&largest| (b'0', largest)).collect();
        if self.format.fields().any(Field::hides_century) {
            date[..2].copy_from_slice(&[(b'2', b'2'), (b'0', b'0')]);
        }
        let mut serial = self.unpadded(vec![self.symbols(); digits]);
        for (position, &range) in layout.iter().zip(texts) {
            match *position {
                Position::Among(own) => drop(meet(range, own)?),
                Position::Date(digit) => date[digit] = meet(range, date[digit])?,
                Position::Serial(digit) => serial[digit] = meet(range, serial[digit])?,
            }
        }
        let date =
            self.date_of(&String::from_iter(date.iter().map(|range| char::from(range.1))))?;
        let (date, radix) = (date.within(self.format.printed), self.format.radix);
        let highest = serial.into_iter().map(|(low, high)| {
            radix.alphabet().iter().copied().rfind(|symbol| (low..=high).contains(symbol))
        });
        let serial = radix.decode(&highest.collect::<Option<Vec<_>>>()?).unwrap_or(i64::MAX);
        (self.format.cycle.of(date) >= from).then_some((serial, date))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use crate::{
        Definition, Period, Rules,
        record::{Past, StoredFloor},
    };

    /// 15 January 2027.
    const NOW: i64 = 1_800_000_000_000;
    const DAY: i64 = 86_400_000;

    fn rules(format: &str) -> Option<Rules> {
        let mut definition = Definition::new("n").format(format);
        definition.timezone =
            ["yy", "FY", "GG"].iter().any(|year| format.contains(year)).then(|| "UTC".to_owned());
        definition.year_starts = format.contains("FY").then(|| "02-01".to_owned());
        Rules::new(&definition).ok()
    }

    fn floor(old: &Rules, highest: i64, new: &Rules) -> Option<StoredFloor> {
        let highest = Some(StoredFloor { above: highest, through: old.date(NOW) });
        let past = Past { definition: old.definition().clone(), swept: Period::NONE, highest };
        new.overlap(&past, new.period(NOW)).unwrap()
    }

    #[test]
    fn the_floor_is_no_higher_than_it_must_be() {
        for (old, new, above) in [
            ("INV-2027-{seq:4}", "INV-{yyyy}-{seq:4}", Some(41)),
            ("INV-2026-{seq:4}", "INV-{yyyy}-{seq:4}", None),
            ("{yyyyMMdd}{seq:3}", "{seq}", Some(20_270_115_041)),
            ("{seq}", "{yyyyMMdd}{seq:3}", None),
            ("A1{seq:2}", "A{seq:3}", Some(141)),
            ("A-{seq}", "B-{seq}", None),
            ("A{seq:3}", "A{seq:3:hex}", Some(0x41)),
            ("A{seq:3:hex}", "A{seq:3}", Some(29)),
            ("A{seq:3}", "A{seq:2}{check}", Some(4)),
        ] {
            let floor = floor(&rules(old).unwrap(), 41, &rules(new).unwrap());
            assert_eq!(floor.map(|floor| floor.above), above, "{old} and {new}");
        }
    }

    #[test]
    fn above_its_floor_no_format_prints_a_text_of_another() {
        let pieces = [
            "",
            "",
            "",
            "",
            "",
            "",
            "1",
            "2",
            "27",
            "0",
            "{yy}",
            "{yyMM}",
            "{partition}",
            "{FY2}",
            "{GG}{ww}",
            "{yy}{Q}",
            "A",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        let mut format = || loop {
            let [before, middle, after] = [(); 3].map(|()| random.choice(pieces).unwrap());
            let serial = random
                .choice([
                    "{seq}",
                    "{seq:2}",
                    "{seq:3}",
                    "{seq:2:hex}",
                    "{seq:base32}",
                    "{seq:2}{check}",
                ])
                .unwrap();
            if let Some(rules) = rules(&format!("{before}{middle}{serial}{after}")) {
                return rules;
            }
        };
        let texts = |rules: &Rules, time, serials: std::ops::RangeInclusive<i64>| {
            let partitions =
                ["1", "2", "27", "1-"].map(|p| rules.definition().partitioned.then_some(p));
            let print =
                |serial| partitions.map(|partition| rules.render(time, partition, serial).ok());
            serials.flat_map(print).flatten().map(|number| number.to_string()).collect::<Vec<_>>()
        };
        let mut collisions = 0;
        for _ in 0..300 {
            let (old, new) = (format(), format());
            // Such a pair is refused, and needs no floor.
            if new.check_integers_differ(&old).is_err() {
                continue;
            }
            let printed: HashSet<_> = texts(&old, NOW, 1..=120).into_iter().collect();
            let floor = floor(&old, 120, &new);
            for time in [NOW, NOW + 40 * DAY] {
                let above =
                    floor.filter(|floor| new.period(time) <= floor.through).map_or(0, |f| f.above);
                let repeats = |first: i64| {
                    texts(&new, time, first..=400).iter().any(|text| printed.contains(text))
                };
                assert!(
                    !repeats(above.saturating_add(1)),
                    "{:?} after {:?}",
                    new.definition(),
                    old.definition()
                );
                collisions += u32::from(repeats(1));
            }
        }
        assert!(collisions > 10, "the formats must be able to collide, and did {collisions} times");
    }
}
