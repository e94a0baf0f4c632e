//! Dates, and the buffers that periods take turns to use.

use std::sync::Arc;

use idlease_broker::{Period, Segment};
use loom::thread;

use crate::{
    clock::Clock,
    date_cache::DateCache,
    model,
    periods::{PeriodBuffer, PeriodBuffers},
};

/// Day 1 lasts until the store's time is 100, day 2 until 200, and so on.
fn day(number: u64) -> Period {
    Period::from_bits(number)
}

fn on_day_one() -> Arc<DateCache> {
    let dates = DateCache::default();
    dates.publish(day(1), 100, true);
    dates.publish(day(2), 200, false);
    Arc::new(dates)
}

#[test]
fn a_caller_gets_the_date_of_its_time_or_none_while_the_feeder_moves_on() {
    for (time, right) in [(150, day(2)), (250, day(3))] {
        model(move || {
            let dates = on_day_one();
            let callers = [(); 2].map(|()| {
                let dates = dates.clone();
                thread::spawn(move || dates.date(&Clock(time), || ()))
            });
            dates.publish(day(2), 200, true);
            dates.publish(day(3), 300, false);
            for caller in callers {
                let date = caller.join().unwrap();
                assert!(date == Some(right) || (date.is_none() && time > 200), "{date:?}");
            }
        });
    }
}

#[test]
fn a_date_never_turns_back_when_the_clock_does() {
    model(|| {
        let dates = on_day_one();
        let other = dates.clone();
        let behind = thread::spawn(move || [(); 2].map(|()| other.date(&Clock(50), || ())));
        let ahead = [150, 50].map(|time| dates.date(&Clock(time), || ()));
        let behind = behind.join().unwrap();
        for seen in [ahead, behind] {
            assert!(seen[0].is_some() && seen.is_sorted(), "{seen:?}");
        }
    });
}

#[test]
fn a_date_that_was_published_under_an_earlier_calendar_does_not_outlast_it() {
    model(|| {
        let dates = on_day_one();
        let other = dates.clone();
        let caller = thread::spawn(move || other.date(&Clock(50), || ()));
        dates.begin_anew();
        dates.publish(day(1), 300, true);
        assert!(caller.join().unwrap().is_none_or(|date| date == day(1)));
        assert_eq!(dates.date(&Clock(150), || ()), Some(day(1)));
    });
}

/// Gives a buffer to a day, whose one ID and layout are both its number.
fn hand_over(buffer: &PeriodBuffer, number: u8) {
    buffer.ids.seal();
    buffer.assign(day(number.into()));
    buffer.set_layout(number.into());
    assert!(buffer.ids.promote());
    buffer.ids.offer(&Segment::new(number.into(), 1, 1));
}

#[test]
fn a_stalled_caller_gets_nothing_of_the_period_that_took_its_buffer_over() {
    for asked in [1_u8, 3] {
        model(move || {
            let buffers = Arc::new(PeriodBuffers::new(1, true, 0));
            hand_over(buffers.get(0), 1);
            let shared = buffers.clone();
            let feeder = thread::spawn(move || hand_over(shared.get(0), 3));
            let drawn = buffers.draw(day(asked.into()), |ids| ids.take(|| ()));
            assert!(drawn.is_none_or(|drawn| drawn == (asked.into(), asked.into())), "{drawn:?}");
            feeder.join().unwrap();
        });
    }
}
