//! Fiscal years, documents' dates, scrambling, `peek` and `alter`, by the command and over HTTP.

use std::{collections::HashSet, thread};

use idlease_client::jiff::{Timestamp, ToSpan, tz::TimeZone};
use idlease_rig::Redis;

use crate::server::{Server, Site};

#[test]
fn a_document_of_an_earlier_quarter_continues_it_through_both() {
    let site = Site::sqlite();
    let server = site.serve("");
    let definition = r#"{"name":"invoice","format":"{FY}Q{Q}-{seq:3}","timezone":"UTC",
        "year_starts":"04-01","backdate":"120d","strict":true}"#;
    assert_eq!(server.ask_with("POST /v1/sequences", &[], definition).status, 201);
    assert!(site.run("list").contains("--year-starts 04-01 --backdate 120d"));

    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let next_on = |day| server.ask(&format!("POST /v1/sequences/invoice/next?date={day}"));
    let earlier = today - 100.days();
    let first = site.run(&format!("next invoice --date {earlier}"));
    assert_eq!(next_on(earlier).ids(), [first.replace("-001", "-002")]);
    for day in [today - 300.days(), today + 2.days()] {
        assert!(next_on(day).problem(422, "invalid").contains("takes dates from"));
        assert!(site.fail(&format!("next invoice --date {day}"), 2).contains("takes dates from"));
    }

    let foreseen = site.run("peek invoice");
    assert!(foreseen.ends_with("-001") && foreseen != first);
    assert!(server.ask("GET /v1/sequences/invoice/peek").body.contains(&foreseen));
    assert_eq!(site.run("next invoice"), foreseen);
}

#[test]
fn an_altered_format_reaches_a_running_server_and_stays_text_in_its_json() {
    let site = Site::sqlite();
    site.run("create ticket --format A{seq}");
    let server = site.serve("");
    assert_eq!(server.next("ticket", 1).ids(), ["A1"]);
    let alter = |body| server.ask_with("PATCH /v1/sequences/ticket", &[], body);
    alter(r#"{"format":"A1{seq}"}"#).problem(409, "conflict");
    alter("{}").problem(422, "invalid");
    assert_eq!(alter(r#"{"format":"\"{seq}"}"#).status, 200);
    idlease_rig::wait_until("it prints the new format", idlease_rig::http::PATIENCE, || {
        server.next("ticket", 1).body.starts_with(r#"{"ids":["\""#)
    });
    site.run("alter ticket --format C{seq:hex}");
    assert!(site.run("parse ticket a1").ends_with("serial  1"));
}

#[test]
fn the_key_never_shows_moves_with_an_import_and_only_an_admin_reads_serials() {
    let redis = Redis::start();
    let (site, other) = (Site::redis_with_ledger(&redis), Site::sqlite());
    let mut shown = Vec::new();
    let mut run = |words: &str| {
        let output = site.command(&format!("-vv {words}")).output().unwrap();
        shown.extend([output.stdout.clone(), output.stderr]);
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    run("create order --format {seq:6} --scrambled");
    let number = run("next order");
    for words in
        ["list --json", "show order --json", "doctor", "create order", "next order --create"]
    {
        run(words);
    }
    site.write("tokens", "reader read *\nboss admin *");
    let server = Server::start(site.command("serve --tokens tokens"));
    let ask = |token: &str, path: &str| {
        server.ask_with(&format!("GET {path}"), &[&format!("Authorization: Bearer {token}")], "")
    };
    let parse = format!("/v1/sequences/order/parse?number={number}");
    ask("reader", &parse).problem(403, "forbidden");
    assert!(ask("boss", &parse).body.contains(r#""serial":"1""#));
    let pages = ["/", "/v1/sequences", "/v1/sequences/order", "/metrics"];
    shown.extend(pages.map(|path| ask("boss", path).body.into_bytes()));
    drop(server);

    let record: String = redis.query(&["HGET", "idlease:{order}:record", "record"]);
    let record: serde_json::Value = serde_json::from_str(&record).unwrap();
    let key = record["key"].to_string();
    let ledger = site.ledger.as_ref().unwrap();
    let import = format!("import idlease {} --from-ledger {ledger} --watch 0 --json", redis.url());
    assert!(Site::redis(&Redis::start()).fail(&import, 8).contains("needs a ledger"));
    shown.push(other.run(&import).into_bytes());
    let shown = String::from_utf8(shown.concat()).unwrap().replace([' ', '\n'], "");
    assert!(key.len() > 32 && !shown.contains(&key[1..20]));
    assert!(other.run(&format!("parse order {number}")).ends_with("serial  1"));
}

#[test]
fn a_list_over_http_is_a_floor_where_the_highest_number_is_none() {
    let site = Site::sqlite();
    site.run("create order --format {seq:6} --scrambled");
    let used = site.run("next order -n 3").replace('\n', "\\n");
    site.run("recover --restored");
    let server = site.serve("");
    let recover = |body: String| server.ask_with("POST /v1/sequences/order/recover", &[], &body);
    recover(r#"{"above":"999999"}"#.to_owned()).problem(422, "invalid");
    assert_eq!(recover(format!(r#"{{"from":"{used}"}}"#)).status, 200);
    assert!(!used.contains(&server.next("order", 1).ids()[0]));
}

#[test]
fn several_processes_take_six_scrambled_digits_dry_through_a_crash() {
    let mut redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    site.run("create order --format {seq:6} --scrambled --start 0");
    let take_dry = || {
        let (mut taken, mut count) = (String::new(), 20_000);
        while count > 0 {
            let output = site.command(&format!("next order -n {count}")).output().unwrap();
            match output.status.code() {
                Some(0 | 7) => taken += str::from_utf8(&output.stdout).unwrap(),
                Some(5) => count /= 2,
                _ => panic!("{output:?}"),
            }
        }
        taken
    };
    let taken = thread::scope(|scope| {
        let takers = [(); 3].map(|()| scope.spawn(take_dry));
        idlease_rig::wait_until("some are taken", idlease_rig::http::PATIENCE, || {
            !site.run("show order").contains("unused")
        });
        redis.restart_empty();
        assert!(takers.iter().any(|taker| !taker.is_finished()), "the crash came too late");
        takers.map(|taker| taker.join().unwrap()).concat()
    });
    let distinct: HashSet<_> = taken.lines().filter(|number| number.len() == 6).collect();
    assert_eq!(distinct.len(), taken.lines().count());
    // The crash can cost each taker the grant that was on its way.
    assert!(distinct.len() >= 900_000, "{}", distinct.len());
    site.fail("next order", 5);
}
