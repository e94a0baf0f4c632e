//! Waking many callers at the price of one.
//!
//! Waking a task from another thread costs a system call; from its runtime's own thread, next to
//! nothing. So the feeder wakes one caller of a crowd, and that one wakes the rest. In case it is
//! slow to run, the feeder keeps a relay of its own, and drops that a moment later.

use std::{sync::Arc, time::Duration};

use futures_channel::oneshot::Sender;
use parking_lot::Mutex;

use crate::{
    Batch,
    source::{Drawn, Reply},
};

/// Fewer callers than this are woken one by one.
pub(super) const CROWD: usize = 16;

/// How long the first caller has to wake the rest.
pub(super) const GRACE: Duration = Duration::from_millis(2);

pub(super) type Delivery = (Sender<Reply>, Drawn<Batch>);

/// Deliveries that are made when the first of its clones is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Relay(Arc<Mutex<Vec<Delivery>>>);

impl Relay {
    pub(super) fn new(deliveries: Vec<Delivery>) -> Relay {
        Relay(Arc::new(Mutex::new(deliveries)))
    }

    pub(super) fn is_done(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let deliveries = std::mem::take(&mut *self.0.lock());
        for (reply, drawn) in deliveries {
            let _ = reply.send(Ok(drawn).into());
        }
    }
}
