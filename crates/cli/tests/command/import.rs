//! `idlease import`.

use std::process::Stdio;

use idlease_rig::{MariaDb, Postgres, Redis, SqlServer, http::PATIENCE, wait_until};

use crate::Idlease;

fn tables_are_continued(old: &SqlServer) {
    let (idlease, url) = (Idlease::sqlite().set_up(), old.url());
    idlease.fails(&format!("import leaf {url}"), 8, "leaf_alloc");
    old.sql("CREATE TABLE leaf_alloc (biz_tag VARCHAR(128), max_id BIGINT, step INT)");
    old.sql("INSERT INTO leaf_alloc VALUES ('orders', 9007199254740993, 9), ('a/b', 1, 9)");
    old.sql(
        "CREATE TABLE tiny_id_info (biz_type VARCHAR(63), max_id BIGINT, delta INT, remainder INT)",
    );
    old.sql("INSERT INTO tiny_id_info VALUES ('odd', 100001, 2, 1), ('even', 100001, 2, 0)");

    idlease.fails(&format!("import leaf {url}"), 2, "OLD=NEW");
    let leaf = format!("import leaf {url} orders a/b=ab --watch 0");
    let plan = idlease.ok(&format!("{leaf} --dry-run"));
    assert!(plan.starts_with("would create orders: at 9007199254740993"), "{plan}");
    assert_eq!(idlease.ok("list"), "");
    idlease.ok(&leaf);
    idlease.ok(&format!("import tinyid {url} --watch 0"));
    assert_eq!(idlease.ok("next orders"), "9007199254740994\n");
    assert_eq!(idlease.ok("next ab"), "2\n");
    assert_eq!(idlease.ok("next odd -n 2"), "100003\n100005\n");
    assert_eq!(idlease.ok("next even -n 2"), "100002\n100004\n");

    // TinyID's second database has the other remainder of the same series.
    old.sql("UPDATE tiny_id_info SET remainder = 0, max_id = 300000 WHERE biz_type = 'odd'");
    let report = idlease.ok(&format!("import tinyid {url} --watch 0"));
    assert!(report.contains("raised odd --stride 2 --offset 1"), "{report}");
    assert_eq!(idlease.ok("next odd"), "300001\n");
}

#[test]
fn leaf_and_tinyid_are_read_from_mariadb() {
    tables_are_continued(&MariaDb::start());
}

#[test]
fn leaf_and_tinyid_are_read_from_postgres() {
    tables_are_continued(&Postgres::start());
}

#[test]
fn keys_are_continued_and_a_repeat_only_raises() {
    let redis = Redis::start();
    let url = redis.url();
    for idlease in [Idlease::new(redis.url()), Idlease::with_ledger(&redis)] {
        redis.run(&["FLUSHALL"]);
        redis.run(&["MSET", "cosid:{shop.user}.adder", "700", "gen", "5001", "order:id", "41"]);
        idlease.ok(&format!("import cosid {url} shop.user --watch 0"));
        idlease.ok(&format!("import redisson {url} gen --watch 0"));
        assert_eq!([idlease.ok("next shop.user"), idlease.ok("next gen")], ["701\n", "5002\n"]);

        for (stored, verb, id) in [
            ("41", "created", "42"),
            ("41", "kept", "43"),
            ("90", "raised", "91"),
            ("7", "kept", "92"),
        ] {
            redis.run(&["SET", "order:id", stored]);
            let report = idlease.ok(&format!("import incr {url} order:id=orders --watch 0"));
            assert!(report.starts_with(&format!("{verb} orders: at {stored}")), "{report}");
            assert_eq!(idlease.ok("next orders").trim(), id);
        }
    }
}

