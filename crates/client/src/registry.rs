//! The sequences and partitions that a client has open.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use idlease_broker::{CachedRecord, Error};
use parking_lot::Mutex;

use crate::{
    Prefetch,
    source::Source,
    stats::{Reading, Stats, Totals},
};

/// How many partitions a client keeps open, unless more than that have handles.
pub const MAX_OPEN_PARTITIONS: usize = 10_000;

/// How many partitions are looked at for one that can be closed, on each opening.
const EVICTION_TRIES: usize = 8;

/// What all partitions of an open sequence share.
#[derive(Debug)]
pub(crate) struct Family {
    pub name: Arc<str>,
    pub is_strict: bool,
    pub prefetch: Prefetch,
    known: Mutex<Arc<CachedRecord>>,
    pub totals: Mutex<Totals>,
    published: Mutex<Totals>,
}

impl Family {
    pub fn new(known: Arc<CachedRecord>, prefetch: Prefetch) -> Family {
        let definition = known.rules().definition();
        Family {
            name: definition.name.as_str().into(),
            is_strict: definition.strict,
            prefetch: if definition.strict { Prefetch::NONE } else { prefetch },
            known: Mutex::new(known),
            totals: Mutex::default(),
            published: Mutex::default(),
        }
    }

    /// The sequence as it was last read.
    pub fn known(&self) -> Arc<CachedRecord> {
        self.known.lock().clone()
    }

    pub fn set_known(&self, known: Arc<CachedRecord>) {
        *self.known.lock() = known;
    }
}

#[derive(Debug)]
struct Entry {
    /// For a partitioned sequence, a source that only refuses.
    whole: Arc<Source>,
    partitions: HashMap<Arc<str>, Arc<Source>>,
}

impl Entry {
    fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        std::iter::once(&self.whole).chain(self.partitions.values())
    }

    fn reading(&self) -> Reading {
        let fed = self.sources().skip(usize::from(!self.partitions.is_empty()));
        fed.map(|source| *source.reading.lock()).reduce(Reading::merge).unwrap_or_default()
    }

    fn publish(&self, reading: &Reading) {
        let family = &self.whole.family;
        let (totals, mut published) = (family.totals.lock(), family.published.lock());
        crate::metrics::publish(&family.name, &published, &totals, reading);
        published.clone_from(&totals);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Registry {
    entries: HashMap<Arc<str>, Entry>,
    /// Open partitions, the longest unused first, roughly.
    queue: VecDeque<(Arc<str>, Arc<str>)>,
    pub is_closed: bool,
}

impl Registry {
    pub fn get(&self, name: &str, partition: Option<&str>) -> Option<Arc<Source>> {
        let entry = self.entries.get(name).filter(|_| !self.is_closed)?;
        let Some(partition) = partition else { return Some(entry.whole.clone()) };
        entry
            .partitions
            .get(partition)
            .inspect(|source| source.touched.store(true, Relaxed))
            .cloned()
    }

    /// Whether `family` is the one that is open under its name.
    pub fn holds(&self, family: &Arc<Family>) -> bool {
        self.entries.get(&family.name).is_some_and(|entry| Arc::ptr_eq(&entry.whole.family, family))
    }

    pub fn insert(&mut self, source: Arc<Source>) {
        let name = source.family.name.clone();
        match (source.partition.clone(), self.entries.get_mut(&name)) {
            (Some(partition), Some(entry)) => {
                entry.partitions.insert(partition.clone(), source);
                self.queue.push_back((name, partition));
                self.evict();
            }
            _ => {
                drop(self.entries.insert(name, Entry { whole: source, partitions: HashMap::new() }))
            }
        }
    }

    /// Closes partitions that have no handle and were not used of late. Once far over the limit,
    /// recent use no longer saves one.
    fn evict(&mut self) {
        for _ in 0..EVICTION_TRIES {
            let excess = self.queue.len().saturating_sub(MAX_OPEN_PARTITIONS);
            let Some((name, partition)) = self.queue.pop_front_if(|_| excess > 0) else { return };
            let Some(entry) = self.entries.get_mut(&name) else { continue };
            let Some(source) = entry.partitions.get(&partition) else { continue };
            // The registry and the feeder each hold one reference.
            let is_held = Arc::strong_count(source) > 2;
            if is_held || (source.touched.swap(false, Relaxed) && excess < 100) {
                self.queue.push_back((name, partition));
            } else {
                source.shut(&Error::Closed);
                entry.partitions.remove(&partition);
            }
        }
    }

    /// Closes a sequence that is gone. Its handles answer `error` from now on.
    pub fn remove(&mut self, name: &str, error: &Error) {
        if let Some(entry) = self.entries.remove(name) {
            entry.sources().for_each(|source| source.shut(error));
            entry.publish(&Reading::default());
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.entries.values().flat_map(Entry::sources)
    }

    pub fn publish(&self) {
        crate::metrics::describe();
        self.entries.values().for_each(|entry| entry.publish(&entry.reading()));
    }

    pub fn stats(&self) -> Vec<Stats> {
        let stats = self.entries.iter().map(|(name, entry)| Stats {
            sequence: name.to_string(),
            totals: entry.whole.family.totals.lock().clone(),
            now: entry.reading(),
        });
        let mut stats: Vec<_> = stats.collect();
        stats.sort_by(|a, b| a.sequence.cmp(&b.sequence));
        stats
    }
}
