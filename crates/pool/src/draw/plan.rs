//! What a load does to a pool: append, restore, or nothing at all. These decisions are pure.
//!
//! A list is accepted only if every code that was ever sealed stays at its position.

use std::sync::Arc;

use idlease_client::Result;

use super::contents::Contents;
use crate::{
    Codes, List,
    chunk::Chunk,
    index::{Index, Seal},
};

/// What Redis holds of a pool.
pub(super) struct Survey {
    chunks: Vec<Option<Arc<Chunk>>>,
    /// The longest start of the list that matches a seal.
    pub intact: List,
    /// Whether all of it, and its index, is there.
    is_whole: bool,
}

fn matches(list: &List, seal: &Seal) -> bool {
    list.len() >= seal.length
        && Index::of(&list.slice(0..seal.length)).seal().as_ref() == Some(seal)
}

impl Survey {
    pub fn new(contents: &Contents, chunks: Vec<Option<Chunk>>, index: Option<Index>) -> Survey {
        let chunks: Vec<_> = chunks.into_iter().map(|chunk| chunk.map(Arc::new)).collect();
        let unbroken = List::of(chunks.iter().map_while(Clone::clone).collect());
        let matched = contents.seals.iter().rfind(|seal| matches(&unbroken, seal));
        let intact = unbroken.slice(0..matched.map_or(0, |seal| seal.length));
        let is_whole = contents.seals.last().is_none_or(|seal| {
            intact.len() == seal.length && index.is_some_and(|index| index.cut_to(seal).is_some())
        });
        Survey { chunks, intact, is_whole }
    }

    /// The list with `codes` in it. In a whole pool they go at the end, unless it has them and the
    /// user says that they `were_loaded`. In any other they must be earlier loads again, perhaps
    /// with new codes after the last; if not, this is `None`.
    pub fn place(
        &self,
        contents: &Contents,
        codes: &Codes,
        were_loaded: bool,
    ) -> Result<Option<List>> {
        let repeated = |code| self.intact.iter().position(|each| each == code);
        let start = codes.list.get(0).filter(|_| were_loaded || !self.is_whole).and_then(repeated);
        let before = self.intact.slice(0..start.unwrap_or(self.intact.len()));
        let list = match before.is_empty() {
            true => codes.list.clone(),
            false => before.extended(codes.list.iter())?,
        };
        let reach = list.len().min(contents.length());
        let seal = contents.seals.iter().find(|seal| seal.length == reach);
        if reach > 0 && !seal.is_some_and(|seal| matches(&list, seal)) {
            return Ok(None);
        }
        codes.check_repeats(&before)?;
        Ok(Some(list))
    }

    /// By about how many bytes Redis grows when it is given `list`. Its allocator rounds each chunk
    /// up, by an eighth on average.
    pub fn growth(&self, list: &List) -> usize {
        let stored = |number: usize| self.chunks.get(number)?.as_ref().map(|chunk| chunk.bytes());
        let added = self
            .lacking(list)
            .into_iter()
            .map(|(number, chunk)| chunk.bytes().saturating_sub(stored(number).unwrap_or(0)));
        added.sum::<usize>() * 9 / 8
    }

    /// The chunks of `list` that Redis lacks. One that goes on into a later load is left alone.
    pub fn lacking(&self, list: &List) -> Vec<(usize, Arc<Chunk>)> {
        let is_stored = |number: usize, chunk: &Chunk| {
            self.chunks.get(number).and_then(Option::as_ref).is_some_and(|s| s.starts_with(chunk))
        };
        let numbered = list.chunks().iter().cloned().enumerate();
        numbered.filter(|(number, chunk)| !is_stored(*number, chunk)).collect()
    }
}
