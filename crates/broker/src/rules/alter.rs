//! Alterations, and the editions that they leave behind.
//!
//! An *edition* is a format and a zone. All editions of a sequence share its counters, so one text
//! can repeat only if two editions print it for different serials, partitions or periods.

use std::sync::Arc;

use super::Rules;
use crate::{
    Alteration, Definition, LEAD, Millis, PartitionName, Period, Unit,
    definition::{Edition, Exact},
    error::{Error, Result, invalid},
    format::Format,
    record::{Past, StoredFloor},
};

/// How often a format, a zone or a lower maximum can be set.
const MOST_CHANGES: usize = 64;

impl Rules {
    /// Checks the definition's earlier editions, and joins their calendars to its own.
    pub(super) fn add_editions(&mut self) -> Result<()> {
        if self.definition.changes() > MOST_CHANGES {
            invalid!("a sequence can be changed {MOST_CHANGES} times; use another name");
        }
        let (mut calendar, mut ended) = (None, 0);
        for edition in &self.definition.editions {
            let rules = Rules::new(&self.definition_of(edition))?;
            self.printed = self.printed.max(rules.printed);
            calendar = rules.calendar_after(calendar, ended);
            ended = edition.ended;
            self.earlier.push(Arc::new(rules));
        }
        if let Some(joined) = self.calendar_after(calendar, ended) {
            self.calendar = joined;
        }
        Ok(())
    }

    fn calendar_after(
        &self,
        earlier: Option<crate::Calendar>,
        ended: Millis,
    ) -> Option<crate::Calendar> {
        match (earlier, &self.definition.timezone) {
            (earlier, None) => earlier,
            (None, Some(_)) => Some(self.calendar.clone()),
            (Some(earlier), Some(_)) => Some(earlier.followed_by(ended, &self.calendar)),
        }
    }

    /// An earlier edition as a definition of its own.
    fn definition_of(&self, edition: &Edition) -> Definition {
        let Edition { format, timezone, narrower, .. } = edition.clone();
        Definition {
            format: Some(format),
            year_starts: self.definition.year_starts.clone().filter(|_| timezone.is_some()),
            timezone,
            narrower,
            reset: Some(self.reset()),
            editions: Vec::new(),
            ..self.definition.clone()
        }
    }

    /// The rules of each edition, the latest first.
    pub(crate) fn editions(&self) -> impl Iterator<Item = &Rules> {
        [self].into_iter().chain(self.earlier.iter().rev().map(|earlier| &**earlier))
    }

    /// The edition that prints the numbers of `period`.
    pub(super) fn edition_in(&self, period: Period) -> &Rules {
        let mut earlier = self.definition.editions.iter().zip(&self.earlier);
        earlier.find(|(edition, _)| period < edition.until).map_or(self, |(_, rules)| rules)
    }

    /// The latest period that may have been printed by `time`. A zone that is pending counts too:
    /// it may have been in force until a restore, after which the alteration was repeated.
    pub(crate) fn furthest_period(&self, time: Millis) -> Period {
        self.cycle().of(self.calendar.furthest_period(time, self.printed))
    }

    /// Differs after each change of the format or the zone.
    pub fn edition_mark(&self) -> u64 {
        let editions = &self.definition.editions;
        editions.last().map_or(0, |last| (last.ended as u64) << 8) | editions.len() as u64
    }

    /// The definition after an alteration at the time `now`, in the period `current`. A period that
    /// may have been leased from already stays as it is.
    pub(crate) fn altered(
        &self,
        alteration: &Alteration,
        now: Millis,
        current: Period,
    ) -> Result<Rules> {
        let (next, begins) = match self.period(now + LEAD).max(current) {
            Period::NONE => (Period::NONE, now),
            soon => (self.period(self.end(soon)), self.end(soon)),
        };
        let reprinted =
            |format: Option<&String>, zone| self.reprinted(format, zone, (next, begins));
        let mut definition = self.definition.clone();
        match (alteration, self.format.width) {
            (&Alteration::Max(max), _) => {
                definition
                    .lowered_from
                    .extend((max < definition.max).then_some(Exact(definition.max)));
                definition.max = max;
            }
            (Alteration::Width(_), None) => invalid!("the sequence has no {{seq:WIDTH}} to widen"),
            (&Alteration::Width(new), Some(old)) if new < old => {
                invalid!("the serial can only be widened; it has {old} digits")
            }
            (&Alteration::Width(new), Some(old)) if new == old => {}
            // Each width has a permutation of its own, so the serial cannot grow in place.
            (&Alteration::Width(new), _) if definition.scrambled => {
                return reprinted(Some(&self.format.pattern_with_width(new)), None);
            }
            (&Alteration::Width(new), Some(old)) => {
                self.format.check_varying_width()?;
                definition.format = Some(self.format.pattern_with_width(new));
                definition.narrower.push((old, next));
            }
            (Alteration::Format(format), _) => return reprinted(Some(format), None),
            (Alteration::Timezone(zone), _) => return reprinted(None, Some(zone)),
            (Alteration::FormatAndTimezone(format, zone), _) => {
                return reprinted(Some(format), Some(zone));
            }
        }
        let altered = Rules::new(&definition)?;
        if matches!(alteration, Alteration::Width(_)) {
            altered.check_editions()?;
        }
        Ok(altered)
    }

