//! The harness of the load test, which the benchmarks share.
//!
//! A [`Contender`] is a way to get IDs: idlease, or a baseline. It gives each task a [`Taker`], and
//! every taker runs in the same loops, so that two results differ only by the call under test.

pub mod baseline;
mod contender;
mod delay;
pub mod display;
pub mod interrupt;
mod outcome;
mod pace;
pub mod product;
pub mod recorder;
mod runs;
mod taker;
mod tenants;
mod throwaway;

pub use contender::{Contender, Plan};
pub use delay::behind_proxy;
pub use outcome::{Outcome, median};
pub use pace::{Pace, Schedule};
pub use runs::{Run, Runs};
pub use taker::{Sink, Taken, Taker};
pub use tenants::Tenants;
pub use throwaway::{Place, Throwaway};
