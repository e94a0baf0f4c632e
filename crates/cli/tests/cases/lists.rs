//! After a restore, nothing leases that was not vouched for; a list vouches for each partition.

use std::fs::File;

use crate::{
    INVALID, NEEDS_FLOOR, assert_above, assert_says, for_each, serial,
    site::{FILE, Site},
};

/// A store that was restored from a backup, and all invoices that it had printed. SH is at 910,
/// BJ at 40, and GZ, which the backup does not know, at 3. Orders are at 50.
fn restored() -> (Site, Vec<String>) {
    let site = Site::sqlite();
    site.ok("create invoice --format {partition}-{seq:6}");
    site.ok("create orders");
    let take =
        |partition, count| site.ok(&format!("next invoice --partition {partition} -n {count}"));
    let earlier = [take("SH", 10), take("BJ", 10)].concat();
    site.ok("next orders -n 10");
    let backup = site.read(FILE);
    let printed = [take("SH", 900), take("GZ", 3), take("BJ", 30), earlier].concat();
    site.ok("next orders -n 40");
    site.write(FILE, backup);
    (site, printed)
}

/// Asserts that each partition resumes just above its own highest serial.
#[track_caller]
fn assert_resumes(site: &Site, name: &str, highest: &[(&str, i64)]) {
    for (partition, highest) in highest {
        let next = site.text(&format!("next {name} --partition {partition}"));
        let most = highest + highest / 100 + 1;
        assert!((highest + 1..=most).contains(&serial(&next)), "{next} after {highest}");
    }
}

#[test]
fn one_partitions_number_after_a_restore_stops_all_that_it_does_not_speak_of() {
    let (site, _) = restored();
    let recovered = site.run("recover invoice --above SH-000910");
    for line in ["invoice --partition BJ", "invoice --partition GZ", "orders", "new --create"] {
        site.refuses(&format!("next {line}"), NEEDS_FLOOR, "recover");
    }
    assert_says(&recovered.stderr, "all other partitions and sequences were stopped");
    recovered.ok();
    assert_resumes(&site, "invoice", &[("SH", 910)]);
}

#[test]
fn a_store_that_is_said_to_be_restored_resumes_list_by_list() {
    let (site, printed) = restored();
    let report = site.text("recover --restored");
    assert_says(&report, "invoice: needs a floor\norders: needs a floor");
    site.refuses("next invoice --partition SH", NEEDS_FLOOR, "--from FILE");

    site.write("used", printed.join("\n"));
    site.start_reading("recover invoice --from -", File::open(site.path("used")).unwrap())
        .wait()
        .ok();
    assert_resumes(&site, "invoice", &[("SH", 910), ("BJ", 40), ("GZ", 3), ("new", 0)]);
    site.refuses("next orders", NEEDS_FLOOR, "--from FILE");
    site.run("recover --nothing-lost");
    site.refuses("next orders", NEEDS_FLOOR, "--from FILE");

    site.write("used", "7\n50\n9\n");
    site.ok("recover orders --from used");
    assert_above(&site.ok("next orders"), 50);
}

const PSQL: &str = " tenant | number 
--------+--------
 a      |      7
 b      |     31
 a      |     90
 c      |       
 a      |     12
(5 rows)

";

const MYSQL: &str = "+--------+--------+
| tenant | number |
+--------+--------+
| a      |      7 |
| b      |     31 |
| a      |     90 |
| c      |   NULL |
| a      |     12 |
+--------+--------+
5 rows in set (0.001 sec)
";

#[test]
fn a_list_is_read_in_any_order_as_a_databases_client_prints_it() {
    let lists = [
        "a\t7\nb\t31\na\t90\na\t12",
        "a|90\na|12\nb|31\na|7\n",
        "tenant,number\r\nb,31\r\n\"a\",90\r\na,7\r\n",
        PSQL,
        MYSQL,
    ];
    for_each(lists, |list| {
        let site = Site::sqlite();
        site.ok("create tickets --partitioned");
        site.ok("next tickets --partition a -n 2");
        site.ok("next tickets --partition ahead -n 60");
        site.write("used", list);
        site.ok("recover tickets --from used");
        assert_resumes(&site, "tickets", &[("a", 90), ("b", 31), ("c", 0), ("ahead", 60)]);
    });
}

#[test]
fn a_bad_list_or_a_dry_run_changes_nothing() {
    let (site, printed) = restored();
    let stored = || {
        site.sql(
            "SELECT record FROM idlease_sequences; SELECT counter || guard FROM idlease_counters",
        )
    };
    let before = stored();
    let bad = [
        ("SH-000910\nBJ-000040\nBJ-00O041\nGZ-000003\n", "line 3"),
        ("SH-000910\n41\n", "line 2"),
        ("SH-000910\n?J\t?J-000040\n", "seems garbled"),
        ("", "holds no number"),
        (" number \n--------\n(0 rows)\n", "holds no number"),
    ];
    for (list, complaint) in bad {
        site.write("used", list);
        site.refuses("recover invoice --from used", INVALID, complaint);
    }

    site.write("used", printed.join("\n"));
    let plan = site.text("recover invoice --from used --dry-run");
    assert_says(&plan, "\"sh\" above 910; the store knows of 10");
    assert_says(&plan, "\"gz\" above 3; the store knows of none");
    assert_says(&site.text("recover invoice --above SH-000910 --dry-run"), "would be stopped");
    assert_says(&site.text("recover lost --above 5 --start 1 --dry-run"), "would make");
    assert_eq!(stored(), before);
}
