//! Invoice numbers without gaps, for many tenants. Each is taken in the transaction that stores its
//! invoice, so a rollback returns it. The same code runs on a `PgPool` or a `MySqlPool`.
//!
//! `cargo run -p idlease-client --features sqlite --example gapless_invoices`

use std::error::Error;

use idlease_client::{Client, Definition, Numbers};
use sqlx::SqlitePool;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    for (tenant, number) in a_days_invoices().await? {
        println!("{tenant}\t{number}");
    }
    Ok(())
}

async fn a_days_invoices() -> Result<Vec<(String, String)>> {
    // The application's own database is the store.
    let folder = tempfile::tempdir()?;
    let url = format!("sqlite:{}/shop.db", folder.path().display());
    // It is new, so `init` sets it up. A service leaves that to `idlease init`.
    let client = Client::builder(&url).init().connect().await?;
    let definition = Definition::new("invoice").format("INV-{yyyy}-{seq:4}").timezone("UTC");
    client.ensure(definition.partitioned().strict()).await?;
    let invoices = client.numbers("invoice").await?;

    let pool = SqlitePool::connect(&url).await?;
    let table = "CREATE TABLE invoices (tenant TEXT, number TEXT, cents INTEGER CHECK (cents > 0))";
    sqlx::query(table).execute(&pool).await?;

    // This tenant brings 500 invoices from another system.
    client.set_partition("invoice", "globex", 500).await?;
    for (tenant, cents) in [("acme", 1200), ("acme", -1), ("globex", 990), ("acme", 450)] {
        if let Err(error) = bill(&pool, &invoices, tenant, cents).await {
            eprintln!("no invoice for {tenant}, and no number used: {error}");
        }
    }
    client.close().await;
    Ok(sqlx::query_as("SELECT tenant, number FROM invoices").fetch_all(&pool).await?)
}

async fn bill(pool: &SqlitePool, invoices: &Numbers, tenant: &str, cents: i64) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let number = invoices.partition(tenant).await?.next_in(&mut transaction).await?;
    let insert = sqlx::query("INSERT INTO invoices VALUES ($1, $2, $3)");
    insert.bind(tenant).bind(number.to_string()).bind(cents).execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

#[tokio::test]
async fn the_invoice_that_failed_leaves_no_gap() {
    let rows = a_days_invoices().await.unwrap();
    let serials: Vec<_> = rows.iter().map(|(_, number)| &number[9..]).collect();
    assert_eq!(serials, ["0001", "0501", "0002"]);
}
