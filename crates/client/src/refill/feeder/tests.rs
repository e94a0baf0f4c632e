//! A feeder that is driven by hand, so that a test decides when each call ends, and how.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use idlease_broker::{Broker, Definition, Error, Recovery, store::MemoryStore};
use tokio::time::Instant;

use crate::{
    buffer::{
        inbox::Answer,
        open::{OpenPartition, OpenSequence},
    },
    prefetch::Prefetch,
    refill::{
        call::{Call, Done, Outcome, Request},
        driver::Feed,
        engine::{Engine, Now},
        feeder::Feeder,
        strict::StrictFeeder,
    },
};

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    engine: Arc<Engine>,
    feeder: Box<dyn Feed>,
    now: Now,
    /// The reserve that each lease asked for, and each top-up.
    leases: Vec<u64>,
    top_ups: Vec<u64>,
}

impl Rig {
    async fn new(definition: Definition, prefetch: Prefetch) -> Rig {
        let broker = Broker::with_stores(Arc::new(MemoryStore::default()), None);
        broker.create_new(&definition.partitioned()).await.unwrap();
        let sequence = Arc::new(OpenSequence::new(broker.open("n").await.unwrap(), prefetch));
        let engine = Arc::new(Engine::new(broker, 60 * SECOND));
        let open = |name| OpenPartition::new(sequence.clone(), name, &engine.clock);
        let feeder: Box<dyn Feed> = match sequence.is_strict {
            true => StrictFeeder::new(engine.clone(), open(None)),
            false => Feeder::new(engine.clone(), open(Some("a"))),
        };
        let now = Now { at: Instant::now(), store: None, readings: 0 };
        Rig { engine, feeder, now, leases: vec![], top_ups: vec![] }
    }

    fn step(&mut self) -> Vec<Call> {
        self.feeder.step(&|| self.now);
        std::mem::take(self.feeder.calls())
    }

    /// Makes the feeder's calls until it has no more.
    async fn settle(&mut self) {
        while let Some(calls) = Some(self.step()).filter(|calls| !calls.is_empty()) {
            for call in calls {
                match call.request {
                    Request::Lease { want, .. } => self.leases.push(want.reserve),
                    Request::TopUp { wish } => self.top_ups.push(wish),
                    _ => {}
                }
                let done = call.run(&self.engine.broker).await;
                self.feeder.finish(done, self.now);
            }
        }
    }

    fn ask(&self, count: u64) -> Answer {
        let partition = self.feeder.partition();
        partition.enqueue(partition.inbox.lock(), count, Some(&"a".into()), false)
    }

    /// Takes `count` IDs in one call, after `pause`.
    async fn take(&mut self, pause: Duration, count: u64) {
        self.now.at += pause;
        let answer = self.ask(count);
        self.settle().await;
        assert_eq!(answer.await.unwrap().unwrap().ids.size(), count);
    }

    fn change_mark(&self) {
        self.engine.changes.fetch_add(1, Relaxed);
    }

    async fn set_floor(&self, floor: i64) {
        let recovery = Recovery::above(Definition::new("n"), floor).all_partitions();
        self.engine.broker.recover(recovery).await.unwrap();
        self.change_mark();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_arrives_after_a_floor_is_cut_to_it() {
    let plain = || Definition::new("n");
    for (definition, floor, skipped) in
        [(plain(), 40, 40), (plain(), 500, 101), (plain().strict(), 40, 1)]
    {
        let mut rig = Rig::new(definition, Prefetch::pinned(100)).await;
        let answer = rig.ask(1);
        let late = rig.step().remove(0).run(&rig.engine.broker).await;
        rig.set_floor(floor).await;
        rig.settle().await;
        rig.feeder.finish(late, rig.now);
        rig.settle().await;
        assert_eq!(answer.await.unwrap().unwrap().ids.next(), Some(floor + 1));
        assert_eq!(rig.feeder.partition().sequence.totals.lock().skipped, skipped);
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_is_made_again() {
    let down = Error::Unavailable { store: "test".into(), cause: "down".into() };
    for error in [down, Error::Unreadable("half written".into())] {
        let mut rig = Rig::new(Definition::new("n"), Prefetch::pinned(100)).await;
        rig.take(SECOND, 1).await;
        rig.set_floor(40).await;
        let Call { held, request: Request::Check } = rig.step().remove(0) else {
            panic!("no check")
        };
        rig.feeder.finish(Done { held, outcome: Outcome::Checked(Err(error)) }, rig.now);
        rig.now.at += SECOND;
        assert!(rig.step().iter().any(|call| matches!(call.request, Request::Check)));
    }
}

#[tokio::test]
async fn light_use_asks_for_no_reserve() {
    let plain = || Definition::new("n");
    for (definition, prefetch, calls, pause, count) in [
        (plain(), Prefetch::NONE, 1, SECOND, 1_000_000),
        (plain().strict(), Prefetch::NONE, 18, SECOND, 1),
        (plain(), Prefetch::default(), 100, 61 * SECOND, 5),
    ] {
        let mut rig = Rig::new(definition, prefetch).await;
        for _ in 0..calls {
            rig.take(pause, count).await;
        }
        rig.change_mark();
        rig.settle().await;
        assert_eq!((rig.leases.iter().max(), &rig.top_ups[..]), (Some(&0), &[0][..]));
    }
}

#[tokio::test]
async fn a_burst_gets_a_reserve_at_once_and_an_idle_client_asks_for_nothing() {
    let mut rig = Rig::new(Definition::new("n"), Prefetch::default()).await;
    for _ in 0..50 {
        rig.take(Duration::ZERO, 10).await;
    }
    rig.change_mark();
    rig.settle().await;
    assert!(rig.leases.last() > Some(&100) && rig.top_ups.last() > Some(&100), "{:?}", rig.leases);

    // Even with nothing left in the buffer.
    (rig.leases, rig.top_ups) = (vec![], vec![]);
    rig.now.at += 2 * SECOND;
    rig.set_floor(1_000_000).await;
    for _ in 0..200 {
        rig.now.at += 2 * SECOND;
        rig.change_mark();
        rig.settle().await;
    }
    assert_eq!(rig.leases, [0_u64; 0]);
    assert!(rig.top_ups.len() >= 200 && rig.top_ups.iter().all(|&wish| wish == 0));
}

#[tokio::test(start_paused = true)]
async fn a_strict_lease_that_failed_is_tried_again_while_many_other_partitions_stay_busy() {
    let mut rig = Rig::new(Definition::new("n").strict(), Prefetch::NONE).await;
    let ask_for = |rig: &Rig, index: u32| {
        let open = rig.feeder.partition();
        open.enqueue(open.inbox.lock(), 1, Some(&format!("t{}", index % 200).into()), false)
    };
    let _first: Vec<_> = (0..200).map(|index| ask_for(&rig, index)).collect();
    rig.settle().await;

    let mut answer = rig.ask(1);
    let Call { held, request: Request::Lease { sent, .. } } = rig.step().remove(0) else {
        panic!("no lease")
    };
    let result = Err(Error::Unavailable { store: "test".into(), cause: "down".into() });
    rig.feeder.finish(Done { held, outcome: Outcome::Leased { result, sent } }, rig.now);
    for index in 0..2000 {
        rig.now.at += Duration::from_micros(100);
        let _other = ask_for(&rig, index);
        rig.settle().await;
    }
    assert!(matches!(answer.try_recv(), Ok(Some(Ok(_)))));
}
