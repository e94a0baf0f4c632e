//! Row versions for bulk upserts, such as `20190217000001`: one counter a day for each category,
//! rising across all machines, and one round trip for a whole batch.
//!
//! `cargo run -p idlease-client --features sqlite --example row_versions`

use std::error::Error;

use idlease_client::{Client, Definition};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let versions = version_rows(30_000).await?;
    println!(
        "{} versions, from {} to {}",
        versions.len(),
        versions[0],
        versions[versions.len() - 1]
    );
    Ok(())
}

async fn version_rows(rows: u64) -> Result<Vec<i64>, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let store = format!("sqlite:{}/ids.db", folder.path().display());
    // The store is new, so `init` sets it up. A service leaves that to `idlease init`.
    let client = Client::builder(store).init().connect().await?;
    let definition =
        Definition::new("version").format("{yyyyMMdd}{seq:6}").timezone("Asia/Shanghai");
    client.ensure(definition.partitioned().strict()).await?;

    let intranet = client.numbers("version").await?.partition("intranet").await?;
    let versions =
        intranet.take(rows).await?.map(|number| number.as_i64()).collect::<Result<_, _>>()?;
    client.close().await;
    Ok(versions)
}

#[tokio::test]
async fn versions_have_14_digits_and_begin_at_1() {
    let versions = version_rows(3).await.unwrap();
    assert_eq!(versions[0].to_string().len(), 14);
    assert_eq!(versions.iter().map(|version| version % 1_000_000).collect::<Vec<_>>(), [1, 2, 3]);
}
