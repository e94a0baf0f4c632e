//! What applications call to take IDs and numbers.

mod block;
pub(crate) mod cursor;
mod handle;
mod integers;
mod named_date;
mod next;
pub(crate) mod numbers;
pub(crate) mod per_thread;
pub(crate) mod sequence;
#[cfg(feature = "sql")]
mod transaction;
