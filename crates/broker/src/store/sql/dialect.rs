//! Where the three databases differ.

use crate::store::Address;

pub(super) struct Dialect {
    pub begin_read: &'static str,
    /// Begins a transaction that is durable when it commits.
    pub begin_write: &'static str,
    /// Follows `begin_write`, so that the transaction waits only a second for a row.
    pub hurry: &'static str,
    pub commit: &'static str,
    /// Follows a `SELECT` to lock its rows.
    pub lock: &'static str,
    /// Follows an `INSERT` of counters, to replace those that exist.
    pub or_update_counter: &'static str,
    /// The clock, in milliseconds since 1970.
    pub now: &'static str,
    /// Text that compares byte by byte, and may be part of a key.
    pub key_text: &'static str,
    pub table_options: &'static str,
    /// Whether arguments are `$1`, `$2` and statements unnamed, as PgBouncer needs them.
    pub numbered: bool,
    /// Whether rows are found by joining a table of their keys. Given a list for each column,
    /// PostgreSQL reads all rows of the prefix until it has statistics.
    pub joins_keys: bool,
    pub connections: usize,
    /// The error codes that mean that a table is missing.
    pub no_table: &'static [&'static str],
}

const ON_CONFLICT: &str = "ON CONFLICT (prefix, name, label) \
                           DO UPDATE SET counter = excluded.counter, guard = excluded.guard";

const SQLITE: Dialect = Dialect {
    begin_read: "BEGIN",
    begin_write: "BEGIN IMMEDIATE",
    hurry: "",
    commit: "COMMIT",
    lock: "",
    or_update_counter: ON_CONFLICT,
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    key_text: "TEXT",
    table_options: " WITHOUT ROWID",
    numbered: false,
    joins_keys: false,
    connections: 1,
    no_table: &["1"],
};

const POSTGRES: Dialect = Dialect {
    begin_read: "BEGIN",
    // The time-out frees the row lock of a client that froze or was cut off.
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; \
                  SET LOCAL idle_in_transaction_session_timeout = '3s'",
    hurry: "; SET LOCAL lock_timeout = '1s'",
    commit: "COMMIT",
    lock: " FOR UPDATE",
    or_update_counter: ON_CONFLICT,
    now: "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)",
    key_text: "TEXT",
    table_options: "",
    numbered: true,
    joins_keys: true,
    connections: 4,
    no_table: &["42P01"],
};

const MYSQL: Dialect = Dialect {
    begin_read: "BEGIN",
    // The time-out frees the row lock of a client that froze or was cut off.
    begin_write: "SET SESSION wait_timeout = 3; BEGIN",
    hurry: "; SET SESSION innodb_lock_wait_timeout = 1",
    commit: "COMMIT; SET SESSION wait_timeout = DEFAULT, innodb_lock_wait_timeout = DEFAULT",
    lock: " FOR UPDATE",
    or_update_counter: "ON DUPLICATE KEY UPDATE counter = VALUES(counter), guard = VALUES(guard)",
    now: "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
    key_text: "VARCHAR(160) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
    table_options: " ENGINE = InnoDB",
    numbered: false,
    joins_keys: false,
    connections: 4,
    no_table: &["42S02"],
};

impl Dialect {
    pub fn of(address: &Address) -> &'static Dialect {
        match address {
            Address::Postgres(_) => &POSTGRES,
            Address::MySql(_) => &MYSQL,
            _ => &SQLITE,
        }
    }

    /// Rewrites `?` placeholders for this database.
    pub fn placeholders(&self, statement: &str) -> String {
        let piece = |(number, piece)| match number {
            0 => String::from(piece),
            _ => format!("${number}{piece}"),
        };
        match self.numbered {
            true => statement.split('?').enumerate().map(piece).collect(),
            false => statement.to_owned(),
        }
    }

    /// The statements that create the tables. The one that is looked for comes last.
    pub fn tables(&self) -> [String; 3] {
        let Dialect { key_text: key, table_options, .. } = self;
        [
            format!(
                "idlease_sequences (prefix {key} NOT NULL, name {key} NOT NULL, \
                 revision BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (prefix, name))"
            ),
            format!(
                "idlease_counters (prefix {key} NOT NULL, name {key} NOT NULL, \
                 label {key} NOT NULL, counter BIGINT, guard TEXT NOT NULL, \
                 PRIMARY KEY (prefix, name, label))"
            ),
            "idlease_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL, \
             token BIGINT NOT NULL, changes BIGINT NOT NULL)"
                .to_owned(),
        ]
        .map(|table| format!("CREATE TABLE IF NOT EXISTS {table}{table_options}"))
    }
}
