//! Which texts of one format another could print too.
//!
//! A set of texts of one length is a [`Shape`]: a range of bytes for each position. All that a
//! format has printed is a few such sets, and two sets meet where their ranges do. Where this
//! is not exact, it finds too much in common, never too little.

use std::ops::RangeInclusive;

use super::{Format, Part};
use crate::{MAX_NAME, Period, Unit};

const DIGITS: (u8, u8) = (b'0', b'9');

/// The largest value of each byte of a period, as two digits.
const LARGEST_DATE: &[u8; 14] = b"99991939295959";

/// A range of bytes for each position.
type Shape = Vec<(u8, u8)>;

/// What stands at one position of a text.
#[derive(Clone, Copy)]
enum Position {
    Literal(u8),
    /// This digit of `yyyyMMddHHmmss`.
    Date(usize),
    Serial(usize),
    Partition,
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
        _ => up_to(format!("{:9<14}", last_date.digits()).as_bytes()),
    };
    let mut found: Option<(i64, Period)> = None;
    for old_digits in old.serial_lengths(last_serial) {
        let largest =
            last_serial.min(10_i64.checked_pow(old_digits as u32).map_or(i64::MAX, |n| n - 1));
        let serials = up_to(format!("{largest:0old_digits$}").as_bytes());
        for (ours, theirs, new_digits) in layouts(old, old_digits, new) {
            let read = |date: &Shape, serial: &Shape| {
                let text = fill(&ours, date, &old.unpadded(serial.clone()))?;
                new.read(&theirs, &text, new_digits, from)
            };
            if read(&vec![DIGITS; 14], &vec![DIGITS; old_digits]).is_none() {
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
    for new_digits in new.serial_lengths(i64::MAX) {
        let [ours, theirs] =
            [(old, old_digits), (new, new_digits)].map(|(p, d)| p.layout(d, 0).len());
        // Beyond this, more partition only meets more partition.
        for length in (ours..=ours + old.partition_lengths().end().min(&(theirs + 1)))
            .filter(|&l| l >= theirs)
        {
            let (own, other) = (length - ours, length - theirs);
            if old.partition_lengths().contains(&own) && new.partition_lengths().contains(&other) {
                all.push((old.layout(old_digits, own), new.layout(new_digits, other), new_digits));
            }
        }
    }
    all
}

/// The strings of digits from zero up to `last`.
fn up_to(last: &[u8]) -> Vec<Shape> {
    let exact: Shape = last.iter().map(|&digit| (digit, digit)).collect();
    let below = (0..last.len()).filter(|&at| last[at] > b'0').map(|at| {
        [&exact[..at], &[(b'0', last[at] - 1)], &vec![DIGITS; last.len() - at - 1]].concat()
    });
    below.chain([exact.clone()]).collect()
}

/// The texts of a layout with these dates and serials, if there are any.
fn fill(layout: &[Position], date: &Shape, serial: &Shape) -> Option<Shape> {
    let range = |position: &Position| match *position {
        Position::Literal(byte) => Some((byte, byte)),
        Position::Date(digit) => meet(date[digit], (b'0', LARGEST_DATE[digit])),
        Position::Serial(digit) => meet(serial[digit], DIGITS),
        Position::Partition => Some((0, u8::MAX)),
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
        narrowest..=self.format.width.and(widest).unwrap_or(last.to_string().len())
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
                Part::Partition => layout.resize(start + partition, Position::Partition),
                Part::Fixed(fixed) => {
                    layout.extend(fixed.text.iter().copied().map(Position::Literal));
                    for &(at, byte) in &fixed.pairs {
                        for half in 0..2 {
                            layout[start + at + half] =
                                Position::Date(2 * usize::from(byte) + half);
                        }
                    }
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
        if self.format.hides_century() {
            date[..2].copy_from_slice(&[(b'2', b'2'), (b'0', b'0')]);
        }
        let mut serial = self.unpadded(vec![DIGITS; digits]);
        for (position, &range) in layout.iter().zip(texts) {
            match *position {
                Position::Literal(byte) => drop(meet(range, (byte, byte))?),
                Position::Date(digit) => date[digit] = meet(range, date[digit])?,
                Position::Serial(digit) => serial[digit] = meet(range, serial[digit])?,
                Position::Partition => {}
            }
        }
        let highest =
            |shape: Shape| String::from_iter(shape.iter().map(|range| char::from(range.1)));
        let date = Period::from_digits(&highest(date)).ok()?.within(self.format.printed);
        let serial = highest(serial).parse().unwrap_or(i64::MAX);
        (date.within(self.format.reset) >= from).then_some((serial, date))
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
        definition.timezone = format.contains("yy").then(|| "UTC".to_owned());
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
        ] {
            let floor = floor(&rules(old).unwrap(), 41, &rules(new).unwrap());
            assert_eq!(floor.map(|floor| floor.above), above, "{old} and {new}");
        }
    }

    #[test]
    fn above_its_floor_no_format_prints_a_text_of_another() {
        let pieces = ["", "", "", "", "", "", "1", "2", "27", "0", "{yy}", "{yyMM}", "{partition}"];
        let mut random = fastrand::Rng::with_seed(7);
        let mut format = || loop {
            let [before, middle, after] = [(); 3].map(|()| random.choice(pieces).unwrap());
            let serial = random.choice(["{seq}", "{seq:2}", "{seq:3}"]).unwrap();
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
        for _ in 0..100 {
            let (old, new) = (format(), format());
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
