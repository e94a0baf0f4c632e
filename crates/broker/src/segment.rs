//! The range of IDs that a lease yields.

/// IDs in rising order, a fixed stride apart. Iterating consumes it from the front.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    first: i64,
    count: u64,
    stride: i64,
}

impl Segment {
    /// `count` IDs from `first` on. The last must fit an `i64`.
    #[inline]
    pub fn new(first: i64, count: u64, stride: i64) -> Segment {
        Segment { first, count, stride }
    }

    /// The lowest ID, if the segment is not empty.
    #[inline]
    pub fn start(&self) -> i64 {
        self.first
    }

    /// The highest ID, if the segment is not empty.
    #[inline]
    pub fn end(&self) -> i64 {
        self.id(self.count.wrapping_sub(1))
    }

    /// The distance between neighbouring IDs: 1, unless the sequence has a stride.
    #[inline]
    pub fn stride(&self) -> i64 {
        self.stride
    }

    /// How many IDs it holds.
    #[inline]
    pub fn size(&self) -> u64 {
        self.count
    }

    /// Splits off up to `count` IDs from the front.
    #[inline]
    pub fn split_front(&mut self, count: u64) -> Segment {
        let front = Segment { count: count.min(self.count), ..*self };
        self.first = self.id(front.count);
        self.count -= front.count;
        front
    }

    /// Appends `next` if it begins where this segment ends, and says whether it did.
    pub fn join(&mut self, next: &Segment) -> bool {
        let adjoins = self.id(self.count) == next.first;
        self.count += if adjoins { next.count } else { 0 };
        adjoins
    }

    // Wrapping: one past the last ID may lie beyond `i64::MAX`, and is never handed out.
    #[inline]
    fn id(&self, index: u64) -> i64 {
        self.first.wrapping_add((index as i64).wrapping_mul(self.stride))
    }
}

impl Iterator for Segment {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        (self.count > 0).then(|| self.split_front(1).first)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count as usize, Some(self.count as usize))
    }
}

impl ExactSizeIterator for Segment {}
