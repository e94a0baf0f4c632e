//! Business numbers such as `OP2_202012_0000012`, for a table that already has rows.
//!
//! The old rows are numbered by their own creation dates. New numbers continue above them, because
//! a floor hook reads the table's maximum. On a Redis without a ledger, the same hook resumes
//! leasing after any fault.
//!
//! `cargo run -p idlease-client --features sqlite --example business_numbers`

use std::{collections::HashMap, error::Error};

use idlease_client::{Client, Definition, FloorRequest, jiff::Timestamp};
use sqlx::SqlitePool;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    number_orders().await?.iter().for_each(|number| println!("{number}"));
    Ok(())
}

async fn number_orders() -> Result<Vec<String>, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let table =
        SqlitePool::connect(&format!("sqlite:{}/app.db?mode=rwc", folder.path().display())).await?;
    sqlx::raw_sql(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, created INTEGER, number TEXT UNIQUE);
         INSERT INTO orders (created) VALUES (1606900000), (1607000000), (1610000000), (unixepoch());",
    )
    .execute(&table)
    .await?;

    let definition =
        Definition::new("order").format("OP2_{yyyyMM}_{seq:7}").timezone("Asia/Shanghai");
    number_old_rows(&table, &definition).await?;

    let orders = table.clone();
    let highest = move |_: FloorRequest| {
        let orders = orders.clone();
        async move {
            sqlx::query_scalar::<_, Option<String>>("SELECT max(number) FROM orders")
                .fetch_one(&orders)
                .await
        }
    };
    let store = format!("sqlite:{}/ids.db", folder.path().display());
    // The store is new, so `init` sets it up. A service leaves that to `idlease init`.
    let client = Client::builder(store).init().floor("order", highest).connect().await?;
    client.ensure(definition).await?;

    let number = client.numbers("order").await?.next().await?;
    let insert = "INSERT INTO orders (created, number) VALUES (unixepoch(), ?)";
    sqlx::query(insert).bind(number.to_string()).execute(&table).await?;
    client.close().await;
    Ok(sqlx::query_scalar("SELECT number FROM orders ORDER BY id").fetch_all(&table).await?)
}

async fn number_old_rows(
    table: &SqlitePool,
    definition: &Definition,
) -> Result<(), Box<dyn Error>> {
    let rows: Vec<(i64, i64)> =
        sqlx::query_as("SELECT id, created FROM orders ORDER BY created, id")
            .fetch_all(table)
            .await?;
    let mut serials = HashMap::new();
    for (id, created) in rows {
        let created = Timestamp::from_second(created)?;
        let serial = serials.entry(definition.render(created, None, 1)?.period()).or_insert(0);
        *serial += 1;
        let number = definition.render(created, None, *serial)?.to_string();
        sqlx::query("UPDATE orders SET number = ? WHERE id = ?")
            .bind(number)
            .bind(id)
            .execute(table)
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn new_numbers_continue_above_the_old_rows() {
    let numbers = number_orders().await.unwrap();
    assert_eq!(numbers[..3], ["OP2_202012_0000001", "OP2_202012_0000002", "OP2_202101_0000001"]);
    assert!(numbers[3].ends_with("_0000001") && numbers[4] > numbers[3], "{numbers:?}");
}
