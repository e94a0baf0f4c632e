//! A Prometheus server.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use crate::port::{Port, loopback};
use crate::process::Process;
use crate::program::{output, program, scratch_dir, try_output};

/// A Prometheus that scrapes one target four times a second.
pub struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    /// Starts to scrape `/metrics` on this loopback port, and to evaluate a file of rules.
    pub fn scraping(target: u16, rules: &Path) -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let config = format!(
            "global: {{scrape_interval: 250ms, evaluation_interval: 1s}}\n\
             rule_files: [{rules:?}]\n\
             scrape_configs: [{{job_name: idlease, static_configs: [{{targets: ['{}']}}]}}]\n",
            loopback(target)
        );
        fs::write(dir.path().join("prometheus.yml"), config).expect("write the configuration");
        let address = loopback(port.number());
        let mut command = program("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={address}"));
        let mut process = Process::start(command, dir);
        process.wait_until_ready(|| {
            TcpStream::connect(address).is_ok() && try_output(&mut query(&port, "1")).is_ok()
        });
        Self { _process: process, port }
    }

    /// The present result of a PromQL expression, as a JSON array of samples.
    pub fn query(&self, expression: &str) -> String {
        output(&mut query(&self.port, expression))
    }
}

fn query(port: &Port, expression: &str) -> std::process::Command {
    let mut command = program("promtool");
    command.args(["query", "instant", "--format=json"]);
    command.arg(format!("http://{}", loopback(port.number()))).arg(expression);
    command
}
