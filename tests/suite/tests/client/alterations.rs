//! Changing a format, a zone or a maximum under open handles.

use idlease_client::{Alteration, Client, Definition, Numbers, Prefetch, Result, Unit};
use idlease_rig::{Redis, wait_until};
use idlease_suite::{SqliteFile, assert_distinct, block_on};

use crate::{PATIENCE, assert_refused, go_to, next, opened_on};

fn alter(client: &Client, alteration: Alteration) -> Result<Definition> {
    block_on(client.alter("n", alteration))
}

fn format(format: &str) -> Alteration {
    Alteration::Format(format.to_owned())
}

/// The definition as one that buffers, and as a strict one.
fn both_kinds(format: &str) -> [Definition; 2] {
    let mut definition = Definition::new("n").format(format);
    definition.timezone = format.contains("{yy").then(|| "UTC".to_owned());
    [definition.clone(), definition.strict()]
}

#[test]
fn a_format_begins_with_the_next_period_and_the_old_one_is_still_read_and_ensured() {
    for first in both_kinds("{partition}-{yyyy}-{seq:3}") {
        let (client, whole) = opened_on("2027-01-04", first.clone());
        let [a, b] = ["a", "b"].map(|partition| block_on(whole.partition(partition)).unwrap());
        assert_eq!([&a, &a, &b].map(next), ["a-2027-001", "a-2027-002", "b-2027-001"]);
        let second = alter(&client, format("{partition}/{yyMMdd}/{seq:2:hex}")).unwrap();
        assert_eq!(second.reset, Some(Unit::Year));
        let pending = block_on(client.show("n", None)).unwrap().pending.unwrap();
        assert_eq!(
            (pending.begins.to_string(), pending.format),
            ("2028".into(), first.format.clone())
        );
        assert_eq!([&a, &b].map(next), ["a-2027-003", "b-2027-002"]);
        go_to(&client, "2028-02-03");
        assert_eq!([&a, &b].map(next), ["a/280203/01", "b/280203/01"]);
        go_to(&client, "2028-02-04");
        assert_eq!(next(&a), "a/280204/02");

        assert_eq!(whole.parse("a-2027-002").unwrap().serial(), 2);
        let _ = alter(&client, Alteration::Timezone("Asia/Tokyo".to_owned())).unwrap();
        for definition in [first.clone(), second] {
            block_on(client.ensure(definition)).unwrap();
        }
        assert_refused(block_on(client.ensure(first.timezone("Asia/Seoul"))), "is defined as");
    }
}

#[test]
fn without_periods_a_format_begins_at_once_and_the_serial_goes_on() {
    for definition in both_kinds("A{seq:3}") {
        let (client, numbers) = opened_on("2027-01-04", definition);
        assert_eq!(next(&numbers), "A001");
        let dated = Alteration::FormatAndTimezone("B{yyMMdd}-{seq}".to_owned(), "UTC".to_owned());
        let _ = alter(&client, dated).unwrap();
        assert_eq!(next(&numbers), "B270104-2");
        go_to(&client, "2027-01-05");
        assert_eq!(next(&numbers), "B270105-3");
        let _ = alter(&client, format("C{seq:2}")).unwrap();
        assert_eq!(next(&numbers), "C04");
        assert_eq!(["A001", "B270104-2"].map(|text| numbers.parse(text).unwrap().serial()), [1, 2]);
    }
}

#[test]
fn a_zone_begins_with_the_next_period_and_the_date_never_turns_back() {
    for (zone, expected) in [
        ("Pacific/Pago_Pago", ["0104-2", "0105-1", "0105-2", "0105-3", "0106-1"]),
        ("Pacific/Kiritimati", ["0104-2", "0105-1", "0106-1", "0106-2", "0107-1"]),
    ] {
        for definition in both_kinds("{yyMMdd}-{seq}") {
            let (client, numbers) = opened_on("2027-01-04", definition);
            next(&numbers);
            let _ = alter(&client, Alteration::Timezone(zone.to_owned())).unwrap();
            let printed =
                ["04T23:59", "05T00:00", "05T10:00", "06T09:59", "06T11:00"].map(|time| {
                    client.memory().set_time(format!("2027-01-{time}:00Z").parse().unwrap());
                    next(&numbers)[2..].to_owned()
                });
            assert_eq!(printed, expected, "{zone}");
        }
    }
}

