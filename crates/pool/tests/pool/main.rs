//! Pools on real servers.

mod drawing;
mod files;
mod losses;
mod read_through;
mod scenarios;
mod site;
mod worker;

use std::fmt::{Debug, Display};

#[track_caller]
fn assert_fails<T: Debug, E: Display>(outcome: Result<T, E>, wanted: &str) {
    let message = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(wanted), "{wanted:?} is not in: {message}");
}

#[test]
#[ignore = "the body of the processes that other tests start"]
fn be_a_worker() {
    assert!(worker::work_if_asked());
}

#[test]
fn eight_processes_of_fifty_callers_run_the_loader_once() {
    scenarios::stampede(20_000);
}

#[test]
fn readers_that_race_a_hundred_reloads_see_only_whole_lists() {
    scenarios::race_reloads(20_000);
}

#[test]
fn a_cached_list_survives_a_loader_killed_halfway() {
    scenarios::kill_reload(150_000);
}

#[test]
fn a_drawn_pool_survives_a_load_killed_halfway() {
    scenarios::kill_append(150_000);
}

#[test]
fn processes_draw_a_pool_dry_through_a_crash_with_a_ledger() {
    scenarios::draw_dry(site::Site::with_ledger(), 300_000);
}

#[test]
fn processes_draw_a_pool_dry_through_a_crash_with_an_append_only_file() {
    scenarios::draw_dry(site::Site::append_only(), 300_000);
}
