//! `idlease partition`, and importing a key for each partition.

use idlease_client::jiff::Timestamp;
use idlease_rig::Redis;

use crate::Idlease;

#[test]
fn partitions_are_listed_started_and_deleted() {
    let idlease = Idlease::sqlite();
    idlease.ok("create invoice --format INV-{seq:4} --partitioned --strict");
    assert_eq!(idlease.ok("next invoice --partition ACME"), "INV-0001\n");
    assert_eq!(idlease.ok("next invoice --partition acme"), "INV-0002\n");
    idlease.ok("partition set invoice globex --above INV-0500");
    assert_eq!(idlease.ok("partition list invoice"), "acme\t2\nglobex\t500\n");
    assert_eq!(idlease.ok("partition list invoice --limit 1"), "acme\t2\n");
    assert_eq!(idlease.ok("partition list invoice --after acme"), "globex\t500\n");
    assert!(idlease.ok("partition list invoice --limit 1 --json").contains(r#""next": "acme""#));

    idlease.ok("partition delete invoice Acme");
    idlease.fails("partition delete invoice acme", 3, "no partition");
    assert_eq!(idlease.ok("partition list invoice"), "globex\t500\n");
    assert_eq!(idlease.ok("next invoice --partition acme"), "INV-0003\n");

    idlease.ok("create plain");
    idlease.fails("partition list plain", 2, "has no partitions");
    idlease.fails("partition list invoice --limit 0", 2, "from 1 to 1000");
    idlease.ok("create exact --partitioned --exact-partitions");
    assert_eq!(
        ["a", "A"].map(|each| idlease.ok(&format!("next exact --partition {each}"))),
        ["1\n"; 2]
    );
}

#[test]
fn a_pattern_imports_every_key_that_matches() {
    let (old, new) = (Redis::start(), Redis::start());
    let year: i32 = Timestamp::now().to_string()[..4].parse().unwrap();
    let fill = format!("for i = 1, 2500 do redis.call('SET', 'inv:t' .. i .. ':{year}', i) end");
    old.run(&["EVAL", &fill, "0"]);
    for (key, value) in
        [(format!("inv:T7:{year}"), "70"), ("inv:t9:2001".into(), "900"), ("inv:lock".into(), "x")]
    {
        old.run(&["SET", &key, value]);
    }
    let import = |rest: &str| format!("import incr {} --watch 0 {rest}", old.url());

    for idlease in [Idlease::new(new.url()), Idlease::sqlite()] {
        let next = |name, tenant| idlease.ok(&format!("next {name} --partition {tenant}"));
        let dated = import("inv:{partition}:{yyyy}=invoice");
        idlease.fails(&dated, 2, "create \"invoice\" first");
        idlease.ok("create invoice --format {yyyy}-{seq:4} --timezone UTC --partitioned");
        assert!(idlease.ok(&dated).contains("2500 partitions, the fullest at 2500"));
        let expected = ["0071", "0010", "2501", "0001"].map(|serial| format!("{year}-{serial}\n"));
        assert_eq!(["t7", "t9", "t2500", "new"].map(|tenant| next("invoice", tenant)), expected);

        let undated = import(&format!("inv:{{partition}}:{year}=ids"));
        idlease.fails(&undated, 2, "only in its spelling");
        old.run(&["RENAME", &format!("inv:T7:{year}"), "aside"]);
        assert!(idlease.ok(&undated).starts_with("created"));
        old.run(&["RENAME", "aside", &format!("inv:T7:{year}")]);
        idlease.ok("create small --partitioned --max 99");
        idlease.fails(&undated.replace("=ids", "=small"), 2, "above the last serial");
        assert_eq!(["t7", "t2500"].map(|tenant| next("ids", tenant)), ["8\n", "2501\n"]);
        assert_eq!(idlease.ok("partition list ids").lines().count(), 2500);
        idlease.fails(&import("inv:{partition}=all"), 2, "\"inv:lock\" holds something other");
        old.run(&["SET", &format!("month:a:{year}:1"), "5"]);
        idlease.fails(&import("month:{partition}:{yyyy}:{MM}=invoice"), 2, "leading zero");
        idlease.fails(&import("other:{partition}=none"), 3, "other:{partition}");
        idlease.fails(&import("inv:{partition}"), 2, "=NAME");
    }
}

#[test]
fn a_key_continues_each_open_period_and_no_fiscal_year_is_guessed() {
    let (old, idlease) = (Redis::start(), Idlease::sqlite());
    old.run(&["MSET", "inv:acme", "50", "fy:acme:2027", "50"]);
    let import = |rest: &str| format!("import incr {} --watch 0 {rest}", old.url());
    let options = "--timezone UTC --partitioned";

    idlease.ok(&format!("create fiscal --format {{FY}}-{{seq}} --year-starts 04-01 {options}"));
    idlease.fails(&import("fy:{partition}:{yyyy}=fiscal"), 2, "either of two");
    idlease.ok(&import("fy:{partition}:2027=fiscal"));
    assert!(idlease.ok("next fiscal --partition acme").ends_with("-51\n"));

    idlease.ok(&format!("create monthly --format {{yyyyMM}}-{{seq}} --backdate 45d {options}"));
    idlease.ok(&import("inv:{partition}=monthly"));
    let earlier = (Timestamp::now() - std::time::Duration::from_secs(40 * 86_400)).to_string();
    let next = format!("next monthly --partition acme --date {}", &earlier[..10]);
    assert!(idlease.ok(&next).ends_with("-51\n"));
}
