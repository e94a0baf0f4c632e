use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    time::Duration,
};

use idlease_client::{Client, Definition};
use idlease_rig::{Redis, wait_until};
use pollster::block_on;
use tempfile::TempDir;

use crate::{bench, exited, number, report};

const BRIEF: &str = "--rounds 1 --duration 100ms";
const PATIENCE: Duration = Duration::from_secs(60);

fn keys(redis: &Redis) -> Vec<String> {
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]);
    keys.sort();
    keys
}

fn interrupt(child: Child) {
    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    assert!(exited(child.wait_with_output().unwrap(), 2).1.contains("interrupted"));
}

#[test]
fn every_mode_is_measured_and_checked_across_processes() {
    let report = report(&format!("{BRIEF} --threads 2 --tasks 2 --processes 2 --check"), 0);
    let (rows, checks) = (report["rows"].as_array().unwrap(), report["checks"].as_array().unwrap());
    assert_eq!((rows.len(), checks.len()), (10, 8));
    for row in rows {
        let latencies = ["p50", "p99_99", "max"].map(|name| number(&row["latency_ns"][name]));
        assert!(latencies.is_sorted() && row["failed_calls"] == 0, "{row}");
    }
    assert!(checks.iter().all(|check| number(&check["ids"]) > 0.0 && check["duplicates"] == 0));
}

#[test]
fn partitions_are_named_in_turn_and_checked_each_by_itself() {
    let report = report(&format!("{BRIEF} --threads 2 --tasks 2 --partitions 50 --check"), 0);
    let (rows, checks) = (report["rows"].as_array().unwrap(), report["checks"].as_array().unwrap());
    assert_eq!((rows.len(), checks.len()), (6, 5));
    assert!(rows.iter().all(|row| row["failed_calls"] == 0));
    assert!(checks.iter().all(|check| number(&check["ids"]) > 0.0 && check["duplicates"] == 0));
}

#[test]
fn hundreds_of_threads_come_to_an_end() {
    let mut child = bench(&format!("{BRIEF} --mode cursor --threads 256")).spawn().unwrap();
    wait_until("the run ends", PATIENCE, || child.try_wait().unwrap().is_some());
    exited(child.wait_with_output().unwrap(), 0);
}

#[test]
fn a_rate_below_one_batch_a_trial_is_not_overstated() {
    let report = report("--mode batch --threads 1,2 --rate 1000 --rounds 1 --duration 500ms", 0);
    for row in report["rows"].as_array().unwrap() {
        assert!(number(&row["ids_per_second"]) <= 1000.001, "{row}");
    }
}

#[test]
fn a_duplicate_is_an_exit_code() {
    let redis = Redis::start();
    let words = "--mode incr --threads 1 --processes 2 --check --rounds 5 --duration 200ms";
    let mut child = bench(words).args(["--store", &redis.url()]).spawn().unwrap();
    wait_until("the run ends", PATIENCE, || {
        redis.run(&["FLUSHALL"]);
        child.try_wait().unwrap().is_some()
    });
    assert!(exited(child.wait_with_output().unwrap(), 1).1.contains("duplicates"));
}

#[test]
fn a_users_store_is_left_as_it_was_even_after_an_interrupt() {
    let redis = Redis::start();
    let client = Client::builder(redis.url()).connect_blocking().unwrap();
    block_on(client.create_new(Definition::new("async-0"))).unwrap();
    let before = keys(&redis);

    let store = format!("--store {} --threads 1 --mode async,dated,incr", redis.url());
    report(&format!("{store} {BRIEF}"), 0);
    assert_eq!(keys(&redis), before);

    let child = bench(&format!("{store} --duration 1m")).spawn().unwrap();
    wait_until("it has begun", PATIENCE, || keys(&redis) != before);
    interrupt(child);
    assert_eq!(keys(&redis), before);
    assert_eq!(block_on(client.sequence("async-0")).unwrap().next_blocking(), Ok(1));
}

#[test]
fn a_sql_store_gives_a_table_and_a_chart_without_incr() {
    let folder = TempDir::new().unwrap();
    let mut command =
        bench(&format!("{BRIEF} --threads 1 --init --store sqlite:ids.db --chart rates.svg"));
    let (table, _) = exited(command.current_dir(&folder).output().unwrap(), 0);
    assert!(table.contains("p99.99") && table.contains("| strict") && !table.contains("incr"));
    let chart = fs::read_to_string(folder.path().join("rates.svg")).unwrap();
    assert_eq!(chart.matches("<rect").count(), 9);
}

#[test]
fn a_sql_store_or_a_ledger_is_set_up_only_when_asked() {
    for option in ["--store", "--ledger"] {
        let folder = TempDir::new().unwrap();
        let words =
            format!("{BRIEF} --threads 1 --mode async --processes 2 {option} sqlite:ids.db");
        let mut command = bench(&words);
        assert!(exited(command.current_dir(&folder).output().unwrap(), 2).1.contains("--init"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        exited(command.arg("--init").output().unwrap(), 0);
    }
}

#[test]
fn a_paced_run_on_a_slow_store_shows_the_backlog() {
    let words = "--mode incr --threads 1 --rounds 1 --duration 500ms --rate 1000 --latency 50ms";
    let row = &report(words, 0)["rows"][0];
    // At most 20 calls a second get through, so most have waited for far more than one round trip.
    assert!(number(&row["unserved_calls"]) > 400.0, "{row}");
    assert!(number(&row["latency_ns"]["p50"]) > 200e6, "{row}");
}

#[test]
fn metrics_are_served_during_a_run() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let words = format!("--mode async --threads 1 --rate 10 --duration 1m --metrics {address}");
    let child = bench(&words).spawn().unwrap();
    let scrape = || {
        let (mut stream, mut page) = (TcpStream::connect(address)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page).map(|_| page)
    };
    let is_served = || scrape().is_ok_and(|page| page.contains("idlease_ids_issued_total"));
    wait_until("the metrics are served", PATIENCE, is_served);
    interrupt(child);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = TempDir::new().unwrap();
    for (words, cause) in [
        ("--threads 0", "1..=4096"),
        ("--threads 4096 --processes 2", "the limit is 4096"),
        ("--threads 2 --tasks 20000", "the limit is 20000"),
        ("--processes 257", "1..=256"),
        ("--rounds 1001", "1..=1000"),
        ("--batch 1000000001", "1..=1000000000"),
        ("--rate 0", "1..=10000000000"),
        ("--duration 25h", "between 1ms and 24h"),
        ("chaos --processes 65", "1..=64"),
        ("chaos --rate 9999", "10000..="),
        ("--store app:hunter2@host", "must begin with"),
        ("--init --store sqlite:ids.db --latency 5ms", "--latency needs"),
        ("--init --store sqlite:ids.db --mode incr", "needs a single Redis"),
    ] {
        let (_, stderr) = exited(bench(words).current_dir(&folder).output().unwrap(), 2);
        assert!(stderr.contains(cause) && !stderr.contains("hunter2"), "{words}: {stderr}");
    }
}
