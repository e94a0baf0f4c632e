//! What a broker promises on top of any store.

use futures_util::future::join_all;
use idlease_broker::{
    Alteration, Broker, Counter, Definition, Error, Period, Result, Segment, Want,
};
use idlease_suite::assert_distinct;

use crate::Subject;

struct Holder(Broker, Counter);

impl Holder {
    async fn new(subject: &Subject, name: &str, partition: Option<&str>) -> Holder {
        let broker = subject.broker();
        let known = broker.open(name).await.unwrap();
        let period = known.rules().period(broker.pulse().await.unwrap().now);
        Holder(broker, Counter::new(&known, partition.map(Into::into), period))
    }

    async fn creating(subject: &Subject, definition: Definition) -> Holder {
        subject.broker().create_new(&definition).await.unwrap();
        Holder::new(subject, &definition.name, None).await
    }

    async fn lease(&self, least: u64, most: u64) -> Result<Segment> {
        Ok(self.0.lease(&self.1, Want { most, ..Want::exactly(least) }).await?.unwrap().segment)
    }

    async fn ids(&self, count: u64) -> Vec<i64> {
        self.lease(count, count).await.unwrap().collect()
    }
}

pub async fn leases_never_overlap(subject: &Subject) {
    let creators =
        (0..3).map(|_| async { subject.broker().create_new(&Definition::new("race")).await });
    let created = join_all(creators).await;
    assert_eq!(created.iter().filter(|outcome| outcome.is_ok()).count(), 1, "{created:?}");
    assert!(created.iter().all(|outcome| matches!(outcome, Ok(()) | Err(Error::Conflict { .. }))));

    let holders = (0..3).map(|_| async {
        let (holder, mut ids) = (Holder::new(subject, "race", None).await, Vec::new());
        for _ in 0..10 {
            ids.extend(holder.ids(1500).await);
        }
        assert!(ids.is_sorted());
        ids
    });
    let ids = join_all(holders).await.concat();
    assert_eq!(ids.iter().max(), Some(&45_000), "racing for ceilings leaves no gap");
    assert_eq!(assert_distinct(ids), 45_000);
}

pub async fn values_are_exact(subject: &Subject) {
    for start in [0, 10_i64.pow(14) - 2, 10_i64.pow(15) - 2, (1 << 53) - 2, i64::MAX - 5] {
        let holder =
            Holder::creating(subject, Definition::new(format!("from{start}")).start(start)).await;
        let ids = [holder.ids(3).await, holder.ids(3).await].concat();
        assert_eq!(ids, (start..=start + 5).collect::<Vec<_>>());
    }
    let top = Holder::new(subject, &format!("from{}", i64::MAX - 5), None).await;
    assert!(matches!(top.lease(1, 1).await, Err(Error::Exhausted { left: 0, .. })));

    let site =
        Holder::creating(subject, Definition::new("site").stride(10, 3).start(5).max(40)).await;
    assert_eq!(site.lease(1, 100).await.unwrap().collect::<Vec<_>>(), [13, 23, 33]);
}

pub async fn the_maximum_holds_until_it_is_raised(subject: &Subject) {
    let holder = Holder::creating(subject, Definition::new("bounded").max(105)).await;
    assert_eq!(holder.ids(100).await.last(), Some(&100));
    assert!(matches!(holder.lease(6, 6).await, Err(Error::Exhausted { left: 5, max: 105, .. })));
    assert_eq!(holder.lease(1, 100).await, Ok(Segment::new(101, 5, 1)));
    assert!(matches!(holder.lease(1, 100).await, Err(Error::Exhausted { left: 0, .. })));

    let broker = subject.broker();
    assert!(matches!(broker.alter("bounded", Alteration::Max(104)).await, Err(Error::Invalid(_))));
    assert_eq!(broker.alter("bounded", Alteration::Max(200)).await.unwrap().max, 200);
    assert_eq!(holder.ids(1).await, [106]);
    let status = broker.show("bounded", None).await.unwrap();
    assert_eq!((status.counter, status.left, status.used), (Some(106), 94, 0.53));
}

pub async fn a_tail_goes_back_only_if_nobody_leased_since(subject: &Subject) {
    let first = Holder::creating(subject, Definition::new("tail")).await;
    first.ids(100).await;
    assert_eq!(first.0.give_back(&first.1, &Segment::new(31, 70, 1)).await, Ok(true));

    let (second, third) =
        (Holder::new(subject, "tail", None).await, Holder::new(subject, "tail", None).await);
    assert_eq!((second.ids(10).await[0], third.ids(10).await[0]), (31, 41));
    assert_eq!(second.0.give_back(&second.1, &Segment::new(35, 6, 1)).await, Ok(false));
    assert_eq!(third.ids(1).await, [51]);
}

