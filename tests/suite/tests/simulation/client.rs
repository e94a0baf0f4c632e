//! A client, calling the broker as the real one does: leases, a heartbeat, checks and top-ups.

use std::{sync::Arc, time::Duration};

use idlease_broker::{Broker, Counter, Millis, Period, Segment, Want};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use crate::{
    link::{self, Link, Removed},
    world::{NAME, Setup, World},
};

async fn pause(up_to: u64) {
    sleep(Duration::from_millis(fastrand::u64(..up_to))).await;
}

/// Runs one process after another, until one has had IDs since all healed.
pub async fn live(world: Arc<World>) -> Result<(), String> {
    // Until the first fault, a deployment may still have processes that know of no ledger.
    let mut with_ledger = world.setup != Setup::Ledger || fastrand::u8(..4) > 0;
    loop {
        let (broker, link) = link::broker(&world, with_ledger);
        let process = Process {
            world: &world,
            broker,
            link,
            counter: Mutex::default(),
            now: Mutex::default(),
            changes: Mutex::default(),
            check: Notify::new(),
        };
        let crash = async {
            pause(8000).await;
            if world.is_healed() || world.setup == Setup::RestoredSql {
                std::future::pending::<()>().await;
            }
        };
        let upgrade = async {
            while !with_ledger && !world.has_had_fault() {
                pause(100).await;
            }
            if with_ledger {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = upgrade => with_ledger = true,
            () = crash => {}
            outcome = process.work() => if outcome? { return Ok(()) },
            () = process.heartbeat() => {}
            () = process.checks() => {}
        }
    }
}

struct Process<'a> {
    world: &'a World,
    broker: Broker,
    link: Arc<Link>,
    counter: Mutex<Option<Arc<Counter>>>,
    /// The store's clock at the last pulse.
    now: Mutex<Millis>,
    changes: Mutex<u32>,
    check: Notify,
}

impl Process<'_> {
    /// Returns `true` once it has made progress after healing, and `false` if it closes early.
    async fn work(&self) -> Result<bool, String> {
        let known = loop {
            match self.broker.open(NAME).await {
                Ok(known) if *self.now.lock() > 0 => break known,
                Ok(_) => {}
                Err(error) => {
                    let ensured = self.broker.ensure(&self.world.definition).await;
                    tracing::info!(now = self.world.now(), "{error}; ensure: {ensured:?}");
                }
            }
            pause(300).await;
        };
        let partition = self
            .world
            .definition
            .partitioned
            .then(|| if fastrand::bool() { "a" } else { "b" }.into());
        let mut counter = Arc::new(Counter::new(&known, partition.clone(), Period::NONE));
        let (mut held, mut last) = (Segment::new(0, 0, 1), None);
        let mut leases_since_healing = 0;
        loop {
            let (known, rules) = (counter.known(), known.rules());
            let period = rules.period(*self.now.lock()).max(known.open_from());
            if period > counter.id().period {
                counter = Arc::new(Counter::new(&known, partition.clone(), period));
                held = Segment::new(0, 0, 1);
                let _ = self.broker.sweep(&counter, period.previous()).await;
            }
            *self.counter.lock() = Some(counter.clone());

            if held.size() == 0 {
                let (changes, was_healed) = (*self.changes.lock(), self.world.is_healed());
                let want = Want { most: fastrand::u64(1..400), ..Want::exactly(1) };
                let lease = self.broker.lease(&counter, want).await;
                tracing::info!(now = self.world.now(), "{}: {lease:?}", counter.id());
                if let Ok(Some(lease)) = lease {
                    held = lease.segment;
                    leases_since_healing += u32::from(was_healed);
                    if changes != *self.changes.lock() {
                        self.check.notify_one();
                    }
                    if lease.is_low && fastrand::bool() {
                        let _ = self.broker.top_up(&counter, 0).await;
                    }
                }
            }
            let ids = held.split_front(if self.world.is_healed() {
                u64::MAX
            } else {
                fastrand::u64(1..300)
            });
            if ids.size() > 0 {
                self.world.issue(counter.id(), &ids);
                let before = last.replace((counter.id().period, ids.end()));
                if before >= Some((counter.id().period, ids.start()))
                    && self.world.removed.is_none()
                {
                    return Err(format!("IDs fell from {before:?} to {ids:?}"));
                }
            }
            if leases_since_healing > 0 {
                return Ok(true);
            }
            if fastrand::u8(..8) == 0 && self.world.setup != Setup::RestoredSql {
                let _ = self.broker.give_back(&counter, &held).await;
                return Ok(false);
            }
            // A slow process hands out what it holds long after others have recovered.
            pause(if fastrand::u8(..6) == 0 { 9000 } else { 600 }).await;
        }
    }

    async fn heartbeat(&self) {
        let mut mark = None;
        loop {
            self.link.find_primary();
            if let Ok(pulse) = self.broker.pulse().await {
                *self.now.lock() = pulse.now;
                if mark.replace(pulse.mark.clone()).is_some_and(|old| old != pulse.mark) {
                    *self.changes.lock() += 1;
                    self.check.notify_one();
                }
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn checks(&self) {
        loop {
            self.check.notified().await;
            let counter = self
                .counter
                .lock()
                .clone()
                .filter(|_| self.world.removed != Some(Removed::Reports));
            if let Some(counter) = counter
                && self.broker.check(&counter).await.is_err_and(|error| error.is_retryable())
            {
                self.check.notify_one();
            }
        }
    }
}
