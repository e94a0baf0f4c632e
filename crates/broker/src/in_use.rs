//! Reading the IDs or numbers that are in use, as a database's client prints them.
//!
//! A number that is misread as none would be handed out again. So only lines that cannot hold one
//! are passed over, and any other must be a number of the sequence.

use std::{collections::BTreeMap, io::BufRead};

use crate::{
    Period, Rules,
    error::{Error, Result, invalid},
    name,
    record::StoredFloor,
};

/// The longest line, in bytes.
const MAX_LINE: usize = 4096;

/// The most counters that one list can name.
pub(crate) const MAX_COUNTERS: usize = 5_000_000;

/// What can stand between two columns.
const SEPARATORS: [char; 4] = ['\t', '|', ';', ','];

/// A counter's partition and period.
type Key = (Option<String>, Period);

/// The highest serial in use of each counter.
pub(crate) type Highest = BTreeMap<Key, i64>;

/// What a list holds.
pub(crate) struct Found {
    pub highest: Highest,
    /// The highest serial and the latest date of each earlier definition, in their order.
    pub earlier: Vec<Option<StoredFloor>>,
}

#[derive(Clone)]
pub(crate) struct InUse {
    rules: Rules,
    /// The name's earlier definitions, whose numbers may be in the same column.
    earlier: Vec<Rules>,
    /// Earlier periods are closed, so their numbers are not kept.
    from: Period,
    /// Whether a serial may have another width than the definition says: a backup may lack an
    /// `alter`, and a definition that is given anew lacks the earlier widths.
    takes_any_width: bool,
}

impl InUse {
    pub fn new(rules: Rules, earlier: Vec<Rules>, from: Period) -> InUse {
        InUse { rules, earlier, from, takes_any_width: false }
    }

    /// Its memory grows with the partitions, not with the lines.
    pub fn read(&self, mut input: impl BufRead) -> Result<Found> {
        let mut earlier = vec![None; self.earlier.len()];
        let (mut highest, mut has_number, mut has_heading) = (Highest::new(), false, false);
        let (mut bytes, mut count, mut after_return) = (Vec::new(), 0_u64, false);
        let lenient = InUse { takes_any_width: true, ..self.clone() };
        while let Some(end) = read_line(&mut input, &mut bytes, count + 1)? {
            let is_second_half = after_return && end == b'\n' && bytes.is_empty();
            (count, after_return) = (count + u64::from(!is_second_half), end == b'\r');
            let at_line =
                |cause: &dyn std::fmt::Display| Error::Invalid(format!("line {count}: {cause}"));
            let line = str::from_utf8(&bytes).map_err(|_| at_line(&"it is not UTF-8 text"))?;
            let line = line.trim_start_matches('\u{feff}');
            let is_earlier = self.note_earlier(line, &mut earlier);
            let numbers = match self.readings(line) {
                // In another base, a heading can be a number, and one far above all that are in use.
                Ok(_) if !has_heading && !has_number && !line.contains(char::is_numeric) => {
                    return Err(at_line(&format!(
                        "is {:?} a heading? If so, leave it out. If not, put a heading such as \
                         \"in use:\" above it",
                        line.trim()
                    )));
                }
                Ok(numbers) => numbers,
                Err(_) if is_failure(line) => {
                    return Err(at_line(&"it reports an error, so the list may not be whole"));
                }
                Err(_) if holds_no_number(line, has_number) => {
                    has_heading |= line.contains(char::is_alphabetic);
                    continue;
                }
                // A column of integers drops the padding, so the line may be of this definition too.
                Err(_) if is_earlier => lenient.readings(line).unwrap_or_default(),
                // A remark with a date in it could pass for a partition and a short serial.
                Err(error) if line.starts_with('#') => return Err(at_line(&error)),
                Err(error) => lenient.readings(line).map_err(|_| at_line(&error))?,
            };
            has_number = true;
            for ((name, period), serial) in numbers.into_iter().filter(|(at, _)| at.1 >= self.from)
            {
                let partition = name.map(|name| self.rules.partition_key(&name).into_owned());
                let known = highest.entry((partition, period)).or_insert(serial);
                *known = serial.max(*known);
            }
            if highest.len() > MAX_COUNTERS {
                return Err(at_line(&format!("the list names over {MAX_COUNTERS} counters")));
            }
        }
        if !has_number {
            invalid!("the list holds no number; if none is in use, give the floor 0 instead");
        }
        Ok(Found { highest, earlier })
    }

