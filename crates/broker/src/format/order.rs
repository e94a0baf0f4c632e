//! What the order of a format's fields says about the order of its numbers.

use jiff::civil::time;

use super::{Format, Part, dates::days_of_every_kind};
use crate::{
    Period, Unit,
    error::{Result, invalid},
};

impl Format {
    /// Whether every number of a later period sorts after every number of an earlier one: within
    /// each partition, or else across all of them. Without periods, whether no later date sorts
    /// before an earlier one. It tries moments of every kind, which takes a millisecond or two.
    pub fn sorts_by_period(&self, across_partitions: bool) -> bool {
        if self.finest == Unit::Never {
            return true;
        }
        let is_end = |part: &&Part| match part {
            Part::Fixed(_) => false,
            Part::Serial => true,
            Part::Partition => across_partitions,
        };
        let leading = self.parts.iter().take_while(|part| !is_end(part)).filter_map(Part::as_fixed);
        let fields: Vec<_> = leading.flat_map(|fixed| &fixed.fields).map(|each| each.1).collect();
        // Each unit of the time of day turns over on the first day. In 2000, two digits can mean 1999.
        let turns = [(0, 0, 1), (0, 0, 59), (0, 1, 0), (0, 59, 59), (1, 0, 0), (23, 59, 59)];
        let mut moments = days_of_every_kind()
            .skip_while(|day| day.year() == 2000)
            .enumerate()
            .flat_map(|(index, day)| {
                let later = turns.into_iter().take(if index == 0 { turns.len() } else { 0 });
                [(0, 0, 0)]
                    .into_iter()
                    .chain(later)
                    .map(move |(h, m, s)| day.to_datetime(time(h, m, s, 0)))
            });
        // `bar` is the largest text of all earlier periods.
        let (mut period, mut largest, mut bar) = (Period::NONE, Vec::new(), Vec::new());
        let mut text = vec![0; fields.iter().map(|field| field.length()).sum()];
        moments.all(|moment| {
            let mut rest = &mut text[..];
            for field in &fields {
                let place =
                    rest.split_off_mut(..field.length()).expect("the text has room for all");
                field.write(field.quantity.at(moment, self.cycle.year_start), place);
            }
            let own = self.cycle.of(Period::of(moment, Unit::Second));
            if std::mem::replace(&mut period, own) != own {
                bar.clone_from(&largest);
            }
            let rises = match self.cycle.unit {
                Unit::Never => text >= largest,
                _ => text > bar,
            };
            if text > largest {
                largest.clone_from(&text);
            }
            rises
        })
    }

    /// Whether a date stands before the serial that changes within a period. The largest text of
    /// a period then need not have its highest serial.
    pub fn has_finer_date_first(&self) -> bool {
        let leading = self.parts.iter().take_while(|part| !matches!(part, Part::Serial));
        let mut fields = leading.filter_map(Part::as_fixed).flat_map(|fixed| &fixed.fields);
        fields.any(|each| each.1.quantity.unit() > self.cycle.unit)
    }

    /// Checks what is asked only of a new sequence. Stored ones open whatever their format.
    pub fn check_new(&self, is_strict: bool) -> Result<()> {
        let pattern = &self.pattern;
        if self.prints(Unit::Minute) && !self.prints(Unit::Hour) {
            invalid!(
                "the format {pattern:?} prints the minute without the hour; mm is the minute: \
                 write MM for the month"
            );
        }
        if is_strict && !self.sorts_by_period(false) {
            invalid!(
                "a strict sequence's numbers must rise, and those of the format {pattern:?} would \
                 not; print the date before the serial, from the year down"
            );
        }
        if is_strict
            && self.width.is_none()
            && self.cycle.unit != Unit::Never
            && self.is_all_digits()
        {
            invalid!(
                "a strict sequence's numbers must rise, and those of the format {pattern:?} would \
                 get shorter with each period; give the serial a width, as in {{seq:6}}"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_format_must_rise() {
        for (pattern, reset, rises) in [
            ("{partition}-{yyyyMMdd}{seq:6}", None, true),
            ("INV-{yyyy}-{seq}", None, true),
            ("{yyyy}{seq:5}/{ddMM}", Some(Unit::Year), true),
            ("{seq:5}/{yyyy}", Some(Unit::Never), true),
            ("{seq:5}/{yyyy}", None, false),
            ("{ddMMyyyy}{seq:4}", None, false),
            ("{ddMMyyyy}{seq:4}", Some(Unit::Never), false),
            ("{yyyyMMdd}{seq}", None, false),
            ("{yyyyMMddmmHH}{seq:4}", None, false),
            ("{yyyyHH}{seq:4}", Some(Unit::Never), false),
            ("{GGGG}W{ww}-{seq:4}", None, true),
            ("{FY2}-{FYE2}/{Q}/{seq:4}", None, true),
            ("{yyyy}{DDD}{seq:4:base62}", None, true),
            ("{yyyy}{MMM}{seq:4}", None, false),
            ("{yyyy}{MMM}{seq:4}", Some(Unit::Year), true),
            ("{yyyy}{ww}{seq:4}", Some(Unit::Never), false),
        ] {
            let format =
                Format::get(pattern, crate::format::Options { reset, ..Default::default() })
                    .unwrap();
            assert_eq!(format.check_new(true).is_ok(), rises, "{pattern}");
            assert_eq!(format.check_new(false), Ok(()));
        }
    }
}