#[test]
fn a_change_that_could_repeat_a_number_is_refused() {
    for (old, new, reason) in [
        ("A1{seq}", "A{seq}", "could print those numbers again"),
        ("INV{seq:3}{check}", "inv{seq:4}", "could print those numbers again"),
        ("{seq:3}", "{seq:3:hex}", "could print those numbers again"),
        ("{yyyy}{seq:2}", "{seq:2}{yyyy}", "could print those numbers again"),
        ("{yyyyMM}{seq:2}", "{yyyy}{seq:4}", "does not print the month"),
        ("{partition}-{seq}", "A-{seq}", "all partitions would print the same"),
        ("A-{seq}", "{partition}-{seq}", "has no partitions"),
        ("A-{seq}", "A-{yyyy}-{seq}", "needs a time zone"),
        ("A-{seq:3}", "B-{seq:1}", "leased up to 10"),
    ] {
        let [definition, _] = both_kinds(old);
        let (client, numbers) = opened_on("2027-01-04", definition.clone());
        let own = block_on(numbers.partition("a")).unwrap_or(numbers);
        own.take_blocking(10).unwrap();
        assert_refused(alter(&client, format(new)), reason);
        assert_eq!(block_on(client.definition("n")).unwrap().format, definition.format);
    }
    let (client, _) = opened_on("2027-01-04", Definition::new("n"));
    assert_refused(alter(&client, format("A{seq}")), "bare IDs");
}

#[test]
fn a_strict_sequence_of_digits_goes_on_rising() {
    for (old, lower, higher) in [
        ("9{seq:6}", "{seq:4}", "1{seq:7}"),
        ("5{yyyyMM}{seq:3}", "4{yyyyMM}{seq:3}", "6{yyyyMM}{seq:3}"),
    ] {
        let [_, strict] = both_kinds(old);
        let (client, _) = opened_on("2027-01-04", strict);
        assert_refused(alter(&client, format(lower)), "must rise");
        let _ = alter(&client, format(higher)).unwrap();
    }
}

#[test]
fn what_an_earlier_edition_printed_stays_printed_after_a_deletion() {
    let (client, numbers) = opened_on("2027-01-04", Definition::new("n").format("A1{seq:2}"));
    assert_eq!(next(&numbers), "A101");
    let _ = alter(&client, format("B{seq:2}")).unwrap();
    block_on(client.delete("n")).unwrap();
    block_on(client.create_new(Definition::new("n").format("A{seq:3}"))).unwrap();
    assert_eq!(next(&block_on(client.numbers("n")).unwrap()), "A102");
}

#[test]
fn a_maximum_comes_down_as_far_as_what_was_leased() {
    let (redis, file) = (Redis::start(), SqliteFile::new());
    let builder = Client::builder(redis.url()).ledger(file.url()).prefetch(Prefetch::NONE);
    let client = builder.init().connect_blocking().unwrap();
    let first = Definition::new("n").partitioned();
    block_on(client.create_new(first.clone())).unwrap();
    let ids = block_on(block_on(client.sequence("n")).unwrap().partition("a")).unwrap();
    assert_eq!(ids.take_blocking(20).unwrap().last(), Some(20));
    assert_refused(alter(&client, Alteration::Max(19)), "leased up to 20");

    let before = redis.backup();
    assert_eq!(alter(&client, Alteration::Max(21)).unwrap().max, 21);
    block_on(client.ensure(first)).unwrap();
    assert_eq!(ids.next_blocking(), Ok(21));
    assert_refused(ids.next_blocking(), "exhausted");
    // An old copy in Redis, with its higher maximum, is no sign that the ledger went back.
    let mut redis = redis;
    redis.restart_from(&before);
    assert_refused(ids.next_blocking(), "exhausted");
}

#[test]
fn another_process_follows_without_a_failed_call() {
    let redis = Redis::start();
    let connect = || Client::builder(redis.url()).connect_blocking().unwrap();
    let (admin, service) = (connect(), connect());
    block_on(admin.create_new(Definition::new("n").format("A{seq}"))).unwrap();
    let numbers: Numbers = block_on(service.numbers("n")).unwrap();
    let mut serials = Vec::new();
    let dated = Alteration::FormatAndTimezone("B{yyyyMMdd}-{seq}".to_owned(), "UTC".to_owned());
    for (alteration, begins) in [(dated, "B20"), (format("C{seq:hex}"), "C")] {
        let _ = alter(&admin, alteration).unwrap();
        wait_until("the service prints the new format", PATIENCE, || {
            let number = numbers.next_blocking().unwrap();
            assert_eq!(numbers.parse(&number.to_string()).as_ref(), Ok(&number));
            serials.push(number.serial());
            number.to_string().starts_with(begins)
        });
    }
    assert!(serials.is_sorted());
    assert_distinct(serials);
}
