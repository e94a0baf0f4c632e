//! twemproxy in front of one Redis.

use std::fs;
use std::net::TcpStream;

use crate::port::{Port, loopback};
use crate::process::Process;
use crate::program::{program, scratch_dir};
use crate::redis::{Redis, url};

/// A running twemproxy. It hangs up on any command that it does not know.
pub struct Twemproxy {
    _process: Process,
    ports: [Port; 2],
}

impl Twemproxy {
    /// Starts a proxy in front of `redis`.
    pub fn start(redis: &Redis) -> Self {
        let (dir, ports) = (scratch_dir(), [Port::reserve(), Port::reserve()]);
        let (own, upstream) = (loopback(ports[0].number()), loopback(redis.port()));
        let configuration = format!(
            "ids:\n  listen: {own}\n  redis: true\n  hash_tag: \"{{}}\"\n  servers:\n   - {upstream}:1\n"
        );
        fs::write(dir.path().join("proxy.yml"), configuration).expect("write proxy.yml");
        let mut command = program("nutcracker");
        command.args(["--conf-file=proxy.yml", "--stats-addr=127.0.0.1"]);
        command.arg(format!("--stats-port={}", ports[1].number()));
        let mut process = Process::start(command, dir);
        process.wait_until_ready(|| TcpStream::connect(own).is_ok());
        Self { _process: process, ports }
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        url(self.ports[0].number())
    }
}
