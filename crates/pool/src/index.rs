//! The count and the digest of each chunk of a stored list.
//!
//! The stored form has a little-endian `u16` and a digest for each chunk, then the version.

use idlease_client::Result;
use serde::{Deserialize, Serialize};

use crate::{
    List,
    chunk::{Digest, digest},
    format,
    list::Layout,
};

type Row = [u8; 2 + size_of::<Digest>()];

pub(crate) struct Index {
    rows: Vec<Row>,
    pub layout: Layout,
}

/// The length and the running digest of a list. The last chunk has a digest of its own because an
/// append changes it; so the index of any longer list can be checked against a seal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub length: usize,
    pub chunks: usize,
    /// Of the index, without its last row.
    body: Digest,
    tail: Digest,
}

impl Index {
    fn new(rows: Vec<Row>) -> Index {
        Index { layout: Layout::of(rows.iter().map(|row| split(row).0)), rows }
    }

    pub fn of(list: &List) -> Index {
        Index::new(list.chunks().iter().map(|chunk| row(chunk.len(), chunk.digest())).collect())
    }

    pub fn chunks(&self) -> usize {
        self.rows.len()
    }

    /// The count and the digest of a chunk.
    pub fn row(&self, chunk: usize) -> (usize, Digest) {
        split(&self.rows[chunk])
    }

    /// `None` for an empty list.
    pub fn seal(&self) -> Option<Seal> {
        let (last, body) = self.rows.split_last()?;
        let (body, tail) = (digest(body.as_flattened()), split(last).1);
        Some(Seal { length: self.layout.len(), chunks: self.chunks(), body, tail })
    }

    /// The index of the list that has `seal`, if this one's list begins with that.
    pub fn cut_to(&self, seal: &Seal) -> Option<Index> {
        let body = self.rows.get(..seal.chunks.checked_sub(1)?)?;
        let count = seal.length.checked_sub(self.layout.start(body.len()))?;
        let index = Index::new([body, &[row(count, seal.tail)]].concat());
        (index.seal().as_ref() == Some(seal)).then_some(index)
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.rows.as_flattened(), &[format::VERSION]].concat()
    }

    /// Reads a stored index. A damaged one is as good as none; one of a newer format is an error.
    pub fn decode(bytes: Vec<u8>) -> Result<Option<Index>> {
        let bytes = format::strip_version("an index of chunks", bytes)?;
        let (rows, rest) = bytes.as_chunks();
        Ok(rest.is_empty().then(|| Index::new(rows.to_vec())))
    }
}

fn row(count: usize, digest: Digest) -> Row {
    let mut row = Row::default();
    row[..2].copy_from_slice(&(count as u16).to_le_bytes());
    row[2..].copy_from_slice(&digest);
    row
}

fn split(&[low, high, digest @ ..]: &Row) -> (usize, Digest) {
    (u16::from_le_bytes([low, high]).into(), digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(numbers: impl Iterator<Item = u32>) -> Index {
        Index::of(&List::default().extended(numbers.map(|n| n.to_string())).unwrap())
    }

    #[test]
    fn a_seal_admits_only_the_index_of_its_list_or_a_longer_one() {
        let seal = index(0..2500).seal().unwrap();
        for length in [2500, 2501, 9000] {
            assert_eq!(index(0..length).cut_to(&seal).unwrap().encode(), index(0..2500).encode());
        }
        assert!(index(1..2501).cut_to(&seal).is_none());
        assert!(index(0..1500).cut_to(&seal).is_none());
    }

    #[test]
    fn the_largest_index_is_below_a_megabyte() {
        assert!(Index::new(vec![Row::default(); crate::MAX_CHUNKS]).encode().len() < 1_000_000);
    }
}
