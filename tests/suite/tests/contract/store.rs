//! What a store promises the broker.

use idlease_broker::{
    Counter, Definition, Period, Want,
    store::{
        Change, CounterId, CounterWrite, FloorEpoch, Guard, LeaseReply, LeaseRequest, Leased,
        Opening, PrimaryEpoch, Proof, Registry, Revision, RunId, Snapshot, Taker, Value, Write,
    },
};

use crate::Subject;

/// A sequence whose counter stands at 10, and a write to it that changes nothing.
async fn in_use(subject: &Subject, name: &str) -> (Snapshot, Write) {
    let broker = subject.broker();
    broker.create_new(&Definition::new(name)).await.unwrap();
    let counter = Counter::new(&broker.open(name).await.unwrap(), None, Period::NONE);
    broker.lease(&counter, Want::exactly(10)).await.unwrap();
    let snapshot = subject.0.read(counter.id()).await.unwrap();
    let of_redis = snapshot.server.as_ref().map(|server| server.condition());
    let write = Write {
        sequence: name.to_owned(),
        lineage: of_redis.or(snapshot.timeline.as_ref().map(|timeline| timeline.condition())),
        revision: snapshot.record.as_ref().unwrap().revision,
        record: None,
        registry: Registry::Keep,
        counters: Vec::new(),
        may_be_locked: false,
    };
    (snapshot, write)
}

/// `write`, with a change that replaces the guard of revision `from` by one of revision `from + 1`.
fn putting(
    write: &Write,
    snapshot: &Snapshot,
    counter: CounterId,
    from: i64,
    value: Value,
) -> Write {
    let mut guard = snapshot.cell.guard.clone().unwrap();
    (guard.revision, guard.ceiling) = (Revision(from + 1), 100);
    let change = Change::Put { revision: Revision(from), guard, value };
    Write { counters: vec![CounterWrite { counter, change }], ..write.clone() }
}

pub async fn leases_check_every_condition(subject: &Subject) {
    let (store, counter) = (&subject.0, CounterId::of("lease"));
    let (snapshot, write) = in_use(subject, "lease").await;
    let guard = snapshot.cell.guard.clone().unwrap();
    assert!(
        store
            .write(&putting(&write, &snapshot, counter.clone(), guard.revision.0, Value::Keep))
            .await
            .unwrap()
    );
    let (revision, run) = (write.revision, guard.run);
    let good = request(&write, counter, Proof::Run(run));
    let (floor_epoch, primary_epoch) = epochs(&guard);

    let valueless =
        CounterId { period: Period::from_bits(0x1414 << 48 | 1), ..good.counter.clone() };
    assert!(
        store.write(&putting(&write, &snapshot, valueless.clone(), 0, Value::Keep)).await.unwrap()
    );
    let mut refused = vec![
        LeaseRequest { revision: Revision(revision.0 - 1), ..good.clone() },
        LeaseRequest { proof: Proof::Run(RunId(run.0 - 1)), ..good.clone() },
        LeaseRequest { proof: Proof::Epochs(Some(FloorEpoch(1)), primary_epoch), ..good.clone() },
        LeaseRequest { proof: Proof::Epochs(None, PrimaryEpoch(1)), ..good.clone() },
        LeaseRequest { last: 11, ..good.clone() },
        LeaseRequest { limit: 14, ..good.clone() },
        LeaseRequest { counter: CounterId::of("unknown"), ..good.clone() },
        LeaseRequest { counter: valueless, last: -1, ..good.clone() },
    ];
    refused.extend(
        good.lineage
            .as_ref()
            .map(|_| LeaseRequest { lineage: Some("other".into()), ..good.clone() }),
    );
    for request in refused {
        assert_eq!(store.lease(request.clone()).await, Ok(LeaseReply::Refused), "{request:?}");
    }
    let is_short = async |request| matches!(store.lease(request).await, Ok(LeaseReply::Short(..)));
    let granted =
        |after, through, ceiling| Ok(LeaseReply::Leased(Leased { after, through, ceiling, run }));
    assert!(is_short(LeaseRequest { least: 91, most: 91, ..good.clone() }).await);
    assert_eq!(store.lease(good.clone()).await, granted(10, 60, 100));
    assert_eq!(store.lease(LeaseRequest { limit: 70, ..good.clone() }).await, granted(60, 70, 100));
    let proof = Proof::Epochs(Some(floor_epoch), primary_epoch);
    assert_eq!(store.lease(LeaseRequest { proof, ..good.clone() }).await, granted(70, 100, 100));
    assert!(is_short(good.clone()).await);
    assert_eq!(
        store.lease(LeaseRequest { reserve: Some(7), ..good }).await,
        granted(100, 150, 157)
    );
}

