//! `idlease pool`.

use std::fs::{self, File};

use idlease_rig::Redis;

use crate::Idlease;

/// Runs the command with `input` on stdin. Returns its exit code, and stdout or else stderr.
fn run(idlease: &Idlease, arguments: &str, input: &str) -> (i32, String) {
    let file = idlease.data.path().join("input");
    fs::write(&file, input).unwrap();
    let mut command = idlease.command(&format!("pool {arguments}"));
    let output = command.stdin(File::open(file).unwrap()).output().unwrap();
    assert!(output.stdout.is_empty() != output.stderr.is_empty(), "{output:?}");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn a_pool_is_loaded_drawn_read_shown_and_deleted() {
    let redis = Redis::start();
    let idlease = Idlease::new(redis.url());
    let steps = [
        ("load v input --new", "001\r\n002\r\n", "pool \"v\" has 2 codes: 2 added\n"),
        ("draw v", "", "001\n"),
        ("load v - --column code", "n;Code\n1;003\n2;004\n", "pool \"v\" has 4 codes: 2 added\n"),
        ("draw v -n 2 --json", "", "[\n  \"002\",\n  \"003\"\n]\n"),
        ("read v", "", "001\n002\n003\n004\n"),
        ("read v --skip 1 -n 2", "", "002\n003\n"),
        ("show v", "", "pool       v\ncodes      4\nremaining  1\n"),
        ("delete v", "", &format!("deleted pool \"v\" from {}\n", redis.url())),
    ];
    for (arguments, input, output) in steps {
        assert_eq!(run(&idlease, arguments, input), (0, output.to_owned()), "{arguments}");
    }
}

#[test]
fn each_refusal_has_its_exit_code_and_consumes_nothing() {
    let redis = Redis::start();
    let idlease = Idlease::new(redis.url());
    run(&idlease, "load v - --new", "a\nb\n");
    let refusals = [
        ("load v missing.txt", "", 2, "cannot read missing.txt"),
        ("load v -", "c\r\n\r\nd\r\nc\r\n", 2, "line 4 repeats line 1"),
        ("load v - --new", "c\n", 4, "already exists"),
        ("load w -", "c\n", 6, "If it is new, load it with --new"),
        ("draw w", "", 3, "no sequence \"pool:w\""),
        ("draw v -n 3", "", 5, "pool \"v\" is exhausted: 2 left"),
    ];
    for (arguments, input, code, reason) in refusals {
        let (exit, message) = run(&idlease, arguments, input);
        assert!(exit == code && message.contains(reason), "{arguments}: {exit} {message}");
    }
    assert_eq!(run(&idlease, "draw v -n 2", ""), (0, "a\nb\n".to_owned()));

    redis.run(&["FLUSHALL"]);
    idlease.fails("recover pool:v --above 2", 2, "pool load v FILE --above");
}
