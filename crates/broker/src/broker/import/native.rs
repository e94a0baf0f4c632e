//! Another idlease store as the source: reading its sequences, and retiring them there.

use std::collections::BTreeMap;

use super::{Import, Series};
use crate::{
    Broker, Cause, Result,
    decide::{View, counter, grant, record, succession},
    record::{Moved, Record, State},
    store::{Address, CounterId},
};

/// Each sequence that is to move, under its name at the source and as it will be at `target`.
pub(super) async fn read(
    source: &Broker,
    import: &Import,
    target: &Broker,
) -> Result<Vec<(String, Series)>> {
    source.check_setup().await?;
    let names = source.each_name(async |name| {
        let record = source.peek(&CounterId::of(&name)).await?.map(|view| view.record);
        let has_left = |record: &Record| {
            record.moved.as_ref().is_some_and(|m| m.to != target.address_of(&name))
        };
        let is_meant = |record: &Record| match import.names.is_empty() {
            true => !has_left(record),
            false => record.state == State::Live,
        };
        Ok(record.filter(is_meant).map(|_| (name.clone(), name.clone())))
    });
    let mut found = Vec::new();
    for (here, there) in import.pick(names.await?.into_iter().flatten().collect())? {
        found.push((there.clone(), source.export(&there).await?.renamed(&here)));
    }
    Ok(found)
}

impl Broker {
    /// Names a sequence of this store for people, and for a later import.
    pub(super) fn address_of(&self, name: &str) -> String {
        let url = self.store.url();
        let absolute = match Address::parse(url) {
            Ok(Address::Sqlite(path)) => std::path::absolute(path).ok(),
            _ => None,
        };
        let url = absolute.map_or(url.to_owned(), |path| format!("sqlite:{}", path.display()));
        format!("{url} (prefix \"{}\", name \"{name}\")", self.prefix)
    }

    /// Stops leasing from a sequence for good, and says where it continues.
    pub(super) async fn retire(&self, name: &str, moved: Moved) -> Result<()> {
        let retired = |view: &View| {
            let is_unfinished =
                view.record.moved.as_ref().is_none_or(|old| old.to == moved.to && !old.has_arrived);
            Ok(is_unfinished.then(|| Record { moved: Some(moved.clone()), ..view.record.clone() }))
        };
        let mut rounds = self.rounds();
        while let Some(view) = self.change_record_alone(name, retired).await?
            && !self.fence(&view).await?
        {
            rounds.next().await?;
        }
        Ok(())
    }

    /// Reads a sequence with all its counters. It refuses one that needs a floor, since those may
    /// be behind its IDs.
    pub(super) async fn export(&self, name: &str) -> Result<Series> {
        let id = CounterId::of(name);
        let front = View::of(&id, &self.store.read(&id).await?)?;
        let view = self.peek_last_word(&id).await?.ok_or_else(|| self.not_found(name, None))?;
        let mut view = self.as_reviewed(view).await?;
        let scan = self.scan(&view).await?;
        let doubt = record::open_doubt(&view).filter(|_| succession::is_in_doubt(&view, &scan));
        let is_live = view.record.state == State::Live;
        if let Some(cause) = doubt.or((!scan.whole).then_some(Cause::KeysLost)).filter(|_| is_live)
        {
            return Err(self.needs_floor(&view, cause, None, None));
        }
        let mut counters = BTreeMap::new();
        match view.record.state {
            State::Deleting => view.record = succession::tombstone(&view, &scan),
            State::Deleted => {}
            State::Live => {
                view.record.doubt = None;
                let values = scan
                    .cells
                    .iter()
                    .map(|(id, cell)| (id, succession::last_leased(&view.record, cell)));
                counters.extend(values.filter_map(|(id, value)| Some((id.clone(), value?))));
            }
        }

        // Where Redis is leasing from the ledger's last grant, it knows how much of that is used.
        if let Some(front) = front.filter(|front| is_live && !view.is_redis() && front.is_redis()) {
            view.record.open_from = view.record.open_from.max(front.record.open_from);
            let is_intact =
                grant::is_intact(&front) && front.record.floor_epoch == view.record.floor_epoch;
            for (id, cell) in self.scan(&front).await?.cells {
                let granted = counters.get(&id).copied();
                let running = grant::running(&front.record, &cell).filter(|(_, guard)| {
                    is_intact && grant::is_latest(guard, None) && Some(guard.ceiling) >= granted
                });
                let value =
                    running.map(|(value, _)| value).or(granted.max(counter::highest_known(&cell)));
                counters.extend(value.map(|value| (id, value)));
            }
        }
        let record =
            Record { has_counter_floors: false, is_taken_in_transactions: false, ..view.record };
        Ok(Series { record, counters, source: Some(self.address_of(name)) })
    }
}
