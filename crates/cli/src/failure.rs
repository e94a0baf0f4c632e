//! Errors, and the exit code of each.

use std::{io, process::ExitCode};

use idlease_client::{Cause, Error};

pub const EXIT_CODES: &str = "\
Exit codes:
  0  success                 4  exists, or differs    7  store or ledger unavailable; try again
  1  any other failure       5  exhausted             8  store, ledger or login is wrong
  2  bad input               6  needs a floor         9  stored data is unreadable
  3  no such sequence or partition";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Client(#[from] Error),
    #[error("sequence \"{name}\" has no partition {partition:?} in this period")]
    NoPartition { name: String, partition: String },
    /// What `doctor` has found, of which the first decides the exit code.
    #[error("{}", .0.iter().map(Error::to_string).collect::<Vec<_>>().join("\nidlease: "))]
    Problems(Vec<Error>),
    #[error("cannot {0}: {1}")]
    System(String, io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Failure {
    /// Prints the failure, and returns its exit code. A reader that has had enough is no failure.
    pub fn report(self) -> ExitCode {
        let code = match &self {
            Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Failure::Client(error) => exit_code(error),
            Failure::Problems(problems) => problems.first().map_or(1, exit_code),
            Failure::NoPartition { .. } => 3,
            Failure::System(..) | Failure::Output(_) => 1,
        };
        let _ = io::Write::write_all(
            &mut io::stderr(),
            format!("idlease: {self}{}\n", self.hint()).as_bytes(),
        );
        ExitCode::from(code)
    }

    /// The command for a way out that the library's error names in general words.
    fn hint(&self) -> &'static str {
        match self {
            Failure::Client(Error::Exhausted { remedy, .. }) if remedy.contains("maximum") => {
                " (`idlease alter --max`)"
            }
            Failure::Client(Error::Exhausted { remedy, .. }) if remedy.contains("width") => {
                " (`idlease alter --width`)"
            }
            Failure::Client(Error::NeedsFloor { cause: Cause::ClockAhead, .. }) => {
                " (`idlease recover NAME --from FILE`)"
            }
            _ => "",
        }
    }
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Invalid(_) => 2,
        Error::NotFound { .. } => 3,
        Error::Conflict { .. } => 4,
        Error::Exhausted { .. } => 5,
        Error::NeedsFloor { .. } => 6,
        Error::Unavailable { .. } => 7,
        Error::Setup { .. } => 8,
        Error::Unreadable(_) => 9,
        _ => 1,
    }
}
