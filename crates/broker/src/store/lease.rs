//! The request that advances a counter.
//!
//! The functions here serve the SQL and in-memory stores. Redis runs the same rules as
//! `lease.lua`; one contract suite holds all three to them.

use super::{Cell, CounterId, FloorEpoch, Guard, PrimaryEpoch, Revision, RunId};
use crate::guard::Grant;

/// Asks to advance a counter. Distances count in values, so they include the stride.
#[derive(Clone, Debug)]
pub struct LeaseRequest {
    /// Which counter.
    pub counter: CounterId,
    /// The lineage that the server must have, if it shows one.
    pub lineage: Option<String>,
    /// The revision that the record must have.
    pub revision: Revision,
    /// What the guard must show.
    pub proof: Proof,
    /// The counter must not be behind this.
    pub last: i64,
    /// The counter must not pass this, whatever its ceiling.
    pub limit: i64,
    /// The shortest distance that is of use.
    pub least: i64,
    /// The distance wanted.
    pub most: i64,
    /// A guard to put in place first. It stays even if there is no lease.
    pub opening: Option<Opening>,
    /// Allows a ceiling that is too low to be raised, to this distance above the lease.
    pub reserve: Option<i64>,
    /// Only for SQL: who may have the counter.
    pub taker: Taker,
    /// Only for SQL: whether an application's transaction may hold the counter's row. The request
    /// then fails rather than wait, since waiting would hold up the other counters.
    pub may_be_locked: bool,
}

/// How a guard shows that its counter is sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// It names the run that the client has found sound.
    Run(RunId),
    /// It is of the record's epochs, and the counter is not below its floor. With a ledger, only
    /// the primary epoch counts in Redis.
    Epochs(Option<FloorEpoch>, PrimaryEpoch),
}

/// The first guard of a new counter, or one that puts a grant in force.
#[derive(Clone, Debug)]
pub struct Opening {
    /// The revision that the old guard must have. With 0, there must be neither guard nor value,
    /// and the counter must be registered.
    pub replaces: Revision,
    /// The new guard.
    pub guard: Guard,
    /// The counter is raised to this.
    pub at_least: i64,
}

/// Who leases from a SQL database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taker {
    /// Any client.
    Client,
    /// A client of a strict sequence, which no Redis may hold a grant of.
    StrictClient,
    /// A run in Redis that has no room left. The lease is noted as its grant.
    #[allow(missing_docs)]
    Redis { run: RunId, base: i64, ceiling: i64, floor: Option<i64> },
}

/// A store's answer to a [`LeaseRequest`].
#[derive(Clone, Debug, PartialEq)]
pub enum LeaseReply {
    /// The lease.
    Leased(Leased),
    /// All conditions hold, but the ceiling is too low. This is the counter's value and its guard.
    Short(i64, Box<Guard>),
    /// Some condition fails.
    Refused,
}

/// A granted lease: the values above `after`, up to and including `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leased {
    /// The counter before the lease.
    pub after: i64,
    /// The counter now.
    pub through: i64,
    /// The guard's ceiling.
    pub ceiling: i64,
    /// The guard's run.
    pub run: RunId,
}

impl LeaseRequest {
    /// Changes `cell` as the request asks, once lineage and revision are known to match.
    pub fn apply(&self, cell: &mut Cell, is_registered: bool) -> LeaseReply {
        let is_opened = self.opening.as_ref().is_some_and(|first| first.apply(cell, is_registered));
        let Cell { value: Some(value), guard: Some(guard) } = cell else {
            return LeaseReply::Refused;
        };
        let (after, left) = (*value, self.limit.saturating_sub(*value));
        if !self.proof.holds(after, guard)
            || after < self.last
            || left < self.least
            || !(is_opened || self.taker.may_have(guard))
        {
            return LeaseReply::Refused;
        }
        if guard.ceiling.saturating_sub(after) < self.least {
            let Some(reserve) = self.reserve else {
                return LeaseReply::Short(after, Box::new(guard.clone()));
            };
            guard.high_water = guard.high_water.max(after + left.min(self.most + reserve));
            (guard.ceiling, guard.revision) = (guard.high_water, Revision::fresh());
        }
        *value = after + guard.ceiling.saturating_sub(after).min(left).min(self.most);
        if let Some(grant) = self.taker.grant(after, *value) {
            (guard.grant, guard.revision) = (Some(grant), Revision::fresh());
        }
        LeaseReply::Leased(Leased {
            after,
            through: *value,
            ceiling: guard.ceiling,
            run: guard.run,
        })
    }
}

impl Proof {
    pub(crate) fn holds(self, value: i64, guard: &Guard) -> bool {
        match self {
            Proof::Run(run) => guard.run == run,
            Proof::Epochs(floor_epoch, primary_epoch) => {
                floor_epoch.is_none_or(|epoch| epoch == guard.floor_epoch)
                    && primary_epoch == guard.primary_epoch
                    && guard.floor <= Some(value)
            }
        }
    }
}

impl Opening {
    fn apply(&self, cell: &mut Cell, is_registered: bool) -> bool {
        let fits = match (&cell.guard, cell.value) {
            (Some(guard), Some(_)) => guard.revision == self.replaces,
            (None, None) => is_registered && self.replaces == Revision::default(),
            _ => false,
        };
        if fits {
            *cell = Cell {
                value: cell.value.max(Some(self.at_least)),
                guard: Some(self.guard.clone()),
            };
        }
        fits
    }
}

impl Taker {
    fn may_have(self, guard: &Guard) -> bool {
        match self {
            Taker::Client => true,
            Taker::StrictClient => guard.grant.is_none(),
            // The state machine deals with a counter that was so far leased directly, with a grant
            // that has yet to reach Redis, and with a floor that has not.
            Taker::Redis { run, ceiling, floor, .. } => {
                guard.grant.is_some_and(|last| last.owner != run || last.through <= ceiling)
                    && guard.floor <= floor
            }
        }
    }

    /// The grant that a lease of this range is, if Redis takes it.
    pub(crate) fn grant(self, after: i64, through: i64) -> Option<Grant> {
        let Taker::Redis { run, base, ceiling, .. } = self else { return None };
        // If nobody else was given anything meanwhile, the new grant continues the old one.
        Some(Grant { owner: run, after: if after == ceiling { base } else { after }, through })
    }
}
