//! What the store knows: definitions, leases, ceilings and recovery.
//!
//! The broker is a library that each client links; there is no server to run. Applications use
//! `idlease-client`, which buffers what a [`Broker`] leases. Only the names that it re-exports
//! are stable.

mod advice;
mod broker;
mod cached;
mod calendar;
mod cause;
mod counter;
mod cycle;
mod decide;
mod definition;
mod error;
mod exact;
mod floor;
mod format;
mod guard;
mod header;
mod in_use;
mod lineage;
mod name;
mod number;
mod partition_name;
mod period;
mod record;
mod recovery;
mod retry;
mod rules;
mod segment;
pub mod store;
mod token;

pub use advice::{Advice, Advisor};
#[cfg(feature = "sql")]
pub use broker::Preparation;
#[cfg(feature = "import")]
pub use broker::import;
pub use broker::{
    Broker, DEFAULT_PREFIX, Deployment, Diagnosis, LEAD, Lease, MAX_PAGE, Outcome, Partition,
    PartitionPage, Pending, Status, StoreReport, Want,
};
pub use cached::CachedRecord;
pub use calendar::{Calendar, Millis};
pub use cause::Cause;
pub use counter::{Counter, GAP_LOG, Level, News};
pub use cycle::Cycle;
pub use definition::{Alteration, Definition};
pub use error::{Error, Result};
pub use floor::{Floor, FloorHook, FloorRequest};
pub use jiff;
pub use name::{MAX_NAME, check_name, fold_partition};
pub use number::{Layout, Number};
pub use partition_name::PartitionName;
pub use period::{Period, Unit};
pub use recovery::{CounterFloor, Recovered, Recovery};
pub use retry::{WAIT_LOG, backoff, retry_until};
pub use rules::{MAX_STEP, Rules, backdate::parse_date};
pub use segment::Segment;
