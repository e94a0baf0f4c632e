//! The version that everything stored carries.

use idlease_client::{Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The version that this release writes, and the newest that it reads.
pub(crate) const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

fn check(what: &str, version: u32) -> Result<()> {
    if version > VERSION.into() {
        return Err(Error::Unreadable(format!(
            "{what} has format {version}, and this release reads up to {VERSION}; upgrade idlease"
        )));
    }
    Ok(())
}

/// Binary data without the version, which is its last byte.
pub(crate) fn strip_version(what: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    check(what, bytes.pop().unwrap_or_default().into())?;
    Ok(bytes)
}

pub(crate) fn to_json(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION.into(), content })
        .expect("what is stored has only string keys")
}

pub(crate) fn from_json<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    let damaged = |error| Error::Unreadable(format!("{what}: {error}"));
    check(what, serde_json::from_str::<Versioned<()>>(text).map_err(damaged)?.version)?;
    serde_json::from_str(text).map_err(damaged)
}