pub async fn deleted_ids_do_not_return(subject: &Subject) {
    let broker = subject.broker();
    for (name, partition) in [("gone", None), ("gone-apart", Some("a"))] {
        let mut definition = Definition::new(name);
        definition.partitioned = partition.is_some();
        broker.create_new(&definition).await.unwrap();
        let holder = Holder::new(subject, name, partition).await;
        holder.ids(500).await;

        broker.delete(name).await.unwrap();
        assert!(matches!(holder.lease(1, 1).await, Err(Error::NotFound { .. })));
        assert!(matches!(broker.delete(name).await, Err(Error::NotFound { .. })));
        assert!(subject.0.scan(name, partition.is_some()).await.unwrap().cells.is_empty());

        assert!(matches!(
            broker.create_new(&definition.clone().max(400)).await,
            Err(Error::Conflict { .. })
        ));
        broker.create_new(&definition.stride(2, 0)).await.unwrap();
        assert!(Holder::new(subject, name, partition).await.ids(1).await[0] > 500);
        assert!(matches!(holder.lease(1, 1).await, Err(Error::Conflict { .. })));
    }
}

pub async fn names_and_partitions_are_exact_text(subject: &Subject) {
    let broker = subject.broker();
    for name in ["Text", "text", "téxt"] {
        broker
            .create_new(&Definition::new(name).partitioned().fold_partitions(false))
            .await
            .unwrap();
    }
    let partitions =
        ["a", "A", "á", "a/b", "{x}", "'; DROP TABLE x; --", "?$1%", "租户😀", &"x".repeat(128)];
    for (count, partition) in (1..).zip(partitions) {
        assert_eq!(Holder::new(subject, "text", Some(partition)).await.ids(count).await[0], 1);
    }
    let status = broker.show("text", None).await.unwrap();
    assert_eq!((status.partitions, status.partition.as_deref()), (Some(9), Some(partitions[8])));
    assert_eq!(broker.show("Text", None).await.unwrap().partitions, Some(0));
}

pub async fn closed_periods_stay_closed(subject: &Subject) {
    // Closing a longer period early would look like the work of a wrong clock.
    let definition = Definition::new("dated").format("{yyyyMMddHHmm}{seq:6}").timezone("UTC");
    let present = Holder::creating(subject, definition).await;
    present.ids(5).await;
    let known = present.1.known();
    let next = |period: Period| known.rules().period(known.rules().end(period));
    let coming = Holder(subject.broker(), Counter::new(&known, None, next(present.1.id().period)));
    assert_eq!(coming.ids(1).await, [1]);

    coming.0.sweep(&coming.1, coming.1.id().period).await.unwrap();
    for store in std::iter::once(&subject.0).chain(&subject.1) {
        assert_eq!(store.scan("dated", false).await.unwrap().cells.len(), 1);
    }
    for counter in [&present.1, &Counter::new(&known, None, present.1.id().period)] {
        assert!(present.0.lease(counter, Want::exactly(1)).await.unwrap().is_none());
    }
    assert_eq!(coming.ids(1).await, [2]);
}

pub async fn ensure_accepts_only_the_same_definition(subject: &Subject) {
    let (broker, definition) = (subject.broker(), Definition::new("ensured").max(1000));
    let can_forget =
        subject.0.read(&idlease_broker::store::CounterId::of("x")).await.unwrap().server.is_some();
    if can_forget && subject.1.is_none() {
        assert!(matches!(broker.ensure(&definition).await, Err(Error::NeedsFloor { .. })));
        broker.create_new(&definition).await.unwrap();
    }
    for _ in 0..2 {
        broker.ensure(&definition).await.unwrap();
    }
    assert!(matches!(
        broker.ensure(&definition.clone().start(2)).await,
        Err(Error::Conflict { .. })
    ));

    let altered = broker.alter("ensured", Alteration::Max(2000)).await.unwrap();
    broker.ensure(&definition).await.unwrap();
    broker.ensure(&altered).await.unwrap();
    assert!(matches!(broker.ensure(&definition.max(3000)).await, Err(Error::Conflict { .. })));
}
