//! Other bases, check digits, and scrambled serials.

use std::collections::HashSet;

use idlease_client::{Alteration, Client, Definition, Recovery, jiff::Timestamp};
use idlease_rig::Redis;
use idlease_suite::{SqliteFile, assert_distinct, block_on};

use crate::{assert_refused, go_to, next, opened_on};

fn undated(format: &str) -> Definition {
    Definition::new("n").format(format)
}

fn printed(format: &str, serial: i64) -> String {
    undated(format).render(Timestamp::UNIX_EPOCH, None, serial).unwrap().to_string()
}

#[test]
fn each_base_and_check_prints_its_known_examples() {
    for (format, serial, text) in [
        ("{seq:5:hex}", 0xA2B3A, "A2B3A"),
        ("{seq:3:base32}", 18 * 32 + 27, "0JV"),
        ("{seq:base36}", 35 * 36, "Z0"),
        ("{seq:3:base62}", 61 * 62 + 10, "0zA"),
        ("{seq}{check}", 572, "5724"),
        ("A5-{seq}/{check}!", 72, "A5-72/4!"),
        ("{seq}{check:luhn}", 7_992_739_871, "79927398713"),
        ("799{seq:7}{check:luhn}", 2_739_871, "79927398713"),
        ("{seq:16}{check:luhn}", 7_992_739_871, "00000079927398713"),
    ] {
        assert_eq!(printed(format, serial), text);
        assert_eq!(undated(format).parse(text).unwrap().serial(), serial);
    }
    for (format, partition, serial, text) in [
        ("{partition}{seq:2}{check}", "a5", 72, "a5724"),
        ("{seq:3}{check}-{partition}", "99", 572, "5724-99"),
        ("{seq:2}{partition}{check}", "2", 57, "5724"),
    ] {
        let number =
            undated(format).render(Timestamp::UNIX_EPOCH, Some(partition), serial).unwrap();
        assert_eq!((number.to_string(), undated(format).parse(text)), (text.into(), Ok(number)));
    }
}

#[test]
fn parse_forgives_what_the_base_allows() {
    let serial = |format, text| undated(format).parse(text).map(|number| number.serial());
    assert_eq!(serial("V-{seq:4:hex}", "v-00fF"), Ok(255));
    assert_eq!(serial("{seq:4:base32}", "oIlz"), Ok(32 * 32 + 32 + 31));
    assert_eq!(serial("{seq:2:base36}", "oi"), Ok(24 * 36 + 18));
    assert_eq!([serial("{seq:1:base62}", "A"), serial("{seq:1:base62}", "a")], [Ok(10), Ok(36)]);
    assert_refused(serial("{seq:4:base32}", "00U0"), "does not match");
    assert_refused(serial("V{seq:1:base62}", "vA"), "does not match");
}

#[test]
fn a_check_catches_every_wrong_digit_and_every_swap_of_neighbours() {
    let definition = undated("{yy}{seq:4}{check}").timezone("UTC");
    let time: Timestamp = "2027-01-04T12:00:00Z".parse().unwrap();
    for serial in (1..10_000).step_by(37) {
        let number = definition.render(time, None, serial).unwrap();
        let right = number.to_string().into_bytes();
        assert_eq!(number.as_i64().unwrap().to_string().as_bytes(), right);
        for at in 0..right.len() {
            let mut typos = vec![right.clone(); 11];
            (0..10).for_each(|digit| typos[digit][at] = b'0' + digit as u8);
            typos[10].swap(at, at.saturating_sub(1));
            for typo in typos.iter().filter(|typo| **typo != right) {
                assert_refused(definition.parse(str::from_utf8(typo).unwrap()), "typo");
            }
        }
    }
}

