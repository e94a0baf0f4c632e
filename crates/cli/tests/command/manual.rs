//! The manual's `console` blocks, run as they are written.

use std::{path::Path, process::Command};

use idlease_rig::Redis;

use crate::Idlease;

/// Whether `printed` is what the manual shows, but for today's date.
fn matches(shown: &str, printed: &str) -> bool {
    let undated = |line: &str| match line.find("20").filter(|_| line.len() >= 14) {
        Some(at) => format!("{}{}", &line[..at], &line[line.len() - 6..]),
        None => line.to_owned(),
    };
    shown.len() == printed.len() && shown.lines().map(undated).eq(printed.lines().map(undated))
}

#[test]
fn each_command_prints_what_the_manual_shows() {
    let program = Path::new(env!("CARGO_BIN_EXE_idlease"));
    for page in ["README.md", "docs/command.md"] {
        let text = std::fs::read_to_string(format!("{}/../../{page}", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
        let blocks = text.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
        assert!(steps.len() > 3, "{page}");

        let (redis, idlease) = (Redis::start(), Idlease::new(None));
        for step in steps {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            let line = line.replace("redis://127.0.0.1:6379", &redis.url());
            let mut shell = Command::new("/bin/sh");
            shell
                .env_clear()
                .env("PATH", program.parent().unwrap())
                .env("HOME", idlease.data.path());
            let output =
                shell.current_dir(idlease.data.path()).args(["-c", &line]).output().unwrap();
            assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            let printed = String::from_utf8(output.stdout).unwrap();
            assert!(shown.is_empty() || matches(shown.trim(), printed.trim()), "{line}: {printed}");
        }
    }
}
