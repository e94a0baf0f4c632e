//! `idlease serve` and `idlease import`, through the built binary.

mod access;
mod api;
mod faults;
mod http;
mod import;
mod limits;
mod peers;
mod server;
