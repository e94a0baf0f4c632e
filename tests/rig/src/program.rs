//! Finding installed programs, and running them to completion.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

const NOBODY: u32 = 65_534;

/// A command for `name`: a path, or a program on `PATH` or wherever Debian keeps it.
pub(crate) fn program(name: &str) -> Command {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let directories = if name.contains('/') {
        vec![env::current_dir().expect("read the working directory")]
    } else {
        newest_postgres().into_iter().chain(on_path).chain(["/usr/sbin".into()]).collect()
    };
    let found = directories.iter().map(|directory| directory.join(name)).find(|p| p.is_file());
    Command::new(found.unwrap_or_else(|| {
        panic!("`{name}` is not installed: run scripts/install-test-servers");
    }))
}

fn newest_postgres() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    let newest = versions.max_by_key(|entry| entry.file_name().to_str()?.parse::<u32>().ok())?;
    Some(newest.path().join("bin"))
}

/// Like [`program`], for servers that refuse to run as root. Hands `dir` to the user chosen.
pub(crate) fn unprivileged(name: &str, dir: &Path) -> Command {
    let mut command = program(name);
    command.current_dir(dir);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    hand_over(dir);
    command
}

/// Gives `dir` to the user that [`unprivileged`] commands run as.
pub(crate) fn hand_over(dir: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(dir, Some(NOBODY), Some(NOBODY)).expect("hand the directory to `nobody`");
    }
}

/// What the command printed, without the last newline, or else how it failed.
pub(crate) fn try_output(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.trim_end_matches('\n').to_owned());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{command:?} failed ({}):\n{stdout}{stderr}", output.status))
}

pub(crate) fn output(command: &mut Command) -> String {
    try_output(command).unwrap_or_else(|failure| panic!("{failure}"))
}

pub(crate) fn scratch_dir() -> TempDir {
    TempDir::with_prefix("idlease-rig-").expect("create a temporary directory")
}
