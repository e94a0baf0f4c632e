//! The sequences and partitions that a client has open.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use foldhash::HashMap;
use idlease_broker::Error;
use tokio::time::Instant;

use crate::{
    buffer::{
        by_name::ByName,
        open::{OpenPartition, OpenSequence},
    },
    stats::{Reading, Stats},
};

/// How many partitions a client keeps open, unless more than that have handles.
pub const MAX_OPEN_PARTITIONS: usize = 10_000;

/// How many partitions are looked at for one that can be closed, on each opening.
const EVICTION_TRIES: usize = 8;

/// How many spellings of one partition are found without a lock.
const MOST_SPELLINGS: usize = 8;

#[derive(Debug)]
struct Entry {
    /// For a partitioned sequence that buffers, this has no feeder, and refuses every call.
    whole: Arc<OpenPartition>,
    /// By the names of their counters.
    partitions: HashMap<Arc<str>, Listed>,
    by_name: Option<Arc<ByName>>,
}

#[derive(Debug)]
struct Listed {
    open: Arc<OpenPartition>,
    /// The names that it has in `by_name`.
    spellings: Vec<Box<str>>,
}

impl Listed {
    fn needs_no_entry_for(&self, spelling: &str) -> bool {
        self.spellings.len() >= MOST_SPELLINGS
            || self.spellings.iter().any(|own| **own == *spelling)
    }
}

impl Entry {
    fn all(&self) -> impl Iterator<Item = &Arc<OpenPartition>> {
        std::iter::once(&self.whole).chain(self.partitions.values().map(|listed| &listed.open))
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
    pub fn whole(&self, name: &str) -> Option<Arc<OpenPartition>> {
        self.entries.get(name).filter(|_| !self.is_closed).map(|entry| entry.whole.clone())
    }

    /// The partition whose counter is named `key`, if it is open and needs no [`Self::reuse`].
    pub fn partition(
        &self,
        sequence: &Arc<OpenSequence>,
        key: &str,
        spelling: &str,
    ) -> Option<Arc<OpenPartition>> {
        let listed = self.entry(sequence).filter(|_| !self.is_closed)?.partitions.get(key)?;
        listed.open.note_asked_for();
        listed.needs_no_entry_for(spelling).then(|| listed.open.clone())
    }

    /// The same or the whole sequence. From now on the partition is found by this spelling too.
    pub fn reuse(
        &mut self,
        sequence: &OpenSequence,
        partition: Option<&str>,
    ) -> Option<Arc<OpenPartition>> {
        let entry = self.entries.get_mut(&sequence.name)?;
        let Some(spelling) = partition else { return Some(entry.whole.clone()) };
        let listed =
            entry.partitions.get_mut(&*sequence.known().rules().partition_key(spelling))?;
        if !listed.needs_no_entry_for(spelling)
            && entry.by_name.as_ref()?.insert(spelling, listed.open.clone())
        {
            listed.spellings.push(spelling.into());
        }
        Some(listed.open.clone())
    }

    /// The way to its partitions without a lock, if it has any that buffer.
    pub fn by_name(&self, sequence: &Arc<OpenSequence>) -> Option<Arc<ByName>> {
        self.entry(sequence)?.by_name.clone()
    }

    /// Whether `sequence` is the one that is open under its name.
    pub fn holds(&self, sequence: &Arc<OpenSequence>) -> bool {
        self.entry(sequence).is_some()
    }

    fn entry(&self, sequence: &Arc<OpenSequence>) -> Option<&Entry> {
        self.entries
            .get(&sequence.name)
            .filter(|entry| Arc::ptr_eq(&entry.whole.sequence, sequence))
    }

    pub fn insert(&mut self, open: Arc<OpenPartition>) {
        let (sequence, spelling) = (open.sequence.clone(), open.name.clone());
        let name = sequence.name.clone();
        match (spelling, self.entries.get_mut(&name)) {
            (Some(spelling), Some(entry)) => {
                let key: Arc<str> = sequence.known().rules().partition_key(&spelling).into();
                entry
                    .partitions
                    .insert(key.clone(), Listed { open, spellings: Vec::with_capacity(1) });
                self.reuse(&sequence, Some(&spelling));
                self.queue.push_back((name, key));
                self.evict();
            }
            _ => {
                let by_name = (sequence.is_partitioned && !sequence.is_strict).then(Arc::default);
                self.entries
                    .insert(name, Entry { whole: open, partitions: HashMap::default(), by_name });
            }
        }
    }

    /// While too many partitions are open, closes some that have no handle. One that was asked for
    /// since it was last looked at here gets a second chance, unless the excess is large.
    fn evict(&mut self) {
        for _ in 0..EVICTION_TRIES {
            let excess = self.queue.len().saturating_sub(MAX_OPEN_PARTITIONS);
            let Some((name, partition)) = self.queue.pop_front_if(|_| excess > 0) else { return };
            let Some(entry) = self.entries.get_mut(&name) else { continue };
            let Some(Listed { open, spellings }) = entry.partitions.get(&partition) else {
                continue;
            };
            // This table, the feeder, its task and each spelling hold one reference.
            let is_held = Arc::strong_count(open) > 3 + spellings.len();
            if is_held || (open.was_asked_for.swap(false, Relaxed) && excess < 100) {
                self.queue.push_back((name, partition));
            } else {
                open.close(&Error::Closed);
                if let Some(by_name) = &entry.by_name {
                    spellings.iter().for_each(|spelling| by_name.remove(spelling));
                }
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

    /// Whether any sequence has IDs buffered.
    pub fn has_buffered(&self) -> bool {
        self.entries.values().flat_map(Entry::all).any(|open| open.has_buffered())
    }

    /// Whether any open partition of `sequence` is ready, or `None` if none is open.
    pub fn has_ready_partition(&self, sequence: &Arc<OpenSequence>) -> Option<bool> {
        let partitions = &self.entry(sequence)?.partitions;
        (!partitions.is_empty()).then(|| partitions.values().any(|listed| listed.open.is_ready()))
    }

    /// How many IDs the strict sequences that are open have handed out.
    pub fn issued_by_strict(&self) -> u64 {
        let sequences = self.entries.values().map(|entry| &entry.whole.sequence);
        sequences.filter(|each| each.is_strict).map(|each| each.totals.lock().issued).sum()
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

/// Sorts by age, so that feeders wake in the same order in every run of a simulation.
fn in_order<'a>(all: impl Iterator<Item = &'a Arc<OpenPartition>>) -> Vec<&'a Arc<OpenPartition>> {
    let mut all: Vec<_> = all.collect();
    all.sort_by_cached_key(|open| open.index);
    all
}
