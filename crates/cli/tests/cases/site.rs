//! Running the command.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use idlease_client::Client;
use idlease_rig::{
    Redis,
    http::{PATIENCE, Reply},
    wait_until,
};
use pollster::block_on;
use sqlx::{AssertSqlSafe, Connection as _, Row, SqliteConnection};
use tempfile::{NamedTempFile, TempDir};

use crate::assert_says;

/// The SQLite file in a site's folder, be it the store or the ledger.
pub const FILE: &str = "ids.db";

/// A folder to work in, and the variables that lead the command to a store.
#[derive(Clone)]
pub struct Site {
    dir: Arc<TempDir>,
    variables: Vec<(&'static str, String)>,
}

impl Site {
    /// A site that names no store.
    pub fn embedded() -> Site {
        Site { dir: Arc::new(TempDir::new().unwrap()), variables: Vec::new() }
    }

    pub fn on(store: impl Into<String>) -> Site {
        Site::embedded().with("IDLEASE_STORE", store)
    }

    pub fn sqlite() -> Site {
        let site = Site::embedded();
        site.with("IDLEASE_STORE", site.file_url())
    }

    pub fn with_ledger(redis: &Redis) -> Site {
        Site::on(redis.url()).and_ledger()
    }

    /// The same site, with its SQLite file as the ledger.
    pub fn and_ledger(&self) -> Site {
        self.with("IDLEASE_LEDGER", self.file_url())
    }

    /// The same folder, with one variable added or replaced.
    pub fn with(&self, variable: &'static str, value: impl Into<String>) -> Site {
        let mut site = self.clone();
        site.variables.retain(|(name, _)| *name != variable);
        site.variables.push((variable, value.into()));
        site
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn file_url(&self) -> String {
        format!("sqlite:{}", self.path(FILE).display())
    }

    pub fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(file), text).unwrap();
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap()
    }

    /// Runs statements on the SQLite file, and returns the text in each row's first column.
    pub fn sql(&self, statements: &str) -> String {
        let rows = block_on(async {
            let url = format!("{}?mode=rwc", self.file_url());
            let mut connection = SqliteConnection::connect(&url).await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut connection).await?;
            connection.close().await.map(|()| rows)
        });
        rows.unwrap().iter().map(|row| row.get(0)).collect::<Vec<String>>().join("\n")
    }

    /// A client of the library, for the same store and ledger.
    pub fn client(&self) -> Client {
        let value = |name| self.variables.iter().find(|each| each.0 == name).map(|each| &each.1);
        let builder = Client::builder(value("IDLEASE_STORE").unwrap());
        let builder = value("IDLEASE_LEDGER").into_iter().fold(builder, |to, url| to.ledger(url));
        block_on(builder.connect()).unwrap()
    }

    /// Starts the command with `line`, whose arguments hold no spaces.
    pub fn start(&self, line: &str) -> Running {
        self.start_reading(line, Stdio::null())
    }

    pub fn start_reading(&self, line: &str, stdin: impl Into<Stdio>) -> Running {
        let mut command = self.command(line);
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let child = command.stdin(stdin).spawn().unwrap();
        Running { child, line: line.to_owned(), stdout, stderr }
    }

    pub fn command(&self, line: &str) -> Command {
        let program = env::var_os("IDLEASE_TEST_PROGRAM");
        let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_idlease").into()));
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(self.dir.path());
        command.env("HOME", self.dir.path()).env("IDLEASE_LISTEN", "127.0.0.1:0");
        command.args(line.split(' ')).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Ended {
        self.start(line).wait()
    }

    /// Runs a command that must succeed, and returns its lines.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Vec<String> {
        self.run(line).ok()
    }

    /// The same, as one text.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        self.ok(line).join("\n")
    }

    /// Runs a command that must print nothing and exit with `code`, and returns its complaint.
    #[track_caller]
    pub fn refuses(&self, line: &str, code: i32, words: &str) -> String {
        self.run(line).refused(code, words)
    }

    /// Runs `init`, unless the program is a release that has no such command.
    #[track_caller]
    pub fn init(&self) {
        let ended = self.run("init");
        if !ended.stderr.contains("unrecognized subcommand") {
            ended.ok();
        }
    }

    pub fn serve(&self) -> Server {
        Server(idlease_rig::Server::start(self.command("serve")))
    }
}

/// A command that was started. It is killed when this is dropped.
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it has said these words on stderr.
    #[track_caller]
    pub fn await_words(&self, words: &str) {
        let said = || fs::read_to_string(&self.stderr).unwrap();
        wait_until(&format!("`{}` says {words:?}", self.line), PATIENCE, || said().contains(words));
    }

    pub fn wait(mut self) -> Ended {
        wait_until(&format!("`{}` ends", self.line), PATIENCE, || self.has_ended());
        Ended {
            line: self.line.clone(),
            code: self.child.wait().unwrap().code(),
            printed: fs::read_to_string(&self.stdout).unwrap().lines().map(Into::into).collect(),
            stderr: fs::read_to_string(&self.stderr).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Ended {
    line: String,
    pub code: Option<i32>,
    pub printed: Vec<String>,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> Vec<String> {
        assert!(self.code == Some(0), "`{}` gave {:?}: {}", self.line, self.code, self.stderr);
        self.printed
    }

    #[track_caller]
    pub fn refused(self, code: i32, words: &str) -> String {
        let Ended { line, code: given, printed, stderr } = self;
        let first = &printed[..printed.len().min(3)];
        assert!(
            given == Some(code) && first.is_empty(),
            "`{line}` should exit with {code}, but gave {given:?} and {first:?}: {stderr}"
        );
        assert_says(&stderr, words);
        stderr
    }
}

/// A running `idlease serve`.
pub struct Server(pub idlease_rig::Server);

impl Server {
    pub fn ask(&self, request: &str, body: &str) -> Reply {
        self.0.ask_with(request, &[], body)
    }

    /// Waits until `/readyz` answers with `status` and these words.
    #[track_caller]
    pub fn await_readiness(&self, status: u16, words: &str) {
        wait_until(&format!("/readyz gives {status} and {words:?}"), PATIENCE, || {
            let reply = self.ask("GET /readyz", "");
            reply.status == status && reply.body.contains(words)
        });
    }

    /// Takes from a sequence; `query` is such as `count=2`.
    pub fn next(&self, name: &str, query: &str) -> Reply {
        self.ask(&format!("POST /v1/sequences/{name}/next?{query}"), "")
    }

    pub fn recover(&self, name: &str, body: &str) -> Reply {
        self.ask(&format!("POST /v1/sequences/{name}/recover"), body)
    }

    pub fn metric(&self, metric: &str, sequence: &str) -> Option<f64> {
        let series = format!("{metric}{{sequence=\"{sequence}\"}} ");
        let text = self.ask("GET /metrics", "").body;
        text.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
    }
}
