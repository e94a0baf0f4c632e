//! One Redis or Valkey server.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use redis::{Client, Connection, FromRedisValue, RedisResult, Value};

use crate::certificate::Certificates;
use crate::port::{Port, loopback};
use crate::process::Process;
use crate::program::{output, program, scratch_dir};
use crate::wait::wait_for;

/// The name and password of the rig's own ACL user, so that a test may restrict `default`.
pub(crate) const ADMIN: &str = "rig";

const SOCKET_FILE: &str = "redis.sock";
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// A running Redis server. The rig's own commands run as the ACL user `rig`.
pub struct Redis {
    process: Process,
    port: Port,
    tls: Option<(Port, Certificates)>,
}

impl Redis {
    /// Starts a server with stock persistence: occasional snapshots, no append-only file.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts a server with its append-only file on.
    pub fn with_aof() -> Self {
        Self::with(&["--appendonly", "yes"])
    }

    /// Starts a server that accepts `DEBUG`, which needs a setting since Redis 7.
    pub fn with_debug() -> Self {
        let is_redis_6 = output(server_program().arg("--version")).contains(" v=6.");
        Self::with(if is_redis_6 { &[] } else { &["--enable-debug-command", "local"] })
    }

    /// Starts a server with extra arguments, such as `["--appendonly", "yes"]`.
    pub fn with(args: &[&str]) -> Self {
        Self::launch(args, None)
    }

    /// Starts a server that also speaks TLS, at [`tls_url`](Self::tls_url).
    pub fn tls() -> Self {
        Self::tls_with("IP:127.0.0.1, DNS:localhost", &["--tls-auth-clients", "no"])
    }

    /// The same with a certificate for `names`, and stock settings: it wants a client's too.
    pub fn tls_with(names: &str, args: &[&str]) -> Self {
        Self::launch(args, Some((Port::reserve(), Certificates::issue(names))))
    }

