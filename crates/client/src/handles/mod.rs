//! What applications call to take IDs and numbers.

pub(crate) mod cursor;
mod next;
pub(crate) mod numbers;
pub(crate) mod sequence;
#[cfg(feature = "sql")]
mod transaction;
