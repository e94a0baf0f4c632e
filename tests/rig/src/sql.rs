//! What the SQL servers have in common.

use std::process::Command;

use crate::port::{Port, loopback};
use crate::process::Process;
use crate::program::try_output;

/// How to reach one kind of server as its superuser.
pub(crate) struct Dialect {
    pub(crate) scheme: &'static str,
    /// `USER` or `USER:PASSWORD`.
    pub(crate) credentials: &'static str,
    pub(crate) database: &'static str,
    /// The command-line client for a port and a database, to which one statement is appended.
    pub(crate) client: fn(u16, &str) -> Command,
}

/// A running SQL server: [`Postgres`](crate::Postgres), [`MariaDb`](crate::MariaDb) and
/// [`PgBouncer`](crate::PgBouncer) all dereference to this.
pub struct SqlServer {
    pub(crate) process: Process,
    port: Port,
    dialect: &'static Dialect,
}

impl SqlServer {
    /// Waits until `process` answers on `port`.
    pub(crate) fn new(process: Process, port: Port, dialect: &'static Dialect) -> Self {
        let mut server = Self { process, port, dialect };
        server.wait_until_ready();
        server
    }

    /// The TCP port, which survives restarts.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The superuser's URL for a database that starts empty.
    pub fn url(&self) -> String {
        self.url_through(self.port())
    }

    /// The same database for a user that the test created; neither argument is escaped.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        self.format_url(&format!("{user}:{password}"), self.port(), self.dialect.database)
    }

    /// The superuser's URL for another database of this server.
    pub fn url_of(&self, database: &str) -> String {
        self.format_url(self.dialect.credentials, self.port(), database)
    }

    /// Runs `CREATE DATABASE name options`, and returns the superuser's URL for it.
    #[track_caller]
    pub fn create_database(&self, name: &str, options: &str) -> String {
        self.sql(&format!("CREATE DATABASE {name} {options}"));
        self.url_of(name)
    }

    /// Like [`url`](Self::url), through the port of a [`Proxy`](crate::Proxy).
    pub fn url_through(&self, port: u16) -> String {
        self.format_url(self.dialect.credentials, port, self.dialect.database)
    }

    /// Runs a statement as the superuser, and panics if it fails.
    /// Returns a line for each row, with tabs between the columns and no heading.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.sql_in(self.dialect.database, statement)
    }

    /// Like [`sql`](Self::sql), in another database.
    #[track_caller]
    pub fn sql_in(&self, database: &str, statement: &str) -> String {
        match try_output((self.dialect.client)(self.port(), database).arg(statement)) {
            Ok(rows) => rows,
            Err(failure) => panic!("{failure}\n{}", self.process.log_tail()),
        }
    }

    /// Like [`sql`](Self::sql), but returns the client's complaint.
    pub fn try_sql(&self, statement: &str) -> Result<String, String> {
        try_output((self.dialect.client)(self.port(), self.dialect.database).arg(statement))
    }

    /// `kill -9`, for the server and all its workers.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.process.restart();
        self.wait_until_ready();
    }

    /// `SIGSTOP`: connections stay open, and nothing answers.
    pub fn freeze(&self) {
        self.process.freeze();
    }

    /// `SIGCONT`
    pub fn thaw(&self) {
        self.process.thaw();
    }

    fn format_url(&self, credentials: &str, port: u16, database: &str) -> String {
        format!("{}://{credentials}@{}/{database}", self.dialect.scheme, loopback(port))
    }

    fn wait_until_ready(&mut self) {
        let mut probe = (self.dialect.client)(self.port(), self.dialect.database);
        probe.arg("SELECT 1");
        self.process.wait_until_ready(|| try_output(&mut probe).is_ok());
    }
}

macro_rules! deref_to_sql_server {
    ($server:ty) => {
        impl std::ops::Deref for $server {
            type Target = $crate::SqlServer;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl std::ops::DerefMut for $server {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }
    };
}
pub(crate) use deref_to_sql_server;
