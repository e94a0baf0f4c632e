//! A run of entries, stored as one string.
//!
//! The stored form is the entries' text, then the end of each and their count as little-endian
//! `u16`, then the version. The text comes first so that reading it takes no copy.

use std::{ops::Range, sync::OnceLock};

use idlease_client::Result;

use crate::format;

/// The longest entry of a list, in bytes.
pub const MAX_ENTRY: usize = 65_000;

/// Where a chunk ends is part of the stored format: digests depend on these two.
const MOST_ENTRIES: usize = 1000;
const MOST_BYTES: usize = 65_535;

/// The count and the version.
const TRAILER: usize = 3;

/// The first 128 bits of a BLAKE3 hash.
pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

#[derive(Default)]
pub(crate) struct Chunk {
    text: String,
    ends: Vec<u16>,
    digest: OnceLock<Digest>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The size of the stored form.
    pub fn bytes(&self) -> usize {
        self.text.len() + 2 * self.ends.len() + TRAILER
    }

    #[inline]
    pub fn entry(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start.into()..self.ends[at].into()]
    }

    pub fn entries(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|at| self.entry(at))
    }

    pub fn has_room_for(&self, entry: &str) -> bool {
        self.len() < MOST_ENTRIES && self.bytes() + entry.len() + 2 <= MOST_BYTES
    }

    /// Appends an entry for which there is room.
    pub fn push(&mut self, entry: &str) {
        self.text.push_str(entry);
        self.ends.push(self.text.len().try_into().expect("a chunk is below 64 KB"));
        self.digest.take();
    }

    pub fn shrink(&mut self) {
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }

    pub fn slice(&self, range: Range<usize>) -> Chunk {
        let mut part = Chunk::default();
        range.for_each(|at| part.push(self.entry(at)));
        part
    }

    pub fn starts_with(&self, other: &Chunk) -> bool {
        self.ends.starts_with(&other.ends) && self.text.starts_with(&other.text)
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| digest(&self.encode()))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes());
        bytes.extend_from_slice(self.text.as_bytes());
        bytes.extend(self.ends.iter().flat_map(|end| end.to_le_bytes()));
        bytes.extend((self.len() as u16).to_le_bytes());
        bytes.push(format::VERSION);
        bytes
    }

    /// Reads a stored chunk. A damaged one is as good as none; one of a newer format is an error.
    pub fn decode(bytes: Vec<u8>) -> Result<Option<Chunk>> {
        Ok(Chunk::unpack(format::strip_version("a chunk", bytes)?))
    }

    fn unpack(mut bytes: Vec<u8>) -> Option<Chunk> {
        let (rest, &count) = bytes.split_last_chunk()?;
        let size = rest.len().checked_sub(2 * usize::from(u16::from_le_bytes(count)))?;
        let ends = rest[size..].as_chunks().0.iter().map(|&end| u16::from_le_bytes(end));
        let ends: Vec<u16> = ends.collect();
        bytes.truncate(size);
        let text = String::from_utf8(bytes).ok()?;
        let is_sound = ends.is_sorted()
            && usize::from(*ends.last()?) == size
            && (text.is_ascii() || ends.iter().all(|&end| text.is_char_boundary(end.into())));
        is_sound.then(|| Chunk { text, ends, digest: OnceLock::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Chunk {
        let mut chunk = Chunk::default();
        ["007", "", "é\n"].into_iter().for_each(|entry| chunk.push(entry));
        chunk
    }

    #[test]
    fn the_stored_form_is_fixed() {
        let stored = b"007\xc3\xa9\n\x03\0\x03\0\x06\0\x03\0\x01";
        assert_eq!(sample().encode(), stored);
        let chunk = Chunk::decode(stored.to_vec()).unwrap().unwrap();
        assert_eq!(chunk.entries().collect::<Vec<_>>(), ["007", "", "é\n"]);
    }

    #[test]
    fn no_damage_makes_a_chunk_that_cannot_be_read() {
        let stored = sample().encode();
        for (at, byte) in (0..stored.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = stored.clone();
            damaged[at] = byte;
            for bytes in [damaged[..at].to_vec(), damaged] {
                if let Ok(Some(chunk)) = Chunk::decode(bytes) {
                    assert_eq!(chunk.entries().collect::<String>(), chunk.text);
                }
            }
        }
    }
}
