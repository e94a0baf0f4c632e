//! The SQL servers start, keep their commits through a kill, and freeze.

use std::thread;
use std::time::Duration;

use idlease_rig::{MariaDb, PgBouncer, Postgres, SqlServer};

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
