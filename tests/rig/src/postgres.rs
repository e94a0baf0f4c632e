//! A PostgreSQL server.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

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

        let mut command = unprivileged("postgres", dir.path());
        command.args(["-D", "data", "-p", &port.number().to_string()]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        Self(SqlServer::new(Process::start(command, dir), port, &DIALECT))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown, unlike a kill, frees the System V shared memory segment.
        self.0.process.stop(Signal::QUIT);
    }
}

fn psql(port: u16) -> Command {
    let mut psql = program("psql");
    psql.env("PGPASSWORD", POSTGRES).env("PGCONNECT_TIMEOUT", "5").env_remove("PGHOSTADDR");
    psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t"]);
    psql.args(["--host=127.0.0.1", "--port", &port.to_string()]);
    psql.args(["--username", POSTGRES, "--dbname", POSTGRES, "--command"]);
    psql
}
