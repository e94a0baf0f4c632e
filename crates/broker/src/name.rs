//! What users may call sequences, partitions and key prefixes.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, char::is_public_assigned};

use crate::error::{Result, invalid};

/// The longest name of a sequence, partition or prefix, in bytes.
pub const MAX_NAME: usize = 128;

/// Checks the name of a sequence. It holds no braces, which would break its Cluster hash tag.
pub fn check_name(name: &str) -> Result<()> {
    check_word("sequence name", name)
}

pub(crate) fn check_prefix(prefix: &str) -> Result<()> {
    check_word("key prefix", prefix)
}

pub(crate) fn check_partition(partition: &str) -> Result<()> {
    check_length("partition", partition)?;
    if partition.chars().any(char::is_control) {
        invalid!("the partition {partition:?} holds a control character");
    }
    if partition.trim() != partition {
        invalid!("the partition {partition:?} begins or ends with a space");
    }
    Ok(())
}

/// The one spelling of all partitions that differ only in letter case or Unicode form.
///
/// It is stored, so it must never change. Unicode keeps the case and the decomposition of a
/// character once that is assigned.
pub fn fold_partition(partition: &str) -> Cow<'_, str> {
    if partition.is_ascii() {
        let has_capital = partition.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capital { partition.to_ascii_lowercase().into() } else { partition.into() };
    }
    // The way through capitals joins `ß` with `ss`, and the two small sigmas.
    let once = |text: &String| {
        let small = text.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        Some(small.flat_map(char::to_lowercase).nfkc().collect()).filter(|next| next != text)
    };
    let steps = std::iter::successors(Some(partition.to_owned()), once);
    steps.take(8).last().unwrap_or_default().into()
}

/// Checks what folding needs beyond [`check_partition`].
pub(crate) fn check_foldable(partition: &str) -> Result<()> {
    if partition.is_ascii() {
        return Ok(());
    }
    let is_private = |c| matches!(c, '\u{e000}'..='\u{f8ff}');
    if let Some(unknown) = partition.chars().find(|&c| !is_public_assigned(c) && !is_private(c)) {
        invalid!("the partition {partition:?} holds {unknown:?}, which Unicode has not assigned");
    }
    check_partition(&fold_partition(partition)).or_else(|error| {
        invalid!("the partition {partition:?} has no plain spelling, since {error}")
    })
}

fn check_word(what: &str, word: &str) -> Result<()> {
    check_length(what, word)?;
    if let Some(bad) = word.chars().find(|&c| !c.is_alphanumeric() && !"_-.:".contains(c)) {
        invalid!("the {what} {word:?} holds {bad:?}; use letters, digits and _ - . :");
    }
    if word.starts_with(['-', '.']) {
        invalid!("the {what} {word:?} must not begin with '-' or '.'");
    }
    Ok(())
}

fn check_length(what: &str, text: &str) -> Result<()> {
    match text.len() {
        0 => invalid!("the {what} is empty"),
        1..=MAX_NAME => Ok(()),
        length => invalid!("the {what} is {length} bytes long; the limit is {MAX_NAME}"),
    }
}

/// The name that `typed` is most likely a slip for.
pub(crate) fn nearest(typed: &str, names: Vec<String>) -> Option<String> {
    let lower = typed.to_lowercase();
    let tolerance = (typed.chars().count() / 3).clamp(1, 3);
    names
        .into_iter()
        .filter(|name| name != typed)
        .map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_escape_a_key_are_refused() {
        for bad in ["", "a{b}", "a b", "a/b", "-n", "..", "a\n", &"x".repeat(MAX_NAME + 1)] {
            assert!(check_name(bad).is_err(), "{bad:?}");
        }
        for good in ["orders", "shop:order_id", "leaf-segment.test", "订单"] {
            assert_eq!(check_name(good), Ok(()));
        }
    }

    #[test]
    fn spellings_of_one_name_fold_alike_and_for_good() {
        for (folded, spellings) in [
            ("acme", ["ACME", "Acme", "ＡＣＭＥ"]),
            ("café", ["CAFÉ", "Cafe\u{301}", "CAFE\u{301}"]),
            ("strasse", ["Straße", "STRAẞE", "STRASSE"]),
            ("οδοσ", ["ΟΔΟΣ", "οδος", "Οδοσ"]),
        ] {
            assert_eq!(spellings.map(fold_partition), [folded; 3]);
        }
        for c in ('\0'..'\u{20000}').filter(|&c| is_public_assigned(c)) {
            let folded = fold_partition(&c.to_string()).into_owned();
            assert_eq!(fold_partition(&folded), folded, "{c:?}");
        }
        assert!(check_foldable("a\u{378}").is_err() && check_foldable(&"ﷺ".repeat(9)).is_err());
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = || vec!["orders".to_owned(), "invoices".to_owned()];
        assert_eq!(nearest("oredrs", names()).as_deref(), Some("orders"));
        assert_eq!(nearest("ORDERS", names()).as_deref(), Some("orders"));
        assert_eq!(nearest("users", names()), None);
    }
}
