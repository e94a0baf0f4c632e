//! Several processes on one store.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use idlease_client::{Client, jiff::Timestamp};
use idlease_rig::Redis;

use crate::Idlease;

fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn processes_that_start_together_on_a_new_sequence_get_disjoint_ids() {
    let redis = Redis::start();
    for idlease in [Idlease::new(None), Idlease::with_ledger(&redis)] {
        let printed = together(8, |_| idlease.ok("next orders --create -n 100")).concat();
        let mut ids: Vec<i64> = printed.lines().map(|id| id.parse().unwrap()).collect();
        ids.sort();
        assert_eq!(ids, (1..=800).collect::<Vec<_>>());
    }
    let alone = Redis::start();
    let idlease = Idlease::new(alone.url());
    let created = together(3, |_| idlease.command("create plain").output().unwrap().status.code());
    assert_eq!(created.iter().filter(|code| **code == Some(0)).count(), 1, "{created:?}");
}

/// A service that buffers, for the tests below to start as a process: it prints so many numbers,
/// each with the times at which its call began and returned, and then waits to be killed.
#[test]
#[ignore = "is started by other tests"]
fn service() {
    let setting = |name| std::env::var(name).expect("started by another test");
    let numbers =
        pollster::block_on(async { Client::connect(setting("STORE")).await?.numbers("n").await })
            .unwrap();
    for _ in 0..setting("COUNT").parse().unwrap() {
        let began = Timestamp::now();
        let number = numbers.next_blocking().unwrap();
        println!("\ntook {number} {began} {}", Timestamp::now());
        thread::sleep(Duration::from_millis(1));
    }
    std::io::stdin().lines().for_each(drop);
}

struct Call {
    number: String,
    began: Timestamp,
    returned: Timestamp,
}

/// Runs [`service`] until it has made `count` calls, and kills it. `faked` shifts its wall clock.
fn run_service(redis: &Redis, count: usize, faked: Option<&str>) -> Vec<Call> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["processes::service", "--exact", "--ignored", "--nocapture"]);
    command.env("STORE", redis.url()).env("COUNT", count.to_string());
    if let Some(shift) = faked {
        let library =
            Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]).output();
        let library = String::from_utf8(library.expect("faketime is installed").stdout).unwrap();
        command
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME", shift)
            .env("DONT_FAKE_MONOTONIC", "1");
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let calls = BufReader::new(child.stdout.as_mut().unwrap()).lines().filter_map(|line| {
        let line = line.unwrap();
        let [number, began, returned] =
            line.strip_prefix("took ")?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Call {
            number: number.to_owned(),
            began: began.parse().unwrap(),
            returned: returned.parse().unwrap(),
        })
    });
    let calls: Vec<_> = calls.take(count).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(calls.len(), count);
    calls
}

#[test]
fn a_hundred_kills_of_a_quiet_process_lose_under_a_hundredth_of_the_day() {
    let redis = Redis::start();
    let idlease = Idlease::new(redis.url());
    idlease.ok("create n --format {yyyyMMdd}{seq:6} --timezone UTC");
    let numbers: Vec<_> =
        (0..100).flat_map(|_| run_service(&redis, 5, None)).map(|call| call.number).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b));
    assert!(numbers.iter().all(|number| number[8..].parse::<u32>().unwrap() < 10_000));
}

#[test]
fn processes_with_wrong_clocks_cross_real_periods_by_the_stores() {
    let redis = Redis::start();
    Idlease::new(redis.url()).ok("create n --format {yyyyMMddHHmmss}{seq:6} --timezone UTC");
    let shifts = [-60, 0, 60];
    let started = Instant::now();
    let histories =
        together(3, |index| run_service(&redis, 2500, Some(&format!("{:+}s", shifts[index]))));
    assert!(started.elapsed() > Duration::from_secs(2), "at least two boundaries were crossed");

    let mut all = HashSet::new();
    for (calls, shift) in histories.into_iter().zip(shifts) {
        assert!(calls.is_sorted_by(|a, b| a.number < b.number));
        for Call { number, began, returned } in calls {
            let date = |time: Timestamp, slack| {
                Timestamp::from_second(time.as_second() - shift + slack)
                    .unwrap()
                    .strftime("%Y%m%d%H%M%S")
                    .to_string()
            };
            assert!(
                (date(began, 0)..=date(returned, 2)).contains(&number[..14].to_owned()),
                "{number} at {began}"
            );
            assert!(all.insert(number));
        }
    }
}

#[test]
fn a_history_from_several_processes_shows_strict_order() {
    let redis = Redis::start();
    Idlease::new(redis.url())
        .ok("create n --format {yyyyMMddHHmmss}{seq:6} --timezone UTC --strict");
    let mut calls: Vec<_> =
        together(3, |_| run_service(&redis, 1500, None)).into_iter().flatten().collect();
    calls.sort_by(|a, b| a.number.cmp(&b.number));
    assert!(calls.is_sorted_by(|a, b| a.number < b.number));
    let mut latest_start = Timestamp::MIN;
    for call in &calls {
        assert!(
            call.returned >= latest_start,
            "{} came back before a lower number was asked for",
            call.number
        );
        latest_start = latest_start.max(call.began);
    }
}
