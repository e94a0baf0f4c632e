//! Partitions that a task calls for in turn.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// One task's way through the names. Each task begins somewhere else.
pub struct Tenants {
    names: Arc<[String]>,
    index: usize,
}

impl Tenants {
    /// The names of `count` partitions.
    pub fn names(count: usize) -> Arc<[String]> {
        (0..count).map(|index| format!("tenant-{index}")).collect()
    }

    /// A way through `names`, of which there is at least one.
    pub fn new(names: &Arc<[String]>) -> Tenants {
        static BEGUN: AtomicUsize = AtomicUsize::new(0);
        let share = BEGUN.fetch_add(1, Relaxed) as f64 * 0.618 % 1.0;
        Tenants { names: names.clone(), index: (share * names.len() as f64) as usize }
    }

    /// Moves on to the next name.
    #[inline]
    pub fn advance(&mut self) -> &str {
        self.index = self.index.checked_sub(1).unwrap_or(self.names.len() - 1);
        &self.names[self.index]
    }

    /// Which name was given last.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }
}
