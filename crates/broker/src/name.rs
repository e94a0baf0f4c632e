//! What users may call sequences, partitions and key prefixes.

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
    fn only_a_close_name_is_suggested() {
        let names = || vec!["orders".to_owned(), "invoices".to_owned()];
        assert_eq!(nearest("oredrs", names()).as_deref(), Some("orders"));
        assert_eq!(nearest("ORDERS", names()).as_deref(), Some("orders"));
        assert_eq!(nearest("users", names()), None);
    }
}
