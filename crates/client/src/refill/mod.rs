//! What keeps the buffers filled, and serves the callers of strict sequences.
//!
//! Each buffered partition has a `feeder`, and each `strict` sequence has one for all its
//! partitions. A feeder is a state machine that says which calls to make to the broker, and does no
//! I/O itself. A driver hands it the time, and makes those calls. The client's own thread is one
//! driver; the in-memory client and the simulation are the others.

mod calendar;
mod call;
mod chore;
mod crowd;
mod demand;
pub(crate) mod driver;
pub(crate) mod engine;
pub(crate) mod feeder;
pub(crate) mod heartbeat;
mod lone;
pub(crate) mod named_dates;
pub(crate) mod open_sequences;
mod queue;
pub(crate) mod readiness;
pub(crate) mod strict;
pub(crate) mod thread;
