//! Runs the `idlease-bench` binary briefly. Nothing here asserts a speed.

mod chaos;
mod load;

use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// The command, with `words` split at spaces as its arguments.
fn bench(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_idlease-bench"));
    command.args(words.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Asserts the exit code, and returns stdout and stderr.
#[track_caller]
fn exited(output: Output, code: i32) -> (String, String) {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert_eq!(output.status.code(), Some(code), "{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn report(words: &str, code: i32) -> Value {
    let (stdout, _) = exited(bench(words).arg("--json").output().unwrap(), code);
    serde_json::from_str(&stdout).unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
