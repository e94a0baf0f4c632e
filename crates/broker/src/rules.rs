//! A definition that has been checked, and what follows from it.
//!
//! Counters, ceilings and floors are kept *aligned*: each leaves the sequence's offset when
//! divided by its stride. So advancing a counter by `n` strides yields exactly `n` IDs.

use std::borrow::Cow;

use crate::{
    Alteration, Calendar, Definition, Millis, Number, PartitionName, Period, Unit,
    error::{Error, Result, invalid},
    format::{
        Format, MAX_FORMAT, MAX_WIDTH,
        overlap::{Printer, overlap},
    },
    name::{self, MAX_NAME},
    record::{Past, StoredFloor},
    store::CounterId,
};

/// The largest stride.
pub const MAX_STRIDE: i64 = 1024;

/// The most IDs in one lease. Times the largest stride, it is still exact in a Lua number.
pub const MAX_STEP: u64 = 1 << 42;

/// A checked [`Definition`].
#[derive(Clone, Debug)]
pub struct Rules {
    definition: Definition,
    format: &'static Format,
    calendar: Calendar,
}

impl Rules {
    /// Checks a definition, and spells out what it leaves implied.
    pub fn new(definition: &Definition) -> Result<Rules> {
        let mut definition = Definition { above: None, ..definition.clone() };
        let Definition { start, max, stride, offset, .. } = definition;
        name::check_name(&definition.name)?;
        if start < 0 {
            invalid!("the start is {start}; IDs cannot be negative");
        }
        if !(1..=MAX_STRIDE).contains(&stride) {
            invalid!("the stride is {stride}; it must be from 1 to {MAX_STRIDE}");
        }
        if !(0..stride).contains(&offset) {
            invalid!("the offset is {offset}; it must be from 0 to one below the stride, {stride}");
        }
        if definition.narrower.iter().any(|(width, _)| !(1..=MAX_WIDTH).contains(width)) {
            invalid!("an earlier width of the serial is not from 1 to {MAX_WIDTH}");
        }
        if definition.format.is_none() && definition.reset.is_some_and(|r| r != Unit::Never) {
            invalid!("a serial that restarts would repeat; add a format that prints the date");
        }
        let format =
            Format::get(definition.format.as_deref().unwrap_or("{seq}"), definition.reset)?;
        let calendar = match (&definition.timezone, format.printed) {
            (None, Unit::Never) => Calendar::UTC,
            (None, _) => invalid!("a dated format needs a time zone, such as UTC or Asia/Shanghai"),
            (Some(_), Unit::Never) => invalid!("a time zone needs a format that prints a date"),
            (Some(zone), _) => Calendar::new(zone)?,
        };
        definition.partitioned |= format.prints_partition();
        if definition.folds_partitions.0.take_if(|_| !definition.partitioned).is_some() {
            invalid!("the spelling of partitions matters only to a sequence that has them");
        }
        definition.reset = Some(format.reset).filter(|&reset| reset != format.printed);

        let rules = Rules { definition, format, calendar };
        let largest = max.min(largest_serial(format.width));
        if largest < start || rules.align(largest) < start {
            invalid!("no ID lies between the start, {start}, and the maximum, {largest}");
        }
        Ok(rules)
    }

    /// Checks what is asked only of a sequence that is being created.
    pub fn check_new(&self) -> Result<()> {
        self.format.check_new(self.definition.strict)
    }

    /// The definition, in the form in which it is stored.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The calendar of the sequence's zone.
    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    /// How often the serial restarts.
    #[inline]
    pub fn reset(&self) -> Unit {
        self.format.reset
    }

    /// The date that a number taken at `time` prints: its period, or something finer.
    pub fn date(&self, time: Millis) -> Period {
        self.calendar.period(time, self.format.printed)
    }

    /// The period whose counter serves at `time`.
    pub fn period(&self, time: Millis) -> Period {
        self.calendar.period(time, self.format.reset)
    }

