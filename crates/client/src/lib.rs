//! Unique IDs at the speed of one atomic add, and never the same one twice.
//!
//! A [`Client`] leases ranges of a counter from Redis or a SQL database, and hands them out from a
//! lock-free buffer that it refills ahead of need.
//!
//! ```no_run
//! use idlease_client::{Client, Definition};
//!
//! # async fn example() -> idlease_client::Result<()> {
//! let client = Client::builder("redis://127.0.0.1:6379").ledger("postgres://db/app").connect().await?;
//! client.ensure(Definition::new("orders")).await?;
//!
//! let orders = client.sequence("orders").await?;
//! let id: i64 = orders.next().await?;
//! client.close().await;
//! # Ok(()) }
//! ```
//!
//! | Cargo feature | Adds |
//! | --- | --- |
//! | `sqlite`, `postgres`, `mysql` | that database, as a store or as a ledger |
//! | `tls` | `rediss://` URLs, and TLS for PostgreSQL and MySQL |
//! | `prometheus` | `prometheus::listen()`, which starts a scrape endpoint |
//! | `test-util` | `Client::in_memory()` |

mod batch;
mod bell;
mod buffer;
mod builder;
mod client;
mod clock;
mod cursor;
mod dial;
mod engine;
mod feeder;
mod inbox;
mod manage;
mod metrics;
mod next;
mod numbers;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod registry;
mod sequence;
mod slot;
mod source;
mod stats;
mod step;
#[cfg(feature = "test-util")]
mod testing;

// What `buffer` and `slot` are made of. Their tests put loom's in its place.
use std::sync::atomic::AtomicU64;

pub use batch::{Batch, MAX_BATCH};
pub use builder::Builder;
#[doc(hidden)]
pub use client::BrokerHandle;
pub use client::Client;
pub use cursor::Cursor;
pub use idlease_broker::{
    Alteration, Cause, Definition, Deployment, Diagnosis, Error, Floor, FloorRequest, Number,
    Outcome, Period, Result, Segment, Status, Unit, jiff,
};
pub use metrics::LEASE_BUCKETS;
pub use numbers::{NumberBatch, Numbers};
pub use registry::MAX_OPEN_PARTITIONS;
pub use sequence::Sequence;
pub use stats::{Reading, Stats, Totals};
pub use step::Prefetch;
#[cfg(feature = "test-util")]
pub use testing::InMemory;
