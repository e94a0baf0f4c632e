//! The one call that takes IDs, for every kind of handle.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use idlease_broker::Result;

use crate::buffer::{
    batch::{Batch, MAX_BATCH},
    inbox::{Answer, Drawn},
    open::OpenPartition,
    waiting::Ids,
};

/// Something to take from: a handle, which gives one ID or number, or [`Many`], which gives a
/// batch.
pub(crate) trait Take: Unpin + Sized {
    type Ids: Ids;
    type Item;

    fn open(&self) -> &OpenPartition;

    /// The partition, as the caller spelled it.
    fn partition(&self) -> Option<&Arc<str>>;

    #[inline(always)]
    fn count(&self) -> u64 {
        1
    }

    /// Takes from the buffer, without waiting.
    fn buffered(&mut self) -> Option<Drawn<Self::Ids>>;

    fn item(&self, drawn: Drawn<Self::Ids>) -> Self::Item;

    /// Takes from the buffer or, failing that, from the queue.
    #[inline(always)]
    fn awaited(self) -> Next<Self> {
        Next { handle: self, answer: None }
    }

    #[inline(always)]
    fn blocking(mut self) -> Result<Self::Item> {
        let drawn = match self.buffered() {
            Some(drawn) => drawn,
            None => {
                self.open().block_for(self.count(), self.partition()).map_err(|error| *error)?
            }
        };
        Ok(self.item(drawn))
    }

    #[inline(always)]
    fn at_once(mut self) -> Result<Self::Item> {
        let drawn = self.buffered().map_or_else(|| self.open().miss(self.partition()), Ok)?;
        Ok(self.item(drawn))
    }
}

/// The future of a call, written by hand to be two or three words long. An `async fn` would not be
/// inlined, and would write more state to memory on every call. That costs time, because the
/// atomic add has to wait for all earlier writes.
pub(crate) struct Next<Handle> {
    handle: Handle,
    answer: Option<Answer>,
}

impl<Handle: Take> Future for Next<Handle> {
    type Output = Result<Handle::Item>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // Of the equivalent shapes that were measured, only this one lets the compiler keep the
        // hot path's result in registers. Run the `next` and `cursor` targets after changing it.
        let Next { handle, answer } = self.get_mut();
        if answer.is_none()
            && let Some(drawn) = handle.buffered()
        {
            return Poll::Ready(Ok(handle.item(drawn)));
        }
        let polled = handle.open().poll_for(handle.count(), handle.partition(), answer, context);
        polled.map_ok(|drawn| handle.item(drawn))
    }
}

/// A call for `count` IDs, which `wrap` turns into what the caller gets.
pub(crate) struct Many<'a, Wrap> {
    pub open: &'a OpenPartition,
    pub partition: &'a Option<Arc<str>>,
    pub count: u64,
    pub wrap: Wrap,
}

impl<Item, Wrap: Fn(Drawn<Batch>) -> Item + Unpin> Take for Many<'_, Wrap> {
    type Ids = Batch;
    type Item = Item;

    #[inline(always)]
    fn open(&self) -> &OpenPartition {
        self.open
    }

    #[inline(always)]
    fn partition(&self) -> Option<&Arc<str>> {
        self.partition.as_ref()
    }

    #[inline(always)]
    fn count(&self) -> u64 {
        self.count
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<Batch>> {
        let count = if self.count <= MAX_BATCH { self.count } else { 0 };
        self.open.draw(|buffer| buffer.try_take_run(count).map(Batch::from_segment))
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<Batch>) -> Item {
        (self.wrap)(drawn)
    }
}
