//! A sequence as a client last read it.

use std::sync::{Arc, OnceLock};

use crate::{
    Cause, Millis, Period, Rules, Unit,
    decide::{View, record},
    error::{Error, Result},
    record::Record,
    store::CounterId,
    token::FloorEpoch,
};

/// How far the store's clock may step back before it is an error to go on with the later date.
const CLOCK_TOLERANCE: Millis = 5 * 60_000;

/// A sequence as it was last read from the store.
#[derive(Debug)]
pub struct CachedRecord {
    pub(crate) record: Record,
    pub(crate) rules: Rules,
    pub(crate) is_in_redis: bool,
    /// The lineage on which a lease must depend.
    pub(crate) lineage: Option<String>,
    /// Whether the record needed no step of the state machine.
    pub(crate) is_sound: bool,
    /// For a mirror: the ledger's record that it copies, once that was read and found sound.
    pub(crate) in_ledger: OnceLock<Arc<CachedRecord>>,
}

impl CachedRecord {
    pub(crate) fn of(view: &View) -> Arc<CachedRecord> {
        Arc::new(CachedRecord {
            record: view.record.clone(),
            rules: view.rules.clone(),
            is_in_redis: view.is_redis(),
            lineage: view.condition(),
            is_sound: record::is_sound(view),
            in_ledger: OnceLock::new(),
        })
    }

    /// Whether a counter that is sound under `other` is so under this one too.
    pub fn continues(&self, other: &CachedRecord) -> bool {
        let epochs = |record: &Record| (record.id, record.floor_epoch, record.primary_epoch);
        self.is_sound
            && epochs(&self.record) == epochs(&other.record)
            && self.record.ledger.is_some() == other.record.ledger.is_some()
    }

    /// Its checked definition.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The earliest date that may still be printed, even if the store's clock has stepped back.
    pub fn open_from(&self) -> Period {
        self.record.open_from
    }

    /// Whether a fault of Redis stops it until a floor arrives, since it has no ledger.
    pub fn is_on_lone_redis(&self) -> bool {
        self.is_in_redis && self.record.ledger.is_none()
    }

    /// Changes whenever there is doubt about what the store remembers.
    pub fn floor_epoch(&self) -> FloorEpoch {
        self.record.floor_epoch
    }

    /// The floor of all its counters in `period`, if it has one.
    pub fn floor(&self, period: Period) -> Option<i64> {
        self.record.floor_in(period)
    }

    /// Fails if `date` begins minutes after `now`, the store's time. That clock was then ahead
    /// when the date was first printed, and has since been put right.
    pub fn check_clock(&self, date: Period, now: Millis) -> Result<()> {
        check_clock(&self.rules, self.open_from(), now)?;
        if is_ahead(&self.rules, date, now) {
            let today = self.rules.date(now);
            let reason =
                format!("reached {date}, but the store's clock says {today}; open it again");
            return Err(Error::conflict(&self.record.definition.name, reason));
        }
        Ok(())
    }

    /// What a number of a document's date prints, with `now` as the store's time. It fails, with
    /// the dates that are allowed, if that one is closed or yet to come.
    pub fn named_date(&self, day: jiff::civil::Date, now: Millis) -> Result<Period> {
        check_clock(&self.rules, self.open_from(), now)?;
        let today = self.rules.calendar().period(now, Unit::Day).max(self.open_from());
        self.rules.named_date(day, self.record.first_open(&self.rules, now), today)
    }

    /// Whether counters of periods before `period` may still be in the store.
    pub fn needs_sweep(&self, period: Period) -> bool {
        self.record.swept < period
    }
}

/// Whether `date` begins minutes after `now`.
pub(crate) fn is_ahead(rules: &Rules, date: Period, now: Millis) -> bool {
    date > rules.date(now.saturating_add(CLOCK_TOLERANCE))
}

/// Fails if the present date was closed by a clock that was ahead.
pub(crate) fn check_clock(rules: &Rules, open_from: Period, now: Millis) -> Result<()> {
    if !is_ahead(rules, open_from, now) {
        return Ok(());
    }
    let today = rules.date(now);
    Err(Error::NeedsFloor {
        counter: CounterId::of(&rules.definition().name).to_string(),
        cause: Cause::ClockAhead,
        last_known: None,
        remedy: format!(
            "It is closed before {open_from}, and the store's clock says {today}. If that clock is \
             right, `recover` with the numbers in use opens {today} again"
        ),
    })
}
