//! One user at a terminal.

use std::{io::Read, process::Stdio};

use idlease_rig::Redis;
use serde_json::{Value, json};

use crate::Idlease;

fn parsed(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn ids_continue_from_run_to_run_and_from_any_folder() {
    let redis = Redis::start();
    for idlease in [Idlease::new(None), Idlease::new(redis.url())] {
        let store =
            idlease.store.clone().unwrap_or(format!("sqlite:{}", idlease.data.path().display()));
        assert!(idlease.ok("create orders").contains(&store));
        assert_eq!(idlease.ok("next orders -n 5"), "1\n2\n3\n4\n5\n");
        let elsewhere = idlease.command("next orders -n 5").current_dir("/").output().unwrap();
        assert_eq!(elsewhere.stdout, b"6\n7\n8\n9\n10\n");
        assert_eq!(idlease.ok("next orders -n 0"), "");
        assert!(idlease.fails("next ordres", 3, "did you mean \"orders\"?").contains(&store));
    }
}

#[test]
fn a_sequence_is_listed_shown_altered_and_deleted() {
    let idlease = Idlease::new(None);
    idlease.ok("create orders --start 0 --max 3");
    assert_eq!(parsed(idlease.ok("next orders -n 4 --json")), json!(["0", "1", "2", "3"]));
    idlease.fails("next orders", 5, "alter --max");
    assert_eq!(parsed(idlease.ok("alter orders --max 7 --json"))["used"], 0.5);
    assert_eq!(idlease.ok("list"), "orders --start 0 --max 7\n");
    assert!(idlease.ok("show orders").contains("50.00%; 4 left up to 7"));

    assert_eq!(parsed(idlease.ok("recover orders --above 3 --json"))["counter"], "3");

    idlease.ok("delete orders");
    assert_eq!(parsed(idlease.ok("list --json")), json!([]));
    assert!(!idlease.fails("next order", 3, "no sequence").contains("did you mean"));
    assert_eq!(idlease.ok("next orders --create"), "4\n");
}

#[test]
fn large_values_are_exact_in_text_and_in_json() {
    let redis = Redis::start();
    let idlease = Idlease::new(redis.url());
    for first in [10_i64.pow(14) - 1, (1 << 53) - 1, i64::MAX - 2] {
        idlease.ok(&format!("create s{first} --above {}", first - 1));
        assert_eq!(
            idlease.ok(&format!("next s{first} -n 3")),
            format!("{first}\n{}\n{}\n", first + 1, first + 2)
        );
        assert_eq!(
            parsed(idlease.ok(&format!("show s{first} --json")))["counter"],
            (first + 2).to_string()
        );
    }
}

#[test]
fn numbers_are_printed_and_read_back() {
    let idlease = Idlease::new(None);
    idlease.ok("create invoice --format {partition}_{yyyyMM}_{seq:7} --timezone asia/shanghai --stride 10 --offset 2");
    idlease.fails("next invoice", 2, "--partition");
    let numbers = idlease.ok("next invoice --partition OP2 -n 2");
    assert!(numbers.starts_with("OP2_20") && numbers.ends_with("_0000012\n"), "{numbers}");
    assert_eq!(
        parsed(idlease.ok("parse invoice OP2_202012_0000012 --json")),
        json!({"number": "OP2_202012_0000012", "partition": "OP2", "period": "2020-12", "serial": "12"})
    );
    idlease.fails("parse invoice OP2_202012_0000013", 2, "offset");

    idlease.ok("create ticket --format {partition}-{seq:3} --above a-041");
    assert_eq!(
        [idlease.ok("next ticket --partition a"), idlease.ok("next ticket --partition b")],
        ["a-042\n", "b-001\n"]
    );
}

#[test]
fn bad_input_names_its_cause_and_consumes_nothing() {
    let idlease = Idlease::new(None);
    idlease.ok("create orders");
    for (line, code, cause) in [
        ("create a{b}", 2, "holds '{'"),
        ("create orders", 4, "already exists in sqlite:"),
        ("create x --start 5 --max 4", 2, "no ID lies between"),
        ("create x --above ten", 2, "not a 64-bit integer"),
        ("create x --reset weekly", 2, "not year, quarter"),
        ("next orders -n -1", 2, "--count"),
        ("next orders -n 1000000000001", 2, "limit"),
        ("next orders --partition a", 2, "no partitions"),
        ("next orders --start 5", 2, "--create"),
        ("next orders --offset 1", 2, "--create"),
        ("next other --create --partition a", 2, "no partitions"),
        ("next orders --create --start 5", 4, "is defined as"),
        ("alter orders --max 0", 2, "no ID lies between"),
        ("alter orders --max 9 --width 3", 2, "one thing at a time"),
        ("next orders --date 31.12.2026", 2, "YYYY-MM-DD"),
        ("peek orders", 2, "not strict"),
        ("recover orders --above -5", 2, "negative"),
        ("--prefix a{b list", 2, "key prefix"),
        ("--store localhost:6379 list", 2, "must begin with"),
        ("--store redis://127.0.0.1:1 --ledger ledger.db list", 2, "the ledger: a store URL"),
        ("--store sqlite::memory: list", 2, "path of a file"),
        ("--store sqlite:/no/such/folder/ids.db list", 8, "no such store"),
        ("--store sqlite:/no/such/folder/ids.db init", 8, "unable to open"),
        ("--ledger sqlite:ledger.db list", 2, "behind Redis"),
        (&format!("--store redis://{} list", "x".repeat(5000)), 2, "limit is 4096"),
    ] {
        idlease.fails(line, code, cause);
    }
    assert_eq!([idlease.ok("next orders"), idlease.ok("list")], ["1\n", "orders\n"]);
}

#[test]
fn passwords_are_hidden_wherever_a_url_is_shown() {
    let mut redis = Redis::start();
    redis.run(&["ACL", "SETUSER", "app", "on", ">hunter2", "~*", "+@all"]);
    let idlease = Idlease::new(redis.url_as("app", "hunter2"));
    let mut shown = vec![
        idlease.ok("create orders"),
        idlease.ok("show orders"),
        idlease.ok("doctor --json"),
        idlease.ok("--help"),
    ];
    shown.push(idlease.fails("next nothing -vv", 3, "app:***@"));
    shown.push(idlease.fails("next nothing --create", 6, "create nothing"));
    shown.push(Idlease::new(redis.url_as("app", "hunter22")).fails("list", 8, "password"));
    shown.push(idlease.fails("import redis://:hunter2@old key", 2, "invalid value"));
    redis.kill();
    shown.push(idlease.fails("list -vv", 7, "refused"));
    assert!(shown.iter().all(|text| !text.contains("hunter2")), "{shown:?}");
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let idlease = Idlease::new(None);
    idlease.ok("init");
    for json in ["", " --json"] {
        let mut command = idlease.command(&format!("next orders --create -n 1000000000000{json}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
    }
    assert!(idlease.ok("completions bash").contains("--timezone"));
}
