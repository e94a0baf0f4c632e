//! What a batch of leases and writes does to the rows that it has locked, worked out in memory.

use std::collections::{BTreeMap, HashMap};

use crate::store::{Cell, CounterId, LeaseReply, LeaseRequest, Record, Revision, Write};

/// The revision of a record that does not exist.
pub(super) const ABSENT: Revision = Revision(0);

pub(super) enum Request {
    Lease(Box<LeaseRequest>),
    Write(Box<Write>),
}

#[derive(PartialEq)]
pub(super) enum Reply {
    Lease(LeaseReply),
    Written,
    Refused,
}

impl Request {
    /// The sequence, and the revision that its record must have.
    pub fn condition(&self) -> (&str, Revision) {
        match self {
            Request::Lease(lease) => (&lease.counter.sequence, lease.revision),
            Request::Write(write) => (&write.sequence, write.revision),
        }
    }

    /// The [`Timeline::condition`](crate::store::Timeline::condition) that must hold, if any.
    pub fn lineage(&self) -> Option<&str> {
        match self {
            Request::Lease(lease) => lease.lineage.as_deref(),
            Request::Write(write) => write.lineage.as_deref(),
        }
    }

    pub fn creates(&self) -> bool {
        self.condition().1 == ABSENT
    }

    /// Whether it must fail rather than wait for its counter's row.
    pub fn may_be_locked(&self) -> bool {
        match self {
            Request::Lease(lease) => lease.may_be_locked,
            Request::Write(write) => write.may_be_locked,
        }
    }

    pub fn counters(&self) -> Vec<&CounterId> {
        match self {
            Request::Lease(lease) => vec![&lease.counter],
            Request::Write(write) => write.counters.iter().map(|each| &each.counter).collect(),
        }
    }
}

/// The rows of a batch, as its requests so far have left them.
#[derive(Default)]
pub(super) struct Image<'a> {
    /// The condition of the database's timeline, if it has one and a request depends on it.
    pub lineage: Option<String>,
    /// The revision of each sequence that exists.
    pub revisions: HashMap<String, Revision>,
    /// The counters that have a row, as they were read.
    pub stored: HashMap<CounterId, Cell>,
    /// The records to write.
    pub records: BTreeMap<&'a str, &'a Record>,
    /// The counters to write. One without a guard is to be deleted.
    pub cells: BTreeMap<&'a CounterId, Cell>,
}

impl<'a> Image<'a> {
    /// Applies all of a request, or none if any of its conditions fails.
    pub fn apply(&mut self, request: &'a Request) -> Option<Reply> {
        let (name, revision) = request.condition();
        if self.revisions.get(name).copied().unwrap_or(ABSENT) != revision {
            return None;
        }
        if request.lineage().is_some_and(|lineage| Some(lineage) != self.lineage.as_deref()) {
            return None;
        }
        match request {
            Request::Lease(lease) => {
                let old = self.cell(&lease.counter);
                let mut cell = old.clone();
                let reply = lease.apply(&mut cell, true);
                if cell != old {
                    self.cells.insert(&lease.counter, cell);
                }
                Some(Reply::Lease(reply))
            }
            Request::Write(write) => {
                let cells = write.counters.iter().map(|each| {
                    Some((&each.counter, each.change.apply(&self.cell(&each.counter))?))
                });
                let cells: Vec<_> = cells.collect::<Option<_>>()?;
                self.cells.extend(cells);
                if let Some(record) = &write.record {
                    self.revisions.insert(name.to_owned(), record.revision);
                    self.records.insert(name, record);
                }
                Some(Reply::Written)
            }
        }
    }

    fn cell(&self, id: &CounterId) -> Cell {
        self.cells.get(id).or(self.stored.get(id)).cloned().unwrap_or_default()
    }
}
