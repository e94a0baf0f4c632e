//! Clients for tests. They run the same feeders as a connected client, under other drivers.

mod in_memory;
mod simulated;

pub use in_memory::InMemory;

pub use crate::refill::engine::Safeguard;
