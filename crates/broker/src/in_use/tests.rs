use super::*;
use crate::Definition;

fn read(definition: &Definition, text: &str) -> Result<Vec<(String, i64)>> {
    let reader = InUse::new(Rules::new(definition)?, Vec::new(), Period::NONE);
    let highest = reader.read(text.as_bytes())?.highest.into_iter();
    Ok(highest.map(|((partition, _), serial)| (partition.unwrap_or_default(), serial)).collect())
}

#[test]
fn each_way_to_print_a_column_reads_alike() {
    let printed = Definition::new("n").format("{partition}-{seq:3}");
    let unprinted = Definition::new("n").partitioned();
    for (definition, text) in [
        (&printed, "b-007\na-009\na-010"),
        (&printed, "\u{feff}Invoices\r\n\r\n\"a-010\"\r\nb-007;;\rNULL\r\n"),
        (&printed, " number \n--------\n a-010\n b-007\n\n(2 rows)\n"),
        (
            &printed,
            "+---+\n| number |\n+---+\n| a-010 |\n| b-007 |\n+---+\n2 rows in set (0.001 sec)\n",
        ),
        (&printed, "┌────────┐\n│ number │\n├────────┤\n│ a-010  │\n│ b-007  │\n└────────┘\n"),
        (&unprinted, " tenant │ id \n────────┼────\n a      │ 10\n b      │  7\n"),
        (&printed, "a\ta-010\nb\tb-007\n"),
        (&unprinted, "tenant\tid\na\t10\nb\t7\na\t9\n"),
        (&unprinted, " tenant | id \n---+---\n a | 10\n b |  7\n"),
        (&unprinted, "\"a\",\"10\"\nb;7\n"),
    ] {
        assert_eq!(read(definition, text), Ok(vec![("a".into(), 10), ("b".into(), 7)]), "{text}");
    }
}

#[test]
fn a_row_raises_its_partition_or_is_refused_whatever_signs_that_has() {
    let signs = ["", "a", "|", ",", ";", "\"", "'", "\\", " ", "#"];
    let pairs = || signs.iter().flat_map(|first| signs.map(|second| [*first, second].concat()));
    let names = pairs().flat_map(|start| signs.map(|last| [&start, last].concat()));
    let definition = Definition::new("n").partitioned();
    let mut misread = Vec::new();
    for name in names.filter(|name| name::check_partition(name).is_ok()) {
        let quoted = format!("\"{}\"", name.replace('"', "\"\""));
        let csv = |separator| match name.contains([separator, '"']) {
            true => format!("{quoted}{separator}7"),
            false => format!("{name}{separator}7"),
        };
        let others = [format!("{name}\t7"), format!("{name}|7"), format!("| {name} | 7 |")];
        for row in [csv(','), csv(';'), format!("{quoted},\"7\"")].into_iter().chain(others) {
            if read(&definition, &row).is_ok_and(|found| !found.contains(&(name.clone(), 7))) {
                misread.push(row);
            }
        }
    }
    assert_eq!(misread, [""; 0]);
}

#[test]
fn a_byte_order_mark_counts_as_the_files_and_as_a_partitions() {
    let definition = Definition::new("n").format("{partition}-{seq:3}");
    assert_eq!(read(&definition, "\u{feff}a-007"), Ok(vec![("a".into(), 7)]));
    for text in ["b-001\n\u{feff}a-007", "\u{feff}a-007\n\u{feff}a-002"] {
        assert!(read(&definition, text).unwrap().contains(&("\u{feff}a".into(), 7)), "{text}");
    }
}

#[test]
fn a_partition_that_looks_like_quoting_or_a_separator_is_raised_too() {
    for partition in ["a;", "a,", "|a", "\"q\"", ";", "a\\b"] {
        let escaped = partition.replace('\\', "\\\\");
        for (definition, text) in [
            (Definition::new("n").partitioned(), format!("{partition}\t7")),
            (Definition::new("n").partitioned(), format!("{escaped}\t7")),
            (Definition::new("n").partitioned(), format!("{partition}|7")),
            (Definition::new("n").partitioned(), format!("| {partition} | 7 |")),
            (
                Definition::new("n").format("{seq:3}-{partition}"),
                format!("{partition}\t007-{partition}"),
            ),
        ] {
            let found = read(&definition, &text).unwrap();
            assert!(found.contains(&(partition.into(), 7)), "{text}: {found:?}");
        }
    }
}

#[test]
fn what_stands_beside_a_number_is_not_taken_for_its_partition() {
    for (format, line) in [
        ("{partition}-{seq:4}", "1   SH-0009"),
        ("{partition}-{seq:4}", "12:SH-0009"),
        ("{partition}-{seq:4}", "SH-0009|2027-01-02"),
        ("{partition}-{seq:4}", "│3│SH-0009"),
        ("{partition}-{seq:4}", "number = SH-0009"),
        ("{partition}-{seq:4}", "New York-0009"),
        ("{seq:4}-{partition}", "0009-SH|paid"),
    ] {
        let found = read(&Definition::new("n").format(format), line);
        assert!(found.is_err(), "{line}: {found:?}");
    }
}

