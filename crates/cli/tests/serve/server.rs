//! Running the binary.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use idlease_rig::Redis;
pub use idlease_rig::Server;
use tempfile::TempDir;

/// A store, and a folder for its files.
pub struct Site {
    pub dir: TempDir,
    pub store: String,
    pub ledger: Option<String>,
}

impl Site {
    /// A SQLite file that does not exist yet.
    fn empty() -> Site {
        let dir = TempDir::new().unwrap();
        Site { store: format!("sqlite:{}/ids.db", dir.path().display()), ledger: None, dir }
    }

    pub fn sqlite() -> Site {
        Site::empty().set_up()
    }

    pub fn redis(redis: &Redis) -> Site {
        Site { store: redis.url(), ..Site::empty() }
    }

    pub fn redis_with_ledger(redis: &Redis) -> Site {
        let site = Site::empty();
        Site { store: redis.url(), ledger: Some(site.store), dir: site.dir }.set_up()
    }

    fn set_up(self) -> Site {
        self.run("init");
        self
    }

    /// The command with `words`, which are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_idlease"));
        command.env_clear().env("IDLEASE_STORE", &self.store).current_dir(&self.dir);
        command.envs(self.ledger.iter().map(|ledger| ("IDLEASE_LEDGER", ledger)));
        command.args(words.split_whitespace());
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, words: &str) -> String {
        output(&mut self.command(words))
    }

    /// Runs a command that must exit with `code`, and returns its complaint.
    #[track_caller]
    pub fn fail(&self, words: &str, code: i32) -> String {
        let output = self.command(words).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{words}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.path().join(file), text).unwrap();
    }

    pub fn serve(&self, options: &str) -> Server {
        Server::start(self.command(&format!("serve {options}")))
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// What a command printed, without the last newline. It must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let ran = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let Output { status, stdout, stderr } = ran;
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(status.success(), "{command:?}: {status}\n{stdout}\n{stderr}");
    stdout.trim_end().to_owned()
}
