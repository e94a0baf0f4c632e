//! A PostgreSQL server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;
use crate::program::{output, program, scratch_dir, unprivileged};
use crate::sql::{Dialect, SqlServer, deref_to_sql_server};

/// The superuser's name and password, and the name of the database.
pub(crate) const POSTGRES: &str = "postgres";

pub(crate) const DIALECT: Dialect = Dialect {
    scheme: "postgres",
    credentials: "postgres:postgres",
    database: POSTGRES,
    client: psql,
};

/// With `mmap`, a killed server leaves nothing in `/dev/shm`.
const SETTINGS: [&str; 4] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=16MB",
    "dynamic_shared_memory_type=mmap",
];

/// A running PostgreSQL server that checks passwords. Its database is `postgres`.
pub struct Postgres(SqlServer);

deref_to_sql_server!(Postgres);

impl Postgres {
    /// Creates a database and starts its server, as `nobody` if the caller is root.
    pub fn start() -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        fs::write(dir.path().join("password"), POSTGRES).expect("write the password file");
        output(
            unprivileged("initdb", dir.path())
                .args(["--pgdata=data", "--no-sync", "--no-locale", "--encoding=UTF8"])
                .args(["--auth=scram-sha-256", "--pwfile=password", "--username", POSTGRES]),
        );
        Self::run(dir, port)
    }

    /// Starts the server whose files are in the folder `data` of `dir`.
    pub(crate) fn run(dir: TempDir, port: Port) -> Self {
        let mut command = unprivileged("postgres", dir.path());
        command.args(["-D", "data", "-p", &port.number().to_string()]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        Self(SqlServer::new(Process::start(command, dir), port, &DIALECT))
    }

    /// Backs up the database `postgres` with `pg_dump`.
    pub fn dump(&self) -> Dump {
        let dump = Dump(scratch_dir());
        let mut command = client("pg_dump", self.port());
        output(command.args(["--format=custom", "--file"]).arg(dump.file()).arg(POSTGRES));
        dump
    }

    /// Runs `pg_restore --clean` into `database`, which must exist, as must the roles that the
    /// dump names. The dump may come from another server.
    pub fn restore(&self, dump: &Dump, database: &str) {
        let mut command = client("pg_restore", self.port());
        command.args(["--clean", "--if-exists", "--single-transaction", "--dbname", database]);
        output(command.arg(dump.file()));
    }
}

/// A file that `pg_dump` wrote. It is removed when this is dropped.
pub struct Dump(TempDir);

impl Dump {
    fn file(&self) -> PathBuf {
        self.0.path().join("dump")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown, unlike a kill, frees the System V shared memory segment.
        self.0.process.stop(Signal::QUIT);
    }
}

fn psql(port: u16, database: &str) -> Command {
    let mut psql = client("psql", port);
    psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t"]);
    psql.args(["--dbname", database, "--command"]);
    psql
}

fn client(name: &str, port: u16) -> Command {
    let mut command = program(name);
    log_in(&mut command, port);
    command
}

/// Makes one of PostgreSQL's programs connect to this port as the superuser.
pub(crate) fn log_in(command: &mut Command, port: u16) {
    command.env("PGPASSWORD", POSTGRES).env("PGCONNECT_TIMEOUT", "5").env_remove("PGHOSTADDR");
    command.args(["--host=127.0.0.1", "--port", &port.to_string(), "--username", POSTGRES]);
}
