//! Why a statement failed, sorted by what to do about it.

use std::io::ErrorKind::{InvalidData, PermissionDenied};

use crate::error::Error;

pub(super) enum Failure {
    /// Another transaction or client got in the way, and this one did nothing. It can be run again.
    Conflict(Error),
    /// The SQLite file or a table does not exist.
    Missing(Error),
    /// The database lacks a function or a feature, or keeps it from this user.
    Withheld(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}

impl Failure {
    pub fn into_error(self) -> Error {
        let (Self::Conflict(error)
        | Self::Missing(error)
        | Self::Withheld(error)
        | Self::Other(error)) = self;
        error
    }

    /// Sorts a driver's error. Codes of five characters are SQLSTATEs, and shorter ones SQLite's.
    pub fn of(error: &sqlx::Error, url: &str) -> Failure {
        let Some(refusal) = error.as_database_error() else {
            return Failure::Other(match error {
                sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) => Error::setup(url, error),
                // A certificate that either side refuses comes as invalid data.
                sqlx::Error::Io(cause)
                    if matches!(cause.kind(), InvalidData | PermissionDenied) =>
                {
                    Error::setup(url, error)
                }
                _ => Error::unavailable(url, error),
            });
        };
        let (code, cause) = (refusal.code().unwrap_or_default(), refusal.message());
        let (lasting, passing) = (Error::setup(url, cause), Error::unavailable(url, cause));
        if refusal.is_unique_violation() || is_mysql_conflict(refusal) {
            return Failure::Conflict(passing);
        }
        // SQLite's extended codes have the kind of failure in their lowest byte.
        let sqlite_kind =
            code.parse::<u16>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff);
        match &*code {
            // A deadlock, or a failed certification in a Galera cluster.
            "40001" | "40P01" => Failure::Conflict(passing),
            // PostgreSQL has no connection left.
            "53300" => Failure::Conflict(passing),
            // Another client made the same table first.
            "42P07" | "42710" => Failure::Conflict(passing),
            // SQLite is busy. It does not wait while another process changes the journal mode.
            "5" | "261" | "517" => Failure::Conflict(passing),
            "42P01" | "42S02" => Failure::Missing(lasting),
            "1" if cause.starts_with("no such table") => Failure::Missing(lasting),
            "42501" | "42883" => Failure::Withheld(lasting),
            "0A000" | "55000" => Failure::Withheld(passing),
            "22P05" => {
                let remedy = "use names that this encoding can hold, or a database in UTF8";
                Error::setup(url, format!("{cause}; {remedy}")).into()
            }
            _ if sqlite_kind == Some(11) || matches!(&*code, "XX001" | "XX002") => {
                let remedy = "restore it from a backup, and run `idlease recover --restored`";
                Error::Unreadable(format!("{url} is damaged ({cause}); {remedy}")).into()
            }
            _ if matches!(sqlite_kind, Some(3 | 8 | 14)) => {
                let remedy = "this user must be allowed to write the file and its folder";
                Error::setup(url, format!("{cause}; {remedy}")).into()
            }
            // SQLite refuses the statement, or the file is no database.
            _ if matches!(sqlite_kind, Some(1 | 26)) => lasting.into(),
            // A value does not fit its column, or the login, database, schema or a grant is wrong.
            _ if code.len() == 5
                && ["22", "28", "3D", "3F", "42"].iter().any(|class| code.starts_with(class)) =>
            {
                lasting.into()
            }
            _ => passing.into(),
        }
    }
}

/// The conflicts that have no SQLSTATE of their own: a row changed after the snapshot (MariaDB),
/// a failed certification (Group Replication), TiDB's write conflicts, and no connection left for
/// anyone or for this user.
#[cfg(feature = "mysql")]
fn is_mysql_conflict(refusal: &dyn sqlx::error::DatabaseError) -> bool {
    let refusal = refusal.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>();
    refusal.is_some_and(|refusal| {
        [1020, 3101, 8002, 9007, 1040, 1203, 1226].contains(&refusal.number())
    })
}

#[cfg(not(feature = "mysql"))]
fn is_mysql_conflict(_: &dyn sqlx::error::DatabaseError) -> bool {
    false
}