#[test]
fn any_partition_can_stand_before_its_number() {
    let definition = Definition::new("n").format("{partition}-{seq:4}");
    for line in [
        "OOO \"A, B\"\tOOO \"A, B\"-0009",
        "| ooo \"a, b\" | OOO \"A, B\"-0009 |",
        r#""OOO ""A, B""","OOO ""A, B""-0009""#,
    ] {
        let found = read(&definition, line).unwrap();
        assert!(found.contains(&(r#"OOO "A, B""#.into(), 9)), "{line}: {found:?}");
    }
}

#[test]
fn a_partition_in_single_quotes_is_raised_without_them() {
    let found = read(&Definition::new("n").partitioned(), "'it''s, a',7\n").unwrap();
    assert!(found.contains(&("it's, a".into(), 7)), "{found:?}");
}

#[test]
fn a_date_that_lost_its_leading_zero_counts_for_its_own_period() {
    for (format, line, period) in [
        ("{MMyyyy}{seq:4}", "120270009", "2027-01"),
        ("{ddMMyy}{seq:3}", "10127009", "2027-01-01"),
        ("{MMyy}{seq}", "1279", "2027-01"),
        ("{DDD}{yy}{seq:3}", "427009", "2027-01-04"),
    ] {
        let rules = Rules::new(&Definition::new("n").format(format).timezone("UTC")).unwrap();
        let found = InUse::new(rules, Vec::new(), Period::NONE).read(line.as_bytes());
        let mut found = found.unwrap().highest.into_iter();
        assert!(found.any(|(at, serial)| at.1.to_string() == period && serial == 9), "{format}");
    }
}

#[test]
fn a_heading_that_could_be_a_number_is_asked_about() {
    let definition = Definition::new("n").format("{seq:4:base36}");
    assert!(read(&definition, "code\n000A\n").unwrap_err().to_string().contains("heading"));
    assert_eq!(read(&definition, "in use:\naaaa\n000A\n"), Ok(vec![(String::new(), 479_890)]));
}

#[test]
fn a_serial_of_another_width_counts() {
    let definition = Definition::new("n").format("A-{seq:2}");
    assert_eq!(read(&definition, "A-07\nA-012\n"), Ok(vec![(String::new(), 12)]));
    assert_eq!(read(&definition, "A-7\n"), Ok(vec![(String::new(), 7)]));
}

#[test]
fn a_number_that_lost_its_padding_counts_though_an_earlier_definition_prints_it() {
    let earlier = Rules::new(&Definition::new("n")).unwrap();
    let rules = Rules::new(&Definition::new("n").format("{seq:4}")).unwrap();
    let found = InUse::new(rules, vec![earlier], Period::NONE).read(&b"9\n23\n"[..]);
    assert_eq!(found.unwrap().highest.into_values().collect::<Vec<_>>(), [23]);
}

#[test]
fn a_line_that_could_hide_a_number_is_refused() {
    let plain = Definition::new("n");
    for (definition, text, cause) in [
        (&plain, "1\n1,234\n", "line 2"),
        (&plain, "1\r\n\r\n1.2E+15\r\n", "line 3"),
        (&plain.clone().partitioned(), "a,1,234\n", "more than two columns"),
        (&plain.clone().partitioned(), "1|a|7\n", "more than two columns"),
        (&plain.clone().partitioned(), "| 1 | a | 7 |\n", "more than two columns"),
        (&plain.clone().partitioned(), "tenant|a\nid|7\n\ntenant|a\nid|8\n", "line 4"),
        (&plain.clone().partitioned(), "| example | 7 |\n| .com |  |\n", "wrapped"),
        (&plain, "7\nconnection to server was lost\n", "line 2"),
        (&plain, "id\n", "no number"),
        (&plain, "7\npsql: error: server closed the connection\n", "reports an error"),
        (&plain, &"7".repeat(MAX_LINE + 1), "longer than"),
        (&plain.clone().partitioned(), "5\n", "lacks its partition"),
    ] {
        let error = read(definition, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn rows_that_are_spread_over_lines_are_refused() {
    let definition = Definition::new("n").partitioned();
    for (text, cause) in [
        ("Expanded display is on.\ntenant|17\nid|1\n", "expanded display"),
        ("tenant|17\r\nid|1\r\n\r\ntenant|42\r\nid|2\r\n", "expanded display"),
        (" tenant | id\n---+---\n a long.| 7\n. name  | \n(1 row)\n", "wrapped"),
    ] {
        let error = read(&definition, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
    let spaced = read(&definition, "a|1\n\nb|2\n\na|3\n");
    assert_eq!(spaced, Ok(vec![("a".into(), 3), ("b".into(), 2)]));
}
