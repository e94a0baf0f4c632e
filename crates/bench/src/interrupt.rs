//! Turns Ctrl-C into an error, so that servers are stopped and sequences deleted on the way out.

use std::{
    process::ExitCode,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

/// The exit code of a run that could not be finished.
const TROUBLE: u8 = 2;

const POLL: Duration = Duration::from_millis(50);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Runs a program, which says whether its checks held. The exit code is 0 if they did, 1 if they
/// did not, and 2 after an error. A second signal ends the process at once.
pub fn main(program: impl FnOnce() -> Result<bool>) -> ExitCode {
    let watch = |signal| {
        flag::register_conditional_default(signal, INTERRUPTED.clone())?;
        flag::register(signal, INTERRUPTED.clone()).map(drop)
    };
    match [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(watch)
        .map_err(Into::into)
        .and_then(|()| program())
    {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(TROUBLE)
        }
    }
}

/// Fails once a signal has arrived.
pub fn check() -> Result<()> {
    ensure!(!INTERRUPTED.load(Relaxed), "interrupted");
    Ok(())
}

/// Sleeps, unless a signal arrives.
pub fn sleep(duration: Duration) -> Result<()> {
    let end = Instant::now() + duration;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        thread::sleep(left.min(POLL));
    }
    check()
}

/// Polls until `done` is true, and returns how long that took, or `None` after `patience`.
pub fn time_until(patience: Duration, mut done: impl FnMut() -> bool) -> Result<Option<Duration>> {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > patience {
            return Ok(None);
        }
        sleep(Duration::from_millis(5))?;
    }
    Ok(Some(start.elapsed()))
}