    /// The period `first`, and those after it up to `last`.
    pub(crate) fn periods(&self, first: Period, last: Period) -> impl Iterator<Item = Period> {
        std::iter::successors(Some(first), move |&period| {
            Some(self.period(self.calendar.end(period)))
                .filter(|&next| period < next && next <= last)
        })
    }

    /// Whether the largest text among its numbers lies in the latest period that has any.
    pub(crate) fn sorts_by_period(&self, across_partitions: bool) -> bool {
        self.format.sorts_by_period(across_partitions)
    }

    /// The floor that keeps these rules, from the period `from` on, off what `past` has printed.
    pub(crate) fn overlap(&self, past: &Past, from: Period) -> Result<Option<StoredFloor>> {
        let old = Rules::new(&past.definition)?;
        let widest = old.definition.max.min(largest_serial(old.format.width));
        let swept = (past.swept != Period::NONE).then(|| (past.swept.previous(), widest));
        let kept = past.highest.map(|floor| (floor.through, floor.above.min(widest)));
        let floors = swept.into_iter().chain(kept).filter(|&(_, serial)| serial >= 0).filter_map(
            |(date, serial)| {
                overlap((&old.printer(), date.last(old.printed()), serial), (&self.printer(), from))
            },
        );
        Ok(floors.map(|(above, through)| StoredFloor { above, through }).reduce(StoredFloor::join))
    }

