//! Floors that look true, and would let a number repeat.

use crate::{INVALID, site::Site};

#[test]
fn the_largest_text_is_no_floor_where_the_date_changes_within_a_period() {
    let site = Site::sqlite();
    site.ok("create invoice --format {MM}/{yyyy}-{seq:3} --timezone UTC --reset never");
    let printed = site.ok("next invoice").remove(0);
    site.refuses(&format!("recover invoice --above {printed}"), INVALID, "serial:");
    site.ok("recover invoice --above serial:70");
    assert!(site.ok("next invoice")[0].ends_with("-071"));
}

#[test]
fn a_list_that_has_lost_the_zero_of_a_known_partition_is_refused() {
    let site = Site::sqlite();
    site.ok("create ticket --format {partition}{seq:4}");
    site.ok("next ticket --partition 01");
    site.write("list", "10001\n10004\n");
    site.refuses("recover ticket --from list", INVALID, "dropped zeros");
    site.write("list", "010001\n010004\n");
    site.ok("recover ticket --from list");
    assert_eq!(site.ok("next ticket --partition 01"), ["010005"]);
}

#[test]
fn a_number_of_an_earlier_format_is_no_floor() {
    let site = Site::sqlite();
    site.ok("create ticket --format 9{seq:3}");
    site.ok("next ticket -n 2");
    site.ok("alter ticket --format 1{seq:3}");
    site.ok("next ticket -n 5");
    site.refuses("recover ticket --above 9002 --dry-run", INVALID, "altered since");
    site.ok("recover ticket --above 1007 --dry-run");
    site.ok("alter ticket --format 9{seq:3}");
    site.refuses("recover ticket --above 9002 --dry-run", INVALID, "altered since");
    site.ok("recover ticket --above serial:7");
    assert_eq!(site.ok("next ticket"), ["9008"]);
}
