//! `idlease serve` and `idlease import`, through the built binary.

mod access;
mod api;
mod chromium;
mod faults;
mod import;
mod limits;
mod monitoring;
mod page;
mod peers;
mod pools;
mod server;