#[test]
fn scrambled_numbers_keep_their_length_differ_by_period_and_partition_and_read_back() {
    let definition = undated("{yy}{seq:6}").timezone("UTC").partitioned().scrambled();
    let (client, numbers) = opened_on("2027-01-04", definition.clone());
    let mut orders = HashSet::new();
    for (day, partition) in [("2027-01-04", "a"), ("2027-01-04", "b"), ("2028-01-04", "a")] {
        go_to(&client, day);
        let own = block_on(numbers.partition(partition)).unwrap();
        let other_spelling = block_on(numbers.partition(&partition.to_uppercase())).unwrap();
        let texts: Vec<_> = own.take_blocking(50).unwrap().map(|each| each.to_string()).collect();
        assert!(!texts.is_sorted() && texts.iter().all(|text| text.len() == 8));
        assert!(texts.iter().map(|text| other_spelling.parse(text).unwrap().serial()).eq(1..=50));
        assert!(orders.insert(texts.iter().map(|text| text[2..].to_owned()).collect::<Vec<_>>()));
        assert_refused(numbers.parse(&texts[0]), "name that of");
        assert_refused(definition.parse_for(partition, &texts[0]), "key");
    }
}

#[test]
fn a_name_keeps_its_key_through_deletion_and_shuns_what_it_printed_in_the_clear() {
    let scrambled = undated("S{seq:6}").scrambled();
    let (client, numbers) = opened_on("2027-01-04", scrambled.clone());
    let first = next(&numbers);
    block_on(client.delete("n")).unwrap();
    assert_refused(block_on(client.create_new(undated("S{seq:6}"))), "could print those");
    block_on(client.create_new(scrambled.clone())).unwrap();
    let again = block_on(client.numbers("n")).unwrap();
    assert_eq!([again.parse(&first), again.next_blocking()].map(|n| n.unwrap().serial()), [1, 2]);

    let (client, numbers) = opened_on("2027-01-04", undated("S{seq:6}"));
    next(&numbers);
    block_on(client.delete("n")).unwrap();
    assert_refused(block_on(client.create_new(scrambled)), "could print those");
}

#[test]
fn a_scrambled_serial_widens_at_once_and_its_old_numbers_still_read() {
    let (client, numbers) = opened_on("2027-01-04", undated("1{seq:6}").scrambled().start(999_999));
    let last = next(&numbers);
    assert_refused(numbers.next_blocking(), "exhausted");
    let _ = block_on(client.alter("n", Alteration::Width(7))).unwrap();
    let wider = next(&numbers);
    let read = [&last, &wider].map(|text| (text.len(), numbers.parse(text).unwrap().serial()));
    assert_eq!(read, [(7, 999_999), (8, 1_000_000)]);
}

#[test]
fn a_scrambled_sequence_needs_a_database_and_recovers_only_from_a_list() {
    let (redis, file) = (Redis::start(), SqliteFile::new());
    let definition = undated("{seq:6}").scrambled();
    let lone = Client::builder(redis.url()).connect_blocking().unwrap();
    assert_refused(block_on(lone.create_new(definition.clone())), "needs a ledger or a SQL store");

    let client = Client::builder(file.url()).init().connect_blocking().unwrap();
    block_on(client.create_new(definition.clone())).unwrap();
    let (stored, backup) = (block_on(client.definition("n")).unwrap(), std::fs::read(file.path()));
    let numbers = block_on(client.numbers("n")).unwrap();
    let mut all: Vec<_> =
        numbers.take_blocking(300).unwrap().map(|n| n.as_i64().unwrap()).collect();
    block_on(client.close());
    std::fs::write(file.path(), backup.unwrap()).unwrap();

    let client = Client::builder(file.url()).connect_blocking().unwrap();
    let largest = *all.iter().max().unwrap();
    assert_refused(block_on(client.recover(definition.clone(), None, largest)), "no floor");
    // A column of integers has dropped the leading zeros.
    let list: String = all.iter().map(|number| format!("{number}\n")).collect();
    let recovered = block_on(client.recover_with(Recovery::listed(definition, list))).unwrap();
    assert_eq!(recovered.floors[0].above, 300);
    let more = block_on(client.numbers("n")).unwrap().take_blocking(300).unwrap();
    all.extend(more.map(|number| number.as_i64().unwrap()));
    assert_eq!(assert_distinct(all), 600);
    assert!(format!("{stored:?}").contains("Key(..)"));
}
