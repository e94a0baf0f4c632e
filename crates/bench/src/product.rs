//! idlease, through each of its calls.

use idlease_client::{Cursor, Numbers, Period, Sequence};

use crate::{Contender, contender};

/// Which form of a call is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `next().await`
    Async,
    /// `next_blocking()`
    Blocking,
}

/// [`contender!`] for the blocking or the async form of a call. Each form gets a loop of its own,
/// so that no choice is left inside it.
macro_rules! either {
    ($form:expr, $owned:ty = $make:expr, |$own:pat_param| $blocking:expr, $future:expr $(, $($then:tt)+)?) => {
        match $form {
            Call::Blocking => contender!($owned = $make, |$own| $blocking $(, $($then)+)?),
            Call::Async => contender!($owned = $make, |$own| $future.await $(, $($then)+)?),
        }
    };
}

/// `next` on one handle that all tasks share.
pub fn next(sequence: Sequence, call: Call) -> Contender {
    either!(call, Sequence = sequence.clone(), |ids| ids.next_blocking(), ids.next())
}

/// `next` on a strict sequence.
pub fn strict(sequence: Sequence, call: Call) -> Contender {
    next(sequence, call).remote()
}

/// `next` on a cursor for each task.
pub fn cursor(sequence: Sequence, call: Call) -> Contender {
    either!(call, Cursor = sequence.cursor(), |cursor| cursor.next_blocking(), cursor.next())
}

/// `take(size)`, and a walk over each of its IDs.
pub fn batch(sequence: Sequence, size: u64, call: Call) -> Contender {
    let batches = either!(
        call,
        (Sequence, u64) = (sequence.clone(), size),
        |&mut (ref ids, size)| ids.take_blocking(size),
        ids.take(size),
        |sink, batch| batch.for_each(|id| sink.id(id))
    );
    batches.of_size(size)
}

/// The next number, written into the task's own buffer.
pub fn dated(numbers: Numbers, call: Call) -> Contender {
    either!(
        call,
        (Numbers, Vec<u8>) = (numbers.clone(), Vec::with_capacity(256)),
        |(numbers, text)| numbers.next_blocking(),
        numbers.next(),
        |sink, number| {
            text.clear();
            number.write_to(text);
            sink.number(text, || (number.period().map_or(0, Period::to_bits), number.serial()));
        }
    )
}