    /// These rules with another format or zone, from the period `until`, which begins at `ended`.
    fn reprinted(
        &self,
        format: Option<&String>,
        zone: Option<&String>,
        (until, ended): (Period, Millis),
    ) -> Result<Rules> {
        let Definition { format: old, timezone, narrower, .. } = self.definition.clone();
        let Some(old) = old else {
            invalid!("the sequence has no format, and its users take bare IDs; create another one");
        };
        let pattern = format.unwrap_or(&old);
        let never = crate::format::Options { reset: Some(Unit::Never), ..Default::default() };
        let format = Format::get(pattern, never)?;
        if format.prints_partition() && !self.definition.partitioned {
            invalid!("the sequence has no partitions, so its format cannot print one");
        }
        if self.prints_partition() && !format.prints_partition() {
            invalid!("without {{partition}}, all partitions would print the same numbers");
        }
        let kept_zone = timezone.clone().filter(|_| format.finest != Unit::Never);
        let mut definition = Definition {
            format: Some(pattern.clone()),
            timezone: zone.cloned().or(kept_zone),
            reset: Some(self.reset()),
            narrower: if *pattern == old { narrower.clone() } else { Vec::new() },
            ..self.definition.clone()
        };
        if *pattern == old && definition.timezone == timezone {
            return Ok(self.clone());
        }
        definition.editions.push(Edition { format: old, timezone, narrower, until, ended });
        // Unlike a new sequence, this one cannot take the advice to restart less often.
        let altered = Rules::new(&definition).map_err(|error| match error {
            Error::Invalid(reason) => {
                Error::Invalid(reason.split(", or reset by").next().unwrap_or_default().to_owned())
            }
            other => other,
        })?;
        altered.check_new()?;
        altered.check_editions()?;
        self.check_integers_rise(&altered, until).map(|()| altered)
    }

    /// A strict sequence of all digits may be compared as integers, which must go on rising when
    /// `altered` takes over with the period `from`.
    fn check_integers_rise(&self, altered: &Rules, from: Period) -> Result<()> {
        if !(self.definition.strict
            && self.format.is_all_digits()
            && altered.format.is_all_digits())
        {
            return Ok(());
        }
        let ended = altered.definition.editions.last().map_or(0, |last| last.ended);
        let integer = |rules: &Rules, time, serial| {
            let (date, partition) = (altered.date(time), PartitionName::new(Some("1")));
            let text =
                rules.own_layout(self.cycle().of(date)).number(partition, date, serial).to_string();
            let digits = text.trim_start_matches('0').to_owned();
            (digits.len(), digits)
        };
        let (first, last) =
            (self.origin() + self.definition.stride, self.limit(self.cycle().previous(from)));
        let rises = match from {
            Period::NONE => [first, last.min(altered.limit(from))]
                .into_iter()
                .all(|serial| integer(altered, ended, serial) >= integer(self, ended, serial)),
            _ => integer(altered, ended, first) > integer(self, ended - 1, last),
        };
        if !rises {
            let pattern = &altered.format.pattern;
            invalid!(
                "a strict sequence's numbers must rise, and those of the format {pattern:?} would begin lower"
            );
        }
        Ok(())
    }

    /// If an alteration is yet to take effect in `period`: the definition that holds until then, and
    /// the first period of the new one.
    pub(crate) fn pending(&self, period: Period) -> Option<(Definition, Period)> {
        let (edition, own) = (self.edition_in(period), &self.definition);
        let widths = own.narrower.iter().map(|&(_, until)| until);
        let from = widths.chain(own.editions.iter().map(|edition| edition.until)).max()?;
        let format = Some(self.layout(period).0.pattern.clone());
        (period < from).then(|| (Definition { format, ..edition.definition.clone() }, from))
    }

