//! idlease, through each of its calls.

use idlease_client::{Cursor, Numbers, Period, Sequence};

use crate::{Contender, Sink, Taken, Taker, repeat, taker::BURST};

/// Which form of a call is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `next().await`
    Async,
    /// `next_blocking()`
    Blocking,
}

/// Picks a taker's constant parameter, so that no choice is left inside the loop.
macro_rules! contender {
    ($call:expr, $taker:ident $fields:tt) => {
        match $call {
            Call::Async => Contender::each(move || $taker::<false> $fields),
            Call::Blocking => Contender::each(move || $taker::<true> $fields),
        }
    };
}

/// Repeats the blocking or the async form of a call, by the taker's constant parameter.
macro_rules! either {
    ($calls:expr, $blocking:expr, $future:expr, |$value:pat_param| $then:expr) => {
        if BLOCKING {
            repeat!($calls, $blocking, |$value| $then)
        } else {
            repeat!($calls, $future.await, |$value| $then)
        }
    };
}

/// `next` on one handle that all tasks share.
pub fn next(sequence: Sequence, call: Call) -> Contender {
    contender!(call, Next { sequence: sequence.clone(), burst: BURST })
}

/// `next` on a strict sequence.
pub fn strict(sequence: Sequence, call: Call) -> Contender {
    contender!(call, Next { sequence: sequence.clone(), burst: 1 })
}

/// `next` on a cursor for each task.
pub fn cursor(sequence: Sequence, call: Call) -> Contender {
    contender!(call, Private { cursor: sequence.cursor() })
}

/// `take(size)`, and a walk over each of its IDs.
pub fn batch(sequence: Sequence, size: u64, call: Call) -> Contender {
    contender!(call, Batched { sequence: sequence.clone(), size })
}

/// The next number, written into the task's own buffer.
pub fn dated(numbers: Numbers, call: Call) -> Contender {
    contender!(call, Dated { numbers: numbers.clone(), text: Vec::with_capacity(256) })
}

struct Next<const BLOCKING: bool> {
    sequence: Sequence,
    burst: u32,
}

impl<const BLOCKING: bool> Taker for Next<BLOCKING> {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        either!(calls, self.sequence.next_blocking(), self.sequence.next(), |id| sink.id(id))
    }

    fn burst(&self) -> u32 {
        self.burst
    }
}

struct Private<const BLOCKING: bool> {
    cursor: Cursor,
}

impl<const BLOCKING: bool> Taker for Private<BLOCKING> {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        either!(calls, self.cursor.next_blocking(), self.cursor.next(), |id| sink.id(id))
    }
}

struct Batched<const BLOCKING: bool> {
    sequence: Sequence,
    size: u64,
}

impl<const BLOCKING: bool> Taker for Batched<BLOCKING> {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let (sequence, size) = (&self.sequence, self.size);
        either!(calls, sequence.take_blocking(size), sequence.take(size), |ids| ids
            .for_each(|id| sink.id(id)))
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn burst(&self) -> u32 {
        (u64::from(BURST) / self.size).max(1) as u32
    }
}

struct Dated<const BLOCKING: bool> {
    numbers: Numbers,
    text: Vec<u8>,
}

impl<const BLOCKING: bool> Taker for Dated<BLOCKING> {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let Dated { numbers, text } = self;
        either!(calls, numbers.next_blocking(), numbers.next(), |number| {
            text.clear();
            number.write_to(text);
            sink.number(text, || (number.period().map_or(0, Period::to_bits), number.serial()));
        })
    }
}
