//! Reading the IDs or numbers that are in use, as a database's client prints them.
//!
//! A number that is misread as none would be handed out again. So only lines that cannot hold one
//! are passed over, and any other must be a number of the sequence.

mod lines;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, io::BufRead};

use self::lines::{
    Expanded, bare, holds_no_number, is_failure, is_plain, may_continue_row, read_line,
    sql_literals,
};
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

const BYTE_ORDER_MARK: &str = "\u{feff}";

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
    /// The name's earlier definitions, whose numbers may be in the same column. Each stands in all
    /// the widths that it has had, since a restore may have put a widening off.
    earlier: Vec<Vec<Rules>>,
    /// Earlier periods are closed, so their numbers are not kept.
    from: Period,
    /// Whether a serial may have another width than the definition says: a backup may lack an
    /// `alter`, and a definition that is given anew lacks the earlier widths.
    takes_any_width: bool,
}

impl InUse {
    pub fn new(rules: Rules, earlier: Vec<Rules>, from: Period) -> InUse {
        let earlier = earlier.iter().map(Rules::in_each_width).collect();
        InUse { rules, earlier, from, takes_any_width: false }
    }

    /// Its memory grows with the partitions, not with the lines.
    pub fn read(&self, mut input: impl BufRead) -> Result<Found> {
        let mut earlier = vec![None; self.earlier.len()];
        let (mut highest, mut has_number, mut has_heading) = (Highest::new(), false, false);
        let (mut bytes, mut count, mut after_return) = (Vec::new(), 0_u64, false);
        let lenient = InUse { takes_any_width: true, ..self.clone() };
        let (mut expanded, mut first_marked) = (Expanded::default(), Vec::new());
        while let Some(end) = read_line(&mut input, &mut bytes, count + 1)? {
            let is_second_half = after_return && end == b'\n' && bytes.is_empty();
            (count, after_return) = (count + u64::from(!is_second_half), end == b'\r');
            let at_line =
                |cause: &dyn std::fmt::Display| Error::Invalid(format!("line {count}: {cause}"));
            let line = str::from_utf8(&bytes).map_err(|_| at_line(&"it is not UTF-8 text"))?;
            // A byte order mark may also have found its way into a partition's name.
            let marked = Some(line).filter(|line| line.starts_with(BYTE_ORDER_MARK));
            let mut marked = marked.and_then(|line| self.readings(line).ok()).unwrap_or_default();
            if count == 1 && !line.starts_with(&BYTE_ORDER_MARK.repeat(2)) {
                first_marked = std::mem::take(&mut marked);
            }
            let line = line.trim_start_matches(BYTE_ORDER_MARK);
            let has_drawn_borders = line.contains('│') && self.readings(line).is_err();
            let with_bars = has_drawn_borders.then(|| line.replace('│', "|"));
            let line = with_bars.as_deref().unwrap_or(line);
            if !is_second_half {
                expanded.note(line);
            }
            let is_earlier = self.note_earlier(line, &mut earlier);
            let numbers = match self.readings_with_zeros(line) {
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
                Err(_) if has_number && may_continue_row(line) => {
                    return Err(at_line(
                        &"it may be the rest of the row above, which the table has wrapped; list \
                          the rows without borders",
                    ));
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
            self.raise(&mut highest, numbers.into_iter().chain(marked));
            if highest.len() > MAX_COUNTERS {
                return Err(at_line(&format!("the list names over {MAX_COUNTERS} counters")));
            }
        }
        // The first mark is the file's own, unless other lines have such a partition too.
        first_marked.retain(|((name, _), _)| {
            let key = name.as_deref().map(|name| self.rules.partition_key(name));
            highest.keys().any(|(partition, _)| partition.as_deref() == key.as_deref())
        });
        self.raise(&mut highest, first_marked);
        if !has_number {
            invalid!("the list holds no number; if none is in use, give the floor 0 instead");
        }
        if expanded.seems_likely(highest.len()) && !self.rules.prints_partition() {
            invalid!(
                "the list seems to have a line for each column, as psql's expanded display does; \
                 give each row on one line (psql -X), with no empty lines"
            );
        }
        Ok(Found { highest, earlier })
    }

    fn raise(&self, highest: &mut Highest, numbers: impl IntoIterator<Item = (Key, i64)>) {
        for ((name, period), serial) in numbers.into_iter().filter(|(at, _)| at.1 >= self.from) {
            let partition = name.map(|name| self.rules.partition_key(&name).into_owned());
            let known = highest.entry((partition, period)).or_insert(serial);
            *known = serial.max(*known);
        }
    }

    /// Raises what is `known` of each earlier definition that could have printed this line. A
    /// backup may lack a time in which the name had that definition again.
    fn note_earlier(&self, line: &str, known: &mut [Option<StoredFloor>]) -> bool {
        let mut is_earlier = false;
        for (widths, known) in self.earlier.iter().zip(known) {
            let cells = [bare(line), bare(line).rsplit(SEPARATORS).next().map_or(line, bare)];
            let read = |text| widths.iter().find_map(|rules| rules.parse_loosely(None, text).ok());
            if let Some(number) = cells.into_iter().find_map(read) {
                let printed = StoredFloor { above: number.serial(), through: number.date };
                *known = Some(known.map_or(printed, |known| known.join(printed)));
                is_earlier = true;
            }
        }
        is_earlier
    }

    /// The readings of a line, and of its number with the zeros that a column of integers drops
    /// from a date such as `012027`.
    fn readings_with_zeros(&self, line: &str) -> Result<Vec<(Key, i64)>> {
        let mut readings = self.readings(line);
        if !self.rules.can_begin_with_fixed_zero() {
            return readings;
        }
        let before = line.trim_end_matches(|c: char| !c.is_ascii_digit());
        let (before, number) =
            line.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        for zeros in ["0", "00", "000"] {
            if let Ok(more) = self.readings(&[before, zeros, number].concat()) {
                readings = Ok([readings.unwrap_or_default(), more].concat());
            }
        }
        readings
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
        let mut tidied = self.tidied_readings(line);
        if let Some((partition, number)) = sql_literals(line)
            && let Ok(reading) = self.read_cells(Some(&partition), number)
        {
            tidied = Ok([tidied.unwrap_or_default(), vec![reading]].concat());
        }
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
        if literal.is_empty() && tidied.is_err() {
            return tidied;
        }
        // In CSV, what looks like a border is part of the name too.
        for (column, text) in [',', ';'].into_iter().filter_map(|sign| line.rsplit_once(sign)) {
            let quoted = column.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            let column = quoted.map_or(column.to_owned(), |inner| inner.replace("\"\"", "\""));
            literal.extend(self.read_cells(Some(column.trim()), bare(text)));
        }
        Ok([tidied.unwrap_or_default(), literal].concat())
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
