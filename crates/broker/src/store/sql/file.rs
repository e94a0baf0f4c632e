//! Making sure that a SQLite store's path still leads to the file that this client opened.
//!
//! An open file outlives its name. A client that went on with a removed file would hand out IDs
//! that no other client can know of, so the path is checked before and after each transaction.
//!
//! Nothing here opens the file: closing it again would give up the locks that SQLite holds on it.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use super::failure::Failure;
use crate::error::{Error, Result};

pub(super) struct WatchedFile {
    /// Absolute, so that a change of the working directory does not change the store.
    path: PathBuf,
    url: String,
    /// The file that was first opened.
    opened: OnceLock<FileId>,
    /// Set for good once the path has led elsewhere.
    lost: OnceLock<Error>,
}

/// What tells one file from another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileId {
    /// The numbers of the device and the inode, where the system has them.
    numbers: Option<(u64, u64)>,
    /// A new file often gets the inode of one that was just removed.
    created: Option<SystemTime>,
}

impl WatchedFile {
    pub fn new(path: &Path, url: &str) -> Result<WatchedFile> {
        Ok(WatchedFile {
            path: path::absolute(path).map_err(|error| Error::setup(url, error))?,
            url: url.to_owned(),
            opened: OnceLock::new(),
            lost: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file at the path, if there is one. Fails if another was opened before.
    pub fn check(&self) -> Result<Option<FileId>> {
        if let Some(error) = self.lost.get() {
            return Err(error.clone());
        }
        let found = match fs::metadata(&self.path) {
            Ok(metadata) => Some(FileId::of(&metadata)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(Error::setup(&self.url, error)),
        };
        if self.opened.get().is_none_or(|opened| Some(*opened) == found) {
            return Ok(found);
        }
        let event = if found.is_some() { "replaced by another" } else { "removed or moved" };
        let cause = format!(
            "the file was {event} while this process had it open. With the right file in place, \
             restart this process; if that file is an older copy, first run \
             `idlease recover --restored`"
        );
        Err(self.lost.get_or_init(|| Error::setup(&self.url, cause)).clone())
    }

    /// Notes that a connection was opened. It has the file `before` if that is still at the path.
    pub fn note_opened(&self, before: FileId) -> Result<(), Failure> {
        if self.check()? != Some(before) {
            let cause = "the file changed while it was being opened";
            return Err(Failure::Conflict(Error::unavailable(&self.url, cause)));
        }
        self.opened.get_or_init(|| before);
        Ok(())
    }

    /// The canonical path, which survives a restore, and the inode, which survives a move.
    pub fn names(&self) -> Result<Vec<String>> {
        let inode = self.check()?.and_then(|file| file.numbers).map(|(_, n)| format!("inode {n}"));
        let path = self.path.canonicalize().map_err(|error| Error::setup(&self.url, error))?;
        Ok([path.display().to_string()].into_iter().chain(inode).collect())
    }
}

impl FileId {
    #[cfg(unix)]
    fn of(metadata: &fs::Metadata) -> FileId {
        use std::os::unix::fs::MetadataExt;
        FileId { numbers: Some((metadata.dev(), metadata.ino())), created: metadata.created().ok() }
    }

    /// Windows lets nobody remove or replace a file that SQLite has open.
    #[cfg(not(unix))]
    fn of(metadata: &fs::Metadata) -> FileId {
        FileId { numbers: None, created: metadata.created().ok() }
    }
}
