//! `idlease import`.

use std::process::Stdio;

use idlease_rig::{MariaDb, Postgres, Redis, SqlServer, http::PATIENCE, wait_until};

use crate::server::Site;

fn tables_are_continued(old: &SqlServer) {
    let (site, url) = (Site::sqlite(), old.url());
    assert!(site.fail(&format!("import leaf {url}"), 8).contains("leaf_alloc"));
    old.sql("CREATE TABLE leaf_alloc (biz_tag VARCHAR(128), max_id BIGINT, step INT)");
    old.sql("INSERT INTO leaf_alloc VALUES ('orders', 9007199254740993, 9), ('a/b', 1, 9)");
    old.sql(
        "CREATE TABLE tiny_id_info (biz_type VARCHAR(63), max_id BIGINT, delta INT, remainder INT)",
    );
    old.sql("INSERT INTO tiny_id_info VALUES ('odd', 100001, 2, 1), ('even', 100001, 2, 0)");

    assert!(site.fail(&format!("import leaf {url}"), 2).contains("OLD=NEW"));
    let leaf = format!("import leaf {url} orders a/b=ab --watch 0");
    let plan = site.run(&format!("{leaf} --dry-run"));
    assert!(plan.starts_with("would create orders: at 9007199254740993"), "{plan}");
    assert_eq!(site.run("list"), "");
    site.run(&leaf);
    site.run(&format!("import tinyid {url} --watch 0"));
    assert_eq!(site.run("next orders"), "9007199254740994");
    assert_eq!(site.run("next ab"), "2");
    assert_eq!(site.run("next odd -n 2"), "100003\n100005");
    assert_eq!(site.run("next even -n 2"), "100002\n100004");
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
    for site in [Site::redis(&redis), Site::redis_with_ledger(&redis)] {
        redis.run(&["FLUSHALL"]);
        redis.run(&["MSET", "cosid:{shop.user}.adder", "700", "gen", "5001", "order:id", "41"]);
        site.run(&format!("import cosid {url} shop.user --watch 0"));
        site.run(&format!("import redisson {url} gen --watch 0"));
        assert_eq!([site.run("next shop.user"), site.run("next gen")], ["701", "5002"]);

        for (stored, verb, id) in [
            ("41", "created", "42"),
            ("41", "kept", "43"),
            ("90", "raised", "91"),
            ("7", "kept", "92"),
        ] {
            redis.run(&["SET", "order:id", stored]);
            let report = site.run(&format!("import incr {url} order:id=orders --watch 0"));
            assert!(report.starts_with(&format!("{verb} orders: at {stored}")), "{report}");
            assert_eq!(site.run("next orders"), id);
        }
    }
}

#[test]
fn what_does_not_fit_is_refused_before_anything_is_written() {
    let (redis, site) = (Redis::start(), Site::sqlite());
    redis.run(&["MSET", "good", "1", "secret", "hunter2", "odd", "5"]);
    redis.run(&["HSET", "hash", "a", "1"]);
    site.run("create odd --stride 2 --offset 1");
    for (name, code, cause) in [
        ("absent", 3, "absent"),
        ("secret", 2, "64-bit integer"),
        ("hash", 2, "holds a hash"),
        ("odd=good", 2, "both become"),
        ("odd", 4, "--stride 2"),
    ] {
        let complaint = site.fail(&format!("import incr {} good {name}", redis.url()), code);
        assert!(complaint.contains(cause) && !complaint.contains("hunter2"), "{complaint}");
    }
    site.fail(&format!("import incr {}", redis.url()), 2);
    assert!(site.fail("import idlease sqlite:absent.db", 2).contains("no file"));
    assert!(site.fail(&format!("import idlease {}", site.store), 2).contains("both the source"));
    assert!(!site.run("list").contains("good"));
}

#[test]
fn a_source_that_still_moves_is_refused() {
    let (redis, site) = (Redis::start(), Site::sqlite());
    redis.run(&["SET", "id", "1"]);
    let mut command = site.command(&format!("import incr {} id", redis.url()));
    let mut import = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the import ends", PATIENCE, || {
        redis.run(&["INCR", "id"]);
        import.try_wait().unwrap().is_some()
    });
    let output = import.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(4));
    assert!(String::from_utf8(output.stderr).unwrap().contains("still moving"));
    assert_eq!(site.run("list"), "");
}

#[test]
fn a_store_moves_with_its_definitions_and_partitions() {
    let (first, second) = (Redis::start(), Redis::start());
    let sites =
        [Site::sqlite(), Site::redis(&first), Site::redis_with_ledger(&second), Site::sqlite()];
    let old = &sites[0];
    let invoice = "invoice --format {partition}-{yyyy}-{seq:4} --timezone UTC";
    old.run(&format!("create {invoice}"));
    old.run("create orders --stride 10 --offset 3 --max 1000");
    old.run("alter orders --max 2000");
    old.run("create tenants --partitioned --above 50");
    old.run("create unused --start 0");
    old.run("next invoice --partition eu -n 30");
    old.run("next invoice --partition us -n 2");
    old.run("next orders");

    for (hop, pair) in sites.windows(2).enumerate() {
        let (old, new) = (&pair[0], &pair[1]);
        let ledger = old.ledger.iter().map(|url| format!(" --from-ledger {url}"));
        let import =
            format!("import idlease {} --watch 0{}", old.store, ledger.collect::<String>());
        let listed = old.run("list");
        new.run(&import);
        assert_eq!([new.run("list"), old.run("list")], [listed, String::new()]);
        assert!(old.fail("next orders --create", 4).contains("has moved to"));
        for (partition, serial) in [("eu", 31 + hop), ("us", 3 + hop), (&format!("new{hop}"), 1)] {
            let number = new.run(&format!("next invoice --partition {partition}"));
            assert!(number.ends_with(&format!("-{serial:04}")), "{number} after hop {hop}");
        }
        let as_first_defined = "next orders --create --stride 10 --offset 3 --max 1000";
        assert_eq!(new.run(as_first_defined), (13 + 10 * hop).to_string());
        assert_eq!(new.run(&format!("next tenants --partition t{hop}")), "51");
        assert_eq!(new.run(&import).matches("kept ").count(), 4);
    }
    assert_eq!(sites[3].run("next unused"), "0");
}

#[test]
fn a_sequence_that_needs_a_floor_is_neither_read_nor_resumed() {
    let mut redis = Redis::start();
    let (old, new) = (Site::sqlite(), Site::redis(&redis));
    old.run("next orders --create");
    let import = format!("import idlease {} --watch 0", old.store);
    new.run(&import);
    redis.run(&["SAVE"]);
    new.run("next orders -n 1000000");
    redis.restart();
    new.fail(&import, 6);
    old.fail(&format!("import idlease {} --watch 0", new.store), 6);
    new.fail("next orders", 6);
}
