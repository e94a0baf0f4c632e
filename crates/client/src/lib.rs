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
//! | `sqlite`, `postgres`, `mysql` | that database, as a store or as a ledger, and `Numbers::next_in()` |
//! | `tls` | `rediss://` URLs, and TLS for PostgreSQL and MySQL |
//! | `scramble` | sequences whose numbers hide how many there are |
//! | `prometheus` | `prometheus::listen()`, which starts a scrape endpoint |
//! | `test-util` | `Client::in_memory()` and `Client::simulated()` |

// Imports point one way: `handles` use `client`, which uses `refill`, which uses `buffer`.
mod advice;
mod buffer;
mod builder;
mod client;
mod clock;
mod fork;
mod handles;
mod manage;
mod metrics;
mod prefetch;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod refill;
mod stats;
#[cfg(feature = "test-util")]
mod testing;

pub use advice::options_of;
pub use buffer::batch::{Batch, MAX_BATCH};
pub use builder::Builder;
pub use client::{BrokerHandle, Client};
pub use handles::{
    cursor::Cursor,
    numbers::{NumberBatch, Numbers},
    per_thread::PerThread,
    sequence::Sequence,
};
#[cfg(feature = "sql")]
pub use idlease_broker::store::sql::SqlTransaction;
pub use idlease_broker::{
    Alteration, Cause, CounterFloor, Definition, Deployment, Diagnosis, Error, Floor, FloorRequest,
    GAP_LOG, MAX_PAGE, Number, Outcome, Partition, PartitionPage, Pending, Period, Recovered,
    Recovery, Result, Segment, Status, StoreReport, Unit, WAIT_LOG, jiff, parse_date,
};
pub use manage::POOL_PREFIX;
pub use metrics::LEASE_BUCKETS;
pub use prefetch::Prefetch;
pub use refill::open_sequences::MAX_OPEN_PARTITIONS;
pub use stats::{Reading, Stats, Totals};
#[cfg(feature = "test-util")]
pub use testing::{InMemory, Safeguard};
