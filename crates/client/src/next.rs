//! The one call that takes one ID, for every kind of handle.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use idlease_broker::Result;

use crate::source::{Answer, Drawn, Source};

/// A handle that can hand out one ID or number.
pub(crate) trait Take: Unpin + Sized {
    type Item;

    fn source(&self) -> &Source;

    /// Takes from the buffer, without waiting.
    fn buffered(&mut self) -> Option<Drawn<i64>>;

    fn item(&self, drawn: Drawn<i64>) -> Self::Item;

    /// Takes from the buffer or, failing that, from the queue.
    #[inline(always)]
    fn awaited(self) -> Next<Self> {
        Next { handle: self, answer: None }
    }

    #[inline(always)]
    fn blocking(mut self) -> Result<Self::Item> {
        let drawn = match self.buffered() {
            Some(drawn) => drawn,
            None => self.source().block_for_one().map_err(|error| *error)?,
        };
        Ok(self.item(drawn))
    }

    #[inline(always)]
    fn at_once(mut self) -> Result<Self::Item> {
        let drawn = self.buffered().map_or_else(|| self.source().miss(), Ok)?;
        Ok(self.item(drawn))
    }
}

/// Two words, where an `async fn` would write more state to memory on every call and not be
/// inlined. An atomic add waits for all earlier writes.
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
        handle.source().poll_one(answer, context).map_ok(|drawn| handle.item(drawn))
    }
}
