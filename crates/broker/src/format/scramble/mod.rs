//! The keyed permutation that hides a serial: FF1 of NIST SP 800-38G, with AES-128.
//!
//! The tweak is the period's digits, a slash, and the name of the partition's counter. Printed
//! numbers depend on all this, so none of it can ever change.

#[cfg(feature = "scramble")]
mod ff1;
#[cfg(feature = "scramble")]
mod shared_aes;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// The least number of values that FF1 is approved for.
pub(crate) const LEAST_VALUES: i64 = 1_000_000;

/// A sequence's key. It is stored with the record, and shown nowhere.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key([u8; 16]);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// All that decides the permutation, apart from the format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Secret {
    pub key: Key,
    pub folds_partitions: bool,
}

/// Fails unless this build has the cipher.
pub(crate) fn check_built_in() -> Result<()> {
    if !cfg!(feature = "scramble") {
        crate::error::invalid!("a scrambled sequence needs the Cargo feature `scramble`");
    }
    Ok(())
}

#[cfg(feature = "scramble")]
pub(super) use ff1::Scrambler;

#[cfg(not(feature = "scramble"))]
impl Key {
    /// There is none without the cipher, and so no sequence is created.
    pub(crate) fn fresh() -> Option<Key> {
        None
    }
}

/// Without the cipher, no value of this type exists.
#[cfg(not(feature = "scramble"))]
pub(super) enum Scrambler {}

#[cfg(not(feature = "scramble"))]
impl Scrambler {
    pub fn hide(&self, _: crate::Period, _: &str, _: u64) -> Option<u64> {
        match *self {}
    }

    pub fn reveal(&self, _: crate::Period, _: &str, _: u64) -> Option<u64> {
        match *self {}
    }
}
