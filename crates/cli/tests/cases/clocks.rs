//! A store's clock that was wrong for a while neither opens a period again nor hides the date.

use std::process::Command;

use idlease_client::jiff::{Timestamp, civil::Date};
use idlease_rig::{Proxy, Redis};

use crate::{
    CONFLICT, INVALID, NEEDS_FLOOR, assert_above, assert_says, for_each,
    site::{FILE, Site},
};

/// The line that creates a daily sequence, in a zone where no day ends while a test runs.
fn create_daily() -> String {
    let hours_after_noon = Timestamp::now().as_second() / 3600 % 24 - 12;
    format!(
        "create daily --format {{yyyy}}-{{MM}}-{{dd}}/{{seq:4}} --timezone Etc/GMT{hours_after_noon:+}"
    )
}

fn set_a_day_back(proxy: &Proxy) {
    shift_by_days(proxy, -1);
}

fn shift_by_days(proxy: &Proxy, days: i64) {
    let (time, seconds) = ("redis.call('TIME')", days * 86_400);
    proxy.rewrite_scripts(time, &format!("{{ tostring({time}[1] + {seconds}), {time}[2] }}"));
}

fn date(number: &str) -> &str {
    number.split_once('/').unwrap().0
}

#[test]
fn a_loss_that_is_noticed_under_a_slow_clock_still_needs_a_floor_today() {
    let mut redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let site = Site::on(proxy.redis_url());
    site.ok(&create_daily());
    let backup = redis.backup();
    let printed = site.ok("next daily -n 5");

    redis.restart_from(&backup);
    set_a_day_back(&proxy);
    site.refuses("next daily", NEEDS_FLOOR, "recover");
    assert!(proxy.scripts_rewritten() > 0);
    proxy.stop_rewriting();
    site.refuses("next daily", NEEDS_FLOOR, "recover");

    // Nothing was printed yesterday, but that must not pass for today's floor.
    set_a_day_back(&proxy);
    site.refuses("recover daily --above 0", INVALID, "put the wrong one right");
    proxy.stop_rewriting();
    site.ok(&format!("recover daily --above {}", printed[4]));
    assert_above(&site.ok("next daily"), 5);
}

fn next_month(site: &Site) -> Site {
    with_clock(site, "+30d")
}

/// The same site with the process's clock, which is also SQLite's, set as `faketime` spells it.
fn with_clock(site: &Site, time: &str) -> Site {
    let library = Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]).output();
    let library = String::from_utf8(library.expect("faketime is installed").stdout).unwrap();
    site.with("LD_PRELOAD", library.trim())
        .with("FAKETIME", time)
        .with("TZ", "UTC")
        .with("DONT_FAKE_MONOTONIC", "1")
}

#[test]
fn a_clock_that_was_ahead_gives_an_error_with_both_dates_until_recover_reopens_today() {
    for_each(["", " --strict"], |option| {
        let site = Site::sqlite();
        site.ok(&(create_daily() + option));
        let printed = site.ok("next daily -n 5");
        let early = next_month(&site).text("next daily");
        assert_ne!(date(&early), date(&printed[0]));

        let complaint = site.refuses("next daily", NEEDS_FLOOR, "recover");
        // A sweep leaves the day before the last one open, so a buffered sequence names that.
        let eve = date(&early).parse::<Date>().unwrap().yesterday().unwrap().to_string();
        assert!(complaint.contains(date(&early)) || complaint.contains(&eve), "{complaint}");
        assert_says(&complaint, date(&printed[0]));

        site.write("used", format!("{early}\n{}", printed.join("\n")));
        site.ok("recover daily --from used");
        let today = site.ok("next daily");
        assert_eq!(date(&today[0]), date(&printed[0]));
        assert_above(&today, 5);
        assert_above(&next_month(&site).ok("next daily"), 1);
    });
}

#[test]
fn a_date_that_was_printed_early_stays_printed_when_its_name_is_given_a_reset() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let site = Site::on(proxy.redis_url());
    site.ok(&format!("{} --reset never", create_daily()));
    shift_by_days(&proxy, 3);
    let early = site.ok("next daily -n 3");
    proxy.stop_rewriting();
    site.ok("delete daily");
    site.ok(&create_daily());

    shift_by_days(&proxy, 3);
    let later = site.ok("next daily");
    assert_eq!(date(&later[0]), date(&early[0]));
    assert_above(&later, 3);
}

#[test]
fn a_period_that_a_recovery_has_closed_counts_as_printed_in_full() {
    let mut redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let site = Site::on(proxy.redis_url());
    set_a_day_back(&proxy);
    site.ok(&create_daily());
    let backup = redis.backup();
    let printed = site.ok("next daily -n 5");
    redis.restart_from(&backup);
    proxy.stop_rewriting();
    site.write("in-use.txt", printed.join("\n"));
    site.ok("recover daily --from in-use.txt");
    site.ok("delete daily");
    let again = format!("create daily --format {}/{{seq:4}}", date(&printed[0]));
    site.refuses(&again, CONFLICT, "could print those numbers again");
}

/// Alters a daily sequence after its backup, takes a number days later, and puts the backup back.
/// Returns that number, and the site at the time of the restore, with the alterations repeated.
fn restored_after(options: &str, alterations: &[&str]) -> (String, Site) {
    let site = with_clock(&Site::sqlite(), "@2027-01-05 05:00:00");
    site.ok(&format!("create daily --timezone UTC {options}"));
    let backup = site.read(FILE);
    site.ok(alterations[0]);
    let site = with_clock(&site, "@2027-01-08 16:00:00");
    let number = site.ok("next daily").remove(0);
    site.write(FILE, backup);
    site.ok("recover --restored");
    alterations.iter().for_each(|line| drop(site.ok(line)));
    site.write("list", &number);
    (number, site)
}

#[test]
fn a_zone_that_a_restore_has_put_off_may_have_printed_tomorrow() {
    let there_and_back = ["alter daily --timezone Asia/Tokyo", "alter daily --timezone UTC"];
    for alterations in [&there_and_back[..1], &there_and_back] {
        let (number, site) = restored_after("--format {yyMMdd}-{seq:3}", alterations);
        assert_eq!(number, "270109-001");
        for floor in ["0", "serial:1", "270108-001"] {
            site.refuses(&format!("recover daily --above {floor}"), INVALID, "zone is pending");
        }
        site.ok("recover daily --from list");
        assert_eq!(with_clock(&site, "@2027-01-09 09:00:00").ok("next daily"), ["270109-002"]);
    }
}

#[test]
fn a_list_may_have_the_check_digits_of_a_width_that_a_restore_has_put_off() {
    let (number, site) =
        restored_after("--format {yyMMdd}-{seq:3}{check}", &["alter daily --width 4"]);
    assert!(number.starts_with("270108-0001"), "{number}");
    site.ok("recover daily --from list");
    assert!(site.ok("next daily")[0].starts_with("270108-002"));
}

#[test]
fn such_a_width_is_still_read_once_the_name_has_another_format() {
    let (_, site) = restored_after("--format A{yyMMdd}-{seq:3}", &["alter daily --width 4"]);
    site.ok("recover daily --from list");
    site.ok("delete daily");
    site.ok("create daily --format C{yyMMdd}-{seq:3} --timezone UTC");
    site.write("list", "A270108-0001\nC270108-007\n");
    site.ok("recover daily --from list");
    assert_eq!(site.ok("next daily"), ["C270108-008"]);
}
