//! The decisions that keep an ID from being handed out twice. All are pure: they take what was
//! read from a store, and say what to write.

pub(crate) mod ceiling;
pub(crate) mod counter;
pub(crate) mod grant;
pub(crate) mod handover;
pub(crate) mod record;

use crate::{
    Millis, Result, Rules,
    record::Record,
    store::{Cell, CounterId, Server, Snapshot, Token},
};

/// A [`Snapshot`] that has a record.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub id: CounterId,
    pub now: Millis,
    pub server: Option<Server>,
    pub registered: bool,
    pub record: Record,
    pub rules: Rules,
    pub cell: Cell,
}

impl View {
    /// Joins a snapshot with its own record, or with one that is to fill its place.
    pub fn new(id: &CounterId, snapshot: &Snapshot, record: Record) -> Result<View> {
        let rules = Rules::new(&record.definition).map_err(|error| {
            crate::Error::Unreadable(format!("the definition of \"{}\": {error}", id.sequence))
        })?;
        Ok(View {
            id: id.clone(),
            now: snapshot.now,
            server: snapshot.server.clone(),
            registered: snapshot.registered || !record.definition.partitioned,
            record,
            rules,
            cell: snapshot.cell.clone(),
        })
    }

    /// The replication ID on which a lease or a write must depend.
    pub fn lineage(&self) -> Option<String> {
        self.server.as_ref().map(|server| server.lineage.replication.clone())
    }

    /// The period in use: by the store's clock, unless that has stepped back.
    pub fn current_period(&self) -> crate::Period {
        self.rules.period(self.now).max(self.record.open_from.within(self.rules.reset()))
    }

    /// Whether this counter's period is over for good.
    pub fn is_closed(&self) -> bool {
        self.id.period < self.record.open_from.within(self.rules.reset())
    }

    /// The least value of this counter, by its definition and its record's floor.
    pub fn origin(&self) -> i64 {
        let floor = self.record.floor.filter(|floor| self.id.period <= floor.through);
        self.rules.origin().max(floor.map_or(i64::MIN, |floor| self.rules.align(floor.above)))
    }

    /// The value `count` IDs above `value`, within the period's limit.
    pub fn advance(&self, value: i64, count: u64) -> i64 {
        self.rules.advance(self.id.period, value, count)
    }
}

/// What a client has seen of a counter with its own eyes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seen {
    /// The end of its last segment.
    pub last: i64,
    /// The highest ceiling that it knows was in force; not below `last`.
    pub ceiling: i64,
    /// The run and the era of its last lease.
    pub token: Option<Token>,
    pub era: Token,
    /// Whether it has since seen that era end.
    pub era_ended: bool,
}
