//! Stores that the first release wrote open whole, with no step.
//!
//! The folder `released` holds the keys and rows that commit 58c94b5 left in each kind of store:
//!
//! | Sequence | What was done |
//! | --- | --- |
//! | `plain` | took 5 |
//! | `dated` | `{partition}-{yyyy}-{seq:4}`; in 2027, SH took 3 and BJ 2 |
//! | `altered` | `--max 5`, took 5, `alter --max 900` |
//! | `deleted` | took 7, `delete` |
//! | `doubted` | `--strict`; a server took 9, and then caught the counter going back |
//!
//! A `.redis` file has a command on each line, with tabs between its words. `$run_id` and
//! `$master_replid` stand for the server's own, and `$shard` for each of 0 to 255.

use idlease_rig::{MariaDb, Postgres, Redis, SqlServer};

use crate::{NEEDS_FLOOR, NOT_FOUND, assert_above, assert_says, for_each, site::Site};

const NAMES: [&str; 5] = ["plain", "dated", "altered", "deleted", "doubted"];
const RECORDS: &str = "SELECT record FROM idlease_sequences \
                       WHERE name IN ('plain', 'dated', 'altered', 'deleted', 'doubted')";

fn load_keys(redis: &Redis, commands: &str) {
    let fill = |text: String, field| text.replace(&format!("${field}"), &redis.info(field));
    for line in ["run_id", "master_replid"].into_iter().fold(commands.to_owned(), fill).lines() {
        for shard in 0..if line.contains("$shard") { 256 } else { 1 } {
            redis.run(&line.replace("$shard", &shard.to_string()).split('\t').collect::<Vec<_>>());
        }
    }
}

fn load_file(site: &Site, statements: &str) {
    site.sql(&format!("PRAGMA journal_mode = WAL; {statements}"));
}

/// The records in Redis, one a line.
fn records_in(redis: &Redis) -> String {
    let record = |name| redis.query(&["HGET", &format!("idlease:{{{name}}}:record"), "record"]);
    NAMES.into_iter().filter_map::<String, _>(record).collect::<Vec<_>>().join("\n")
}

/// `is_exact` says that nothing has happened for which IDs may be skipped.
fn assert_opens_whole(site: &Site, is_exact: bool, records: impl Fn() -> String) {
    let continues = |line: &str, last: &str, exactly: &str| {
        let next = site.text(&format!("next {line}"));
        assert!((next.len(), &*next) > (last.len(), last), "{next} after {last}");
        let is_same_period = next.split('-').nth(1) == last.split('-').nth(1);
        assert!(next == exactly || !(is_exact && is_same_period), "{next} after {last}");
    };
    continues("plain --create", "5", "6");
    continues("dated --partition SH", "SH-2027-0003", "SH-2027-0004");
    continues("dated --partition BJ", "BJ-2027-0002", "BJ-2027-0003");
    continues("dated --partition GZ", "GZ-2027-0000", "GZ-2027-0001");
    continues("altered --create --max 5", "5", "6");
    site.ok("next plain -n 50000");
    site.refuses("next deleted", NOT_FOUND, "no sequence");
    site.refuses("next doubted", NEEDS_FLOOR, "gone back");
    let listed = site.ok("list");
    assert_eq!(listed.len(), 4, "{listed:?}");
    assert_eq!(listed[0], "altered --max 900");
    let doctor = site.run("doctor");
    assert!(!doctor.printed.concat().contains("Warning") && doctor.stderr.lines().count() == 1);
    assert_says(&doctor.stderr, "\"doubted\" needs a floor");

    let records = records();
    assert!(records.lines().count() >= NAMES.len(), "{records}");
    records.lines().for_each(|record| assert_says(record, r#"{"version":1,"#));

    site.ok("create deleted");
    assert_above(&site.ok("next deleted"), 7);
    site.ok("recover doubted --above 9");
    assert_above(&site.ok("next doubted"), 9);
}

#[test]
fn a_released_redis_opens_whole() {
    for_each(["running", "restarted"], |state| {
        let mut redis = Redis::with_aof();
        load_keys(&redis, include_str!("released/alone.redis"));
        if state == "restarted" {
            redis.restart();
        }
        assert_opens_whole(&Site::on(redis.url()), state == "running", || records_in(&redis));
    });
}

#[test]
fn a_released_redis_with_a_ledger_opens_whole() {
    for_each(["running", "emptied"], |state| {
        let redis = Redis::start();
        let site = Site::with_ledger(&redis);
        load_file(&site, include_str!("released/ledger.sql"));
        if state == "running" {
            load_keys(&redis, include_str!("released/with_ledger.redis"));
        }
        assert_opens_whole(&site, state == "running", || {
            format!("{}\n{}", records_in(&redis), site.sql(RECORDS))
        });
        assert_eq!(site.ok("next new --create"), ["1"]);
    });
}

#[test]
fn a_released_sql_store_opens_whole() {
    let on_server = |server: &SqlServer, statements| {
        server.sql(statements);
        let site = Site::on(server.url());
        assert_opens_whole(&site, true, || server.sql(RECORDS));
        assert_eq!(site.ok("next new --create"), ["1"]);
    };
    for_each(["SQLite", "PostgreSQL", "MariaDB"], |database| match database {
        "PostgreSQL" => on_server(&Postgres::start(), include_str!("released/postgres.sql")),
        "MariaDB" => on_server(&MariaDb::start(), include_str!("released/mariadb.sql")),
        _ => {
            let site = Site::sqlite();
            load_file(&site, include_str!("released/sqlite.sql"));
            assert_opens_whole(&site, true, || site.sql(RECORDS));
            assert_eq!(site.ok("next new --create"), ["1"]);
        }
    });
}
