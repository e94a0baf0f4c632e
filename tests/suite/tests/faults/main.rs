//! Faults on real servers: no ID is handed out twice, and leasing does what the fault table says.

mod access;
mod databases;
mod disk;
mod doctor;
mod failover;
mod floors;
mod ledger;
mod outages;
mod party;
mod sql;
mod support;
mod table;
mod trial;
