//! The double buffer.

use std::sync::Arc;

use idlease_broker::Segment;

use crate::{double::Buffer, model};

fn fill(buffer: &Buffer, first: i64, count: u64, stride: i64) {
    assert!(buffer.promote());
    buffer.offer(&Segment::new(first, count, stride));
}

#[test]
fn finding_the_buffer_dry_uses_up_no_id() {
    loom::model(|| {
        let buffer = Buffer::new(1);
        fill(&buffer, 1, 2, 1);
        let taken: Vec<_> = (0..20).filter_map(|_| buffer.take(|| ())).collect();
        fill(&buffer, 3, 1, 1);
        assert_eq!((taken, buffer.take(|| ())), (vec![1, 2], Some(3)));
    });
}

#[test]
fn a_batch_spans_both_segments_or_takes_nothing() {
    loom::model(|| {
        let buffer = Buffer::new(10);
        fill(&buffer, 3, 2, 10);
        fill(&buffer, 103, 3, 10);
        assert!(buffer.take_many(|_| 6, || ()).is_none());
        let batch = buffer.take_many(|_| 4, || ()).unwrap();
        assert_eq!(batch.into_iter().flatten().collect::<Vec<_>>(), [3, 13, 103, 113]);
        assert_eq!(buffer.seal().into_iter().flatten().collect::<Vec<_>>(), [123]);
        assert_eq!(buffer.take(|| ()), None);
    });
}

#[test]
fn the_largest_id_does_not_wrap() {
    loom::model(|| {
        let buffer = Buffer::new(1);
        fill(&buffer, i64::MAX - 1, 2, 1);
        let taken = [(); 3].map(|()| buffer.take(|| ()));
        assert_eq!(taken, [Some(i64::MAX - 1), Some(i64::MAX), None]);
    });
}

/// Runs two takers against a feeder. Whatever anyone gets must be offered, distinct and rising.
fn check(takers: [fn(&Buffer) -> Vec<i64>; 2], feeder: fn(&Buffer) -> Vec<i64>) {
    model(move || {
        let buffer = Arc::new(Buffer::new(1));
        feed(&buffer, 10, 1);
        feed(&buffer, 20, 2);
        let threads = takers.map(|taker| {
            let buffer = buffer.clone();
            loom::thread::spawn(move || taker(&buffer))
        });
        let mut all = feeder(&buffer);
        for thread in threads {
            let ids = thread.join().unwrap();
            assert!(ids.is_sorted(), "{ids:?}");
            all.extend(ids);
        }
        all.extend(buffer.seal().into_iter().flatten());
        all.sort();
        assert!(all.windows(2).all(|pair| pair[0] < pair[1]), "{all:?}");
        assert!(all.iter().all(|id| [10, 20, 21, 30, 31].contains(id)), "{all:?}");
    });
}

fn feed(buffer: &Buffer, first: i64, count: u64) {
    if buffer.promote() {
        buffer.offer(&Segment::new(first, count, 1));
    }
}

fn one(buffer: &Buffer) -> Vec<i64> {
    buffer.take(|| ()).into_iter().collect()
}

fn two(buffer: &Buffer) -> Vec<i64> {
    [one(buffer), one(buffer)].concat()
}

fn batch(buffer: &Buffer) -> Vec<i64> {
    let ids: Vec<_> = buffer.take_many(|_| 2, || ()).into_iter().flatten().flatten().collect();
    assert!([0, 2].contains(&ids.len()));
    ids
}

fn run(buffer: &Buffer) -> Vec<i64> {
    [1, 2].into_iter().filter_map(|count| buffer.try_take_run(count)).flatten().collect()
}

fn refill(buffer: &Buffer) -> Vec<i64> {
    feed(buffer, 30, 2);
    Vec::new()
}

fn seal_and_refill(buffer: &Buffer) -> Vec<i64> {
    let sealed = buffer.seal().into_iter().flatten().collect();
    refill(buffer);
    sealed
}

#[test]
fn takers_race_a_refill() {
    check([two, one], refill);
}

#[test]
fn a_batch_races_a_refill() {
    check([batch, one], refill);
    check([run, two], refill);
}

#[test]
fn what_is_sealed_is_never_taken() {
    check([one, |_| Vec::new()], seal_and_refill);
    check([batch, |_| Vec::new()], seal_and_refill);
    check([run, |_| Vec::new()], seal_and_refill);
}
