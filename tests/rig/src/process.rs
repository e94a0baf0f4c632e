//! A server's process, and the directory it lives in.
//!
//! Signals go only to a child that has not been reaped, and to that child's own children.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::wait::{poll, wait_for};

const LOG_TAIL_LINES: usize = 30;
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Process {
    command: Command,
    child: Option<Child>,
    dir: TempDir,
}

impl Process {
    /// Starts `command` in `dir`, which is removed once the process is dropped.
    pub(crate) fn start(command: Command, dir: TempDir) -> Self {
        let mut process = Self { command, child: None, dir };
        let log = File::create(process.log_file()).expect("create the server's log");
        process.command.current_dir(process.dir.path()).stdin(Stdio::null());
        process.command.stdout(log.try_clone().expect("share the server's log")).stderr(log);
        process.restart();
        process
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.child.is_some()
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        match self.command.spawn() {
            Ok(child) => self.child = Some(child),
            Err(error) => panic!("cannot run {:?}: {error}", self.command),
        }
    }

    /// Polls `ready`, and panics at once if the process exits.
    pub(crate) fn wait_until_ready(&mut self, mut ready: impl FnMut() -> bool) {
        let log = self.log_file();
        let child = self.child.as_mut().expect("the server was killed: restart it");
        let exit = wait_for(
            "the server is ready",
            || tail(&log),
            || match child.try_wait().expect("poll the server") {
                Some(status) => Some(Some(status)),
                None => ready().then_some(None),
            },
        );
        if let Some(status) = exit {
            self.child = None;
            panic!("{:?} exited ({status})\n{}", self.command, self.log_tail());
        }
    }

    pub(crate) fn kill(&mut self) {
        // Stopped first, so that it neither forks nor reacts to the death of its children.
        self.signal_family(Signal::STOP);
        let family = self.signal_family(Signal::KILL);
        if let Some(mut child) = self.child.take() {
            let _ = child.wait();
        }
        poll(EXIT_TIMEOUT, || {
            family.iter().all(|&pid| parent_while_alive(pid).is_none()).then_some(())
        });
    }

    pub(crate) fn kill_children(&self) {
        for child in self.child.iter().map(Pid::from_child).flat_map(children_of) {
            let _ = kill_process(child, Signal::KILL);
        }
    }

    /// Asks the process to exit by `signal`, so that it frees what lies outside its directory.
    pub(crate) fn stop(&mut self, signal: Signal) {
        self.thaw();
        let Some(child) = &mut self.child else { return };
        let _ = kill_process(Pid::from_child(child), signal);
        if poll(EXIT_TIMEOUT, || child.try_wait().ok().flatten()).is_some() {
            self.child = None;
        }
    }

    pub(crate) fn freeze(&self) {
        self.signal_family(Signal::STOP);
    }

    pub(crate) fn thaw(&self) {
        self.signal_family(Signal::CONT);
    }

    pub(crate) fn log_tail(&self) -> String {
        tail(&self.log_file())
    }

    fn log_file(&self) -> PathBuf {
        self.dir().join("server.log")
    }

    /// PostgreSQL's backends each lead a process group, so children are signalled one by one.
    fn signal_family(&self, signal: Signal) -> Vec<Pid> {
        let Some(parent) = self.child.as_ref().map(Pid::from_child) else { return Vec::new() };
        if signal == Signal::STOP {
            let _ = kill_process(parent, signal);
        }
        let mut family = children_of(parent);
        family.push(parent);
        for &pid in &family {
            let _ = kill_process(pid, signal);
        }
        family
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|&pid| parent_while_alive(pid) == Some(parent))
        .collect()
}

/// The parent of `pid`, unless `pid` has exited.
fn parent_while_alive(pid: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    let last = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
    format!("--- {}\n{}\n", log.display(), last.join("\n"))
}
