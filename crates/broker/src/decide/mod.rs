//! The decisions that keep an ID from being handed out twice. All are pure: they take what was
//! read from a store, and say what to write. [`machine`] has the table of states; begin there.

pub(crate) mod ceiling;
pub(crate) mod counter;
pub(crate) mod floors;
pub(crate) mod grant;
pub(crate) mod machine;
pub(crate) mod merge;
pub(crate) mod record;
pub(crate) mod shortcut;
pub(crate) mod step;
pub(crate) mod succession;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use view::View;

use crate::token::{FloorEpoch, RunId};

/// What a client remembers of its own last lease from a counter. The store cannot be behind it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastLease {
    /// The end of the segment.
    pub end: i64,
    /// The highest ceiling that the client knows was in force; not below `end`.
    pub ceiling: i64,
    /// The counter's run, where it is the same store that is being judged.
    pub run: Option<RunId>,
    pub floor_epoch: FloorEpoch,
    /// Whether the client has since seen that epoch end. If it returns, the store went back.
    pub epoch_has_ended: bool,
}
