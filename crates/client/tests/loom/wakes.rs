//! The bell.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use loom::{future::block_on, thread};

use crate::{AtomicU64, bell::Bell, model};

/// Loom fails the test if the feeder would sleep for good.
#[test]
fn no_ring_is_lost_and_the_feeder_sees_what_was_done_before_it() {
    model(|| {
        let shared = Arc::new((Bell::default(), [AtomicU64::new(0), AtomicU64::new(0)]));
        for caller in 0..2 {
            let shared = shared.clone();
            thread::spawn(move || {
                shared.1[caller].store(1, Relaxed);
                shared.0.ring();
            });
        }
        let (bell, requests) = &*shared;
        let mut wakes = 0;
        while requests.iter().any(|request| request.load(Relaxed) == 0) {
            block_on(bell.wait());
            wakes += 1;
        }
        assert!(wakes <= 2, "woken without a ring");
    });
}
