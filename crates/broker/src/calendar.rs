//! Which period a moment lies in.
//!
//! Periods never run backwards: while a zone repeats an hour, its calendar stands still at the
//! last second of the first pass. So it does after a change to a zone whose clocks are behind.

use std::sync::Arc;

use jiff::{
    SignedDuration, Span, Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase},
};

use crate::{
    Period, Unit,
    error::{Result, invalid},
};

/// A time by the store's clock, in milliseconds since 1970.
pub type Millis = i64;

/// The start of the year 9999: the calendar stops short of a five-digit year.
const END_OF_TIME: Millis = 253_370_764_800_000;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// The calendar of a sequence's time zone, and of those that it had before.
#[derive(Clone, Debug)]
pub struct Calendar {
    zone: TimeZone,
    /// The calendar that held before this zone did, and when that ended.
    earlier: Option<Arc<(Calendar, Millis)>>,
}

impl Calendar {
    pub(crate) const UTC: Calendar = Calendar { zone: TimeZone::UTC, earlier: None };

    /// This calendar until `time`, and the zone of `later` from then on.
    pub(crate) fn followed_by(self, time: Millis, later: &Calendar) -> Calendar {
        Calendar { zone: later.zone.clone(), earlier: Some(Arc::new((self, time))) }
    }

    /// Looks the zone up in the rules compiled in, so hosts need no zone files.
    pub(crate) fn new(zone: &str) -> Result<Calendar> {
        match TimeZoneDatabase::bundled().get(zone) {
            Ok(found) if !found.is_unknown() => Ok(Calendar { zone: found, earlier: None }),
            _ => invalid!(
                "unknown time zone {:?}; use an IANA name such as UTC or Asia/Shanghai",
                zone.chars().take(64).collect::<String>()
            ),
        }
    }

    /// The period of this `unit` that `time` lies in.
    pub fn period(&self, time: Millis, unit: Unit) -> Period {
        let moment = Timestamp::from_millisecond(time.clamp(0, END_OF_TIME)).unwrap_or_default();
        let own = || Period::of(self.civil(moment), unit);
        match self.earlier.as_deref() {
            None => own(),
            Some((earlier, ended)) if time < *ended => earlier.period(time, unit),
            Some((earlier, ended)) => earlier.period(*ended, unit).max(own()),
        }
    }

    /// The same, if that is later in a zone that has yet to take over.
    pub(crate) fn furthest_period(&self, time: Millis, unit: Unit) -> Period {
        match self.earlier.as_deref() {
            Some((earlier, ended)) if time < *ended => {
                let own = Calendar { zone: self.zone.clone(), earlier: None };
                earlier.furthest_period(time, unit).max(own.period(time, unit))
            }
            _ => self.period(time, unit),
        }
    }

    /// The first moment after `period`.
    pub fn end(&self, period: Period) -> Millis {
        match self.earlier.as_deref().map(|(earlier, ended)| (earlier.end(period), *ended)) {
            None => self.end_in_zone(period),
            Some((end, ended)) if end <= ended => end,
            Some((_, ended)) => self.end_in_zone(period).max(ended),
        }
    }

    fn end_in_zone(&self, period: Period) -> Millis {
        let length = match period.unit() {
            Unit::Never => return Millis::MAX,
            Unit::Year => Span::new().years(1),
            Unit::Month => Span::new().months(1),
            Unit::Quarter | Unit::Week | Unit::Day => Span::new().days(1),
            Unit::Hour => Span::new().hours(1),
            Unit::Minute => Span::new().minutes(1),
            Unit::Second => Span::new().seconds(1),
        };
        let next = period.start().and_then(|start| start.checked_add(length).ok());
        next.and_then(|next| self.first_at(next)).map_or(Millis::MAX, Timestamp::as_millisecond)
    }

    fn civil(&self, time: Timestamp) -> DateTime {
        let civil = self.zone.to_datetime(time);
        match self.zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Fold { before, after } if self.zone.to_offset(time) == after => {
                let turned_back = self.zone.preceding(time + SignedDuration::from_nanos(1)).next();
                turned_back.map_or(civil, |turn| before.to_datetime(turn.timestamp() - SECOND))
            }
            _ => civil,
        }
    }

    /// The first moment at which clocks show `civil` or later.
    fn first_at(&self, civil: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(civil);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Millis {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn a_day_of_25_hours_is_one_period() {
        let berlin = Calendar::new("Europe/Berlin").unwrap();
        let day = berlin.period(at("2026-10-24T22:00:00Z"), Unit::Day);
        assert_eq!(day.to_string(), "2026-10-25");
        assert_eq!(berlin.end(day), at("2026-10-25T23:00:00Z"));
    }

    #[test]
    fn periods_tile_time_and_rise_through_every_kind_of_transition() {
        for (zone, from) in [
            ("Europe/Berlin", "2026-10-24T23:30:00Z"),
            ("Europe/Berlin", "2026-03-29T00:30:00Z"),
            ("Australia/Lord_Howe", "2026-04-04T14:00:00Z"),
            ("America/Havana", "2026-03-08T04:30:00Z"),
            ("America/St_Johns", "2006-10-29T02:00:00Z"),
            ("Pacific/Apia", "2011-12-30T09:30:00Z"),
        ] {
            let calendar = Calendar::new(zone).unwrap();
            for unit in [Unit::Day, Unit::Hour, Unit::Minute] {
                let mut period = calendar.period(at(from), unit);
                for _ in 0..200 {
                    let end = calendar.end(period);
                    assert_eq!(calendar.period(end - 1, unit), period, "{zone}");
                    let next = calendar.period(end, unit);
                    assert!(next > period, "{zone}: {next} after {period}");
                    period = next;
                }
            }
        }
    }
}
