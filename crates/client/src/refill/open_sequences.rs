//! The sequences and partitions that a client has open.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use idlease_broker::Error;
use tokio::time::Instant;

use crate::{
    buffer::open::{OpenPartition, OpenSequence},
    stats::{Reading, Stats},
};

/// How many partitions a client keeps open, unless more than that have handles.
pub const MAX_OPEN_PARTITIONS: usize = 10_000;

/// How many partitions are looked at for one that can be closed, on each opening.
const EVICTION_TRIES: usize = 8;

#[derive(Debug)]
struct Entry {
    /// For a partitioned sequence that buffers, this has no feeder, and refuses every call.
    whole: Arc<OpenPartition>,
    partitions: HashMap<Arc<str>, Arc<OpenPartition>>,
}

impl Entry {
    fn all(&self) -> impl Iterator<Item = &Arc<OpenPartition>> {
        std::iter::once(&self.whole).chain(self.partitions.values())
    }

    fn reading(&self) -> Reading {
        let fed = self.all().skip(usize::from(!self.partitions.is_empty()));
        let now = Instant::now();
        let aged = |open: &Arc<OpenPartition>| {
            let (reading, taken) = *open.reading.lock();
            reading.aged(taken.map_or(Duration::ZERO, |taken| now - taken))
        };
        fed.map(aged).reduce(Reading::merge).unwrap_or_default()
    }

    fn publish(&self, reading: &Reading) {
        let sequence = &self.whole.sequence;
        let (totals, mut published) = (sequence.totals.lock(), sequence.published.lock());
        crate::metrics::publish(&sequence.name, &published, &totals, reading);
        published.clone_from(&totals);
    }
}

#[derive(Debug, Default)]
pub(crate) struct OpenSequences {
    entries: HashMap<Arc<str>, Entry>,
    /// Open partitions, the longest unused first, roughly.
    queue: VecDeque<(Arc<str>, Arc<str>)>,
    pub is_closed: bool,
}

impl OpenSequences {
    pub fn get(&self, name: &str, partition: Option<&str>) -> Option<Arc<OpenPartition>> {
        let entry = self.entries.get(name).filter(|_| !self.is_closed)?;
        let Some(partition) = partition else { return Some(entry.whole.clone()) };
        entry
            .partitions
            .get(partition)
            .inspect(|open| open.was_asked_for.store(true, Relaxed))
            .cloned()
    }

    /// Whether `sequence` is the one that is open under its name.
    pub fn holds(&self, sequence: &Arc<OpenSequence>) -> bool {
        self.entries
            .get(&sequence.name)
            .is_some_and(|entry| Arc::ptr_eq(&entry.whole.sequence, sequence))
    }

    pub fn insert(&mut self, open: Arc<OpenPartition>) {
        let name = open.sequence.name.clone();
        let known = open.sequence.known();
        let key =
            open.name.as_deref().map(|name| Arc::<str>::from(known.rules().partition_key(name)));
        match (key, self.entries.get_mut(&name)) {
            (Some(partition), Some(entry)) => {
                entry.partitions.insert(partition.clone(), open);
                self.queue.push_back((name, partition));
                self.evict();
            }
            _ => drop(self.entries.insert(name, Entry { whole: open, partitions: HashMap::new() })),
        }
    }

    /// While too many partitions are open, closes some that have no handle. One that was asked for
    /// since it was last looked at here gets a second chance, unless the excess is large.
    fn evict(&mut self) {
        for _ in 0..EVICTION_TRIES {
            let excess = self.queue.len().saturating_sub(MAX_OPEN_PARTITIONS);
            let Some((name, partition)) = self.queue.pop_front_if(|_| excess > 0) else { return };
            let Some(entry) = self.entries.get_mut(&name) else { continue };
            let Some(open) = entry.partitions.get(&partition) else { continue };
            // This table and the feeder each hold one reference.
            let is_held = Arc::strong_count(open) > 2;
            if is_held || (open.was_asked_for.swap(false, Relaxed) && excess < 100) {
                self.queue.push_back((name, partition));
            } else {
                open.close(&Error::Closed);
                entry.partitions.remove(&partition);
            }
        }
    }

    /// Closes a sequence. Its handles answer `error` from now on.
    pub fn remove(&mut self, name: &str, error: &Error) {
        if let Some(entry) = self.entries.remove(name) {
            entry.whole.sequence.closed.get_or_init(|| error.clone());
            in_order(entry.all()).iter().for_each(|open| open.close(error));
            entry.publish(&Reading::default());
        }
    }

    pub fn partitions(&self, which: impl Fn(&OpenPartition) -> bool) -> Vec<Arc<OpenPartition>> {
        let all = self.entries.values().flat_map(Entry::all);
        in_order(all.filter(|open| which(open))).into_iter().cloned().collect()
    }

    pub fn publish(&self) {
        crate::metrics::describe();
        self.entries.values().for_each(|entry| entry.publish(&entry.reading()));
    }

    pub fn stats(&self) -> Vec<Stats> {
        let stats = self.entries.iter().map(|(name, entry)| Stats {
            sequence: name.to_string(),
            totals: entry.whole.sequence.totals.lock().clone(),
            now: entry.reading(),
        });
        let mut stats: Vec<_> = stats.collect();
        stats.sort_by(|a, b| a.sequence.cmp(&b.sequence));
        stats
    }
}

/// Sorts by name, so that feeders wake in the same order in every run of a simulation.
fn in_order<'a>(all: impl Iterator<Item = &'a Arc<OpenPartition>>) -> Vec<&'a Arc<OpenPartition>> {
    let mut all: Vec<_> = all.collect();
    all.sort_unstable_by_key(|&open| (&open.sequence.name, &open.name));
    all
}
