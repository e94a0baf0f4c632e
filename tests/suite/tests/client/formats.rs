//! Formats never collide, and `parse` undoes printing.

use std::collections::HashMap;

use idlease_client::{Client, Definition, Unit, jiff::Timestamp};
use idlease_suite::block_on;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn dated(format: &str) -> Definition {
    Definition::new("n").format(format).timezone("UTC")
}

fn definitions() -> impl Strategy<Value = Definition> {
    let fields = [
        "{yyyy}",
        "{yy}",
        "{yyyyMM}",
        "{yyyy-MM-dd}",
        "{MM}",
        "{dd}",
        "{HH}",
        "{mmss}",
        "{partition}",
    ];
    let piece = select([&fields[..], &["-", "1", "0", "é", "{{", "A1"]].concat());
    let serial = select(vec!["{seq}", "{seq:2}", "{seq:3}"]);
    let reset = select(vec![None, None, Some(Unit::Never), Some(Unit::Year), Some(Unit::Day)]);
    (vec(piece.clone(), 0..4), serial, vec(piece, 0..3), reset).prop_map(
        move |(before, serial, after, reset)| {
            let format = [before.concat(), serial.to_owned(), after.concat()].concat();
            let mut definition = Definition::new("n").format(&format).start(0);
            let has_date = fields[..8].iter().any(|field| format.contains(field));
            (definition.timezone, definition.reset) =
                (has_date.then(|| "Europe/Berlin".to_owned()), reset);
            definition
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_accepted_format_never_collides_and_parses_back(definition in definitions()) {
        let prints_partition = definition.format.as_ref().unwrap().contains("{partition}");
        let partitions = if prints_partition { vec![Some("a"), Some("a1"), Some("1"), Some("a-1"), Some("é")] } else { vec![None] };
        let times = ["2011-01-11T01:01:01Z", "2011-11-01T01:01:01Z", "2011-01-11T11:01:01Z", "2012-01-11T01:01:01Z", "2012-02-29T01:11:01Z"];
        let mut printed = HashMap::new();
        for (time, partition) in times.iter().flat_map(|time| partitions.iter().map(move |p| (time, *p))) {
            for serial in [0, 1, 10, 11, 99] {
                let Ok(number) = definition.render(time.parse().unwrap(), partition, serial) else { return Ok(()) };
                let meaning = (partition, number.period(), serial);
                prop_assert_eq!(*printed.entry(number.to_string()).or_insert(meaning), meaning, "{}", number);
                let read = definition.parse(&format!(" {number}\r\n")).unwrap();
                prop_assert_eq!((read.partition(), read.period(), read.serial()), meaning);
            }
        }
    }

    #[test]
    fn any_text_is_parsed_or_refused(format in "[{}a-zM:0-9é ]{0,12}", text in "\\PC{0,24}") {
        for definition in [dated(&format), dated("é{partition}-{yyMM}{seq}")] {
            if let Ok(number) = definition.parse(&text) {
                prop_assert_eq!(number.to_string().trim().to_owned(), text.trim());
            }
        }
    }

    #[test]
    fn a_batch_prints_as_its_numbers_do(
        format in select(vec!["{seq}", "A{seq:7}Z", "{seq}-a-very-long-suffix-of-more-than-thirty-two-bytes"]),
        start in select(vec![0, 995, 8000, 96_500, 998_001]),
        stride in select(vec![1, 1, 7]),
        count in 1..5000_u64,
    ) {
        let batch = || block_on(async {
            let client = Client::in_memory();
            client.ensure(Definition::new("n").format(format).start(start).stride(stride, 0)).await?;
            client.numbers("n").await?.take(count).await
        }).unwrap();
        let mut text = Vec::new();
        prop_assert_eq!(batch().write_to(&mut text, b"\",\"", u64::MAX), count);
        let expected: String = batch().map(|number| format!("{number}\",\"")).collect();
        prop_assert!(text == expected.as_bytes());
    }
}

#[test]
fn a_definition_that_could_repeat_is_refused_with_the_likely_fix() {
    for (definition, fix) in [
        (dated("{yyyymmdd}{seq:6}"), "write MM"),
        (dated("{MMdd}{seq:6}"), "add {yyyy}"),
        (dated("{yyyyMMDD}{seq:6}"), "write dd for DD"),
        (dated("{yyyyMM}{seq:6}").reset(Unit::Day), "does not print the day"),
        (dated("{yyyyMM}"), "no {seq}"),
        (dated("{yyyy}{partition}1{seq}"), "separator"),
        (dated("{yyyy}{seq:19}"), "from 1 to 18"),
        (dated("{yyyy}{seq"), "unmatched brace"),
        (dated(&format!("{{yyyy}}{{seq}}{}", "x".repeat(250))), "limit is 256"),
        (dated("{yyyy}{seq}").timezone("Mars/Olympus"), "IANA"),
        (dated("{yyyy}{seq:2}").start(100), "no ID lies between"),
        (Definition::new("n").format("{yyyy}{seq}"), "needs a time zone"),
        (Definition::new("n").reset(Unit::Day), "add a format"),
        (Definition::new("n").stride(1025, 0), "from 1 to 1024"),
        (Definition::new("n").stride(2, 2), "offset"),
        (Definition::new("n").start(-1), "negative"),
        (Definition::new("n").max(i64::MIN), "no ID lies between"),
    ] {
        let error = block_on(Client::in_memory().create_new(definition)).unwrap_err().to_string();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn text_that_is_no_number_is_refused_with_the_reason() {
    let definition = dated("OP2_{yyyyMM}_{seq:7}");
    for (text, reason) in [
        ("OP2_202013_0000012", "no 2020-13"),
        ("OP3_202012_0000012", "does not match"),
        ("OP2_202012_12", "would be written OP2_202012_0000012"),
        ("OP2_202012_0000000", "not from 1 to 9999999"),
        ("", "length"),
        (&"9".repeat(1 << 20), "too many"),
    ] {
        let error = definition.parse(text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let time: Timestamp = "2019-02-17T12:00:00Z".parse().unwrap();
    assert_eq!(
        dated("{yyyyMMdd}{seq:6}").render(time, None, 1).unwrap().as_i64(),
        Ok(20_190_217_000_001)
    );
    assert!(definition.render(time, None, 1).unwrap().as_i64().is_err());
    for (year, fits) in [(1999, false), (2000, true), (2099, true), (2100, false)] {
        let time = format!("{year}-06-01T00:00:00Z").parse().unwrap();
        assert_eq!(dated("{yy}{seq:6}").render(time, None, 1).is_ok(), fits, "{year}");
    }
}

#[test]
fn a_number_with_spaces_at_its_ends_is_read_back() {
    let definition = dated("{  yy}{seq}{MM }");
    let number = definition.render("2019-02-17T12:00:00Z".parse().unwrap(), None, 7).unwrap();
    assert_eq!(number.to_string(), "  19702 ");
    assert_eq!(
        [definition.parse("  19702 "), definition.parse("19702")],
        [Ok(number.clone()), Ok(number)]
    );
}
