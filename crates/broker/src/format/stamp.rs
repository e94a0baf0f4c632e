//! The text around the serial and the partition, worked out once for each date.
//!
//! Each thread keeps its own, so printing writes to nothing that another thread reads.

use std::cell::RefCell;

use super::{Format, MAX_FORMAT, Part, append_start, check::Tally, integer::Digits};
use crate::{PartitionName, Period};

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
    /// The serial's padding.
    pub width: u8,
    /// Whether the partition follows the check digit, and how much else does, the digit included.
    after_check: (bool, usize),
    /// What the check makes of the first piece, if only that and the serial come before it.
    pub tally: Option<Tally>,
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
        width: 0,
        after_check: (false, 0),
        tally: None,
        text: [0; MAX_FORMAT + BLOCK],
    };

    #[cold]
    #[inline(never)]
    fn renew(&mut self, format: &Format, date: Period) {
        *self =
            Stamp { format: format.index, date, width: format.width.unwrap_or(0), ..Stamp::NONE };
        let time = date.start().unwrap_or_default();
        let (mut piece, mut start, mut check_at) = (0, 0, None);
        for part in &format.parts {
            let Part::Fixed(fixed) = part else {
                piece += if format.prints_partition() { 1 } else { 2 };
                self.after_check.0 = check_at.is_some();
                continue;
            };
            let text = &mut self.text[start..start + fixed.text.len()];
            fixed.write(time, format.cycle.year_start, text);
            self.pieces[piece] =
                Piece { start: start as u8, length: text.len(), digits: Digits::of_text(text) };
            check_at = check_at.or(fixed.check_at.map(|at| start + at));
            start += text.len();
        }
        if let Some((check, at)) = format.check.zip(check_at) {
            self.after_check.1 = start - at;
            let follows_serial = at == self.length_before_serial()
                && (self.after_check.0 || !format.prints_partition());
            self.tally =
                follows_serial.then(|| check.after_text(Tally::default(), &self.text[..at]));
        }
    }

    /// Where the check digit stands in a number that ends at `end`.
    #[inline(always)]
    pub fn check_place(&self, end: usize, partition: &PartitionName) -> usize {
        let (is_before_partition, fixed_text) = self.after_check;
        end - fixed_text - if is_before_partition { partition.as_bytes().len() } else { 0 }
    }

    /// How much text comes before the serial, unless the partition does.
    #[inline(always)]
    pub fn length_before_serial(&self) -> usize {
        self.pieces[0].length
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
