//! What a name has printed stays printed, and no two numbers read as one.

use idlease_client::Error;
use pollster::block_on;

use crate::{CONFLICT, INVALID, assert_no_repeats, for_each, site::Site};

#[test]
fn a_new_definition_begins_above_all_that_the_name_has_printed() {
    let probe = Site::sqlite();
    probe.ok("create year --format {yyyy}-{seq} --timezone UTC");
    let fixed = format!(" --format INV-{}-{{seq:4}}", &probe.text("next year")[..4]);
    let dated = " --format INV-{yyyy}-{seq:4} --timezone UTC";
    let histories = [&[&fixed, dated][..], &[dated, &fixed], &["", dated, ""]];
    for_each(histories, |definitions| {
        let (site, mut printed) = (Site::sqlite(), Vec::new());
        for (options, count) in definitions.iter().zip([50, 1, 50]) {
            site.ok(&format!("create invoice{options}"));
            printed.extend(site.ok(&format!("next invoice -n {count}")));
            site.ok("delete invoice");
        }
        assert_no_repeats(&printed);
    });
}

#[test]
fn a_number_is_no_integer_if_another_would_be_the_same_one() {
    let site = Site::sqlite();
    site.ok("create ticket --format {partition}{seq:4}");
    let client = site.client();
    let tickets = block_on(client.numbers("ticket")).unwrap();
    let first =
        |partition| block_on(tickets.partition(partition)).unwrap().next_blocking().unwrap();
    assert_eq!(first("1").as_i64(), Ok(10_001));
    let padded = first("01").as_i64();
    assert!(matches!(padded, Err(Error::Invalid(_))), "{padded:?}");
}

#[test]
fn a_name_never_gets_a_format_whose_integers_it_has_had() {
    for (first, change, sound) in [
        ("--format {seq:6} --scrambled", "--width 7", "--format 1{seq:7}"),
        ("--format {seq:6}{check}", "--format {seq:8}", "--format 1{seq:7}"),
        ("--format {yy}{seq:2} --timezone UTC --reset never", "--format {seq:8}", "--width 3"),
    ] {
        let site = Site::sqlite();
        site.ok(&format!("create n {first}"));
        site.ok("next n");
        site.refuses(&format!("alter n {change}"), crate::CONFLICT, "leading zeros");
        site.ok(&format!("alter n {sound}"));
    }
    let site = Site::sqlite();
    site.ok("create n");
    site.ok("next n -n 5");
    site.ok("delete n");
    for options in ["{seq:8} --scrambled", "{MM}{yy}{seq:3} --timezone UTC"] {
        site.refuses(&format!("create n --format {options}"), crate::CONFLICT, "leading zeros");
    }
    site.ok("create n --format {seq:8}");
    assert_eq!(site.ok("next n"), ["00000006"]);
}

#[test]
fn minutes_in_the_place_of_a_month_are_refused_with_a_hint() {
    let line = "create order --format CO{yy}{mm}-{seq:4} --reset year --timezone UTC";
    Site::sqlite().refuses(line, INVALID, "MM");
}

#[test]
fn a_scrambled_name_is_not_made_anew_with_nothing_left() {
    let site = Site::sqlite();
    let create = "create sales --format {yyyy}-{seq:6} --scrambled --timezone";
    site.ok(&format!("{create} UTC"));
    let mut printed = site.ok("next sales -n 2000");
    site.ok("delete sales");
    site.refuses(&format!("{create} Asia/Tokyo"), CONFLICT, "earlier options");
    site.ok(&format!("{create} UTC"));
    site.ok("alter sales --timezone Asia/Tokyo");
    printed.extend(site.ok("next sales -n 2000"));
    assert_no_repeats(&printed);
}

#[test]
fn a_counter_that_an_earlier_definition_has_left_does_not_hold_up_a_deletion() {
    let site = Site::sqlite();
    site.ok("create dated --format {yyyy}-{seq} --timezone UTC");
    site.ok("next dated -n 5");
    site.ok("create ids");
    // A late request can carry such a counter from an old primary to the ledger.
    site.sql("UPDATE idlease_counters SET name = 'ids' WHERE name = 'dated'");
    site.ok("delete ids");
    site.ok("create ids");
}
