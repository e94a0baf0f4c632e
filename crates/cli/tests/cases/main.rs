//! What an operator can do around a store, and the rule that keeps each ID from coming twice.
//!
//! The tests drive the built command on real servers. `IDLEASE_TEST_PROGRAM` names another build,
//! to see that a test fails on a release which had the fault.

mod clocks;
mod connections;
mod double_losses;
mod empty_places;
mod floors;
mod gaps;
mod lists;
mod misleading_floors;
mod moves;
mod pools;
mod printed;
mod probes;
mod released;
mod restores;
mod rivals;
mod site;
mod start_order;
mod timelines;
mod unchecked;
mod witnesses;

use std::{collections::HashSet, fmt::Debug, thread, time::Duration};

use idlease_rig::{Redis, http::PATIENCE, wait_until};

const INVALID: i32 = 2;
const NOT_FOUND: i32 = 3;
const CONFLICT: i32 = 4;
const EXHAUSTED: i32 = 5;
const NEEDS_FLOOR: i32 = 6;
const UNAVAILABLE: i32 = 7;
const SETUP: i32 = 8;
const UNREADABLE: i32 = 9;

/// Runs `part` for each variant at once, on a thread that a failure names it by.
fn for_each<T: Debug + Send>(variants: impl IntoIterator<Item = T>, part: impl Fn(T) + Sync) {
    let test = thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        for variant in variants {
            let named = thread::Builder::new().name(format!("{test} {variant:?}"));
            named.spawn_scoped(scope, || part(variant)).unwrap();
        }
    });
}

/// Runs independent parts at once, since they mostly wait.
fn side_by_side(parts: &[&(dyn Fn() + Sync)]) {
    for_each(0..parts.len(), |index| parts[index]());
}

#[track_caller]
fn assert_no_repeats(printed: &[String]) {
    let mut seen = HashSet::new();
    let repeats: Vec<_> = printed.iter().filter(|&each| !seen.insert(each)).collect();
    assert!(repeats.is_empty(), "{} came twice, beginning with {}", repeats.len(), repeats[0]);
}

/// Asserts that there are IDs or numbers, and that the digits at the end of each exceed `floor`.
#[track_caller]
fn assert_above(printed: &[String], floor: i64) {
    let lowest = printed.iter().min_by_key(|each| serial(each)).expect("nothing was printed");
    assert!(serial(lowest) > floor, "{lowest} is not above {floor}");
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

fn serial(number: &str) -> i64 {
    number.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

/// Waits until a running client has looked at Redis a few times, as it does each second.
fn await_heartbeats(redis: &Redis, count: u64) {
    let beats = || {
        let stats = redis.query::<String>(&["INFO", "commandstats"]);
        let calls = stats.split_once("cmdstat_time:calls=").map(|(_, rest)| rest);
        calls.map_or(0, |rest| rest.split(',').next().unwrap().parse::<u64>().unwrap())
    };
    for _ in 0..count {
        // Each read asks for the time too, so a burst of them must not pass for several beats.
        thread::sleep(Duration::from_millis(500));
        let so_far = beats();
        wait_until("a client has looked at Redis", PATIENCE, || beats() > so_far);
    }
}
