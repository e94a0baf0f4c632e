//! The names of keys. All keys of a sequence share its name as their Cluster hash tag.

use crate::store::CounterId;

/// How many hashes hold the guards of a partitioned sequence. Part of the stored format.
const SHARDS: u16 = 256;

pub(super) struct Keys {
    pub prefix: String,
}

impl Keys {
    /// A hash: the record and its revision, and the guards of a sequence without partitions.
    pub fn record(&self, sequence: &str) -> String {
        format!("{}:{{{sequence}}}:record", self.prefix)
    }

    /// The hash that holds a counter's guard.
    pub fn guards(&self, counter: &CounterId) -> String {
        match &counter.partition {
            Some(partition) => self.shard(&counter.sequence, checksum(partition) % SHARDS),
            None => self.record(&counter.sequence),
        }
    }

    /// The hashes that hold the guards of partitions. All are made with the sequence, so a missing
    /// one shows a loss, and a guard that is missing from one shows a new partition.
    pub fn registry(&self, sequence: &str) -> Vec<String> {
        (0..SHARDS).map(|shard| self.shard(sequence, shard)).collect()
    }

    fn shard(&self, sequence: &str, shard: u16) -> String {
        format!("{}:{{{sequence}}}:guards:{shard}", self.prefix)
    }

    /// The string that `INCRBY` advances.
    pub fn counter(&self, counter: &CounterId) -> String {
        let key = format!("{}:{{{}}}:counter", self.prefix, counter.sequence);
        match counter.label().as_str() {
            "/" => key,
            label => format!("{key}:{label}"),
        }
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

/// The Cluster slot of a key.
pub(super) fn slot(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    checksum(tag.filter(|tag| !tag.is_empty()).unwrap_or(key)) % 16384
}

fn checksum(text: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(text.as_bytes())
}
