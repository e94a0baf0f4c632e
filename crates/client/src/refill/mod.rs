//! What keeps the buffers filled.
//!
//! Each open partition has a feeder: a state machine that says which calls to make to the broker,
//! and does no I/O itself. A driver hands it the time, and makes those calls. The client's own
//! thread is one driver; the in-memory client and the simulation are the others.

pub(crate) mod call;
mod demand;
pub(crate) mod driver;
pub(crate) mod engine;
pub(crate) mod feeder;
pub(crate) mod heartbeat;
pub(crate) mod open_sequences;
pub(crate) mod thread;
