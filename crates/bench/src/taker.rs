//! The call under test, and where its IDs go.

use std::{hint::black_box, mem, sync::Arc};

use parking_lot::Mutex;

use crate::{Run, Runs};

/// How many runs a task notes before it merges them with the other tasks'.
const NOTED_RUNS: usize = 1024;

/// Nothing, or how many calls succeeded before one failed, and why it did.
pub type Taken = Result<(), (u64, anyhow::Error)>;

/// One task's way to get IDs. [`contender!`](crate::contender!) writes one for a call.
pub trait Taker: Send + 'static {
    /// Makes `calls` calls, and gives their IDs to `sink`. It stops at the first failure, which
    /// may have taken seconds.
    fn take(&mut self, calls: u64, sink: &mut impl Sink) -> impl Future<Output = Taken> + Send;
}

/// Makes a [`Contender`](crate::Contender) from what each task owns, and the call that it repeats.
///
/// ```
/// # use idlease_client::Sequence;
/// # fn next(ids: Sequence) -> idlease_bench::Contender {
/// idlease_bench::contender!(Sequence = ids.clone(), |ids| ids.next().await)
/// # }
/// ```
///
/// If the call's value is not one ID, a last argument says how it reaches the [`Sink`], as in
/// `|sink, batch| batch.for_each(|id| sink.id(id))`. Neither of the two can capture a variable.
///
/// It is a macro so that each call stands in the loop itself, as in a user's code. A wrapping
/// future would not be inlined, and would cost more than the call under test.
#[macro_export]
macro_rules! contender {
    ($owned:ty = $make:expr, |$own:pat_param| $call:expr) => {
        $crate::contender!($owned = $make, |$own| $call, |sink, id| sink.id(id))
    };
    ($owned:ty = $make:expr, |$own:pat_param| $call:expr, |$sink:ident, $value:pat_param| $then:expr) => {{
        struct Task($owned);

        impl $crate::Taker for Task {
            async fn take(&mut self, calls: u64, $sink: &mut impl $crate::Sink) -> $crate::Taken {
                let $own = &mut self.0;
                for made in 0..calls {
                    match $call {
                        Ok($value) => $then,
                        Err(error) => return Err((made, error.into())),
                    }
                }
                Ok(())
            }
        }

        $crate::Contender::each(move || Task($make))
    }};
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
