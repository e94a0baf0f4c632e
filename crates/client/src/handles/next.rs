//! The one call that takes IDs, for every kind of handle.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use idlease_broker::Result;

use super::handle::Handle;
use crate::buffer::{
    batch::Batch,
    inbox::{Answer, Drawn},
    waiting::Ids,
};

/// Something to take from: a handle, which gives one ID or number, or [`Many`], which gives a
/// batch.
pub(super) trait Take: Unpin + Sized {
    type Ids: Ids;
    type Item;

    fn handle(&self) -> &Handle;

    #[inline(always)]
    fn count(&self) -> u64 {
        1
    }

    /// Takes from the buffer, without waiting.
    fn buffered(&mut self) -> Option<Drawn<Self::Ids>>;

    /// What to hand out, given the IDs that the call has waited for. `None` makes it wait again.
    #[inline(always)]
    fn after_wait(&self, drawn: Drawn<Self::Ids>) -> Option<Drawn<Self::Ids>> {
        Some(drawn)
    }

    fn item(&self, drawn: Drawn<Self::Ids>) -> Self::Item;

    /// Takes from the buffer or, failing that, from the queue.
    #[inline(always)]
    fn awaited(self) -> Next<Self> {
        Next { taker: self, answer: None }
    }

    #[inline(always)]
    fn blocking(mut self) -> Result<Self::Item> {
        let drawn = match self.buffered() {
            Some(drawn) => drawn,
            None => loop {
                let (open, partition) = (self.handle().buffers(), &self.handle().parts().spelling);
                let waited =
                    open.block_for(self.count(), partition.as_ref()).map_err(|error| *error)?;
                if let Some(drawn) = self.after_wait(waited) {
                    break drawn;
                }
            },
        };
        Ok(self.item(drawn))
    }

    #[inline(always)]
    fn at_once(mut self) -> Result<Self::Item> {
        let drawn = match self.buffered() {
            Some(drawn) => drawn,
            None => self.handle().buffers().miss(self.handle().parts().spelling.as_ref())?,
        };
        Ok(self.item(drawn))
    }
}

/// The future of a call, written by hand to be two or three words long. An `async fn` would not be
/// inlined, and would write more state to memory on every call. That costs time, because the
/// atomic add has to wait for all earlier writes.
pub(super) struct Next<Taker> {
    taker: Taker,
    answer: Option<Answer>,
}

impl<Taker: Take> Future for Next<Taker> {
    type Output = Result<Taker::Item>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // Of the equivalent shapes that were measured, only this one lets the compiler keep the
        // hot path's result in registers. Run the `next` and `cursor` targets after changing it.
        let Next { taker, answer } = self.get_mut();
        if answer.is_none()
            && let Some(drawn) = taker.buffered()
        {
            return Poll::Ready(Ok(taker.item(drawn)));
        }
        let (open, partition) = (taker.handle().buffers(), &taker.handle().parts().spelling);
        let waited = ready!(open.poll_for(taker.count(), partition.as_ref(), answer, context))?;
        let Some(drawn) = taker.after_wait(waited) else {
            context.waker().wake_by_ref();
            return Poll::Pending;
        };
        Poll::Ready(Ok(taker.item(drawn)))
    }
}

/// A call for `count` IDs, which `wrap` turns into what the caller gets.
pub(super) struct Many<'a, Wrap> {
    pub handle: &'a Handle,
    pub count: u64,
    pub wrap: Wrap,
}

impl<Item, Wrap: Fn(Drawn<Batch>) -> Item + Unpin> Take for Many<'_, Wrap> {
    type Ids = Batch;
    type Item = Item;

    #[inline(always)]
    fn handle(&self) -> &Handle {
        self.handle
    }

    #[inline(always)]
    fn count(&self) -> u64 {
        self.count
    }

    #[inline(always)]
    fn buffered(&mut self) -> Option<Drawn<Batch>> {
        self.handle.buffers().take_run(self.count)
    }

    #[inline(always)]
    fn item(&self, drawn: Drawn<Batch>) -> Item {
        (self.wrap)(drawn)
    }
}
