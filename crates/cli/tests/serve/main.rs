//! `idlease serve` and the manual's commands, through the built binary.

mod access;
mod api;
mod chromium;
mod faults;
mod limits;
mod manual;
mod monitoring;
mod numbers;
mod page;
mod partitions;
mod peers;
mod pools;
mod resp;
mod server;
