//! Many IDs, held as a few ranges.

use std::collections::VecDeque;

use idlease_broker::Segment;

/// The most IDs in one `take`.
pub const MAX_BATCH: u64 = 1_000_000_000_000;

/// The IDs of one `take`, in rising order. It needs the same few bytes however many there are.
#[derive(Clone, Debug)]
pub struct Batch {
    front: Segment,
    rest: VecDeque<Segment>,
}

impl Default for Batch {
    #[inline]
    fn default() -> Batch {
        Batch { front: Segment::new(0, 0, 1), rest: VecDeque::new() }
    }
}

impl Batch {
    /// The remaining IDs as ranges. There is one, unless the batch spans two leases.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        std::iter::once(&self.front).chain(&self.rest).filter(|each| each.size() > 0).cloned()
    }

    /// Appends IDs that lie above all that it holds.
    #[inline]
    pub(crate) fn push(&mut self, segment: Segment) {
        if segment.size() == 0 {
            return;
        }
        match self.rest.back_mut().unwrap_or(&mut self.front) {
            last if last.size() == 0 => *last = segment,
            last => {
                if !last.join(&segment) {
                    self.rest.push_back(segment);
                }
            }
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> u64 {
        self.front.size() + self.rest.iter().map(Segment::size).sum::<u64>()
    }

    /// Splits off up to `count` IDs from the first range.
    pub(crate) fn split_segment(&mut self, count: u64) -> Segment {
        if self.front.size() == 0
            && let Some(next) = self.rest.pop_front()
        {
            self.front = next;
        }
        self.front.split_front(count)
    }

    /// Splits off `count` IDs from the front, or all of them if there are fewer.
    pub(crate) fn split_front(&mut self, mut count: u64) -> Batch {
        let mut front = Batch::default();
        loop {
            let segment = self.split_segment(count);
            if segment.size() == 0 {
                return front;
            }
            count -= segment.size();
            front.push(segment);
        }
    }

    #[inline]
    pub(crate) fn of(segments: impl IntoIterator<Item = Segment>) -> Batch {
        let mut batch = Batch::default();
        segments.into_iter().for_each(|segment| batch.push(segment));
        batch
    }
}

impl Iterator for Batch {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        self.front.next().or_else(|| self.split_segment(1).next())
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.size() as usize, Some(self.size() as usize))
    }
}

impl ExactSizeIterator for Batch {}
