//! A store in memory, for users' unit tests and for the simulation.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use super::{
    Cell, Change, CounterId, LeaseReply, LeaseRequest, LedgerId, Pulse, Record, Registry, Revision,
    Scan, Server, Snapshot, Store, Timeline, Write,
};
use crate::{Millis, Result, token};

/// A store in memory. With a [`Server`] it models Redis; without, a SQL database.
#[derive(Debug, Default)]
pub struct MemoryStore {
    contents: Mutex<Contents>,
}

/// All that a [`MemoryStore`] holds, open to tampering.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Contents {
    pub now: Millis,
    pub server: Option<Server>,
    pub timeline: Option<Timeline>,
    pub header: Option<String>,
    pub place: Vec<String>,
    pub identity: LedgerId,
    pub mark: i64,
    pub records: BTreeMap<String, Record>,
    pub claims: BTreeMap<String, Revision>,
    pub registries: BTreeSet<String>,
    pub cells: BTreeMap<CounterId, Cell>,
}

impl MemoryStore {
    /// Locks the contents.
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }
}

impl Contents {
    fn matches(&self, sequence: &str, lineage: &Option<String>, revision: Revision) -> bool {
        let stored = self.records.get(sequence).map(|record| &record.revision);
        self.condition() == *lineage && stored.or(self.claims.get(sequence)) == Some(&revision)
    }

    fn condition(&self) -> Option<String> {
        let timeline = self.timeline.as_ref().map(Timeline::condition);
        self.server.as_ref().map(Server::condition).or(timeline)
    }

    fn registered(&self, counter: &CounterId) -> bool {
        counter.partition.is_none() || self.has_registry(&counter.sequence)
    }

    /// A SQL store needs none.
    fn has_registry(&self, sequence: &str) -> bool {
        self.server.is_none() || self.registries.contains(sequence)
    }

    fn cell(&self, counter: &CounterId) -> Cell {
        self.cells.get(counter).cloned().unwrap_or_default()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn url(&self) -> &str {
        "memory"
    }

    fn is_redis(&self) -> bool {
        self.contents().server.is_some()
    }

    async fn read(&self, counter: &CounterId) -> Result<Snapshot> {
        let contents = self.contents();
        Ok(Snapshot {
            now: contents.now,
            server: contents.server.clone(),
            timeline: contents.timeline.clone(),
            record: contents.records.get(&*counter.sequence).cloned(),
            registered: contents.registered(counter),
            cell: contents.cell(counter),
        })
    }

    async fn lease(&self, request: LeaseRequest) -> Result<LeaseReply> {
        let mut contents = self.contents();
        if !contents.matches(&request.counter.sequence, &request.lineage, request.revision) {
            return Ok(LeaseReply::Refused);
        }
        let mut cell = contents.cell(&request.counter);
        let reply = request.apply(&mut cell, contents.registered(&request.counter));
        if cell.guard.is_some() {
            contents.cells.insert(request.counter, cell);
        }
        Ok(reply)
    }

    async fn write(&self, write: &Write) -> Result<bool> {
        let mut contents = self.contents();
        if !contents.matches(&write.sequence, &write.lineage, write.revision) {
            return Ok(false);
        }
        let cells = write.counters.iter().map(|each| {
            let placed = matches!(each.change, Change::Remove)
                || write.registry == Registry::Make
                || contents.registered(&each.counter);
            let cell = each.change.apply(&contents.cell(&each.counter)).filter(|_| placed)?;
            Some((each.counter.clone(), cell))
        });
        let Some(cells) = cells.collect::<Option<Vec<_>>>() else { return Ok(false) };
        for (counter, cell) in cells {
            match cell.guard {
                Some(_) => contents.cells.insert(counter, cell),
                None => contents.cells.remove(&counter),
            };
        }
        match write.registry {
            Registry::Keep => false,
            Registry::Make => contents.registries.insert(write.sequence.clone()),
            Registry::Remove => contents.registries.remove(&write.sequence),
        };
        if let Some(record) = &write.record {
            contents.claims.remove(&write.sequence);
            contents.records.insert(write.sequence.clone(), record.clone());
        }
        Ok(true)
    }

    async fn claim(&self, sequence: &str) -> Result<Option<Revision>> {
        let mut contents = self.contents();
        let vacant = !contents.records.contains_key(sequence);
        Ok(vacant
            .then(|| *contents.claims.entry(sequence.to_owned()).or_insert_with(Revision::fresh)))
    }

    async fn scan(&self, sequence: &str, partitioned: bool) -> Result<Scan> {
        let contents = self.contents();
        let cells = (contents.cells.range(CounterId::of(sequence)..))
            .take_while(|(counter, _)| *counter.sequence == *sequence)
            .filter(|(_, cell)| cell.guard.is_some())
            .map(|(counter, cell)| (counter.clone(), cell.clone()));
        let whole = !partitioned || contents.has_registry(sequence);
        Ok(Scan { cells: cells.collect(), whole })
    }

    async fn names(&self) -> Result<Vec<String>> {
        Ok(self.contents().records.keys().cloned().collect())
    }

    async fn pulse(&self) -> Result<Pulse> {
        let contents = self.contents();
        let lineage = contents.condition().unwrap_or_default();
        Ok(Pulse { now: contents.now, mark: format!("{lineage} {}", contents.mark) })
    }

    async fn announce(&self) -> Result<()> {
        self.contents().mark = token::random();
        Ok(())
    }

    async fn header(&self) -> Result<Option<String>> {
        Ok(self.contents().header.clone())
    }

    async fn put_header(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let header = &mut self.contents().header;
        let is_unchanged = header.as_deref() == old;
        if is_unchanged {
            *header = Some(new.to_owned());
        }
        Ok(is_unchanged)
    }

    async fn place(&self) -> Result<Vec<String>> {
        Ok(self.contents().place.clone())
    }

    async fn identity(&self) -> Result<LedgerId> {
        Ok(self.contents().identity)
    }
}
