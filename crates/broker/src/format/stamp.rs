//! The text around the serial and the partition, worked out once for each date.
//!
//! Each thread keeps its own, so printing writes to nothing that another thread reads.

use std::cell::RefCell;

use super::{Format, MAX_FORMAT, Part, append_start, integer::Digits};
use crate::Period;

/// Text up to this length is appended without a call.
const BLOCK: usize = 32;

/// How many formats a thread can print in turn without working any out again.
const KEPT: usize = 8;

thread_local! {
    static STAMPS: [RefCell<Stamp>; KEPT] = const { [const { RefCell::new(Stamp::NONE) }; KEPT] };
}

/// The fixed text of one format on one date.
pub(super) struct Stamp {
    /// The format's `index`.
    format: usize,
    date: Period,
    /// Before the serial and the partition, between them, and after them.
    pub pieces: [Piece; 3],
    text: [u8; MAX_FORMAT + BLOCK],
}

#[derive(Clone, Copy)]
pub(super) struct Piece {
    start: u8,
    length: usize,
    pub digits: Digits,
}

impl Stamp {
    const NONE: Stamp = Stamp {
        format: usize::MAX,
        date: Period::NONE,
        pieces: [Piece { start: 0, length: 0, digits: Digits::NONE }; 3],
        text: [0; MAX_FORMAT + BLOCK],
    };

    #[cold]
    #[inline(never)]
    fn renew(&mut self, format: &Format, date: Period) {
        *self = Stamp { format: format.index, date, ..Stamp::NONE };
        let (mut piece, mut start) = (0, 0);
        for part in &format.parts {
            let Part::Fixed(fixed) = part else {
                piece += if format.prints_partition() { 1 } else { 2 };
                continue;
            };
            let text = &mut self.text[start..start + fixed.text.len()];
            text.copy_from_slice(&fixed.text);
            for &(at, byte) in &fixed.pairs {
                let field = date.field(byte);
                text[at..at + 2].copy_from_slice(&[b'0' + field / 10, b'0' + field % 10]);
            }
            self.pieces[piece] =
                Piece { start: start as u8, length: text.len(), digits: Digits::of_text(text) };
            start += text.len();
        }
    }

    /// Appends one of its pieces to `out`.
    #[inline(always)]
    pub fn append(&self, out: &mut Vec<u8>, piece: usize) {
        let Piece { start, length, .. } = self.pieces[piece];
        let text = &self.text[usize::from(start)..];
        match text.first_chunk::<BLOCK>() {
            _ if length == 0 => {}
            Some(block) if length <= BLOCK => append_start(out, block, length),
            _ => out.extend_from_slice(&text[..length]),
        }
    }
}

impl Format {
    #[inline(always)]
    pub(super) fn with_stamp<T>(&self, date: Period, read: impl FnOnce(&Stamp) -> T) -> T {
        // Unlike `with`, this is inlined.
        let read = STAMPS.try_with(
            #[inline(always)]
            |stamps| {
                let mut stamp = stamps[self.index % KEPT].borrow_mut();
                if stamp.format != self.index || stamp.date != date {
                    stamp.renew(self, date);
                }
                read(&stamp)
            },
        );
        read.expect("stamps have no destructor")
    }
}
