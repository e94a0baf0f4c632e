//! A worker process: this program again, spoken to in lines of JSON. Its job comes on stdin too,
//! since arguments would show a URL's password to everyone.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{self, ChildStdin, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

/// A running worker. Dropping it is `kill -9`.
pub struct Child {
    process: process::Child,
    pub input: ChildStdin,
}

pub type Replies = BufReader<ChildStdout>;

impl Child {
    pub fn spawn(subcommand: &str, job: &impl Serialize) -> Result<(Child, Replies)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(subcommand).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().context("cannot start a worker process")?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).expect("piped above");
        let mut child = Child { process, input };
        send(&mut child.input, job)?;
        Ok((child, BufReader::new(output)))
    }

    pub fn has_exited(&mut self) -> io::Result<bool> {
        Ok(self.process.try_wait()?.is_some())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    to.write_all(line.as_bytes()).context("the other process has ended")
}

/// The next message, or `None` once the sender has ended, even in the middle of a line.
pub fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> Result<Option<T>> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    Ok(line.ends_with('\n').then(|| serde_json::from_str(&line)).transpose()?)
}

/// The next message, which must come.
pub fn expect<T: DeserializeOwned>(from: &mut impl BufRead) -> Result<T> {
    receive(from)?.context("the other process has ended")
}
