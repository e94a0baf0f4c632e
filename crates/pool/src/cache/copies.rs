//! The lists that a process holds, within a bound on their memory.

use lru::LruCache;

use super::Key;
use crate::List;

/// What a copy costs beyond its entries, so that empty lists count too.
const OVERHEAD: usize = 256;

#[derive(Clone)]
pub(super) struct Held {
    pub generation: String,
    pub list: List,
}

pub(super) struct Copies {
    held: LruCache<Key, Held>,
    bytes: usize,
    bound: usize,
}

impl Copies {
    pub fn new(bound: usize) -> Copies {
        Copies { held: LruCache::unbounded(), bytes: 0, bound }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&mut self, key: &Key) -> Option<Held> {
        self.held.get(key).cloned()
    }

    /// Keeps a copy, at the cost of those longest unused, unless it is above the bound by itself.
    pub fn put(&mut self, key: Key, copy: Held) {
        self.remove(&key);
        if weight(&copy) > self.bound {
            return;
        }
        self.bytes += weight(&copy);
        self.held.put(key, copy);
        while self.bytes > self.bound
            && let Some((_, oldest)) = self.held.pop_lru()
        {
            self.bytes -= weight(&oldest);
        }
    }

    pub fn remove(&mut self, key: &Key) {
        self.bytes -= self.held.pop(key).as_ref().map_or(0, weight);
    }
}

fn weight(copy: &Held) -> usize {
    copy.list.bytes() + OVERHEAD
}
