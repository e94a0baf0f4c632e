//! Files as people save them.

use idlease_pool::{Codes, MAX_CODE};

use crate::assert_fails;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn files_from_editors_and_spreadsheets_give_the_same_codes() {
    let lines: [&[u8]; 8] = [
        b"007\nA-1\n",
        b"sep=;\r\n007\r\nA-1\r\n",
        b"\xef\xbb\xbf007\r\nA-1",
        b"007\rA-1\r",
        b"\n 007\xc2\xa0\n\n\tA-1 \n\n",
        b"\"007\",,\r\n,,\r\nA-1,,\r\n",
        b"=\"007\"\n\"=\"\"A-1\"\"\"\n",
        &utf16("007\r\nA-1\r\n"),
    ];
    let tables: [&[u8]; 9] = [
        b"kind,code\ncode,007\nKind,CODE\ngift,A-1\n",
        b"Code;;\n;;\ncode;value;note\n007;1;\nA-1;2;\n",
        b"code\n007\nA-1\n",
        b"note,code\n\"a, \"\"b\"\"\nc\",007\n,A-1\n",
        b"\xef\xbb\xbfsep=;\r\nValue; Code \r\n1,5;007\r\n;\r\n2,5;A-1\r\n",
        b"Vouchers,\n,\ncode,value\n007,1\nA-1,2\n",
        b"code,value\n007,1\n\xef\xbb\xbfcode,value\nA-1,2\n",
        b"value|code\n1|007\n2|A-1\n",
        &utf16("code\tvalue\r\n007\t1\r\nA-1\t2\r\n"),
    ];
    for (files, column) in [(&lines[..], None), (&tables, Some("code"))] {
        for &file in files {
            let codes =
                Codes::read(file, column).map(|codes| codes.list().iter().eq(["007", "A-1"]));
            assert_eq!(codes, Ok(true), "{}", file.escape_ascii());
        }
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_line() {
    let long = format!("{0}\n{0}x\n", "x".repeat(MAX_CODE));
    let files: [(&[u8], _, _); 19] = [
        (b"\r\n \r\n", None, "no codes"),
        (b"a\r\n\r\nb,5\r\n", None, "line 3 has several columns"),
        (b"\"a,1\";5\n\"b\";6\n", None, "line 1 has several columns"),
        (b"Code\na\n", None, "line 1 does not look like"),
        (b"Spring\n\ncode\na1\n", None, "lines 1, 3 do not look like"),
        (b"code|value\na|5\n", None, "line 1 does not look like"),
        (b"1.23457e+017\n", None, "line 1 is a number that a spreadsheet has rounded"),
        (b"a\n#N/A\n", None, "line 2 is #N/A"),
        (
            b"Code;;\n;;\nNo;Code;Value\n1;a;5\n",
            Some("code"),
            "line 3 has the heading \"code\" again",
        ),
        (
            b"code,value\na,5\nvalue,code\n1,b\n",
            Some("code"),
            "line 3 has the heading \"code\" again",
        ),
        (b"a\rcaf\xe9\r", None, "line 2 is not UTF-8"),
        (b"a\n\x1b[0m\n", None, "line 2 has the control character"),
        (b"1\n1.23457E+11\n", None, "line 2 is a number that a spreadsheet has rounded"),
        (long.as_bytes(), None, "line 2 has a code of 1025 bytes"),
        (b"a,b\n1,2\n", Some("code"), "no heading \"code\""),
        (b"code,Code\n1,2\n", Some("code"), "more than once"),
        (b"n,code\n\"x\ny\",a\n2,\n", Some("code"), "line 4 has no code"),
        (b"n,code\n1,5,a\n", Some("code"), "line 2 has more columns"),
        (b"code,n\na,\"x\nb,y\n", Some("code"), "line 2 opens a quote"),
    ];
    for (file, column, reason) in files {
        assert_fails(Codes::read(file, column), reason);
    }
}

#[test]
fn the_header_is_looked_for_in_twenty_rows() {
    let read =
        |titles| Codes::read(format!("{}code\n1", "t\n".repeat(titles)).as_bytes(), Some("code"));
    assert_eq!(read(19).unwrap().list().len(), 1);
    assert_fails(read(20), "in the first 20 rows");
}

#[test]
fn what_stands_around_the_codes_is_skipped_or_refused() {
    let codes = "K7Q2M9X4\nB3Z8W1P6\n";
    let (all, rows) = (codes.lines(), codes.replace('\n', ",https://example.com/r\n"));
    for (file, column, skipped) in [
        (format!("# Roll 0, \"5 days\r\n#\n\n# Bits 16\n{codes}"), None, &[1, 2, 4][..]),
        (format!("Promotion code\n{codes}Total: 2 codes\n"), None, &[1, 4]),
        (rows.clone(), Some("1"), &[]),
        (format!("Promotion code,Link\n{rows}"), Some("1"), &[1]),
        ("sep=;\n1,5;K7Q2M9X4\n2,5;B3Z8W1P6".to_owned(), Some("2"), &[]),
    ] {
        let read = Codes::read(file.as_bytes(), column).unwrap();
        assert!(read.list().iter().eq(all.clone()), "{file}");
        assert_eq!(read.skipped(), skipped, "{file}");
    }
    for (file, column, reason) in [
        (format!("Gutschein\n{codes}"), None, "line 1 does not look"),
        (format!("Vouchers\n{codes}"), None, "line 1 does not look"),
        (format!("CODE\n{codes}-----\n"), None, "lines 1, 4 do not look"),
        (format!("兑换码\n{codes}"), None, "line 1 does not look"),
        (format!("codes_2027.txt\n{codes}"), None, "line 1 does not look"),
        (format!("code,link\n{rows}"), Some("1"), "line 1 does not look"),
        (format!("code,link\n{rows}Total,2\n"), Some("code"), "line 4 does not look"),
    ] {
        assert_fails(Codes::read(file.as_bytes(), column), reason);
        assert!(Codes::read_as_is(file.as_bytes(), column).unwrap().list().len() > 2, "{file}");
    }
}

#[test]
fn short_headings_totals_and_the_seams_of_joined_files_are_refused() {
    let batch = |first: u32| (first..first + 30).map(|n| format!("K{n:03}Q2M9\n")).collect();
    let (one, two): (String, String) = (batch(0), batch(30));
    let uneven = "aBcDeFgHi\nk7Q2m9X4zz\nB3z8W1p6abc\n".repeat(4);
    for (file, column, reason) in [
        (format!("PIN\n{uneven}"), None, "line 1 does"),
        (format!("{uneven}END\n"), None, "line 13 does"),
        (format!("{one}30\n"), None, "line 31 does"),
        (format!("# Roll 1\n#\n{one}# Roll 2\n#\n{two}"), None, "lines 33, 34 do"),
        (format!("{one}Page 1 of 2\n{two}"), None, "line 31 does"),
        (format!("code\n{one}Subtotal\n{two}"), Some("code"), "line 32 does"),
        ("|code|n|\n|---|---|\n|A1|5|\n".to_owned(), Some("code"), "line 2 does"),
        ("username,validity\naBcDeFgH,60\nkqZmxRtw,60\n".to_owned(), Some("1"), "line 1 does"),
        ("No records found\n".to_owned(), None, "line 1 does"),
        (one.replace('\n', " # 1 day\n"), None, "20, and 10 more do"),
    ] {
        assert_fails(Codes::read(file.as_bytes(), column), reason);
        assert!(Codes::read_as_is(file.as_bytes(), column).is_ok(), "{file}");
    }
}

#[test]
fn codes_of_one_kind_are_all_kept_however_many() {
    for count in [1, 2, 3, 10, 21, 40, 41, 100] {
        for code in [|n| format!("{n}"), |n| format!("GIFT-{n}"), |n| format!("AB {n:04}")] {
            let code: fn(usize) -> String = code;
            let file: Vec<_> = (1..=count).map(code).collect();
            let read = Codes::read(file.join("\n").as_bytes(), None).unwrap();
            assert!(read.list().iter().eq(&file), "{file:?}");
        }
    }
}

#[test]
fn markup_and_an_endless_row_are_refused() {
    let sheet = "<?xml version=\"1.0\"?>\n<Row>\n<Cell>K7Q2M9X4</Cell>\n</Row>\n";
    assert_fails(Codes::read_as_is(sheet.as_bytes(), None), "XML");
    let commas = format!("a\n{}", ",".repeat(2 << 20));
    assert_fails(Codes::read(commas.as_bytes(), None), "line 2 begins a row of over 1 MiB");
    let blank = format!("a\n{}b", "\n".repeat(2 << 20));
    assert_eq!(Codes::read(blank.as_bytes(), None).unwrap().list().len(), 2);
}