    /// Raises what is `known` of each earlier definition that could have printed this line. A
    /// backup may lack a time in which the name had that definition again.
    fn note_earlier(&self, line: &str, known: &mut [Option<StoredFloor>]) -> bool {
        let mut is_earlier = false;
        for (rules, known) in self.earlier.iter().zip(known) {
            let last_cell = bare(line).rsplit(SEPARATORS).next().map_or(line, bare);
            if let Ok(number) = rules
                .parse_loosely(None, bare(line))
                .or_else(|_| rules.parse_loosely(None, last_cell))
            {
                let printed = StoredFloor { above: number.serial(), through: number.date };
                *known = Some(known.map_or(printed, |known| known.join(printed)));
                is_earlier = true;
            }
        }
        is_earlier
    }

    /// What a line can mean. Raising a counter too many is safe, so every reading counts.
    fn readings(&self, line: &str) -> Result<Vec<(Key, i64)>> {
        if self.rules.prints_partition() {
            return self.printed_readings(line);
        }
        // A partition may hold bars, but a third column is far more likely.
        let has_three_columns = !line.contains('\t') && bare(line).matches('|').count() > 1;
        if has_three_columns && self.read_cells(None, line).is_err() {
            invalid!("{:?} has more than two columns; give only partition and number", line.trim());
        }
        let tidied = self.tidied_readings(line);
        if !line.contains(['"', '\\', '|', ';', ',']) {
            return tidied;
        }
        // What looks like quoting or an empty column may be part of a partition's name.
        let line = line.trim();
        let line = line.strip_prefix("| ").and_then(|rest| rest.strip_suffix(" |")).unwrap_or(line);
        let mut literal = Vec::new();
        for line in [line, &line.replace("\\\\", "\\")] {
            let split = ['\t', '|'].into_iter().find_map(|separator| line.rsplit_once(separator));
            literal.extend(self.read_cells(None, line.trim()));
            literal.extend(split.and_then(|(a, b)| self.read_cells(Some(a.trim()), b.trim()).ok()));
        }
        match tidied {
            Err(error) if literal.is_empty() => Err(error),
            tidied => Ok([tidied.unwrap_or_default(), literal].concat()),
        }
    }

    /// A format that prints the partition would take whatever stands beside a number for a part of
    /// that. So a line is one number whose partition is plain, or a partition and its number.
    fn printed_readings(&self, line: &str) -> Result<Vec<(Key, i64)>> {
        let whole = self.read_cells(None, bare(line));
        if let Ok(number @ ((Some(partition), _), _)) = &whole
            && partition.chars().all(is_plain)
        {
            // What looks like quoting or an empty column may be part of the name.
            let literal = Some(line.trim()).filter(|&line| line != bare(line));
            let literal = literal.and_then(|line| self.read_cells(None, line).ok());
            return Ok([number.clone()].into_iter().chain(literal).collect());
        }
        let line = line.trim();
        let line = line.strip_prefix("| ").and_then(|rest| rest.strip_suffix(" |")).unwrap_or(line);
        let unescaped = [line.to_owned(), line.replace("\\\\", "\\")];
        let splits = unescaped.iter().flat_map(|line| {
            line.match_indices(SEPARATORS)
                .map(|(at, _)| [&line[..at], &line[at + 1..]].map(str::trim))
        });
        let pairs = splits.flat_map(|cells| {
            [cells.map(str::to_owned), cells.map(|cell| bare(cell).replace("\"\"", "\""))]
        });
        let agreeing = pairs.filter_map(|[column, text]| {
            let number = self.read_cells(None, &text).ok()?;
            let printed = number.0.0.as_deref().map(name::fold_partition);
            (printed == Some(name::fold_partition(&column))).then_some(number)
        });
        match (agreeing.collect::<Vec<_>>(), whole) {
            (numbers, _) if !numbers.is_empty() => Ok(numbers),
            (_, Err(error)) => Err(error),
            (_, Ok(((partition, _), _))) => invalid!(
                "is {:?} a partition? If so, put the partition and a tab before each number. If \
                 not, leave out all but the numbers",
                partition.unwrap_or_default()
            ),
        }
    }

    /// One number, and the column before it if there is one.
    fn read_cells(&self, column: Option<&str>, text: &str) -> Result<(Key, i64)> {
        column.filter(|_| !self.rules.prints_partition()).map(name::check_partition).transpose()?;
        let (partition, period, serial) = match self.takes_any_width {
            true => self.rules.read_in_any_width(column, text)?,
            false => self.rules.read_in_use(column, text)?,
        };
        match (self.rules.definition().partitioned, &partition) {
            (true, None) => invalid!("{text:?} lacks its partition; put that and a tab before it"),
            (false, Some(column)) => {
                invalid!(
                    "{column:?} and {text:?} are two columns, but the sequence has no partitions"
                )
            }
            _ => Ok(((partition, period), serial)),
        }
    }

