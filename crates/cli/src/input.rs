//! Files that the command reads.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use idlease_client::Error;

/// A file and its size, or stdin if the path is `-`.
pub fn open(path: &Path) -> Result<(Box<dyn Read + Send>, Option<u64>), Error> {
    if path == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let unreadable = |error| Error::Invalid(format!("cannot read {}: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    Ok((Box::new(file), Some(size)))
}
