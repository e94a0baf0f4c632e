//! What formats print and refuse, and what `parse` reads.

use idlease_client::{Client, Definition, Unit, jiff::Timestamp};
use idlease_suite::block_on;
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn dated(format: &str) -> Definition {
    Definition::new("n").format(format).timezone("UTC")
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_parsed_or_refused(format in "[{}a-zM:0-9é ]{0,12}", text in "\\PC{0,24}") {
        for definition in [dated(&format), dated("é{partition}-{yyMM}{seq}")] {
            if let Ok(number) = definition.parse(&text) {
                prop_assert!(number.to_string().trim().eq_ignore_ascii_case(text.trim()));
            }
        }
    }

    #[test]
    fn a_batch_prints_as_its_numbers_do(
        format in select(vec!["{seq}", "A{seq:7}Z", "{seq}-a-very-long-suffix-of-more-than-thirty-two-bytes", "{seq:hex}", "{seq:4:base62}", "7{seq}{check}", "{seq:7}-1{check:luhn}", "scrambled {seq:7}"]),
        start in select(vec![0, 995, 8000, 96_500, 998_001]),
        stride in select(vec![1, 1, 7]),
        count in 1..5000_u64,
    ) {
        let definition = Definition::new("n").format(format).start(start);
        let (definition, count) = match format.starts_with("scrambled") {
            true => (definition.scrambled(), count % 50 + 1),
            false => (definition.stride(stride, 0), count),
        };
        let (client, numbers) = crate::opened_on("2027-01-04", definition);
        let (mut batch, mut text) = (numbers.take_blocking(count).unwrap(), Vec::new());
        let serials: Vec<_> = batch.segments().flatten().collect();
        prop_assert_eq!(batch.write_to(&mut text, b"\",\"", u64::MAX), count);
        let stored = block_on(client.definition("n")).unwrap();
        let first = stored.render(Timestamp::UNIX_EPOCH, None, serials[0]).unwrap();
        let expected: String = serials.iter().map(|&serial| format!("{}\",\"", first.with_serial(serial))).collect();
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
        (dated("{yyyy}{ww}{seq:4}"), "print {GGGG} and {ww}"),
        (dated("{GGGG}{seq:4}"), "needs a weekly reset"),
        (dated("{GGGG}{MM}{seq:4}"), "print {yyyy} and the month"),
        (dated("{yyyy}{seq:4}").year_starts("04-01"), "{FY} or {FYE}"),
        (dated("{yyyy}{Q}{seq:4}").year_starts("02-01"), "{FY} or {FYE}, and {Q}"),
        (dated("{FY}{MM}{seq:4}").year_starts("04-06"), "print {yyyy} and the month"),
        (dated("{FY}{seq:4}").reset(Unit::Quarter), "does not print the quarter"),
        (dated("{FY}{seq:4}").year_starts("02-29"), "29 February"),
        (dated("{FY}{seq:4}").year_starts("April"), "MM-DD"),
        (dated("{fy}{seq:4}"), "write FY for fy"),
        (dated("{yyyy}{DDD}{mm}{seq:4}"), "does not print the hour"),
        (dated("{yyyy}{partition}A{seq:hex}"), "separator"),
        (dated("{yyyy}{seq:11:base62}"), "from 1 to 10"),
        (dated("{yyyy}{seq:5:octal}"), "hex, base32"),
        (dated("{yyyy}{check}{seq:5}"), "must follow {seq}"),
        (dated("{yyyy}{seq:5:hex}{check}"), "decimal"),
        (dated("{yyyy}{seq:5}").scrambled(), "{yyyy}{seq:6}"),
        (dated("{yyyy}{seq:6}").scrambled().strict(), "must rise"),
        (dated("{yyyy}{seq:6}").scrambled().stride(2, 1), "key of its own"),
        (dated("{yyyy}{seq:6}").scrambled().above("2020000001"), "no floor"),
        (dated("{yyyy}{seq:6}").backdate("45"), "such as 45d"),
        (dated("{yyyy}{seq:6}").backdate("45d").reset(Unit::Never), "never restarts"),
        (dated("{yyyyMMddHH}{seq:6}").backdate("1d"), "time of day"),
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

#[test]
fn each_calendar_field_prints_what_the_calendar_says() {
    let format = "{FY} {FY2} {FYE} {FYE2} {Q} {GGGG} {GG} {ww} {MMM} {MMM:upper} {DDD} {seq}";
    let definition = dated(format).reset(Unit::Never).year_starts("04-01");
    for (day, printed) in [
        ("2027-01-02", "2026 26 2027 27 4 2026 26 53 Jan JAN 002 7"),
        ("2027-04-01", "2027 27 2028 28 1 2027 27 13 Apr APR 091 7"),
        ("2024-12-31", "2024 24 2025 25 3 2025 25 01 Dec DEC 366 7"),
    ] {
        let number = definition.render(format!("{day}T12:00:00Z").parse().unwrap(), None, 7);
        assert_eq!(number.as_ref().unwrap().to_string(), printed);
        assert_eq!(definition.parse(printed), number);
    }
    assert!(definition.parse("2026 26 2027 27 3 2026 26 53 Jan JAN 002 7").is_err());
}
