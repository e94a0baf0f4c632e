//! idlease, through each of its calls.

use std::{hint::black_box, sync::Arc};

use idlease_client::{Cursor, Numbers, PerThread, Period, Sequence};

use crate::{Contender, Tenants, contender};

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

/// `next` on a handle that keeps a cursor for each thread.
pub fn per_thread(sequence: Sequence, call: Call) -> Contender {
    either!(call, PerThread = sequence.per_thread(), |ids| ids.next_blocking(), ids.next())
}

/// `next` on a clone that is made for the call, as a web framework makes one of its state.
pub fn cloned(sequence: Sequence, call: Call) -> Contender {
    either!(
        call,
        Sequence = sequence.clone(),
        |ids| black_box(ids.clone()).next_blocking(),
        black_box(ids.clone()).next()
    )
}

/// `next_for` each of these partitions in turn.
pub fn by_name(sequence: Sequence, names: Arc<[String]>, call: Call) -> Contender {
    either!(
        call,
        (Sequence, Tenants) = (sequence.clone(), Tenants::new(&names)),
        |(ids, tenants)| ids.next_for_blocking(tenants.advance()),
        ids.next_for(tenants.advance()),
        |sink, id| sink.number(&[], || (tenants.index() as u64, id))
    )
}

/// The same for numbers, each written into the task's own buffer.
pub fn dated_by_name(numbers: Numbers, names: Arc<[String]>) -> Contender {
    contender!(
        (Numbers, Tenants, Vec<u8>) = (numbers.clone(), Tenants::new(&names), Vec::with_capacity(256)),
        |(numbers, tenants, text)| numbers.next_for(tenants.advance()).await,
        |sink, number| {
            text.clear();
            number.write_to(text);
            // A month leaves the lower half of a period's bits free.
            let period = || number.period().map_or(0, Period::to_bits);
            sink.number(text, || (period() ^ (tenants.index() as u64) << 8, number.serial()));
        }
    )
}

/// The next number, as an integer.
pub fn as_i64(numbers: Numbers, call: Call) -> Contender {
    either!(
        call,
        Numbers = numbers.clone(),
        |numbers| numbers.next_blocking(),
        numbers.next(),
        |sink, number| sink.id(number.as_i64().expect("the format prints only digits"))
    )
}

/// The next number, as a new string.
pub fn to_string(numbers: Numbers, call: Call) -> Contender {
    either!(
        call,
        Numbers = numbers.clone(),
        |numbers| numbers.next_blocking(),
        numbers.next(),
        |sink, number| { sink.number(number.to_string().as_bytes(), || (0, number.serial())) }
    )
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
