//! The Python and Node packages that `scripts/install-test-servers` has installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::program::{program, scratch_dir};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Python, with redis-py, pytest, gunicorn, Django and mypy.
pub fn python() -> Command {
    let mut python = program(&in_repository("target/tools/python/bin/python").to_string_lossy());
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

/// Node, with ioredis.
pub fn node() -> Command {
    let mut node = program("node");
    node.env("NODE_PATH", in_repository("target/tools/node/node_modules"));
    node
}

/// A folder for `PYTHONPATH` that holds the package `idlease`, with `library` as its native part.
pub fn python_package(library: &Path) -> TempDir {
    let folder = scratch_dir();
    let package = folder.path().join("idlease");
    fs::create_dir(&package).expect("make the package's folder");
    let sources = fs::read_dir(in_repository("crates/python/python/idlease"));
    for source in sources.expect("list the package").flatten().filter(|each| each.path().is_file())
    {
        fs::copy(source.path(), package.join(source.file_name())).expect("copy the package");
    }
    fs::copy(library, package.join("_native.abi3.so")).expect("copy the native library");
    folder
}
