//! A SQLite store is its one file.

use std::fs;

use futures_util::future::join_all;
use idlease_suite::{SqliteFile, assert_distinct};
use sqlx::{Connection, SqliteConnection};

use super::*;
use crate::support::assert_fails;

/// The counter in a copy of the `.db` file alone, as a kill would leave it to a one-file mount.
async fn counter_in(file: &SqliteFile) -> Option<i64> {
    let copy = SqliteFile::new();
    // Closing the file in this process would give up the locks that SQLite holds on it.
    let copied = std::process::Command::new("cp").arg(file.path()).arg(copy.path()).status();
    assert!(copied.unwrap().success());
    read(&open(&copy.url())).await.unwrap().cell.value
}

/// Holds the file open in WAL mode, as release 0.1.0 does.
async fn hold_in_wal_mode(file: &SqliteFile) -> SqliteConnection {
    let mut connection = SqliteConnection::connect(&file.url()).await.unwrap();
    let statements = "PRAGMA journal_mode = WAL; SELECT * FROM idlease_store";
    sqlx::raw_sql(statements).execute(&mut connection).await.unwrap();
    connection
}

fn has_log(file: &SqliteFile) -> bool {
    file.path().with_extension("db-wal").exists()
}

#[tokio::test]
async fn a_commit_is_in_the_file_when_it_returns() {
    let file = SqliteFile::new();
    let (store, lease) = with_orders(&file.url()).await;
    assert_eq!(take(&store, &lease).await, Ok(Some(2)));
    assert_eq!(counter_in(&file).await, Some(2));
    assert!(!has_log(&file));
}

#[tokio::test]
async fn so_it_is_while_another_program_holds_the_file_in_wal_mode() {
    let file = SqliteFile::new();
    let (running, lease) = with_orders(&file.url()).await;
    let holder = hold_in_wal_mode(&file).await;
    for store in [running, open(&file.url())] {
        for _ in 0..3 {
            assert_eq!(take(&store, &lease).await.unwrap(), counter_in(&file).await);
        }
        store.close().await;
    }
    assert!(has_log(&file));

    holder.close().await.unwrap();
    let alone = open(&file.url());
    assert_eq!(take(&alone, &lease).await, Ok(Some(8)));
    assert!(!has_log(&file));
}

#[tokio::test]
async fn many_clients_share_a_file_in_either_mode() {
    let file = SqliteFile::new();
    let (_, lease) = with_orders(&file.url()).await;
    let client = async |_| {
        let (store, mut ids) = (open(&file.url()), Vec::new());
        for _ in 0..10 {
            ids.push(take(&store, &lease).await.unwrap().unwrap());
        }
        store.close().await;
        ids
    };
    let journaled = join_all((0..6).map(client)).await;
    let _holder = hold_in_wal_mode(&file).await;
    let logged = join_all((0..6).map(client)).await;
    assert_eq!(assert_distinct([journaled, logged].concat().concat()), 120);
}

#[tokio::test]
async fn a_client_stops_when_its_file_is_removed_or_replaced() {
    for cause in ["removed", "replaced"] {
        let (file, backup) = (SqliteFile::new(), SqliteFile::new());
        let (store, lease) = with_orders(&file.url()).await;
        fs::copy(file.path(), backup.path()).unwrap();
        match cause {
            "removed" => fs::remove_file(file.path()).unwrap(),
            _ => fs::rename(backup.path(), file.path()).unwrap(),
        }
        let words = [cause, "restart", "idlease recover --restored"];
        assert_fails(take(&store, &lease).await, "setup", &words);
        assert_fails(store.pulse().await, "setup", &words);
        assert_fails(store.make().await, "setup", &words);
        assert_eq!(file.path().exists(), cause == "replaced");
    }
}

/// In WAL mode SQLite itself commits to a file that has lost its name, and reports success.
#[tokio::test]
async fn a_lease_fails_if_the_file_goes_while_it_is_under_way() {
    let file = SqliteFile::new();
    let (store, lease) = with_orders(&file.url()).await;
    let mut holder = hold_in_wal_mode(&file).await;
    read(&store).await.unwrap();
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut holder).await.unwrap();
    let remove = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        fs::remove_file(file.path()).unwrap();
        sqlx::raw_sql("ROLLBACK").execute(&mut holder).await.unwrap();
    };
    assert_fails(tokio::join!(take(&store, &lease), remove).0, "setup", &["removed"]);
}