    /// The readings of a line without its borders and quotes: as one cell, and as two.
    fn tidied_readings(&self, line: &str) -> Result<Vec<(Key, i64)>> {
        let line = bare(line);
        let whole = self.read_cells(None, line);
        let split = SEPARATORS.into_iter().find_map(|separator| {
            let (column, text) = line.rsplit_once(separator)?;
            // CSV would quote such a partition. More likely, the ID has a separator for thousands.
            let is_unquoted = matches!(separator, ',' | ';') && !column.trim().starts_with('"');
            if is_unquoted && column.contains(separator) {
                return Some(Err(Error::Invalid(format!("{line:?} has more than two columns"))));
            }
            Some(self.read_cells(Some(&bare(column).replace("\"\"", "\"")), bare(text)))
        });
        match (whole, split) {
            (Ok(whole), split) => {
                Ok([whole].into_iter().chain(split.and_then(Result::ok)).collect())
            }
            (Err(_), Some(split)) => Ok(vec![split?]),
            (Err(error), None) => Err(error),
        }
    }
}

/// Whether no tool puts this character between a value and what stands beside it.
fn is_plain(c: char) -> bool {
    let is_border = matches!(c, '\u{2500}'..='\u{257f}');
    c.is_ascii_alphanumeric()
        || "_-.@".contains(c)
        || !(c.is_ascii() || c.is_whitespace() || is_border)
}

/// A cell without a table's borders, the separators of empty columns, and the quotes around it.
fn bare(cell: &str) -> &str {
    let cell = cell.trim_end_matches(|c: char| c.is_whitespace() || "|;,".contains(c));
    let cell = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '|');
    let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.replace("\"\"", "").contains('"')).map_or(cell, str::trim)
}

/// Whether a database's client has printed this in place of rows.
fn is_failure(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    line.contains("error:") || line.contains("fatal:") || line.starts_with("error ")
}

/// Whether this is an empty row, a ruler, a row whose number is `NULL`, a count of rows, or a
/// heading. Words after the first number are no heading: they may be a tenant's, or a complaint.
fn holds_no_number(line: &str, is_after_first: bool) -> bool {
    let inside_borders = line.trim().strip_prefix('|').and_then(|rest| rest.strip_suffix('|'));
    let last_cell = inside_borders.unwrap_or(line).rsplit(SEPARATORS).next();
    let is_null = matches!(last_cell.map(bare), Some("" | "NULL" | "null" | "\\N"));
    let is_text = is_after_first && line.contains(char::is_alphabetic) && !is_null;
    let words: Vec<_> = line.trim().trim_start_matches('(').split(' ').collect();
    let is_count = matches!(words[..], [count, "row)" | "rows)"] | [count, "row" | "rows", "in", "set", ..]
        if count.bytes().all(|byte| byte.is_ascii_digit()));
    is_count || !(is_text || line.contains(char::is_numeric))
}

/// Reads up to the next `\n` or `\r`, which it returns. The last line may lack one.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>, number: u64) -> Result<Option<u8>> {
    line.clear();
    loop {
        let failed = |error| Error::Invalid(format!("cannot read line {number}: {error}"));
        let ahead = input.fill_buf().map_err(failed)?;
        if ahead.is_empty() {
            return Ok((!line.is_empty()).then_some(b'\n'));
        }
        let end = ahead.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (length, last) = (end.unwrap_or(ahead.len()), end.map(|end| ahead[end]));
        if line.len() + length > MAX_LINE {
            invalid!("line {number} is longer than {MAX_LINE} bytes; give one number a line");
        }
        line.extend_from_slice(&ahead[..length]);
        input.consume(length + usize::from(last.is_some()));
        if last.is_some() {
            return Ok(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Definition;

    fn read(definition: &Definition, text: &str) -> Result<Vec<(String, i64)>> {
        let reader = InUse::new(Rules::new(definition)?, Vec::new(), Period::NONE);
        let highest = reader.read(text.as_bytes())?.highest.into_iter();
        Ok(highest
            .map(|((partition, _), serial)| (partition.unwrap_or_default(), serial))
            .collect())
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
            (&printed, "a\ta-010\nb\tb-007\n"),
            (&unprinted, "tenant\tid\na\t10\nb\t7\na\t9\n"),
            (&unprinted, " tenant | id \n---+---\n a | 10\n b |  7\n"),
            (&unprinted, "\"a\",\"10\"\nb;7\n"),
        ] {
            assert_eq!(
                read(definition, text),
                Ok(vec![("a".into(), 10), ("b".into(), 7)]),
                "{text}"
            );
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
}
