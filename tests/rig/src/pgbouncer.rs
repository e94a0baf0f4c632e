//! PgBouncer in transaction mode.

use std::fs;

use crate::port::Port;
use crate::postgres::{DIALECT, POSTGRES, Postgres};
use crate::process::Process;
use crate::program::{scratch_dir, unprivileged};
use crate::sql::{SqlServer, deref_to_sql_server};

/// A running PgBouncer. It admits the users of its PostgreSQL server, and rotates transactions
/// over its server connections, so that reliance on session state shows.
pub struct PgBouncer(SqlServer);

deref_to_sql_server!(PgBouncer);

impl PgBouncer {
    /// Starts a pooler in front of `postgres`. Like a stock one, it refuses a client that sends
    /// an unknown start-up parameter.
    pub fn start(postgres: &Postgres) -> Self {
        Self::with(postgres, &[])
    }

    /// The same with extra settings, such as `"ignore_startup_parameters = extra_float_digits"`.
    pub fn with(postgres: &Postgres, settings: &[&str]) -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let configuration = format!(
            "[databases]
{POSTGRES} = host=127.0.0.1 port={upstream} auth_user={POSTGRES}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
server_login_retry = 1
{settings}
",
            upstream = postgres.port(),
            port = port.number(),
            settings = settings.join("\n"),
        );
        let users = format!("\"{POSTGRES}\" \"{POSTGRES}\"\n");
        fs::write(dir.path().join("pgbouncer.ini"), configuration).expect("write pgbouncer.ini");
        fs::write(dir.path().join("users.txt"), users).expect("write users.txt");

        let mut command = unprivileged("pgbouncer", dir.path());
        command.arg("pgbouncer.ini");
        Self(SqlServer::new(Process::start(command, dir), port, &DIALECT))
    }
}
