//! Running the binary.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use idlease_rig::{
    Redis,
    http::{Connection, PATIENCE, Reply},
    wait_until,
};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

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

/// A running `idlease serve`, killed when it is dropped.
pub struct Server {
    pub child: Child,
    pub port: u16,
    log: NamedTempFile,
}

impl Server {
    pub fn start(mut command: Command) -> Server {
        let log = NamedTempFile::new().unwrap();
        command.env("IDLEASE_LISTEN", "127.0.0.1:0");
        command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut server = Server { child: command.spawn().unwrap(), port: 0, log };
        let mut line = String::new();
        BufReader::new(server.child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let port = line.trim().rsplit(':').next().and_then(|port| port.parse().ok());
        server.port = port.unwrap_or_else(|| panic!("it did not start: {}", server.log()));
        server
    }

    #[track_caller]
    pub fn ask(&self, request: &str) -> Reply {
        self.ask_with(request, &[], "")
    }

    #[track_caller]
    pub fn ask_with(&self, request: &str, headers: &[&str], body: &str) -> Reply {
        Connection::to(self.port).ask(request, headers, body)
    }

    pub fn next(&self, name: &str, count: u64) -> Reply {
        self.ask(&format!("POST /v1/sequences/{name}/next?count={count}"))
    }

    /// Waits until `/metrics` shows `series` with a value that `suits`.
    #[track_caller]
    pub fn await_metric(&self, series: &str, suits: impl Fn(f64) -> bool) {
        wait_until(&format!("{series} is as expected"), PATIENCE, || {
            let text = self.ask("GET /metrics").body;
            text.lines()
                .filter_map(|line| line.strip_prefix(series)?.trim().parse().ok())
                .any(&suits)
        });
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    #[track_caller]
    pub fn await_clean_exit(&mut self) {
        wait_until("the server exits", PATIENCE, || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
