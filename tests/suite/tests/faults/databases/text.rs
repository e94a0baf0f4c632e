//! Text comes back as it was stored, or is refused for good, whatever the character set.

use idlease_rig::{MariaDb, Postgres};
use idlease_suite::block_on;

use super::*;
use crate::support::{assert_fails, unbuffered};

/// Creates a sequence with one client, and prints its first number with another.
fn first_number(url: &str, name: &str, format: &str) -> Result<String> {
    let connect = || unbuffered(url).init().connect_blocking();
    block_on(connect()?.create_new(Definition::new(name).format(format)))?;
    let client = connect()?;
    Ok(block_on(client.numbers(name))?.next_blocking()?.to_string())
}

async fn keeps_formats_and_headers(url: &str) {
    let store = make(url).await;
    assert_eq!(first_number(url, "sales", "订{seq:4}").unwrap(), "订0001");
    assert_eq!(first_number(url, "returns", "退é📦{seq:4}").unwrap(), "退é📦0001");
    let header = "订 é 📦 %41 \\u0041 \0 ";
    let old = store.header().await.unwrap();
    assert_eq!(store.put_header(old.as_deref(), header).await, Ok(true));
    assert_eq!(store.header().await.unwrap().as_deref(), Some(header));
    assert_eq!(store.put_header(Some(header), &old.unwrap()).await, Ok(true));
}

#[tokio::test]
async fn mariadb_in_latin1() {
    let mariadb = MariaDb::with(&["--character-set-server=latin1", "--sql-mode="]);
    keeps_formats_and_headers(&mariadb.create_database("fresh", "")).await;

    // Release 0.1.0 made these columns in the database's character set.
    let store = make(&mariadb.url()).await;
    mariadb.sql(
        "ALTER TABLE idlease_sequences MODIFY record TEXT CHARACTER SET latin1 NOT NULL; \
         ALTER TABLE idlease_counters MODIFY guard TEXT CHARACTER SET latin1 NOT NULL",
    );
    keeps_formats_and_headers(&mariadb.url()).await;
    assert_eq!(first_number(&mariadb.url(), "订单", "{seq:4}").unwrap(), "0001");

    let old = store.header().await.unwrap();
    assert_fails(store.put_header(old.as_deref(), &"x".repeat(70_000)).await, "setup", &["long"]);
    assert_eq!(store.header().await.unwrap(), old);
}

#[tokio::test]
async fn postgres_in_other_encodings() {
    let postgres = Postgres::start();
    let [latin, bytes] = ["latin1", "sql_ascii"].map(|encoding| {
        postgres.create_database(encoding, &format!("ENCODING '{encoding}' TEMPLATE template0"))
    });
    keeps_formats_and_headers(&latin).await;
    keeps_formats_and_headers(&bytes).await;
    assert_eq!(first_number(&bytes, "订单", "{seq:4}").unwrap(), "0001");
    assert_eq!(first_number(&latin, "café", "{seq:4}").unwrap(), "0001");
    assert_fails(first_number(&latin, "订单", "{seq:4}"), "setup", &["LATIN1", "UTF8"]);

    // A partition that the database cannot spell fails alone, though others share its batch.
    let store = open(&latin);
    let [good, bad] = ["north", "北"]
        .map(|name| CounterId { partition: Some(name.into()), ..CounterId::of("sales") });
    let (good, bad) = tokio::join!(store.read(&good), store.read(&bad));
    assert!(good.unwrap().record.is_some());
    assert_fails(bad, "setup", &["LATIN1"]);
}
