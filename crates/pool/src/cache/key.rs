//! What tells one cached list from another.

use std::fmt::Display;

/// The parameters of a query. Keys are equal only if they have the same parts in the same order.
///
/// A key is a 256-bit BLAKE3 hash, so parameters of any length are fine, and never reach Redis.
///
/// ```
/// use idlease_pool::Key;
///
/// assert_ne!(Key::new("ab").with("c"), Key::new("a").with("bc"));
/// assert_ne!(Key::new("a").with_optional(None::<u8>), Key::new("a").with_optional(Some("")));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Key(blake3::Hash);

impl Key {
    /// A key of one part.
    pub fn new(part: impl Display) -> Key {
        Key(blake3::Hash::from_bytes([0; 32])).with(part)
    }

    /// Adds a part, as the text that it prints.
    pub fn with(self, part: impl Display) -> Key {
        self.with_optional(Some(part))
    }

    /// Adds a part that may be absent, which is not the same as empty.
    pub fn with_optional(self, part: Option<impl Display>) -> Key {
        let text = part.map(|part| format!("={part}")).unwrap_or_default();
        Key(blake3::keyed_hash(self.0.as_bytes(), text.as_bytes()))
    }

    pub(super) fn hex(&self) -> impl Display {
        self.0.to_hex()
    }
}

impl From<&str> for Key {
    fn from(part: &str) -> Key {
        Key::new(part)
    }
}
