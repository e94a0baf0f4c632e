//! What a process holds: leased IDs that callers take without a lock, and the queue in which they
//! wait when there are none. Nothing here calls the store; `refill` does that.

pub(crate) mod batch;
pub(crate) mod bell;
pub(crate) mod by_name;
mod date_cache;
mod double;
pub(crate) mod inbox;
pub(crate) mod open;
pub(crate) mod periods;
mod slot;
pub(crate) mod waiting;

// The lock-free files take these from here, so that `tests/loom` can give them loom's instead.
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::atomic::AtomicCell;
use futures_util::task::AtomicWaker;
use idlease_broker::Layout;
