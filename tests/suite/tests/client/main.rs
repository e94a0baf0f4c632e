//! The client, through its public names, against a real Redis.

mod alterations;
mod buffering;
mod calendar;
mod codes;
mod document_dates;
mod evidence;
mod formats;
mod handlers;
mod in_memory;
mod lifecycle;
mod outages;
mod partitions;
mod properties;
mod strict;
mod tenants;
mod transactions;

use std::time::Duration;

use idlease_client::{Client, Definition, Numbers, Stats};
use idlease_suite::block_on;

/// Far longer than anything here takes.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `work` on `count` threads at once.
fn on_threads<T: Send>(count: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        let run = || {
            start.wait();
            work()
        };
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The state of the client's only sequence.
fn stats(client: &Client) -> Stats {
    client.stats().remove(0)
}

fn leases(client: &Client, outcome: &str) -> u64 {
    stats(client)
        .totals
        .leases
        .iter()
        .find(|(each, _)| *each == outcome)
        .map_or(0, |(_, count)| *count)
}

/// A client in memory whose clock stands at noon on `day`, and its sequence.
fn opened_on(day: &str, definition: Definition) -> (Client, Numbers) {
    let (client, name) = (Client::in_memory(), definition.name.clone());
    go_to(&client, day);
    block_on(client.create_new(definition)).unwrap();
    let numbers = block_on(client.numbers(&name)).unwrap();
    (client, numbers)
}

fn go_to(client: &Client, day: &str) {
    client.memory().set_time(format!("{day}T12:00:00Z").parse().unwrap());
}

#[track_caller]
fn next(numbers: &Numbers) -> String {
    numbers.next_blocking().unwrap().to_string()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: idlease_client::Result<T>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

/// Repeats a call while the store is coming back.
fn patiently<T>(call: impl Fn() -> idlease_client::Result<T>) -> T {
    idlease_rig::wait_until("the store answers", PATIENCE, || {
        !call().is_err_and(|e| e.is_retryable())
    });
    call().unwrap()
}
