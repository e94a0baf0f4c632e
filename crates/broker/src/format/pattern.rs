//! Reading the pattern language.

use std::ops::Range;

use super::{
    Check, Fixed, Format, MAX_FORMAT, Part, PartitionAt, Radix,
    field::{FIELDS, Field},
};
use crate::error::{Result, invalid};

impl Format {
    /// Fills in the parts, and what they say.
    pub(super) fn scan(&mut self, pattern: &str) -> Result<()> {
        if pattern.len() > MAX_FORMAT {
            invalid!("the format is {} bytes long; the limit is {MAX_FORMAT}", pattern.len());
        }
        if pattern.chars().any(char::is_control) || pattern.trim() != pattern {
            invalid!("the format {pattern:?} holds a control character, or a space at one end");
        }
        let mut rest = pattern;
        while let Some(brace) = rest.find(['{', '}']) {
            self.literal(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                self.literal(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let Some((field, after)) = rest.strip_prefix('{').and_then(|r| r.split_once('}'))
            else {
                invalid!("the format {pattern:?} has an unmatched brace; double it to print one");
            };
            match field.split_once(':').unwrap_or((field, "")) {
                ("partition", "") => self.partition()?,
                ("seq", _) => {
                    self.serial(field, pattern.len() - rest.len()..pattern.len() - after.len())?
                }
                ("check", scheme) => self.check(scheme)?,
                _ => self.date_fields(field)?,
            }
            rest = after;
        }
        self.literal(rest);
        if self.serial_field.is_empty() {
            invalid!("the format {pattern:?} has no {{seq}}, so its numbers would repeat");
        }
        Ok(())
    }

    fn partition(&mut self) -> Result<()> {
        if self.prints_partition() {
            invalid!("the format has {{partition}} twice");
        }
        self.partition_at =
            if self.serial_field.is_empty() { PartitionAt::Front } else { PartitionAt::Back };
        self.parts.push(Part::Partition);
        Ok(())
    }

    fn serial(&mut self, field: &str, place: Range<usize>) -> Result<()> {
        if !self.serial_field.is_empty() {
            invalid!("the format has {{seq}} twice");
        }
        let mut options: Vec<_> = field.split(':').skip(1).collect();
        if let Some(name) = options.pop_if(|last| last.starts_with(char::is_alphabetic)) {
            let named = Radix::NAMED.iter().find(|named| named.0.eq_ignore_ascii_case(name));
            let Some(&(_, radix)) = named else {
                invalid!("the base in {{{field}}} must be hex, base32, base36 or base62");
            };
            self.radix = radix;
        }
        let widest = self.radix.widest();
        self.width = match (options.first().map(|width| width.parse()), options.len()) {
            (None, _) => None,
            (Some(Ok(width)), 1) if (1..=widest).contains(&width) => Some(width),
            (_, 2..) => invalid!("{{{field}}} takes a width and then a base, as in {{seq:5:hex}}"),
            _ => invalid!("the width in {{{field}}} must be from 1 to {widest}"),
        };
        self.serial_field = place;
        self.parts.push(Part::Serial);
        Ok(())
    }

    fn check(&mut self, scheme: &str) -> Result<()> {
        let scheme = match &*scheme.to_ascii_lowercase() {
            "" | "damm" => Check::Damm,
            "luhn" => Check::Luhn,
            _ => invalid!("unknown check {scheme:?}: write {{check}}, or {{check:luhn}}"),
        };
        if self.serial_field.is_empty() || self.check.replace(scheme).is_some() {
            invalid!("{{check}} covers the digits before it, so it must follow {{seq}}, and once");
        }
        if self.radix != Radix::Decimal {
            invalid!("{{check}} covers only digits, so it needs a decimal serial");
        }
        let fixed = self.fixed();
        fixed.check_at = Some(fixed.text.len());
        fixed.text.push(b'0');
        Ok(())
    }

    fn date_fields(&mut self, field: &str) -> Result<()> {
        let named = |letters| FIELDS.into_iter().find(|field| field.letters == letters);
        if let Some(alone) = named(field) {
            self.date_field(alone);
            return Ok(());
        }
        let mut rest = field;
        loop {
            let run = rest.len() - rest.trim_start_matches(|c| rest.starts_with(c)).len();
            let (letters, after) = rest.split_at(run);
            match named(letters) {
                Some(field) => self.date_field(field),
                None if letters.starts_with(['-', '_', '/', '.', ':', ' ']) => {
                    self.literal(letters)
                }
                None => invalid!("unknown field {{{field}}}: {}", explain_unknown(field, letters)),
            }
            rest = after;
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    fn date_field(&mut self, field: Field) {
        self.finest = self.finest.max(field.quantity.unit());
        let fixed = self.fixed();
        fixed.fields.push((fixed.text.len(), field));
        fixed.text.resize(fixed.text.len() + field.length(), b'0');
    }

    fn literal(&mut self, text: &str) {
        if !text.is_empty() {
            self.fixed().text.extend(text.as_bytes());
        }
    }

    fn fixed(&mut self) -> &mut Fixed {
        if !matches!(self.parts.last(), Some(Part::Fixed(_))) {
            self.parts.push(Part::Fixed(Fixed::default()));
        }
        match self.parts.last_mut() {
            Some(Part::Fixed(fixed)) => fixed,
            _ => unreachable!("a fixed part was just pushed"),
        }
    }
}

fn explain_unknown(field: &str, letters: &str) -> String {
    let all = FIELDS.map(|each| each.letters);
    let like = |text| all.iter().find(|each| each.eq_ignore_ascii_case(text)).zip(Some(text));
    let hint = match like(field).or(like(letters)) {
        Some((meant, text)) => format!("; write {meant} for {text}"),
        None if field.contains("FY") => "; a fiscal year needs braces of its own".to_owned(),
        None => String::new(),
    };
    format!("the fields are seq, partition, check, {}{hint}", all.join(", "))
}