    fn printer(&self) -> Printer<'_> {
        let widths =
            self.definition.narrower.iter().map(|&(width, _)| width).chain(self.format.width);
        Printer { format: self.format, widths: widths.map(usize::from).collect() }
    }

    pub(crate) fn prints_partition(&self) -> bool {
        self.format.prints_partition()
    }

    /// The finest unit that numbers print; `Never` if they have no date.
    pub fn printed(&self) -> Unit {
        self.format.printed
    }

    /// The day of `date`, or its month or year if no day is printed.
    pub fn day(&self, date: Period) -> Period {
        if self.printed() > Unit::Day { date.within(Unit::Day) } else { date }
    }

    /// Checks that `date` can be printed without being mistaken for another.
    pub fn check_date(&self, date: Period) -> Result<()> {
        if self.format.hides_century() && date.fields()[0] != 20 {
            invalid!("yy stands for the years 2000 to 2099, so it cannot print {date}");
        }
        Ok(())
    }

    /// Checks that a partition is named if, and only if, the sequence has them.
    pub fn check_partition(&self, partition: Option<&str>) -> Result<()> {
        let name = &self.definition.name;
        match (partition, self.definition.partitioned) {
            (Some(partition), true) if self.folds_partitions() => {
                name::check_partition(partition).and_then(|()| name::check_foldable(partition))
            }
            (Some(partition), true) => name::check_partition(partition),
            (None, false) => Ok(()),
            (None, true) => invalid!("sequence \"{name}\" is partitioned: name a partition"),
            (Some(_), false) => invalid!("sequence \"{name}\" has no partitions"),
        }
    }

    /// The name of the counter that serves `partition`, however that is spelled.
    pub fn partition_key<'a>(&self, partition: &'a str) -> Cow<'a, str> {
        if self.folds_partitions() { name::fold_partition(partition) } else { partition.into() }
    }

    pub(crate) fn folds_partitions(&self) -> bool {
        self.definition.folds_partitions.0 == Some(true)
    }

    /// Whether its maximum or the width of its serial limits it.
    pub fn is_bounded(&self) -> bool {
        self.definition.max < i64::MAX || self.format.width.is_some()
    }

    /// The largest aligned value that is not above `value`.
    pub(crate) fn align(&self, value: i64) -> i64 {
        let Definition { stride, offset, .. } = self.definition;
        let value = value.max(-stride);
        value - (value - offset).rem_euclid(stride)
    }

    /// The value of a counter from which nothing was leased.
    pub(crate) fn origin(&self) -> i64 {
        self.align(self.definition.start - 1)
    }

    /// The last ID or serial of a period.
    pub fn limit(&self, period: Period) -> i64 {
        let width =
            if self.reset() == Unit::Never { self.format.width } else { self.width(period) };
        self.align(self.definition.max.min(largest_serial(width)))
    }

    /// How many IDs a period has in all.
    pub fn span(&self, period: Period) -> u64 {
        self.count(self.origin(), self.limit(period))
    }

    /// The share of a period's IDs that lie at or below `value`.
    pub fn share_used(&self, period: Period, value: i64) -> f64 {
        (self.count(self.origin(), value) as f64 / self.span(period).max(1) as f64).min(1.0)
    }

    /// How many IDs lie above `after`, up to and including `through`.
    pub fn count(&self, after: i64, through: i64) -> u64 {
        if through > after { through.abs_diff(after) / self.definition.stride as u64 } else { 0 }
    }

    /// The value `count` IDs above `value`, or the period's limit if that comes first.
    pub(crate) fn advance(&self, period: Period, value: i64, count: u64) -> i64 {
        let distance = count.saturating_mul(self.definition.stride as u64);
        value.saturating_add_unsigned(distance).min(self.limit(period))
    }

    /// How many digits the serials of a period are padded to.
    pub fn width(&self, period: Period) -> Option<u8> {
        let mut narrower = self.definition.narrower.iter();
        let earlier = narrower.find(|&&(_, until)| period < until || until == Period::NONE);
        earlier.map(|&(width, _)| width).or(self.format.width)
    }

    /// A number from fields that are known to suit the sequence.
    #[inline(always)]
    pub fn number(&self, partition: PartitionName, date: Period, serial: i64, width: u8) -> Number {
        Number { format: self.format, partition, date, serial, width: width.into() }
    }

    pub(crate) fn render(
        &self,
        time: Millis,
        partition: Option<&str>,
        serial: i64,
    ) -> Result<Number> {
        if time < 0 {
            invalid!("the calendar begins in 1970");
        }
        self.check_partition(partition)?;
        self.checked_number(partition, self.date(time), serial)
    }

    fn checked_number(&self, partition: Option<&str>, date: Period, serial: i64) -> Result<Number> {
        let period = date.within(self.reset());
        let (first, last) = (self.origin() + self.definition.stride, self.limit(period));
        self.check_date(date)?;
        if !(first..=last).contains(&serial) {
            invalid!("the serial {serial} is not from {first} to {last}");
        }
        if self.align(serial) != serial {
            invalid!("the serial {serial} does not leave this sequence's offset");
        }
        let width = self.width(period).unwrap_or(0);
        Ok(self.number(PartitionName::new(partition), date, serial, width))
    }

    /// See [`Definition::parse`].
    pub fn parse(&self, text: &str) -> Result<Number> {
        self.read(text, |partition, date, serial| self.checked_number(partition, date, serial))
    }

    /// Reads any text of the sequence's pattern, even one that it would not hand out itself.
    pub(crate) fn parse_loosely(&self, text: &str) -> Result<Number> {
        self.read(text, |partition, date, serial| {
            let width = self.width(date.within(self.reset())).unwrap_or(0);
            Ok(self.number(PartitionName::new(partition), date, serial, width))
        })
    }

    /// The partition that an ID or a number in use prints, its period, and its serial.
    pub(crate) fn read_in_use(&self, text: &str) -> Result<(Option<String>, Period, i64)> {
        if self.definition.format.is_none() {
            return match text.parse() {
                Ok(id @ 0..) => Ok((None, Period::NONE, id)),
                _ => invalid!(
                    "{:?} is not a 64-bit integer of 0 or more",
                    text.chars().take(40).collect::<String>()
                ),
            };
        }
        let number = self.parse_loosely(text)?;
        Ok((
            number.partition().map(str::to_owned),
            number.period().unwrap_or_default(),
            number.serial(),
        ))
    }

    /// The same of a number whose serial is padded to another width than the format says.
    pub(crate) fn read_in_any_width(&self, text: &str) -> Result<(Option<String>, Period, i64)> {
        let mut widths = self.format.width.into_iter().flat_map(|_| 1..=MAX_WIDTH);
        let Some(fields) = widths.find_map(|digits| self.format.read(text, digits.into()).ok())
        else {
            invalid!("{text:?} fits the format in no width");
        };
        let partition = Some(fields.partition.to_owned()).filter(|partition| !partition.is_empty());
        Ok((partition, fields.date.within(self.reset()), fields.serial))
    }

    /// Tries each length of serial; a checked format leaves at most one that prints `text` again.
    fn read(
        &self,
        text: &str,
        number: impl Fn(Option<&str>, Period, i64) -> Result<Number>,
    ) -> Result<Number> {
        let (text, name) = (text.trim(), &self.definition.name);
        if text.len() > MAX_FORMAT + MAX_NAME + 20 {
            invalid!("{} bytes are too many for a number of \"{name}\"", text.len());
        }
        let text = &*self.format.respaced(text);
        let attempt = |digits| -> Result<Number, (bool, String)> {
            let fields = self.format.read(text, digits).map_err(|reason| (false, reason))?;
            let partition = Some(fields.partition).filter(|partition| !partition.is_empty());
            let number = (partition.map_or(Ok(()), name::check_partition))
                .and_then(|()| number(partition, fields.date, fields.serial))
                .map_err(|error| (true, error.to_string()))?;
            if number.to_string() != text {
                return Err((true, format!("it would be written {number}")));
            }
            Ok(number)
        };
        // The reason given is that of the attempt that came closest.
        let usual = self.format.width.map_or(text.len().clamp(1, 19), usize::from);
        let mut closest = (false, String::new());
        let likely = self.format.likely_digits(text);
        for digits in
            [likely].into_iter().chain((1..=19).filter(|&digits| digits != usual)).chain([usual])
        {
            match attempt(digits) {
                Ok(number) => return Ok(number),
                Err(failure) if failure.0 >= closest.0 => closest = failure,
                Err(_) => {}
            }
        }
        invalid!("{text:?} is not a number of \"{name}\": {}", closest.1)
    }

    /// The definition after an alteration. A wider serial starts with the period `next`.
    pub(crate) fn altered(&self, alteration: Alteration, next: Period) -> Result<Definition> {
        let mut definition = self.definition.clone();
        match (alteration, self.format.width) {
            (Alteration::Max(max), _) if max < definition.max => {
                invalid!("the maximum can only be raised; it is {}", definition.max)
            }
            (Alteration::Max(max), _) => definition.max = max,
            (Alteration::Width(_), None) => invalid!("the sequence has no {{seq:WIDTH}} to widen"),
            (Alteration::Width(new), Some(old)) if new < old => {
                invalid!("the serial can only be widened; it has {old} digits")
            }
            (Alteration::Width(new), Some(old)) if new == old => {}
            (Alteration::Width(new), Some(old)) => {
                self.format.check_varying_width()?;
                definition.format = Some(self.format.pattern_with_width(new));
                definition.narrower.push((old, next));
            }
        }
        Ok(Rules::new(&definition)?.definition)
    }

    /// Whether `other` is the same sequence, apart from the room that alterations make.
    pub(crate) fn is_like(&self, other: &Rules) -> bool {
        let shape = |rules: &Rules| Definition {
            max: 0,
            narrower: Vec::new(),
            format: rules.definition.format.as_ref().map(|_| rules.format.pattern_with_width(1)),
            ..rules.definition.clone()
        };
        shape(self) == shape(other) && self.folds_partitions() == other.folds_partitions()
    }

    pub(crate) fn exhausted(&self, counter: &CounterId, value: i64) -> Error {
        let max = self.limit(counter.period);
        let remedy = match (self.reset(), max == self.align(self.definition.max)) {
            (_, true) if self.definition.max == i64::MAX => "no larger ID fits 64 bits",
            (_, true) => "altering its maximum makes room",
            (Unit::Never, false) => "altering the width of its serial makes room",
            (_, false) => {
                "the next period starts anew, and altering the width of its serial makes room then"
            }
        };
        let (counter, left) = (counter.to_string(), self.count(value, max));
        Error::Exhausted { counter, left, max, remedy }
    }
}

fn largest_serial(width: Option<u8>) -> i64 {
    width.map_or(i64::MAX, |width| 10_i64.pow(width.into()) - 1)
}
