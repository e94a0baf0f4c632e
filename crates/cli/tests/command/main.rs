//! The command, as built.

mod import;
mod partitions;
mod pools;
mod processes;
mod usage;

use std::{
    process::{Command, Output},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use idlease_rig::Redis;
use tempfile::TempDir;

/// The command with a data folder of its own, and perhaps a store and a ledger.
struct Idlease {
    data: TempDir,
    store: Option<String>,
    ledger: Option<String>,
    has_store: AtomicBool,
}

impl Idlease {
    fn new(store: impl Into<Option<String>>) -> Idlease {
        let data = TempDir::new().unwrap();
        Idlease { data, store: store.into(), ledger: None, has_store: false.into() }
    }

    /// With a SQLite file that does not exist yet.
    fn sqlite() -> Idlease {
        let idlease = Idlease::new(None);
        Idlease {
            store: Some(format!("sqlite:{}/ids.db", idlease.data.path().display())),
            ..idlease
        }
    }

    /// With a SQLite ledger that is set up.
    fn with_ledger(redis: &Redis) -> Idlease {
        let Idlease { data, store: ledger, has_store, .. } = Idlease::sqlite();
        Idlease { data, store: Some(redis.url()), ledger, has_store }.set_up()
    }

    fn set_up(self) -> Idlease {
        self.ok("init");
        self
    }

    fn store(&self) -> &str {
        self.store.as_deref().unwrap()
    }

    /// The command for `line`, whose arguments hold no spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_idlease"));
        command.env_clear().env("XDG_DATA_HOME", self.data.path()).env("HOME", self.data.path());
        command.envs(self.store.iter().map(|url| ("IDLEASE_STORE", url)));
        command.envs(self.ledger.iter().map(|url| ("IDLEASE_LEDGER", url)));
        command.current_dir(&self.data).args(line.split(' '));
        command
    }

    /// Runs a command that must succeed. All that it may say on stderr is that it has made the
    /// embedded store, and only if that was not there.
    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let may_make = self.store.is_none() && !self.has_store.load(Relaxed);
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        self.has_store.store(true, Relaxed);
        let said = String::from_utf8(stderr).unwrap();
        let is_notice = said.starts_with("idlease: made a new store") && said.lines().count() == 1;
        assert!(status.success() && (said.is_empty() || (may_make && is_notice)), "{line}: {said}");
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, cause: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len()), (Some(code), 0), "{line}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
        message
    }
}
