//! Runs the package's tests, on the library that Cargo has just built and a Redis of their own.

use std::{env, process::Command};

use idlease_rig::{Redis, tools};
use tempfile::TempDir;

/// Python with the package, and the folder that holds that.
fn python() -> (Command, TempDir) {
    let name = format!("{}idlease_python{}", env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
    let package = tools::python_package(&env::current_exe().unwrap().with_file_name(name));
    let mut python = tools::python();
    python.env("PYTHONPATH", package.path()).current_dir(package.path());
    (python, package)
}

fn assert_passes(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

#[test]
fn the_python_tests_pass() {
    let (redis, (mut python, _package)) = (Redis::start(), python());
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
    python.env("IDLEASE_TEST_REDIS", redis.url());
    assert_passes(python.args(["-m", "pytest", "-q", "-p", "no:cacheprovider", tests]));
}

#[test]
fn the_stubs_describe_the_native_module() {
    let (mut python, _package) = python();
    assert_passes(python.args(["-m", "mypy.stubtest", "idlease"]));
}
