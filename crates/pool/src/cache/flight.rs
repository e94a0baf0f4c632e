//! Lets the callers of one process who miss together share one read or one load.

use std::collections::HashMap;

use futures_channel::oneshot;
use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;

use super::Key;

/// Ends in `Canceled` if the leader was cancelled, or panicked.
pub(super) type Landing<T> = Shared<oneshot::Receiver<T>>;

pub(super) struct Flights<T>(Mutex<HashMap<Key, Landing<T>>>);

pub(super) enum Role<'a, T> {
    Leader(Flight<'a, T>),
    Follower(Landing<T>),
}

pub(super) struct Flight<'a, T> {
    // Dropped in this order, so that a follower who wakes never finds the same flight again.
    seat: Seat<'a, T>,
    outcome: oneshot::Sender<T>,
}

struct Seat<'a, T>(&'a Flights<T>, Key);

impl<T: Clone> Flights<T> {
    pub fn new() -> Flights<T> {
        Flights(Mutex::default())
    }

    pub fn join(&self, key: Key) -> Role<'_, T> {
        let mut flights = self.0.lock();
        if let Some(landing) = flights.get(&key) {
            return Role::Follower(landing.clone());
        }
        let (outcome, landing) = oneshot::channel();
        flights.insert(key, landing.shared());
        Role::Leader(Flight { seat: Seat(self, key), outcome })
    }
}

impl<T> Flight<'_, T> {
    pub fn land(self, outcome: T) {
        drop(self.seat);
        let _ = self.outcome.send(outcome);
    }
}

impl<T> Drop for Seat<'_, T> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
