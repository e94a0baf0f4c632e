//! Reading many counters of a sequence, a few hashes of guards at a time.

use std::{collections::BTreeMap, ops::Range};

use redis::{Value, cmd};

use super::{RedisStore, keys};
use crate::{
    Error, Result,
    store::{Cell, CounterId, Guard, Scan},
};

/// Hashes are read in ever larger groups, until a group holds this many guards.
const GUARDS_AT_ONCE: usize = 500;

/// A hash's fields. Those with a slash are the labels of counters.
type Hash = BTreeMap<String, String>;

impl RedisStore {
    pub(super) async fn scan_all(&self, sequence: &str, partitioned: bool) -> Result<Scan> {
        let record = self.keys.record(sequence);
        if !partitioned {
            let hash: Hash = self.router.query(&record, cmd("HGETALL").arg(&record)).await?;
            return Ok(Scan { whole: !hash.is_empty(), cells: self.cells(sequence, hash).await? });
        }
        // As in `common.lua`, a 0 marks a hash that was never made.
        let made: Option<Vec<u8>> =
            self.router.query(&record, cmd("HGET").arg(&record).arg("shards")).await?;
        let was_made = |shard| made.as_ref().and_then(|made| made.get(shard)) != Some(&b'0');
        let (mut scan, mut shards) = (Scan { cells: Vec::new(), whole: true }, 0..1);
        while !shards.is_empty() {
            let first = shards.start;
            let hashes = self.hashes(sequence, &mut shards).await?;
            scan.whole &=
                (first..).zip(&hashes).all(|(at, hash)| !hash.is_empty() || !was_made(at));
            scan.cells.extend(self.cells(sequence, hashes.into_iter().flatten()).await?);
        }
        Ok(scan)
    }

    /// Partitions come by their hash, and within that by name.
    pub(super) async fn scan_page(
        &self,
        after: &CounterId,
        count: usize,
    ) -> Result<Vec<(CounterId, Cell)>> {
        let start = after.partition.as_deref().map_or(0, keys::shard_of);
        let (last, period) =
            (after.label(), CounterId { partition: None, ..after.clone() }.label());
        let (mut page, mut shards) = (Vec::new(), start..start + 1);
        while !shards.is_empty() && page.len() < count {
            let first = shards.start;
            let hashes = (first..).zip(self.hashes(&after.sequence, &mut shards).await?);
            let guards = hashes.flat_map(|(shard, mut hash)| {
                hash.retain(|label, _| {
                    label.starts_with(&period) && (shard > start || *label > last)
                });
                hash
            });
            let guards: Vec<_> = guards.take(count - page.len()).collect();
            page.extend(self.cells(&after.sequence, guards).await?);
        }
        Ok(page)
    }

    /// Reads the hashes of `shards`, and moves that range on to the next group.
    async fn hashes(&self, sequence: &str, shards: &mut Range<usize>) -> Result<Vec<Hash>> {
        let mut commands = redis::pipe();
        for shard in shards.clone() {
            commands.cmd("HGETALL").arg(self.keys.shard(sequence, shard));
        }
        let replies = self.router.pipeline(&self.keys.record(sequence), &commands).await?;
        let hashes: Vec<Hash> = redis::from_redis_value(Value::Array(replies))
            .map_err(|error| Error::Unreadable(error.to_string()))?;
        let is_small = hashes.iter().map(Hash::len).sum::<usize>() < GUARDS_AT_ONCE / 4;
        let size = shards.len() * if is_small { 4 } else { 1 };
        *shards = shards.end..keys::SHARDS.min(shards.end + size);
        Ok(hashes)
    }

    /// Reads the value that belongs to each guard.
    async fn cells(
        &self,
        sequence: &str,
        fields: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Vec<(CounterId, Cell)>> {
        let guards: Vec<_> = fields.into_iter().filter(|(label, _)| label.contains('/')).collect();
        let keys: Vec<_> =
            guards.iter().map(|(label, _)| self.keys.counter(sequence, label)).collect();
        let Some(first) = keys.first() else { return Ok(Vec::new()) };
        let values: Vec<Option<i64>> = self.router.query(first, cmd("MGET").arg(&keys)).await?;
        let cell = |((label, guard), value): (&(String, String), _)| {
            let guard = Some(Guard::decode(sequence, guard)?);
            Ok((CounterId::from_label(sequence, label)?, Cell { value, guard }))
        };
        guards.iter().zip(values).map(cell).collect()
    }
}