#[test]
fn what_does_not_fit_is_refused_before_anything_is_written() {
    let (redis, idlease) = (Redis::start(), Idlease::sqlite().set_up());
    redis.run(&["MSET", "good", "1", "secret", "hunter2", "odd", "5"]);
    redis.run(&["HSET", "hash", "a", "1"]);
    idlease.ok("create odd --stride 2 --offset 1");
    for (name, code, cause) in [
        ("absent", 3, "absent"),
        ("secret", 2, "64-bit integer"),
        ("hash", 2, "holds a hash"),
        ("odd=good", 2, "both become"),
        ("odd", 4, "--stride 2"),
    ] {
        let complaint =
            idlease.fails(&format!("import incr {} good {name}", redis.url()), code, cause);
        assert!(!complaint.contains("hunter2"), "{complaint}");
    }
    idlease.fails(&format!("import incr {}", redis.url()), 2, "<NAME>");
    idlease.fails("import idlease sqlite:absent.db", 2, "no file");
    idlease.fails(&format!("import idlease {}", idlease.store()), 2, "both the source");
    assert!(!idlease.ok("list").contains("good"));
}

#[test]
fn a_source_that_still_moves_is_refused() {
    let (redis, idlease) = (Redis::start(), Idlease::sqlite().set_up());
    redis.run(&["SET", "id", "1"]);
    let mut command = idlease.command(&format!("import incr {} id", redis.url()));
    let mut import = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the import ends", PATIENCE, || {
        redis.run(&["INCR", "id"]);
        import.try_wait().unwrap().is_some()
    });
    let output = import.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(4));
    assert!(String::from_utf8(output.stderr).unwrap().contains("still moving"));
    assert_eq!(idlease.ok("list"), "");
}

#[test]
fn a_store_moves_with_its_definitions_and_partitions() {
    let (first, second) = (Redis::start(), Redis::start());
    let stores = [
        Idlease::sqlite(),
        Idlease::new(first.url()),
        Idlease::with_ledger(&second),
        Idlease::sqlite(),
    ];
    let old = &stores[0];
    let invoice = "invoice --format {partition}-{yyyy}-{seq:4} --timezone UTC";
    old.ok(&format!("create {invoice}"));
    old.ok("create orders --stride 10 --offset 3 --max 1000");
    old.ok("alter orders --max 2000");
    old.ok("create tenants --partitioned --above 50");
    old.ok("create unused --start 0");
    old.ok("next invoice --partition eu -n 30");
    old.ok("next invoice --partition us -n 2");
    old.ok("next orders");

    for (hop, pair) in stores.windows(2).enumerate() {
        let (old, new) = (&pair[0], &pair[1]);
        let ledger = old.ledger.iter().map(|url| format!(" --from-ledger {url}"));
        let import =
            format!("import idlease {} --watch 0{}", old.store(), ledger.collect::<String>());
        let listed = old.ok("list");
        new.ok(&import);
        assert_eq!([new.ok("list"), old.ok("list")], [listed, String::new()]);
        old.fails("next orders --create", 4, "has moved to");
        for (partition, serial) in [("eu", 31 + hop), ("us", 3 + hop), (&format!("new{hop}"), 1)] {
            let number = new.ok(&format!("next invoice --partition {partition}"));
            assert!(number.ends_with(&format!("-{serial:04}\n")), "{number} after hop {hop}");
        }
        let as_first_defined = "next orders --create --stride 10 --offset 3 --max 1000";
        assert_eq!(new.ok(as_first_defined).trim(), (13 + 10 * hop).to_string());
        assert_eq!(new.ok(&format!("next tenants --partition t{hop}")), "51\n");
        assert_eq!(new.ok(&import).matches("kept ").count(), 4);
    }
    assert_eq!(stores[3].ok("next unused"), "0\n");
}

#[test]
fn a_sequence_that_needs_a_floor_is_neither_read_nor_resumed() {
    let mut redis = Redis::start();
    let (old, new) = (Idlease::sqlite().set_up(), Idlease::new(redis.url()));
    old.ok("next orders --create");
    let import = format!("import idlease {} --watch 0", old.store());
    new.ok(&import);
    redis.run(&["SAVE"]);
    new.ok("next orders -n 1000000");
    redis.restart();
    new.fails(&import, 6, "needs a floor");
    old.fails(&format!("import idlease {} --watch 0", new.store()), 6, "needs a floor");
    new.fails("next orders", 6, "needs a floor");
}