pub async fn a_lease_opens_only_a_counter_that_is_as_expected(subject: &Subject) {
    let (store, (snapshot, write)) = (&subject.0, in_use(subject, "open").await);
    let lease = async |counter: &CounterId, replaces, run, at_least| {
        let mut guard = snapshot.cell.guard.clone().unwrap();
        (guard.revision, guard.run, guard.ceiling) = (Revision(run), RunId(run), 1000);
        let opening = Some(Opening { replaces: Revision(replaces), guard, at_least });
        let request =
            LeaseRequest { opening, ..request(&write, counter.clone(), Proof::Run(RunId(run))) };
        match store.lease(request).await.unwrap() {
            LeaseReply::Leased(leased) => Some(leased.after),
            _ => None,
        }
    };
    let new = CounterId { period: Period::from_bits(0x1414 << 48 | 1), ..CounterId::of("open") };
    assert_eq!(lease(&new, 6, 7, 20).await, None, "it has no guard to replace");
    assert_eq!(lease(&new, 0, 7, 20).await, Some(20));
    assert_eq!(lease(&new, 0, 7, 20).await, Some(70), "a repeat does not open it again");
    assert_eq!(lease(&new, 0, 8, 20).await, None);
    assert_eq!(lease(&new, 7, 8, 20).await, Some(120), "no value is lowered");
    assert_eq!(lease(&new, 8, 9, 500).await, Some(500));
    if snapshot.server.is_some() {
        let unregistered = CounterId { partition: Some("p".into()), ..new };
        assert_eq!(lease(&unregistered, 0, 7, 20).await, None);
    }
}

fn request(write: &Write, counter: CounterId, proof: Proof) -> LeaseRequest {
    LeaseRequest {
        counter,
        lineage: write.lineage.clone(),
        revision: write.revision,
        proof,
        last: 10,
        limit: 1000,
        least: 5,
        most: 50,
        opening: None,
        reserve: None,
        taker: Taker::Client,
        may_be_locked: false,
    }
}

/// As they are stored.
fn epochs(guard: &Guard) -> (FloorEpoch, PrimaryEpoch) {
    let stored: serde_json::Value = serde_json::from_str(&guard.encode()).unwrap();
    (FloorEpoch(stored["era"].as_i64().unwrap()), PrimaryEpoch(stored["life"].as_i64().unwrap()))
}

pub async fn writes_check_every_condition(subject: &Subject) {
    let (store, counter) = (&subject.0, CounterId::of("write"));
    let (snapshot, write) = in_use(subject, "write").await;
    let first = snapshot.cell.guard.as_ref().unwrap().revision.0;
    let put = |from, value| putting(&write, &snapshot, counter.clone(), from, value);
    let fresh = CounterId { period: Period::from_bits(0x1414 << 48 | 1), ..counter.clone() };
    let valueless = putting(&write, &snapshot, fresh, 0, Value::AtLeast(5));

    let mut refused = vec![
        Write { revision: Revision(write.revision.0 - 1), ..put(first, Value::Set(1)) },
        put(first - 1, Value::Set(1)),
        put(0, Value::Set(1)),
        put(first, Value::Move { from: 11, to: 1 }),
        Write {
            counters: [put(first, Value::Set(1)).counters, valueless.counters].concat(),
            ..write.clone()
        },
    ];
    if snapshot.server.is_some() {
        let unregistered = CounterId { partition: Some("p".into()), ..counter.clone() };
        refused.push(putting(&write, &snapshot, unregistered, 0, Value::Set(1)));
    }
    if write.lineage.is_some() {
        refused.push(Write { lineage: Some("other".into()), ..put(first, Value::Set(1)) });
    }
    for write in refused {
        assert_eq!(store.write(&write).await, Ok(false), "{write:?}");
        assert_eq!(store.read(&counter).await.unwrap().cell, snapshot.cell);
    }

    let big = i64::MAX - 1;
    let steps = [
        (Value::AtLeast(9), 10),
        (Value::Move { from: 10, to: -1 }, -1),
        (Value::AtLeast(big - 1), big - 1),
        (Value::AtLeast(big), big),
        (Value::AtLeast(big - 1), big),
        (Value::Set(3), 3),
    ];
    for (revision, (value, expected)) in (first..).zip(steps) {
        assert_eq!(store.write(&put(revision, value)).await, Ok(true));
        assert_eq!(store.write(&put(revision, value)).await, Ok(false), "a repeat does nothing");
        assert_eq!(store.read(&counter).await.unwrap().cell.value, Some(expected));
    }
}

pub async fn a_record_is_created_once(subject: &Subject) {
    let (store, (snapshot, write)) = (&subject.0, in_use(subject, "template").await);
    assert_eq!(store.claim("template").await, Ok(None));
    let revision = store.claim("once").await.unwrap().unwrap();
    assert!(store.read(&CounterId::of("once")).await.unwrap().record.is_none());

    let create =
        Write { sequence: "once".into(), revision, record: snapshot.record.clone(), ..write };
    assert_eq!(store.write(&create).await, Ok(true));
    assert_eq!(store.write(&create).await, Ok(false));
    assert_eq!(store.read(&CounterId::of("once")).await.unwrap().record, snapshot.record);
    assert!(store.names().await.unwrap().contains(&"once".to_owned()));

    let mark = store.pulse().await.unwrap().mark;
    assert_eq!(store.pulse().await.unwrap().mark, mark);
    store.announce().await.unwrap();
    assert_ne!(store.pulse().await.unwrap().mark, mark);
}