    /// Refuses a latest edition that could print a text of an earlier one with another meaning.
    fn check_editions(&self) -> Result<()> {
        let from = self.definition.editions.last().map_or(Period::NONE, |last| last.until);
        for (edition, earlier) in self.definition.editions.iter().zip(&self.earlier) {
            if self.format.means_the_same_as(earlier.format) {
                if self.definition.scrambled {
                    self.check_integers_differ(earlier)?;
                }
                continue;
            }
            // Until its last date, it may print any serial.
            let through = match edition.until {
                Period::NONE => Period::LAST,
                until => until.first(earlier.printed).previous(),
            };
            let highest = Some(StoredFloor { above: i64::MAX, through });
            let past = Past { definition: earlier.as_printed(), swept: Period::NONE, highest };
            if self.overlap(&past, from)?.is_some() {
                let (old, new) = (&earlier.format.pattern, &self.format.pattern);
                let reason = format!(
                    "has had the format {old}, and {new} could print those numbers again; give it \
                     other text, or another length"
                );
                return Err(Error::conflict(&self.definition.name, reason));
            }
        }
        Ok(())
    }

    /// Ends each narrower width of `definition` before `period`, if `serial` is too long for it.
    pub(crate) fn widen_for(&self, definition: &mut Definition, period: Period, serial: i64) {
        for (width, until) in &mut definition.narrower {
            if period < *until && serial > self.format.radix.largest(usize::from(*width)) {
                *until = period;
            }
        }
    }

    /// These rules and then, if they were widened, the same with each width in every period.
    pub(crate) fn in_each_width(&self) -> Vec<Rules> {
        let formats = self.narrower.iter().chain(self.narrower.first().map(|_| &self.format));
        let others = formats.filter_map(|format| {
            let (format, narrower) = (Some(format.pattern.clone()), Vec::new());
            Rules::new(&Definition { format, narrower, ..self.definition.clone() }).ok()
        });
        [self.clone()].into_iter().chain(others).collect()
    }

    /// This edition as a definition whose serials are the texts that it prints.
    pub(crate) fn as_printed(&self) -> Definition {
        let (own, editions) = (self.definition.clone(), Vec::new());
        let (max, lowered_from) = (own.highest_max(), Vec::new());
        match own.scrambled {
            true => Definition { scrambled: false, max: i64::MAX, editions, lowered_from, ..own },
            false => Definition { max, editions, lowered_from, ..own },
        }
    }

    /// Whether `other` is the same sequence, apart from alterations.
    pub(crate) fn is_like(&self, other: &Rules) -> bool {
        let shape = |rules: &Rules| {
            let first = rules.earlier.first().map_or(rules, |first| first);
            Definition {
                max: 0,
                narrower: Vec::new(),
                lowered_from: Vec::new(),
                format: first
                    .definition
                    .format
                    .as_ref()
                    .map(|_| first.format.pattern_with_width(1)),
                ..first.definition.clone()
            }
        };
        let keys = self.definition.key.0.zip(other.definition.key.0);
        shape(self) == shape(other)
            && self.folds_partitions() == other.folds_partitions()
            && keys.is_none_or(|(own, other)| own == other)
    }

    /// Whether `other` is like this sequence, and has had no format or zone that this has not.
    pub(crate) fn covers(&self, other: &Rules) -> bool {
        let print = |edition: &Rules| {
            (edition.format.pattern_with_width(1), edition.definition.timezone.clone())
        };
        let own: Vec<_> = self.editions().map(print).collect();
        self.is_like(other) && other.editions().all(|edition| own.contains(&print(edition)))
    }

    /// Whether the sequence has had `wanted`, which is checked, as its definition. `original` is
    /// the one that it was created with, if it was altered since.
    pub(crate) fn has_had(&self, wanted: &Definition, original: Option<&Definition>) -> bool {
        let own = &self.definition;
        let lowered = own.lowered_from.iter().map(|max| max.0);
        let mut maxima = lowered.chain([own.max]).chain(original.map(|original| original.max));
        let bare = |definition: &Definition| Definition {
            max: 0,
            narrower: Vec::new(),
            editions: Vec::new(),
            lowered_from: Vec::new(),
            ..definition.clone()
        };
        let is_edition = |edition: &Rules| {
            let narrower = edition.narrower.iter().map(|format| Some(format.pattern.clone()));
            let mut formats = narrower.chain([edition.definition.format.clone()]);
            formats.any(|format| Definition { format, ..bare(&edition.definition) } == bare(wanted))
        };
        original == Some(wanted)
            || (maxima.any(|max| max == wanted.max) && self.editions().any(is_edition))
    }
}
