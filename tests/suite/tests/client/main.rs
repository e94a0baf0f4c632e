//! The client, through its public names, against a real Redis.

mod buffering;
mod calendar;
mod evidence;
mod formats;
mod handlers;
mod in_memory;
mod lifecycle;
mod outages;
mod partitions;
mod strict;
mod tenants;
mod transactions;

use std::time::Duration;

use idlease_client::{Client, Stats};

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
