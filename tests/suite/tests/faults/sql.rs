//! SQL databases that crash, go back, grant little, or stand behind a pooler.

use std::time::Duration;

use idlease_client::{Builder, Cause, Client, MAX_BATCH, Prefetch};
use idlease_rig::{MariaDb, PgBouncer, Postgres, Proxy, Redis, SqlServer, wait_until};
use idlease_suite::{SqliteFile, block_on};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::support::*;

/// The least that a user needs once the tables exist, in PostgreSQL and MariaDB alike.
fn grants() -> Vec<&'static str> {
    let manual = include_str!("../../../../docs/stores.md");
    manual.lines().filter(|line| line.starts_with("GRANT ")).collect()
}

#[test]
fn postgres() {
    put_to_the_test(&mut Postgres::start(), "CREATE USER app PASSWORD 'secret'");
}

#[test]
fn mariadb() {
    put_to_the_test(&mut MariaDb::start(), "CREATE USER app IDENTIFIED BY 'secret'");
}

fn put_to_the_test(server: &mut SqlServer, create_user: &str) {
    survives_kill_9(server);
    survives_silence(server);
    going_back_repeats_nothing(&server.url(), |statement| drop(server.sql(statement)));
    server.sql(create_user);
    needs_just_the_grants(server);
}

#[test]
fn sqlite() {
    let file = SqliteFile::new();
    going_back_repeats_nothing(&file.url(), |statement| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let mut connection = SqliteConnection::connect(&file.url()).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        });
    });
}

#[test]
fn pgbouncer_in_transaction_mode() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let pooler = PgBouncer::start(&postgres);
    side_by_side(0..3, |each| {
        for builder in roles(&pooler.url(), &redis, &format!("pooled{each}")) {
            use_fully(&builder().init().connect_blocking().unwrap()).unwrap();
        }
    });
}

/// The database as the store, and as the ledger, each under a prefix of its own.
fn roles(url: &str, redis: &Redis, prefix: &str) -> [impl Fn() -> Builder + Send + use<>; 2] {
    [None, Some(redis.url())].map(|front| {
        let (url, prefix) = (url.to_owned(), prefix.to_owned());
        move || match &front {
            None => unbuffered(&url).prefix(format!("{prefix}-store")),
            Some(redis) => unbuffered(redis).ledger(&url).prefix(format!("{prefix}-ledger")),
        }
    })
}

/// The database is killed under load. Clients that live through it, and later ones, carry on.
fn survives_kill_9(server: &mut SqlServer) {
    let redis = Redis::start();
    let roles = roles(&server.url(), &redis, "killed");
    let running = roles.each_ref().map(|builder| (create(builder()).1, Issued::default()));
    under_load(&running, 50_000, || server.restart());
    redis.run(&["FLUSHALL"]);
    for (builder, (sequence, issued)) in roles.iter().zip(&running) {
        let highest = issued.highest();
        assert!(issued.take(&open(builder()).1, 1) > highest);
        issued.take(sequence, 1);
    }
}

/// A connection goes silent, most likely in mid-transaction, with the sequence's row locked.
fn survives_silence(server: &SqlServer) {
    let proxy = Proxy::to(server.port());
    let (_, sequence) = create(unbuffered(server.url_through(proxy.port())).prefix("silent"));
    let running = [(sequence, Issued::default())];
    under_load(&running, 1, || proxy.silence());
}

/// It stops a store, and a ledger whose Redis is lost as well. A Redis that is whole raises its
/// ledger.
fn going_back_repeats_nothing(url: &str, run: impl Fn(&str)) {
    let (mut lost, whole) = (Redis::start(), Redis::start());
    let [_, raised] = roles(url, &whole, "raised");
    let (behind_whole, ever_issued) = (create(raised()).1, Issued::default());
    ever_issued.take(&behind_whole, 1000);
    let roles = roles(url, &lost, "restored").map(|builder| {
        let (_, sequence) = create(builder());
        let issued = Issued::default();
        issued.take(&sequence, 1000);
        (builder, sequence, issued)
    });
    let tables = ["idlease_sequences", "idlease_counters"];
    for table in tables {
        run(&format!("CREATE TABLE old_{table} AS SELECT * FROM {table}"));
    }
    let holders = roles.each_ref().map(|(builder, sequence, issued)| {
        issued.take(sequence, 1_000_000);
        open(builder().prefetch(Prefetch::pinned(100)))
    });
    ever_issued.take(&behind_whole, 1_000_000);
    drop(behind_whole);
    lost.kill();
    let restore = tables.map(|t| format!("DELETE FROM {t}; INSERT INTO {t} SELECT * FROM old_{t}"));
    run(&format!("BEGIN; {}; COMMIT", restore.join("; ")));
    lost.restart_empty();

    assert_eq!(ever_issued.take(&open(raised()).1, 1), 1_001_001);
    whole.run(&["FLUSHALL"]);
    assert!(ever_issued.take(&open(raised()).1, 1) > 1_001_001);

    side_by_side(
        roles.into_iter().zip(holders),
        |((builder, sequence, issued), (client, holder))| {
            assert_eq!(stoppage(|| issued.try_take(&sequence, MAX_BATCH)), Cause::Rollback);
            let newcomer = builder().deadline(Duration::from_secs(30)).connect_blocking().unwrap();
            let next = || issued.try_take(&block_on(newcomer.sequence("orders"))?, 1);
            assert_eq!(stoppage(next), Cause::Rollback);
            wait_until("the buffer is dropped", PATIENCE, || {
                client.stats()[0].totals.rollbacks > 0
            });
            assert_eq!(stoppage(|| holder.next_blocking()), Cause::Rollback);

            recover(&newcomer, 1000);
            assert!(patiently(next).unwrap() > 1_001_000);
            issued.take(&holder, 1000);
        },
    );
}

fn needs_just_the_grants(server: &SqlServer) {
    let (redis, url) = (Redis::start(), server.url_as("app", "secret"));
    server.sql(&grants().concat());
    for builder in roles(&url, &redis, "granted") {
        use_fully(&builder().init().connect_blocking().unwrap()).unwrap();
    }
    for (index, grant) in grants().iter().enumerate() {
        let (rights, table) = grant["GRANT ".len()..].split_once(" ON ").unwrap();
        for right in rights.split(", ") {
            server.sql(&format!("REVOKE {right} ON {}", table.replace("TO", "FROM")));
            let client =
                unbuffered(&url).prefix(format!("{right}{index}")).init().connect_blocking();
            assert_fails(client.and_then(|client| use_fully(&client)), "setup", &["denied"]);
            server.sql(grant);
        }
    }
    let wrong = Client::builder(server.url_as("app", "wrong")).connect_blocking();
    assert_fails(wrong, "setup", &["app:***@"]);
}
