//! Making a store, its header, and the names of its place.

use futures_util::future::join_all;
use idlease_rig::{MariaDb, Postgres, SqlServer};
use idlease_suite::SqliteFile;

use super::*;
use crate::support::assert_fails;

async fn refuses_every_call(missing: &Arc<dyn Store>) {
    let elsewhere = SqliteFile::new();
    let (_, lease) = with_orders(&elsewhere.url()).await;
    for outcome in [
        read(missing).await.map(drop),
        missing.lease(lease.clone()).await.map(drop),
        missing.write(&empty_write(&lease)).await.map(drop),
        missing.claim("orders").await.map(drop),
        missing.scan("orders", false).await.map(drop),
        missing.names().await.map(drop),
        missing.pulse().await.map(drop),
        missing.announce().await,
        missing.header().await.map(drop),
        missing.put_header(None, "").await.map(drop),
        missing.place().await.map(drop),
        missing.identity().await.map(drop),
    ] {
        assert_fails(outcome, "setup", &["holds no idlease store"]);
    }
}

async fn is_made_once_by_racing_clients(url: &str) {
    let early = open(url);
    refuses_every_call(&early).await;
    assert_eq!(early.exists().await, Ok(false));
    let identities = join_all((0..6).map(async |_| make(url).await.identity().await)).await;
    assert_eq!(early.exists().await, Ok(true));
    assert_eq!(identities, vec![Ok(early.identity().await.unwrap()); 6]);
}

async fn keeps_a_header_for_each_prefix(url: &str) {
    let (store, neighbour) = (make(url).await, Address::open(url, "other").unwrap());
    let long = r#"{"a":1} "#.repeat(7680);
    assert_eq!(store.header().await, Ok(None));
    assert_eq!(store.put_header(Some(""), "first").await, Ok(false));
    assert_eq!(store.put_header(None, "first").await, Ok(true));
    for wrong in [None, Some("First"), Some("first ")] {
        assert_eq!(store.put_header(wrong, "second").await, Ok(false));
    }
    assert_eq!(store.put_header(Some("first"), &long).await, Ok(true));
    assert_eq!(store.header().await, Ok(Some(long)));
    assert_eq!(store.names().await, Ok(Vec::new()));

    assert_eq!(neighbour.header().await, Ok(None));
    let racers = (0..4).map(async |_| Address::open(url, "other")?.put_header(None, "").await);
    assert_eq!(join_all(racers).await.into_iter().filter(|won| won.clone().unwrap()).count(), 1);
}

async fn on_a_server(server: &SqlServer, create_user: &str, place: &str) {
    is_made_once_by_racing_clients(&server.url()).await;
    server.sql(create_user);
    server.sql(&grants());
    let url = server.url_as("app", "secret");
    keeps_a_header_for_each_prefix(&url).await;
    assert_eq!(open(&url).place().await.unwrap(), [place]);

    // Empty counters beside the old records would start every sequence again.
    server.sql("DROP TABLE idlease_counters");
    let store = open(&server.url());
    assert_eq!(store.exists().await, Ok(false));
    assert_fails(store.make().await, "setup", &["idlease_counters", "restore"]);
}

#[tokio::test]
async fn postgres() {
    let postgres = Postgres::start();
    on_a_server(&postgres, "CREATE USER app PASSWORD 'secret'", "postgres.public").await;

    // The place is where the tables are, not the first schema that is searched.
    let url = postgres.create_database("shop", "");
    postgres.sql_in("shop", "CREATE SCHEMA ids; CREATE SCHEMA empty");
    make(&format!("{url}?options=-csearch_path%3Dids")).await;
    let store = open(&format!("{url}?options=-csearch_path%3Dempty,ids"));
    assert_eq!(store.place().await.unwrap(), ["shop.ids"]);
    assert_eq!(open(&url).exists().await, Ok(false));
}

#[tokio::test]
async fn mariadb() {
    on_a_server(&MariaDb::start(), "CREATE USER app IDENTIFIED BY 'secret'", "idlease").await;
}

#[tokio::test]
async fn sqlite() {
    let (file, other) = (SqliteFile::new(), SqliteFile::new());
    assert_eq!(open(&file.url()).exists().await, Ok(false));
    refuses_every_call(&open(&file.url())).await;
    assert!(!file.path().exists());
    is_made_once_by_racing_clients(&file.url()).await;
    keeps_a_header_for_each_prefix(&file.url()).await;

    let place = open(&file.url()).place().await.unwrap();
    let names_shared_by_other = async || {
        let names = open(&other.url()).place().await.unwrap();
        std::fs::remove_file(other.path()).unwrap();
        names.iter().filter(|name| place.contains(name)).count()
    };
    std::os::unix::fs::symlink(file.path(), other.path()).unwrap();
    assert_eq!(names_shared_by_other().await, 2);
    std::fs::copy(file.path(), other.path()).unwrap();
    assert_eq!(names_shared_by_other().await, 0);
    std::fs::rename(file.path(), other.path()).unwrap();
    assert_eq!(names_shared_by_other().await, 1);
}
