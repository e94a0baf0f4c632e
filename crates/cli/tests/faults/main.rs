//! Faults and setups that need a process of its own, or its environment.

use std::{
    collections::HashSet,
    io::Read,
    process::{Command, Output, Stdio},
    thread,
    time::Duration,
};

use idlease_rig::Redis;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_idlease");

fn idlease(store: &str, args: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_clear().args(["--store", store]).args(args.split(' '));
    command
}

/// Runs a command that must exit with `code`, and returns its stdout and its stderr.
#[track_caller]
fn run(command: &mut Command, code: i32) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{stderr}");
    (stdout, stderr)
}

fn sqlite_url(dir: &TempDir) -> String {
    format!("sqlite:{}", dir.path().join("ids.db").display())
}

#[test]
fn tls_needs_a_certificate_that_is_trusted() {
    let (redis, stranger) = (Redis::tls(), Redis::tls());
    let over_tls = |args, signer: &Redis, code| {
        run(
            idlease(&redis.tls_url(), args)
                .env("SSL_CERT_FILE", signer.certificates().path("ca.crt")),
            code,
        )
    };
    let (_, complaint) = over_tls("create orders", &stranger, 8);
    assert!(
        complaint.contains("certificate") && complaint.contains("SSL_CERT_FILE"),
        "{complaint}"
    );
    over_tls("create orders", &redis, 0);
    assert_eq!(over_tls("next orders -n 2", &redis, 0).0, "1\n2\n");
}

#[test]
fn processes_that_are_killed_while_writing_to_sqlite_repeat_nothing() {
    let dir = TempDir::new().unwrap();
    // Only the embedded store is made by the command that first uses it.
    let next = || {
        let mut command = Command::new(PROGRAM);
        command.env_clear().env("XDG_DATA_HOME", dir.path()).env("HOME", dir.path());
        command.args(["next", "orders", "--create", "-n", "3"]);
        command
    };
    let (mut printed, mut killed) = (String::new(), 0);
    // Ever later kills sweep over a whole run, from making the file to closing it.
    let mut delay = Duration::from_micros(500);
    while printed.lines().count() < 60 {
        let spawn = |_| next().stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let children = [(); 3].map(spawn);
        thread::sleep(delay);
        delay = delay.mul_f32(1.05);
        for mut child in children {
            child.kill().unwrap();
            let status = child.wait().unwrap();
            assert!(status.code().is_none_or(|code| code == 0), "{status}");
            killed += u32::from(!status.success());
            child.stdout.unwrap().read_to_string(&mut printed).unwrap();
        }
    }
    let ids: Vec<i64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert!(killed > 0);
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len(), "a repeat in {ids:?}");
    let first: i64 = run(&mut next(), 0).0.lines().next().unwrap().parse().unwrap();
    assert!(ids.iter().all(|&id| id < first));
}

#[test]
fn the_command_in_the_error_resumes_leasing() {
    let mut redis = Redis::start();
    let store = redis.url();
    let create = "--prefix shop create bills --format B{yyyy}-{seq:7} --timezone UTC --partitioned";
    run(&mut idlease(&store, create), 0);
    let next = |code| {
        let mut command = idlease(&store, "--prefix shop next bills -n 20000 --partition");
        run(command.arg("Ann's shop"), code)
    };
    redis.run(&["SAVE"]);
    let (before, _) = next(0);
    let highest = before.lines().last().unwrap();
    redis.restart();

    let (nothing, error) = next(6);
    assert_eq!(nothing, "");
    let mut commands = error.split('`').filter_map(|quoted| quoted.strip_prefix("idlease "));
    let command = commands.find(|command| command.contains("--above")).unwrap();
    let script = format!("\"$0\" {}", command.replace("NUMBER", highest));
    run(Command::new("/bin/sh").env_clear().args(["-c", &script, PROGRAM]), 0);
    assert!(next(0).0.lines().all(|number| number > highest));
}

#[test]
fn a_setup_that_will_stop_is_warned_of_once() {
    let (redis, dir) = (Redis::start(), TempDir::new().unwrap());
    run(&mut idlease(&redis.url(), "create orders"), 0);
    // Recovery lasts through several checks of the store.
    let (_, log) = run(&mut idlease(&redis.url(), "-v recover orders --above 5"), 0);
    assert_eq!(log.matches("will stop").count(), 1, "{log}");
    assert!(log.contains("--ledger"), "{log}");

    run(idlease(&redis.url(), "init --ledger").arg(sqlite_url(&dir)), 0);
    let mut with_ledger = idlease(&redis.url(), "-v next orders --ledger");
    let (_, log) = run(with_ledger.arg(sqlite_url(&dir)), 0);
    assert!(!log.contains("will stop"), "{log}");
}
