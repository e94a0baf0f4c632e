//! A definition that has been checked, and what follows from it.
//!
//! Counters, ceilings and floors are kept *aligned*: each leaves the sequence's offset when
//! divided by its stride. So advancing a counter by `n` strides yields exactly `n` IDs.

mod alter;
pub(crate) mod backdate;
mod reading;

use std::{borrow::Cow, sync::Arc};

use crate::{
    Calendar, Cycle, Definition, Layout, Millis, Number, PartitionName, Period, Unit,
    cycle::YearStart,
    error::{Error, Result, invalid},
    format::{
        Format, Options,
        overlap::{Printer, overlap},
        scramble::{self, Secret},
    },
    name,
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
    /// How exact a date must be for every edition to print it.
    printed: Unit,
    backdate_days: u16,
    /// The rules of each of the definition's earlier editions.
    earlier: Vec<Arc<Rules>>,
    /// The format at each of the definition's narrower widths.
    narrower: Vec<&'static Format>,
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
        if definition.format.is_none() && definition.reset.is_some_and(|r| r != Unit::Never) {
            invalid!("a serial that restarts would repeat; add a format that prints the date");
        }
        let year_start = definition.year_starts.as_deref().map(str::parse).transpose()?;
        let year_start: YearStart = year_start.unwrap_or_default();
        let folds_partitions = definition.folds_partitions.0 == Some(true);
        let key = definition.key.0.filter(|_| definition.scrambled);
        let secret = key.map(|key| Secret { key, folds_partitions });
        let options = Options { reset: definition.reset, year_start, secret };
        let format = Format::get(definition.format.as_deref().unwrap_or("{seq}"), options)?;
        if definition.year_starts.is_some() && format.finest == Unit::Never {
            invalid!("the start of the year matters only to a format that prints a date");
        }
        let calendar = match (&definition.timezone, format.finest) {
            (None, Unit::Never) => Calendar::UTC,
            (None, _) => invalid!("a dated format needs a time zone, such as UTC or Asia/Shanghai"),
            (Some(_), Unit::Never) => invalid!("a time zone needs a format that prints a date"),
            (Some(zone), _) => Calendar::new(zone)?,
        };
        definition.partitioned |= format.prints_partition();
        if definition.folds_partitions.0.take_if(|_| !definition.partitioned).is_some() {
            invalid!("the spelling of partitions matters only to a sequence that has them");
        }
        definition.reset = Some(format.cycle.unit).filter(|&reset| reset != format.finest);
        definition.year_starts =
            (year_start != YearStart::default()).then(|| year_start.to_string());
        let backdate_days = backdate::days_of(&definition, format)?;
        definition.backdate = (backdate_days > 0).then(|| format!("{backdate_days}d"));
        if definition.scrambled {
            check_scrambled(&definition, format)?;
        }

        let narrower = definition.narrower.iter().map(|&(width, _)| format.with_width(width));
        let (narrower, printed) = (narrower.collect::<Result<_>>()?, format.printed);
        let earlier = Vec::new();
        let mut rules =
            Rules { definition, format, calendar, printed, backdate_days, earlier, narrower };
        rules.add_editions()?;
        let largest = max.min(format.largest_serial());
        if largest < start || rules.align(largest) < start {
            invalid!("no ID lies between the start, {start}, and the maximum, {largest}");
        }
        Ok(rules)
    }

    /// Checks what is asked only of a sequence that is being created.
    pub fn check_new(&self) -> Result<()> {
        if self.definition.scrambled {
            scramble::check_built_in()?;
        }
        self.format.check_new(self.definition.strict)
    }

    /// Checks that its numbers can be printed and read. Only scrambled ones need more than it says.
    pub(crate) fn check_printable(&self) -> Result<()> {
        if self.definition.scrambled {
            scramble::check_built_in()?;
        }
        if self.definition.scrambled != self.format.is_scrambled() {
            invalid!(
                "a scrambled number needs its sequence's key; read the definition from the store"
            );
        }
        Ok(())
    }

    /// Whether a client of format 1 would refuse it, or misread it.
    pub(crate) fn needs_format_2(&self) -> bool {
        let Definition { year_starts, backdate, scrambled, .. } = &self.definition;
        !(self.format.is_plain && self.format.has_nested_dates())
            || year_starts.is_some()
            || backdate.is_some()
            || *scrambled
            || self.definition.changes() > 0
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
        self.format.cycle.unit
    }

    /// Its periods.
    #[inline]
    pub fn cycle(&self) -> &Cycle {
        &self.format.cycle
    }

    /// The first moment after `period`.
    pub fn end(&self, period: Period) -> Millis {
        self.calendar.end(self.cycle().last_part(period))
    }

    /// A date that none of `period`, or of a longer date, comes after.
    pub(crate) fn last_date(&self, period: Period) -> Period {
        self.cycle().last_part(period).last(self.printed)
    }

    /// The date that a number taken at `time` prints: its period, or something finer.
    pub fn date(&self, time: Millis) -> Period {
        self.calendar.period(time, self.printed)
    }

    /// The period whose counter serves at `time`.
    pub fn period(&self, time: Millis) -> Period {
        self.cycle().of(self.date(time))
    }

    /// The period `first`, and those after it up to `last`.
    pub(crate) fn periods(&self, first: Period, last: Period) -> impl Iterator<Item = Period> {
        std::iter::successors(Some(first), move |&period| {
            Some(self.period(self.end(period))).filter(|&next| period < next && next <= last)
        })
    }

    /// Whether the largest text among its numbers lies in the latest period that has any.
    pub(crate) fn sorts_by_period(&self, across_partitions: bool) -> bool {
        self.earlier.is_empty() && self.format.sorts_by_period(across_partitions)
    }

    /// Whether the largest text of a period may have a lower serial than another of that period.
    pub(crate) fn has_finer_date_first(&self) -> bool {
        self.format.has_finer_date_first()
    }

    /// The floor that keeps these rules, from the period `from` on, off what `past` has printed.
    pub(crate) fn overlap(&self, past: &Past, from: Period) -> Result<Option<StoredFloor>> {
        let old = Rules::new(&past.definition)?;
        // Bare serials carry on where the others ended, unless those may have been any.
        let carries_on = self.format.is_bare_serial()
            && old.format.is_bare_serial()
            && !self.definition.scrambled
            && past.highest.is_none_or(|highest| highest.above < i64::MAX);
        if !carries_on {
            self.check_integers_differ(&old)?;
        }
        let widest = old.definition.highest_max().min(old.format.largest_serial());
        let swept = (past.swept != Period::NONE).then(|| (past.swept.previous(), widest));
        let kept = past.highest.map(|floor| (floor.through, floor.above.min(widest)));
        let floors = swept.into_iter().chain(kept).filter(|&(_, serial)| serial >= 0).filter_map(
            |(date, serial)| {
                let last_date = date.last(old.printed()).max(date);
                overlap((&old.printer(), last_date, serial), (&self.printer(), from))
            },
        );
        // Any serial can be scrambled into a text that was printed.
        let above = |serial| if self.definition.scrambled { i64::MAX } else { serial };
        let floors = floors.map(|(serial, through)| StoredFloor { above: above(serial), through });
        Ok(floors.reduce(StoredFloor::join))
    }

    /// `as_i64`, `INCR` and the routes of Leaf and TinyID drop leading zeros, so numbers that
    /// differ as text are not enough.
    pub(crate) fn check_integers_differ(&self, old: &Rules) -> Result<()> {
        let mut formats = old.narrower.iter().chain([&old.format]);
        let Some(old) = formats.find(|old| self.format.shares_integers_with(old)) else {
            return Ok(());
        };
        let (old, new) = (&old.pattern, &self.format.pattern);
        let reason = format!(
            "has had the format {old}, and without leading zeros {new} could print those numbers \
             again; give it other text, or a longer format that begins with 1"
        );
        Err(Error::conflict(&self.definition.name, reason))
    }

    fn printer(&self) -> Printer<'_> {
        let widths =
            self.definition.narrower.iter().map(|&(width, _)| width).chain(self.format.width);
        Printer { format: self.format, widths: widths.map(usize::from).collect() }
    }

    pub(crate) fn prints_partition(&self) -> bool {
        self.format.prints_partition()
    }

    /// How exact the dates of its numbers are; `Never` if they have none.
    pub fn printed(&self) -> Unit {
        self.printed
    }

    /// Whether the numbers of a period differ only in their serials, and rise with them.
    pub(crate) fn prints_in_order(&self, period: Period) -> bool {
        self.layout(period).0.finest <= self.reset() && !self.definition.scrambled
    }

    /// The day of `date`, or its month or year if no day is printed.
    pub fn day(&self, date: Period) -> Period {
        if self.printed() > Unit::Day { date.within(Unit::Day) } else { date }
    }

    /// Checks that `date` can be printed without being mistaken for another.
    pub fn check_date(&self, date: Period) -> Result<()> {
        self.layout(self.cycle().of(date)).0.check_date(date)
    }

    /// Checks that the numbers of a partition at the time `now` are integers. If they are to be
    /// `consecutive`, each must be one more than the one before it.
    pub fn check_integers(
        &self,
        partition: Option<&str>,
        now: Millis,
        consecutive: bool,
    ) -> Result<()> {
        let (name, date) = (&self.definition.name, self.date(now));
        let layout = self.layout(self.cycle().of(date));
        let first = self.origin() + self.definition.stride;
        if let Err(error) = layout.number(PartitionName::new(partition), date, first).as_i64() {
            let example =
                if self.definition.scrambled { String::new() } else { format!(": {error}") };
            return Err(Error::conflict(
                name,
                format!("has numbers that are no integers{example}"),
            ));
        }
        if consecutive && !(self.definition.stride == 1 && layout.0.ends_in_plain_serial()) {
            let reason = "has no consecutive IDs, because of its stride or its format";
            return Err(Error::conflict(name, reason));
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
        self.align(self.definition.max.min(self.largest_serial(period)))
    }

    /// The largest serial of a period that the format has room for.
    fn largest_serial(&self, period: Period) -> i64 {
        let format = if self.reset() == Unit::Never { self.format } else { self.layout(period).0 };
        format.largest_serial()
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

    /// How the numbers of a period are printed.
    pub fn layout(&self, period: Period) -> Layout {
        self.edition_in(period).own_layout(period)
    }

    /// The same by this edition, whether or not it is that period's.
    fn own_layout(&self, period: Period) -> Layout {
        let mut narrower = self.definition.narrower.iter().zip(&self.narrower);
        let earlier = narrower.find(|&(&(_, until), _)| period < until || until == Period::NONE);
        Layout(earlier.map_or(self.format, |(_, format)| format))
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
        self.check_printable()?;
        self.check_partition(partition)?;
        let date = self.date(time);
        let number =
            self.layout(self.cycle().of(date)).number(PartitionName::new(partition), date, serial);
        self.check_number(&number).map(|()| number)
    }

    /// Checks that the sequence could hand `number` out, or could before its maximum was lowered.
    fn check_number(&self, number: &Number) -> Result<()> {
        let &Number { format, date, serial, .. } = number;
        let room = format.largest_serial().max(self.largest_serial(self.cycle().of(date)));
        let first = self.origin() + self.definition.stride;
        let last = self.align(self.definition.highest_max().min(room));
        format.check_date(date)?;
        if !(first..=last).contains(&serial) {
            invalid!("the serial {serial} is not from {first} to {last}");
        }
        if self.align(serial) != serial {
            invalid!("the serial {serial} does not leave this sequence's offset");
        }
        Ok(())
    }

    pub(crate) fn exhausted(&self, counter: &CounterId, value: i64) -> Error {
        let max = self.limit(counter.period);
        let remedy = match (self.reset(), max == self.align(self.definition.max)) {
            (_, true) if self.definition.max == i64::MAX => "no larger ID fits 64 bits",
            (_, true) => "altering its maximum makes room",
            (_, false) if self.format.check_varying_width().is_err() => {
                "altering its format, to a wider serial with a separator before it, makes room"
            }
            (Unit::Never, false) => "altering the width of its serial makes room",
            (_, false) => {
                "the next period starts anew, and altering the width of its serial makes room then"
            }
        };
        let (counter, left) = (counter.to_string(), self.count(value, max));
        Error::Exhausted { counter, left, max, remedy }
    }
}

fn check_scrambled(definition: &Definition, format: &Format) -> Result<()> {
    if format.width.is_none() || format.largest_serial() < scramble::LEAST_VALUES - 1 {
        let least = format.radix.length(scramble::LEAST_VALUES - 1);
        invalid!(
            "a scrambled serial needs a width with a million values, so at least {least}, as in \
             the format {}",
            format.pattern_with_width(least as u8)
        );
    }
    if definition.strict {
        invalid!("a strict sequence's numbers must rise, and scrambled ones do not");
    }
    if definition.stride != 1 {
        invalid!(
            "each site would scramble with a key of its own, so a stride cannot keep them apart; \
             give each site other text in its format"
        );
    }
    Ok(())
}
