//! The call under test, and where its IDs go.

use std::{hint::black_box, mem, sync::Arc};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{Run, Runs};

/// Calls between two looks at the stop flag, for a call that takes nanoseconds.
pub(crate) const BURST: u32 = 1 << 14;

/// How many runs a task notes before it merges them with the other tasks'.
const NOTED_RUNS: usize = 1024;

/// Nothing, or how many calls succeeded before one failed, and why it did.
pub type Taken = Result<(), (u64, anyhow::Error)>;

/// The innermost loop of every taker: `repeat!(calls, call, |value| use_of_value)`.
///
/// It is a macro so that each call stands in the loop itself, as in a user's code. A wrapping
/// future would not be inlined, and would cost more than the call under test. The loop ends at the
/// first failure, which may have taken seconds.
#[macro_export]
macro_rules! repeat {
    ($calls:expr, $call:expr, |$value:pat_param| $then:expr) => {{
        for made in 0..$calls {
            match $call {
                Ok($value) => $then,
                Err(error) => return Err((made, error.into())),
            }
        }
        Ok(())
    }};
}

/// One task's way to get IDs.
pub trait Taker: Send + 'static {
    /// Makes `calls` calls with [`repeat!`](crate::repeat), and gives their IDs to `sink`.
    fn take(&mut self, calls: u64, sink: &mut impl Sink) -> impl Future<Output = Taken> + Send;

    /// The IDs that one call yields.
    fn size(&self) -> u64 {
        1
    }

    /// Calls between two looks at the stop flag: 1 for a call that makes a round trip.
    fn burst(&self) -> u32 {
        BURST
    }

    /// A runtime with threads of its own, for a taker that spawns tasks.
    fn runtime(&self) -> Option<Handle> {
        None
    }
}

/// Receives IDs, so that the compiler cannot leave out the work of making them.
pub trait Sink: Send + 'static {
    /// Receives one ID.
    fn id(&mut self, id: i64);

    /// Receives a printed number. `identity` gives its series and serial, if they are wanted.
    fn number(&mut self, text: &[u8], identity: impl FnOnce() -> (u64, i64));
}

/// Keeps nothing.
pub(crate) struct Discard;

impl Sink for Discard {
    #[inline]
    fn id(&mut self, id: i64) {
        black_box(id);
    }

    #[inline]
    fn number(&mut self, text: &[u8], _: impl FnOnce() -> (u64, i64)) {
        black_box(text);
    }
}

/// Adds every ID to a set that all tasks share, at the latest when it is dropped.
pub(crate) struct Check {
    open: Run,
    noted: Vec<Run>,
    all: Arc<Mutex<Runs>>,
}

impl Check {
    pub fn new(all: Arc<Mutex<Runs>>) -> Check {
        Check { open: Run::default(), noted: Vec::new(), all }
    }

    #[inline]
    fn note(&mut self, series: u64, id: i64) {
        if let Some(ended) = self.open.extend(series, id) {
            self.noted.push(ended);
            if self.noted.len() == NOTED_RUNS {
                self.all.lock().extend(self.noted.drain(..));
            }
        }
    }
}

impl Sink for Check {
    #[inline]
    fn id(&mut self, id: i64) {
        self.note(0, id);
    }

    #[inline]
    fn number(&mut self, text: &[u8], identity: impl FnOnce() -> (u64, i64)) {
        black_box(text);
        let (series, serial) = identity();
        self.note(series, serial);
    }
}

impl Drop for Check {
    fn drop(&mut self) {
        self.all.lock().extend(mem::take(&mut self.noted).into_iter().chain([self.open]));
    }
}
