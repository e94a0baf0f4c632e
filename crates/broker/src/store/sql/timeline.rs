//! Asking PostgreSQL about its own history. Any role may call these functions, unless a managed
//! service or an administrator has withheld them.

use super::{Database, failure::Failure, transaction::Access};
use crate::{error::Error, store::Timeline};

/// New with each `initdb`, and shared by a primary and its standbys.
const SYSTEM: &str = "(SELECT system_identifier FROM pg_control_system())";

/// The OIDs of the database and the counters. `VACUUM FULL` keeps them, and `pg_restore` does not.
const TABLES: &str = "(SELECT oid FROM pg_database WHERE datname = current_database()), \
                      CAST(to_regclass('idlease_counters') AS oid)";

/// A WAL file's name begins with the timeline. The control file has it only after a checkpoint.
const NUMBER: &str = "substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)";

const IS_SYNCHRONOUS: &str = "current_setting('synchronous_standby_names') <> ''";

/// The position up to which WAL was received stays after a promotion, until the next restart.
/// A server that only tried to stream shows the start of a WAL file, which is a whole number of
/// megabytes. One that had a recovery target may have stopped short of what it received.
const WAS_STANDBY: &str = "coalesce((pg_last_wal_receive_lsn() - '0/0') % 1048576 <> 0, false) \
    AND concat(current_setting('recovery_target', true), \
    current_setting('recovery_target_lsn', true), current_setting('recovery_target_name', true), \
    current_setting('recovery_target_time', true), current_setting('recovery_target_xid', true)) = ''";

/// The SQL expression that tells the most on this server. [`parse`] reads its value.
///
/// Aurora refuses the WAL functions. There the timeline's number is 0, and only a restored dump
/// can be seen.
pub(super) async fn expression(database: &Database) -> Result<String, Failure> {
    let join =
        |system: &str, history: &str| format!("concat_ws(' ', {system}, {TABLES}, {history})");
    let history = format!("{NUMBER}, {IS_SYNCHRONOUS}, {WAS_STANDBY}");
    let unknown = "0, false, false";
    for expression in [join(SYSTEM, &history), join(SYSTEM, unknown)] {
        match database.alone(Access::Read, &format!("SELECT {expression}"), &[]).await {
            Ok(_) => return Ok(expression),
            Err(Failure::Withheld(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(join("0", unknown))
}

pub(super) fn parse(text: Option<&str>) -> Result<Timeline, Error> {
    let text = text.unwrap_or_default();
    let unreadable = || Error::Unreadable(format!("PostgreSQL gave {text:?} as its timeline"));
    let words = Vec::from_iter(text.split(' '));
    let [system, database, table, number, is_synchronous, was_standby] = words[..] else {
        return Err(unreadable());
    };
    Ok(Timeline {
        tables: format!("{system}.{database}.{table}"),
        number: u64::from_str_radix(number, 16).map_err(|_| unreadable())?,
        is_synchronous: is_synchronous == "t",
        was_standby: was_standby == "t",
    })
}
