//! A MariaDB server.

use std::fs;
use std::process::Command;

use crate::port::Port;
use crate::process::Process;
use crate::program::{output, program, scratch_dir, unprivileged};
use crate::sql::{Dialect, SqlServer, deref_to_sql_server};

const DATABASE: &str = "idlease";
const DIALECT: Dialect =
    Dialect { scheme: "mysql", credentials: "root", database: DATABASE, client };

/// A running MariaDB server. Its database is `idlease`; create users as `'name'@'%'`.
pub struct MariaDb(SqlServer);

deref_to_sql_server!(MariaDb);

impl MariaDb {
    /// Creates a database and starts its server, as `nobody` if the caller is root.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// The same with extra server arguments, such as `"--character-set-server=latin1"`.
    pub fn with(arguments: &[&str]) -> Self {
        let mysql = std::env::var("IDLEASE_TEST_MYSQL_SERVER").ok();
        Self::launch(mysql.as_deref(), |command| _ = command.args(arguments))
    }

    /// Starts MariaDB, or else this program of MySQL's, after `adjust` has added to its command.
    pub(crate) fn launch(mysql: Option<&str>, adjust: impl FnOnce(&mut Command)) -> Self {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let path = dir.path().display();
        let shared = [
            "--no-defaults".to_owned(),
            format!("--datadir={path}/data"),
            format!("--tmpdir={path}"),
            "--skip-name-resolve".to_owned(),
            "--innodb-log-file-size=4M".to_owned(),
            "--innodb-buffer-pool-size=16M".to_owned(),
        ];
        let first_statement = if let Some(mysqld) = mysql {
            output(unprivileged(mysqld, dir.path()).args(&shared).arg("--initialize-insecure"));
            "CREATE USER IF NOT EXISTS root;\nGRANT ALL ON *.* TO root WITH GRANT OPTION"
        } else {
            output(
                unprivileged("mariadb-install-db", dir.path())
                    .args(&shared)
                    .args(["--auth-root-authentication-method=normal", "--skip-test-db"]),
            );
            // The next statement stays on this server: each node of a Galera cluster runs its own.
            "SET SESSION wsrep_on = OFF"
        };
        let create = format!("{first_statement};\nCREATE DATABASE IF NOT EXISTS {DATABASE};\n");
        fs::write(dir.path().join("init.sql"), create).expect("write init.sql");

        let mut command = unprivileged(mysql.unwrap_or("mariadbd"), dir.path());
        command.args(&shared).arg(format!("--init-file={path}/init.sql"));
        command.arg(format!("--socket={path}/mariadb.sock"));
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", port.number())]);
        command.args(mysql.map(|_| "--mysqlx=OFF"));
        adjust(&mut command);
        Self(SqlServer::new(Process::start(command, dir), port, &DIALECT))
    }
}

fn client(port: u16, database: &str) -> Command {
    let mut client = program("mariadb");
    client.args(["--no-defaults", "--batch", "--skip-column-names", "--connect-timeout=5"]);
    client.args(["--host=127.0.0.1", &format!("--port={port}"), "--user=root"]);
    client.args(["--default-character-set=utf8mb4", "--database", database, "--execute"]);
    client
}
