//! What the state machine is given, and what it answers.

use super::{
    LastLease, View,
    ceiling::{Room, Synced},
    counter::{Answer, Resumed},
};
use crate::{
    Cause, Error, Millis, Period,
    guard::Grant,
    header::SqlHeader,
    record::Record,
    store::{CounterId, Scan, Snapshot, Write},
    token::{FloorEpoch, LedgerId, Revision, RunId},
};

/// One of a client's two stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Store,
    Ledger,
}

/// What the store is to a sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A SQL database, which has the last word.
    Sql,
    /// A Redis that has the last word, for lack of a ledger.
    LoneRedis,
    /// A lone Redis, read by a client that has a ledger and will move the sequence there.
    JoiningLedger,
    /// A Redis that mirrors the ledger's record, and leases out the ledger's grants.
    RedisWithLedger,
}

impl Role {
    /// `cached` is the record as the client last read it. It speaks for one that is lost.
    pub fn of(store: &Snapshot, cached: Option<&Record>, has_ledger: bool) -> Role {
        let link = store.record.as_ref().or(cached).and_then(|record| record.ledger);
        let is_unmoved = store.record.is_some() && link.is_none_or(|link| link.mirrors.is_none());
        match (has_ledger, link) {
            (false, _) if store.server.is_none() => Role::Sql,
            (false, None) => Role::LoneRedis,
            (true, _) if is_unmoved => Role::JoiningLedger,
            _ => Role::RedisWithLedger,
        }
    }
}

/// What the caller wants to be true.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Goal {
    pub depth: Depth,
    /// How much room the counter must have under its ceiling.
    pub room: Room,
    /// Close all dates before this one.
    pub date: Period,
    /// Whether to wait for reports, and to ask the floor hook.
    pub may_wait: bool,
    /// Whether to read the ledger even if Redis has room and the two were compared before.
    pub must_read_ledger: bool,
    /// A floor from the user. It ends a doubt only in the epoch in which it was given.
    pub floor: Option<(FloorEpoch, Answer)>,
    /// Whether to keep that floor in the counter's guard.
    pub keeps_floor: bool,
    /// A grant that the caller took, and could not put in force.
    pub taken: Option<Grant>,
    /// Why the ledger may have gone back, if something other than this sequence has shown that.
    pub suspects_ledger: Option<Cause>,
    /// Whether the user has said that this ledger replaces the one that Redis names.
    pub replaces_ledger: bool,
}

/// How much must be sound.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Depth {
    /// The record in the store. A ledger that is down does not matter.
    Record,
    /// The record that has the last word, and its mirror in Redis.
    LastWord,
    /// The record and the counter.
    #[default]
    Counter,
}

/// What was read since the last write. The store is read first, and the rest only on demand.
#[derive(Debug)]
pub(crate) struct Facts {
    pub id: CounterId,
    pub has_ledger: bool,
    /// The client's own clock. It can only lengthen a doubt.
    pub own_time: Millis,
    /// What the client remembers. These are taken before the store is read; otherwise a lease in
    /// between would make the store look behind.
    pub cached: Option<Record>,
    pub last_lease: Option<LastLease>,
    /// The highest floor that the client has learnt of. The store may have lost it since.
    pub known_floor: Option<i64>,
    /// The run and the ceiling in Redis that the client last compared with its ledger.
    pub compared: Option<(RunId, i64)>,
    pub store: Snapshot,
    pub ledger_id: Option<LedgerId>,
    pub ledger: Option<Snapshot>,
    pub header: Option<SqlHeader>,
    /// All counters, in Redis and in the ledger.
    pub scans: Option<(Scan, Scan)>,
}

/// What this call has done so far. Unlike [`Facts`], it outlasts a write.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    /// The epoch whose doubt running clients were told of.
    pub announced: Option<FloorEpoch>,
    /// The hook's answer, and the epoch in which it was asked.
    pub answer: Option<(FloorEpoch, Answer)>,
    pub synced: Option<Synced>,
    /// The last grant that this call took.
    pub taken: Option<Grant>,
    /// Another client's grant that had not reached Redis, and how long this call has waited for it.
    pub awaited: Option<(Grant, Millis)>,
    /// The revision of the record in Redis whose counters the ledger was given.
    pub merged: Option<Revision>,
    /// Whether the record in Redis was given a new revision, ahead of a repair of the ledger.
    pub is_fenced: bool,
    pub ledger_is_away: bool,
}

/// The one thing to do next.
#[derive(Debug)]
pub(crate) enum Step {
    /// The goal is met, or there is no such sequence.
    Done(Option<Box<View>>),
    /// Add this to the facts.
    Read(Need),
    /// Write, and begin again whether or not its conditions held.
    Write(Place, Box<Write>, Event),
    /// The same, for a record that does not exist.
    Create(Place, Box<Write>, Event),
    /// Write to the ledger and, if that succeeds, to Redis.
    TakeGrant(Grant, Box<[Write; 2]>),
    AwaitGrant(Grant),
    /// Make running clients check their counters, and so report.
    Announce(FloorEpoch),
    AwaitReports(Millis),
    /// Wait for the append-only file to reach the disk.
    Sync(Synced),
    /// Ask the hook. Without one, or if the goal allows no waiting, fail.
    NeedFloor(Box<Stop>),
    Refuse(Refusal),
    Fail(Error),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    Ledger,
    /// The ledger, unless it is slow to answer.
    LedgerIfPrompt,
    Header,
    Scans,
}

/// What a write means, if it succeeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    None,
    /// The sequence has stopped.
    Doubted(Cause),
    Resumed(Resumed),
    /// The ledger was given the counters of a lone Redis's record.
    Joined(Revision),
    /// Redis had lost the record, or may have lost leases, and was given the ledger's.
    MirroredAfterLoss,
    /// No grant that was taken before now can still reach Redis.
    Fenced,
    /// The ledger went back, and was given what Redis has.
    Repaired {
        /// `Rollback` if it is known to have lost writes, `NewLineage` if it may have.
        cause: Cause,
        /// That of the record in Redis.
        revision: Revision,
        /// Whether Redis showed no sign of having gone back too.
        is_believed: bool,
        stopped_by: Option<Cause>,
    },
}

/// A counter that needs a floor.
#[derive(Debug)]
pub(crate) struct Stop {
    pub view: View,
    pub cause: Cause,
    pub last_known: Option<i64>,
    /// How much longer running clients have to report.
    pub wait: Millis,
}

/// Why this client may not use the sequence as it is set up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoLedger,
    OtherLedger,
    OtherDefinitionInLedger,
    /// The sequence is strict, and Redis leases it too.
    RedisInFront,
}

impl From<Error> for Step {
    fn from(error: Error) -> Step {
        Step::Fail(error)
    }
}

impl Step {
    pub fn write(place: Place, write: Write) -> Step {
        Step::Write(place, Box::new(write), Event::None)
    }
}
