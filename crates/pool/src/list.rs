//! A list in memory: the chunks as they are stored, shared by all who hold it.

use std::{fmt, ops::Range, sync::Arc};

use idlease_client::{Error, Result};

use crate::chunk::{Chunk, MAX_ENTRY};

/// The most chunks in one list, which keeps its index below 1 MB. That is 50 million entries of up
/// to 63 bytes, and fewer of longer ones.
pub const MAX_CHUNKS: usize = 50_000;

/// A list of strings, in order and with its repeats. Clones share the entries.
///
/// `Debug` shows only the length, since entries may be secret.
#[derive(Clone, Default)]
pub struct List(Arc<Parts>);

#[derive(Default)]
struct Parts {
    chunks: Vec<Arc<Chunk>>,
    layout: Layout,
}

impl List {
    pub(crate) fn of(chunks: Vec<Arc<Chunk>>) -> List {
        let layout = Layout::of(chunks.iter().map(|chunk| chunk.len()));
        List(Arc::new(Parts { chunks, layout }))
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.0.layout.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.chunks.is_empty()
    }

    /// The entry at an index, which counts from 0.
    pub fn get(&self, index: usize) -> Option<&str> {
        let (chunk, at) = self.0.layout.locate(index)?;
        Some(self.0.chunks[chunk].entry(at))
    }

    /// The entries, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.chunks.iter().flat_map(|chunk| chunk.entries())
    }

    pub(crate) fn chunks(&self) -> &[Arc<Chunk>] {
        &self.0.chunks
    }

    /// About how much memory it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.chunks().iter().map(|chunk| chunk.bytes() + size_of::<Chunk>()).sum()
    }

    /// The entries in `range`, as far as there are any. Whole chunks are shared.
    pub(crate) fn slice(&self, range: Range<usize>) -> List {
        let part = |number: usize| {
            let (chunk, start) = (&self.0.chunks[number], self.0.layout.start(number));
            let part = range.start.saturating_sub(start)..chunk.len().min(range.end - start);
            if part.len() == chunk.len() { chunk.clone() } else { Arc::new(chunk.slice(part)) }
        };
        List::of(self.0.layout.covering(&range).map(part).collect())
    }

    /// This list and then `entries`. Chunks end in the same places however a list was put together.
    pub(crate) fn extended(&self, entries: impl IntoIterator<Item: AsRef<str>>) -> Result<List> {
        let mut packer = Packer { full: self.chunks().to_vec(), open: Chunk::default() };
        if let Some(last) = packer.full.pop() {
            packer.open = last.slice(0..last.len());
        }
        entries.into_iter().try_for_each(|entry| packer.push(entry.as_ref()))?;
        Ok(packer.finish())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// Fills chunks one after another.
#[derive(Default)]
pub(crate) struct Packer {
    full: Vec<Arc<Chunk>>,
    open: Chunk,
}

impl Packer {
    pub fn push(&mut self, entry: &str) -> Result<()> {
        if entry.len() > MAX_ENTRY {
            let reason = format!("an entry has {} bytes; the limit is {MAX_ENTRY}", entry.len());
            return Err(Error::Invalid(reason));
        }
        if !self.open.has_room_for(entry) {
            self.close_chunk();
        }
        if self.full.len() >= MAX_CHUNKS {
            return Err(Error::Invalid(format!(
                "the list is too long; the limit is {MAX_CHUNKS} chunks of 1,000 entries or 64 KB"
            )));
        }
        self.open.push(entry);
        Ok(())
    }

    pub fn finish(mut self) -> List {
        if self.open.len() > 0 {
            self.close_chunk();
        }
        List::of(self.full)
    }

    fn close_chunk(&mut self) {
        self.open.shrink();
        self.full.push(Arc::new(std::mem::take(&mut self.open)));
    }
}

/// Which chunk holds which entries: the index after the last entry of each.
#[derive(Default)]
pub(crate) struct Layout(Vec<usize>);

impl Layout {
    pub fn of(counts: impl Iterator<Item = usize>) -> Layout {
        let ends = counts.scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Layout(ends.collect())
    }

    pub fn len(&self) -> usize {
        self.start(self.0.len())
    }

    pub fn start(&self, chunk: usize) -> usize {
        chunk.checked_sub(1).map_or(0, |before| self.0[before])
    }

    /// The chunk of an entry, and its place in that.
    pub fn locate(&self, index: usize) -> Option<(usize, usize)> {
        let chunk = self.0.partition_point(|&end| end <= index);
        (chunk < self.0.len()).then(|| (chunk, index - self.start(chunk)))
    }

    /// The chunks that hold any of `range`.
    pub fn covering(&self, range: &Range<usize>) -> Range<usize> {
        match self.locate(range.start).filter(|_| !range.is_empty()) {
            Some((first, _)) => {
                first..self.locate(range.end - 1).map_or(self.0.len(), |(last, _)| last + 1)
            }
            None => 0..0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(range: Range<usize>) -> impl Iterator<Item = String> {
        range.map(|n| n.to_string().repeat(n % 40))
    }

    #[test]
    fn chunks_do_not_depend_on_how_a_list_was_put_together() {
        let stored = |list: List| list.chunks().iter().map(|c| c.encode()).collect::<Vec<_>>();
        let whole = stored(List::default().extended(entries(0..3500)).unwrap());
        assert!(whole.iter().all(|chunk| chunk.len() <= 64 * 1024));
        for split in [0, 1, 999, 1000, 1001, 2345, 3500] {
            let first = List::default().extended(entries(0..split)).unwrap();
            assert!(stored(first.extended(entries(split..3500)).unwrap()) == whole, "{split}");
        }
    }

    #[test]
    fn a_slice_has_just_its_entries() {
        let list = List::default().extended(entries(0..2500)).unwrap();
        for range in [0..0, 0..1, 999..1001, 1000..2000, 5..2499, 2400..9000, 2500..2600] {
            let wanted = entries(range.start..range.end.min(2500));
            assert!(list.slice(range.clone()).iter().eq(wanted), "{range:?}");
        }
        assert_eq!((list.get(1001), list.get(2500)), (Some("1001"), None));
    }

    #[test]
    fn entries_and_lists_beyond_the_limits_are_refused() {
        let longest = List::default().extended(["x".repeat(MAX_ENTRY)]).unwrap();
        assert!(List::default().extended(["x".repeat(MAX_ENTRY + 1)]).is_err());
        let full = List::of(vec![longest.chunks()[0].clone(); MAX_CHUNKS]);
        assert_eq!(full.extended(["fits"]).unwrap().len(), MAX_CHUNKS + 1);
        assert!(full.extended(["x".repeat(1000)]).is_err());
    }
}
