//! The names of keys. All keys of a sequence share its name as their Cluster hash tag.

use crate::store::CounterId;

/// How many hashes hold the guards of a partitioned sequence. Part of the stored format.
pub(super) const SHARDS: usize = 256;

#[derive(Clone)]
pub(super) struct Keys {
    pub prefix: String,
}

impl Keys {
    /// A hash: the record and its revision, and the guards of a sequence without partitions.
    pub fn record(&self, sequence: &str) -> String {
        [&self.prefix, ":{", sequence, "}:record"].concat()
    }

    /// The keys of a counter with this label: its record, the hash of its guard, and its value.
    pub fn of(&self, counter: &CounterId, label: &str) -> [String; 3] {
        let record = self.record(&counter.sequence);
        let guards = match &counter.partition {
            Some(partition) => self.shard(&counter.sequence, shard_of(partition)),
            None => record.clone(),
        };
        [record, guards, self.counter(&counter.sequence, label)]
    }

    /// The hashes that hold the guards of partitions. The record notes which were made, so a
    /// missing one shows a loss, and a guard that is missing from one shows a new partition.
    pub fn registry(&self, sequence: &str) -> Vec<String> {
        (0..SHARDS).map(|shard| self.shard(sequence, shard)).collect()
    }

    pub fn shard(&self, sequence: &str, shard: usize) -> String {
        [&self.prefix, ":{", sequence, "}:guards:", &shard.to_string()].concat()
    }

    /// The string that `INCRBY` advances.
    pub fn counter(&self, sequence: &str, label: &str) -> String {
        let (colon, label) = if label == "/" { ("", "") } else { (":", label) };
        [&self.prefix, ":{", sequence, "}:counter", colon, label].concat()
    }

    /// A set of the sequences' names, for listing them.
    pub fn names(&self) -> String {
        format!("{}:names", self.prefix)
    }

    /// A string: what is known of the whole store.
    pub fn header(&self) -> String {
        format!("{}:header", self.prefix)
    }

    /// What `disk.lua` keeps of the append-only file: a hash, and the proof.
    pub fn disk(&self) -> [String; 2] {
        ["state", "proof"].map(|part| format!("{}:disk:{part}", self.prefix))
    }

    /// A string that changes with every announcement.
    pub fn changes(&self) -> String {
        format!("{}:changes", self.prefix)
    }
}

/// Which hash of the registry holds a partition's guards.
pub(super) fn shard_of(partition: &str) -> usize {
    usize::from(checksum(partition)) % SHARDS
}

/// The Cluster slot of a key.
pub(super) fn slot(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    checksum(tag.filter(|tag| !tag.is_empty()).unwrap_or(key)) % 16384
}

fn checksum(text: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(text.as_bytes())
}
