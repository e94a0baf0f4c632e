//! Primary keys for tasks, threads and batches.
//!
//! `cargo run -p idlease-client --features sqlite --example primary_keys [STORE [LEDGER]]`
//!
//! A store that you name must have been set up, with `idlease init`.

use std::{error::Error, path::Path};

use idlease_client::{Builder, Client, Definition};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (folder, mut urls) = (tempfile::tempdir()?, std::env::args().skip(1));
    let builder = urls.next().map_or_else(|| new_store(folder.path()), Client::builder);
    let client = urls.fold(builder, Builder::ledger).connect().await?;
    println!("{:?}", take_keys(&client).await?);
    client.close().await;
    Ok(())
}

fn new_store(folder: &Path) -> Builder {
    Client::builder(format!("sqlite:{}/ids.db", folder.display())).init()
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
    let client = new_store(folder.path()).connect().await;
    assert_eq!(take_keys(&client.unwrap()).await.unwrap(), [1, 2, 3, 4, 5]);
}
