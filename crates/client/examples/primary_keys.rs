//! Primary keys for tasks, threads and batches.
//!
//! `cargo run -p idlease-client --features sqlite --example primary_keys [STORE [LEDGER]]`

use std::error::Error;

use idlease_client::{Client, Definition};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (folder, mut urls) = (tempfile::tempdir()?, std::env::args().skip(1));
    let store = urls.next().unwrap_or(format!("sqlite:{}/ids.db", folder.path().display()));
    let client =
        urls.fold(Client::builder(store), |builder, url| builder.ledger(url)).connect().await?;
    println!("{:?}", take_keys(&client).await?);
    client.close().await;
    Ok(())
}

async fn take_keys(client: &Client) -> Result<Vec<i64>, Box<dyn Error>> {
    client.ensure(Definition::new("orders")).await?;
    let orders = client.sequence("orders").await?;

    let mut keys = vec![orders.next().await?];
    keys.extend(orders.take(3).await?);

    // A plain thread needs no runtime, and its cursor shares no write with any other.
    let mut cursor = orders.cursor();
    keys.push(tokio::task::spawn_blocking(move || cursor.next_blocking()).await??);
    Ok(keys)
}

#[tokio::test]
async fn keys_begin_at_1() {
    let folder = tempfile::tempdir().unwrap();
    let client = Client::connect(format!("sqlite:{}/ids.db", folder.path().display())).await;
    assert_eq!(take_keys(&client.unwrap()).await.unwrap(), [1, 2, 3, 4, 5]);
}
