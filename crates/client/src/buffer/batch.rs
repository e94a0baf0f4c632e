//! Many IDs, held as a few ranges.

use std::collections::VecDeque;

use idlease_broker::Segment;

/// The most IDs in one `take`.
pub const MAX_BATCH: u64 = 1_000_000_000_000;

/// The IDs of one `take`, in rising order. It needs the same few bytes however many there are.
#[derive(Clone, Debug)]
pub struct Batch {
    front: Segment,
    /// Later ranges. Most batches have none, so the box keeps a batch small.
    #[allow(clippy::box_collection)]
    rest: Option<Box<VecDeque<Segment>>>,
}

impl Default for Batch {
    #[inline]
    fn default() -> Batch {
        Batch::from_segment(Segment::new(0, 0, 1))
    }
}

impl Batch {
    /// The remaining IDs as ranges. There is one, unless the batch spans two leases.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        let rest = self.rest.as_deref().into_iter().flatten();
        std::iter::once(&self.front).chain(rest).filter(|each| each.size() > 0).cloned()
    }

    #[inline]
    pub(crate) fn from_segment(front: Segment) -> Batch {
        Batch { front, rest: None }
    }

    /// Appends IDs that lie above all that it holds.
    #[inline]
    pub(crate) fn push(&mut self, segment: Segment) {
        if segment.size() == 0 {
            return;
        }
        match self.rest.as_mut().and_then(|rest| rest.back_mut()).unwrap_or(&mut self.front) {
            last if last.size() == 0 => *last = segment,
            last => {
                if !last.join(&segment) {
                    self.rest.get_or_insert_default().push_back(segment);
                }
            }
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> u64 {
        self.front.size()
            + self.rest.as_ref().map_or(0, |rest| rest.iter().map(Segment::size).sum())
    }

    /// Splits off up to `count` IDs from the first range.
    pub(crate) fn split_segment(&mut self, count: u64) -> Segment {
        if self.front.size() == 0
            && let Some(next) = self.rest.as_mut().and_then(|rest| rest.pop_front())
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

    /// Drops every ID at or below `last`, and returns those.
    pub(crate) fn drop_through(&mut self, last: i64) -> Batch {
        let low = self.segments().filter(|segment| segment.start() <= last);
        let low = low.map(|s| s.size().min(last.abs_diff(s.start()) / s.stride() as u64 + 1)).sum();
        self.split_front(low)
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
    fn fold<T, Step: FnMut(T, i64) -> T>(self, first: T, mut step: Step) -> T {
        let so_far = self.front.fold(first, &mut step);
        match self.rest {
            Some(rest) => rest.into_iter().flatten().fold(so_far, step),
            None => so_far,
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.size() as usize, Some(self.size() as usize))
    }
}

impl ExactSizeIterator for Batch {}