    fn launch(args: &[&str], tls: Option<(Port, Certificates)>) -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let mut command = server_program();
        command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string()]);
        command.arg("--unixsocket").arg(dir.path().join(SOCKET_FILE));
        command.args(["--user", ADMIN, "on", &format!(">{ADMIN}"), "~*", "&*", "+@all"]);
        command.args(["--masteruser", ADMIN, "--masterauth", ADMIN]);
        command.args(["--repl-diskless-sync-delay", "0"]);
        if let Some((port, files)) = &tls {
            command.args(["--tls-port", &port.number().to_string()]);
            command.arg("--tls-cert-file").arg(files.path("server.crt"));
            command.arg("--tls-key-file").arg(files.path("server.key"));
            command.arg("--tls-ca-cert-file").arg(files.path("ca.crt"));
        }
        command.args(args);

        let mut redis = Self { process: Process::start(command, dir), port, tls };
        redis.wait_until_ready();
        redis
    }

    /// The plain TCP port, which survives restarts.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The working directory, which holds the data files and `server.log`.
    pub fn dir(&self) -> &Path {
        self.process.dir()
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        url(self.port())
    }

    /// `redis://USER:PASSWORD@127.0.0.1:PORT`; neither is escaped.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        url_as(self.port(), user, password)
    }

    /// `redis+unix:///PATH`
    pub fn unix_url(&self) -> String {
        format!("redis+unix://{}", self.dir().join(SOCKET_FILE).display())
    }

    /// `rediss://127.0.0.1:PORT`, for a server from [`tls`](Self::tls).
    pub fn tls_url(&self) -> String {
        format!("rediss://{}", loopback(self.tls_parts().0.number()))
    }

    /// The certificates of such a server, its signer and its client.
    pub fn certificates(&self) -> &Certificates {
        &self.tls_parts().1
    }

    fn tls_parts(&self) -> &(Port, Certificates) {
        self.tls.as_ref().expect("start the server with Redis::tls()")
    }

    /// Runs a command on a fresh connection, and panics if it fails.
    #[track_caller]
    pub fn run(&self, command: &[&str]) -> Value {
        self.query(command)
    }

    /// Like [`run`](Self::run), with a typed reply.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} failed: {error}\n{}", self.log_tail()),
        }
    }

    /// Like [`query`](Self::query), but returns the failure. A reply may take five seconds.
    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        try_query(self.port(), command)
    }

    /// One field of `INFO everything`; panics if there is no such field.
    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        let mut fields = parse_info(&self.query::<String>(&["INFO", "everything"]));
        fields.remove(field).unwrap_or_else(|| panic!("INFO has no field `{field}`"))
    }

    /// The keys that match a pattern.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.query(&["KEYS", pattern])
    }

    /// Runs `CONFIG SET`, which lasts until the next restart.
    #[track_caller]
    pub fn set(&self, setting: &str, value: &str) {
        self.run(&["CONFIG", "SET", setting, value]);
    }

    /// Creates an ACL user or changes one, by rules with spaces between them.
    #[track_caller]
    pub fn set_user(&self, user: &str, rules: &str) {
        let rules: Vec<_> = rules.split_whitespace().collect();
        self.run(&[&["ACL", "SETUSER", user], &rules[..]].concat());
    }

    /// One section of `INFO`, if the server answers.
    pub(crate) fn try_info(&self, section: &str) -> Option<HashMap<String, String>> {
        try_info(self.port(), section)
    }

    /// False from [`kill`](Self::kill) until the next restart.
    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the process that is saving a snapshot or rewriting the append-only file.
    pub fn kill_children(&self) {
        self.process.kill_children();
    }

    /// Kills the server if it runs, and starts it with the same arguments, port and files.
    /// Settings made since, `REPLICAOF` and ACL users among them, are forgotten.
    pub fn restart(&mut self) {
        self.begin_restart();
        self.wait_until_ready();
    }

    /// A restart that returns at once. With `--key-load-delay`, clients then meet `LOADING`.
    pub fn begin_restart(&mut self) {
        self.process.restart();
    }

    /// Waits until the server answers and has loaded its data.
    pub fn wait_until_ready(&mut self) {
        let port = self.port();
        let loaded = || try_info(port, "persistence").is_some_and(|info| info["loading"] == "0");
        self.process.wait_until_ready(loaded);
    }

    /// `SIGSTOP`: connections stay open, and nothing answers.
    pub fn freeze(&self) {
        self.process.freeze();
    }

    /// `SIGCONT`
    pub fn thaw(&self) {
        self.process.thaw();
    }

    /// Undoes a kill, a freeze and a lag.
    pub(crate) fn revive(&mut self) {
        if !self.is_running() {
            self.restart();
        }
        self.thaw();
        self.stop_lagging();
    }

    /// The last lines of the server's log.
    pub fn log_tail(&self) -> String {
        self.process.log_tail()
    }

    /// Repeats a command until it succeeds: a Sentinel may close any connection at any time.
    pub(crate) fn insist(&self, command: &[&str]) {
        let what = format!("{command:?} succeeds");
        wait_for(&what, || self.log_tail(), || self.try_query::<Value>(command).ok());
    }
}

pub(crate) fn server_program() -> Command {
    program(&std::env::var("IDLEASE_TEST_REDIS_SERVER").unwrap_or_else(|_| "redis-server".into()))
}

pub(crate) fn url(port: u16) -> String {
    format!("redis://{}", loopback(port))
}

fn url_as(port: u16, user: &str, password: &str) -> String {
    format!("redis://{user}:{password}@{}", loopback(port))
}

/// Runs a command as [`ADMIN`] on a fresh connection.
pub(crate) fn try_query<T: FromRedisValue>(port: u16, command: &[&str]) -> RedisResult<T> {
    redis::Cmd::new().arg(command).query(&mut connect(port)?)
}

fn connect(port: u16) -> RedisResult<Connection> {
    let client = Client::open(url_as(port, ADMIN, ADMIN))?;
    let connection = client.get_connection_with_timeout(REPLY_TIMEOUT)?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

fn try_info(port: u16, section: &str) -> Option<HashMap<String, String>> {
    Some(parse_info(&try_query::<String>(port, &["INFO", section]).ok()?))
}

fn parse_info(text: &str) -> HashMap<String, String> {
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
