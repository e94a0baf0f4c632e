//! The SQL servers start, keep their commits through a kill, and freeze.

use std::thread;
use std::time::Duration;

use idlease_rig::{Commits, Galera, MariaDb, PgBouncer, Postgres, SqlServer};

fn survives_faults(server: &mut SqlServer) {
    server.sql("CREATE TABLE pairs (a INT, b INT); INSERT INTO pairs VALUES (1, 2)");
    server.kill();
    assert!(server.try_sql("SELECT 1").is_err());
    server.restart();

    server.freeze();
    thread::scope(|scope| {
        let reader = scope.spawn(|| server.sql("SELECT a, b FROM pairs"));
        thread::sleep(Duration::from_millis(200));
        assert!(!reader.is_finished());
        server.thaw();
        assert_eq!(reader.join().unwrap(), "1\t2");
    });
}

#[test]
fn postgres() {
    survives_faults(&mut Postgres::start());
}

#[test]
fn mariadb() {
    survives_faults(&mut MariaDb::start());
}

#[test]
fn pgbouncer() {
    let postgres = Postgres::start();
    survives_faults(&mut PgBouncer::start(&postgres));
}

#[test]
fn galera_nodes_share_their_writes() {
    let Galera { nodes: [first, second], .. } = &Galera::start();
    first.sql("CREATE TABLE ones (a INT PRIMARY KEY); INSERT INTO ones VALUES (1)");
    second.sql("SET wsrep_sync_wait = 15; INSERT INTO ones VALUES (2)");
    assert_eq!(first.sql("SET wsrep_sync_wait = 1; SELECT sum(a) FROM ones"), "3");
}

#[test]
fn a_dump_and_a_lagging_standby_hold_the_past() {
    let primary = Postgres::start();
    let standby = primary.standby(Commits::Asynchronous);
    primary.sql("CREATE TABLE ones AS SELECT 1 AS a");
    standby.catch_up(&primary);
    standby.lag();
    let dump = primary.dump();
    primary.sql("UPDATE ones SET a = 2");
    assert_eq!(standby.promote().sql("UPDATE ones SET a = a RETURNING a"), "1");

    primary.create_database("copy", "");
    for database in ["postgres", "copy"] {
        primary.restore(&dump, database);
        assert_eq!(primary.sql_in(database, "SELECT a FROM ones"), "1");
    }
}
