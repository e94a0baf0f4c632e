//! Where the three databases differ.

use crate::store::Address;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Sqlite,
    Postgres,
    MySql,
}

pub(super) struct Dialect {
    pub kind: Kind,
    /// Begins a transaction that only reads.
    pub begin_read: &'static str,
    /// Begins a transaction that is durable when it commits.
    pub begin_write: &'static str,
    /// Follows `begin_write`, so that the transaction waits only a second for a row.
    pub hurry: &'static str,
    /// Undoes the settings of `begin_write` and `hurry`, where they outlast the transaction.
    pub after_write: Option<&'static str>,
    /// Follows a table's name, so that a locking read meets no rows but those it asks for.
    pub by_key: &'static str,
    /// Follows a `SELECT` to lock its rows.
    pub lock: &'static str,
    /// Follows an `INSERT` of counters, to replace those that exist.
    pub or_update_counter: &'static str,
    /// The clock, in milliseconds since 1970.
    pub now: &'static str,
    /// Text that compares byte by byte, and may be part of a key.
    pub key_text: &'static str,
    pub table_options: &'static str,
    /// Whether rows are found by joining a table of their keys. The other way, an `IN` list for
    /// each column, makes PostgreSQL read all rows of the prefix until it has statistics.
    pub joins_keys: bool,
    pub connections: usize,
    /// Selects the name of the place where the tables lie.
    pub place: &'static str,
    /// A cheap expression on a row of the counters that changes whenever place or timeline may have.
    pub fingerprint: &'static str,
}

const ON_CONFLICT: &str = "ON CONFLICT (prefix, name, label) \
                           DO UPDATE SET counter = excluded.counter, guard = excluded.guard";

const SQLITE: Dialect = Dialect {
    kind: Kind::Sqlite,
    begin_read: "BEGIN",
    begin_write: "BEGIN IMMEDIATE",
    hurry: "",
    after_write: None,
    by_key: "",
    lock: "",
    or_update_counter: ON_CONFLICT,
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    key_text: "TEXT",
    table_options: " WITHOUT ROWID",
    joins_keys: false,
    connections: 1,
    place: "SELECT file FROM pragma_database_list WHERE name = 'main'",
    fingerprint: "(SELECT file FROM pragma_database_list WHERE name = 'main')",
};

const POSTGRES: Dialect = Dialect {
    kind: Kind::Postgres,
    // A standby refuses `READ WRITE`, so its stale rows are never read.
    begin_read: "BEGIN READ WRITE",
    // The time-out frees the row lock of a client that froze or was cut off.
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; \
                  SET LOCAL synchronous_commit = on; \
                  SET LOCAL idle_in_transaction_session_timeout = '3s'",
    hurry: "; SET LOCAL lock_timeout = '1s'",
    after_write: None,
    by_key: "",
    lock: " FOR UPDATE",
    or_update_counter: ON_CONFLICT,
    now: "CAST(floor(date_part('epoch', clock_timestamp()) * 1000) AS BIGINT)",
    key_text: "TEXT",
    table_options: "",
    joins_keys: true,
    connections: 4,
    place: "SELECT concat(quote_ident(current_database()), '.', CAST(relnamespace AS regnamespace)) \
            FROM pg_class WHERE oid = to_regclass('idlease_counters')",
    // A server that takes writes keeps its timeline until it restarts.
    fingerprint: "concat_ws(' ', pg_relation_filepath(tableoid), date_part('epoch', pg_postmaster_start_time()), \
                  current_setting('synchronous_standby_names'))",
};

const MYSQL: Dialect = Dialect {
    kind: Kind::MySql,
    begin_read: "BEGIN",
    // The time-out frees the row lock of a client that froze or was cut off.
    begin_write: "SET SESSION wait_timeout = 3; BEGIN",
    hurry: "; SET SESSION innodb_lock_wait_timeout = 1",
    after_write: Some("SET SESSION wait_timeout = DEFAULT, innodb_lock_wait_timeout = DEFAULT"),
    by_key: " FORCE INDEX (PRIMARY)",
    lock: " FOR UPDATE",
    or_update_counter: "ON DUPLICATE KEY UPDATE counter = VALUES(counter), guard = VALUES(guard)",
    now: "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
    key_text: "VARCHAR(160) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
    table_options: " ENGINE = InnoDB DEFAULT CHARACTER SET utf8mb4",
    joins_keys: false,
    connections: 4,
    place: "SELECT DATABASE()",
    fingerprint: "DATABASE()",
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
        match self.kind {
            Kind::Postgres => statement.split('?').enumerate().map(piece).collect(),
            Kind::Sqlite | Kind::MySql => statement.to_owned(),
        }
    }

    /// The statements that create the tables.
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
