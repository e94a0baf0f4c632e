//! Very large lists of ready-made codes in Redis, without a big key.
//!
//! A list is stored in chunks of at most 64 KB. There are two ways to use one:
//!
//! - [`ReadThrough`] keeps the result of a slow query, and gives every caller the whole list.
//! - [`Pool`] hands out each code at most once, across all processes.
//!
//! Like the client's, these futures run on any executor, or none.

mod cache;
mod chunk;
mod codes;
mod draw;
mod format;
mod index;
mod link;
mod list;
mod lock;
mod reader;

pub use cache::{DEFAULT_MEMORY, Key, MAX_TTL, ReadError, ReadThrough};
pub use chunk::MAX_ENTRY;
pub use codes::{Codes, MAX_CODE, MAX_FILE};
pub use draw::{
    Loaded, MAX_DRAW, MAX_POOL_NAME, Origin, Pool, PoolStatus, doctor, lost_codes, sequence_name,
};
pub use list::{List, MAX_CHUNKS};
pub use reader::Reader;
