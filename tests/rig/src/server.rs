//! The server of the `idlease` command.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::http::{Connection, PATIENCE, Reply};
use crate::wait::wait_until;

/// A running `idlease serve`, killed when it is dropped.
pub struct Server {
    /// Its process.
    pub child: Child,
    /// Where it listens, on loopback.
    pub port: u16,
    /// Where it speaks the Redis protocol, on loopback.
    pub resp_port: u16,
    log: NamedTempFile,
}

impl Server {
    /// Runs `command`, which is `idlease serve` with its options, on free ports.
    pub fn start(mut command: Command) -> Server {
        let log = NamedTempFile::new().unwrap();
        command.env("IDLEASE_LISTEN", "127.0.0.1:0").env("IDLEASE_RESP", "127.0.0.1:0");
        command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut server = Server { child: command.spawn().unwrap(), port: 0, resp_port: 0, log };
        let mut lines = BufReader::new(server.child.stdout.take().unwrap()).lines();
        [server.port, server.resp_port] = [(); 2].map(|()| {
            let port = lines.next().and_then(|line| line.ok()?.rsplit(':').next()?.parse().ok());
            port.unwrap_or_else(|| panic!("it did not start: {}", server.log()))
        });
        server
    }

    /// Sends a request such as `GET /healthz`, on a new connection.
    #[track_caller]
    pub fn ask(&self, request: &str) -> Reply {
        self.ask_with(request, &[], "")
    }

    /// The same, with headers and a body.
    #[track_caller]
    pub fn ask_with(&self, request: &str, headers: &[&str], body: &str) -> Reply {
        Connection::to(self.port).ask(request, headers, body)
    }

    /// Asks for `count` IDs of a sequence.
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

    /// What it has written to stderr.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// `SIGTERM`
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// `SIGHUP`
    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
    }

    /// `SIGSTOP`
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    /// `SIGCONT`
    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    /// The most memory that it has held, in MB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let mut words = status.split_whitespace().skip_while(|&word| word != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() / 1000
    }

    /// Waits until it exits, which must be with 0.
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
