//! Numbers that are taken inside the application's own transaction.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use idlease_client::{Client, Definition, Error, Numbers};
use idlease_rig::{MariaDb, Postgres, Redis};
use idlease_suite::SqliteFile;
use sqlx::{AssertSqlSafe, MySqlPool, PgPool, SqlitePool};
use tokio::time::timeout;

use crate::PATIENCE;

fn invoices() -> Definition {
    Definition::new("invoice").format("{yyyy}-{seq:4}").timezone("UTC").partitioned().strict()
}

async fn open(url: &str, definition: Definition) -> (Client, Numbers) {
    let client = Client::builder(url).init().deadline(PATIENCE).connect().await.unwrap();
    let name = definition.name.clone();
    client.ensure(definition).await.unwrap();
    let numbers = client.numbers(&name).await.unwrap();
    (client, numbers)
}

/// The rules that hold on every database. `$other` is another one of its kind, with a store too.
macro_rules! holds_on {
    ($pool:ty, $url:expr, $other:expr) => {{
        let (url, other): (String, String) = ($url, $other);
        let (client, numbers) = open(&url, invoices()).await;
        let (_second, same) = open(&url, invoices()).await;
        let pool = <$pool>::connect(&url).await.unwrap();
        let table =
            "CREATE TABLE invoices (tenant BIGINT, serial BIGINT, PRIMARY KEY (tenant, serial))";
        sqlx::raw_sql(table).execute(&pool).await.unwrap();

        // Two clients, three tenants. A third is rolled back, and a third of those by dropping.
        let work = async |task: i64| {
            for turn in 0..9 {
                let (tenant, numbers) =
                    ((task + turn / 3) % 3, [&numbers, &same][task as usize % 2]);
                let numbers = numbers.partition(&format!("t{tenant}")).await.unwrap();
                let mut transaction = pool.begin().await.unwrap();
                let serial = numbers.next_in(&mut transaction).await.unwrap().serial();
                let insert = format!("INSERT INTO invoices VALUES ({tenant}, {serial})");
                sqlx::raw_sql(AssertSqlSafe(insert)).execute(&mut *transaction).await.unwrap();
                match turn {
                    0 => drop(transaction),
                    4 | 8 => transaction.rollback().await.unwrap(),
                    _ => transaction.commit().await.unwrap(),
                }
            }
        };
        join_all((0..6).map(work)).await;
        let summary = "SELECT count(*), max(serial) FROM invoices GROUP BY tenant";
        let rows: Vec<(i64, i64)> = sqlx::query_as(summary).fetch_all(&pool).await.unwrap();
        assert_eq!(rows, [(12, 12); 3]);

        let acme = numbers.partition("acme").await.unwrap();
        let take = async |numbers: &Numbers, pool: &$pool| {
            let mut transaction = pool.begin().await.unwrap();
            let taken = numbers.next_in(&mut transaction).await.map(|number| number.serial());
            transaction.commit().await.unwrap();
            taken
        };
        assert_eq!(acme.next().await.unwrap().serial(), 1, "other calls share the counter");
        client.set_partition("invoice", "ACME", 9997).await.unwrap();
        assert_eq!([take(&acme, &pool).await, take(&acme, &pool).await], [Ok(9998), Ok(9999)]);
        assert!(matches!(take(&acme, &pool).await, Err(Error::Exhausted { .. })));
        assert!(matches!(take(&numbers, &pool).await, Err(Error::Invalid(_))));

        let (_, loose) = open(&url, Definition::new("loose")).await;
        assert!(take(&loose, &pool).await.unwrap_err().to_string().contains("not strict"));
        let _ = open(&other, invoices()).await;
        let (elsewhere, t0) =
            (<$pool>::connect(&other).await.unwrap(), numbers.partition("t0").await.unwrap());
        let refusal = take(&t0, &elsewhere).await.unwrap_err();
        assert!(refusal.to_string().contains("another database"), "{refusal}");

        let redis = Redis::start();
        let in_front = Client::builder(redis.url()).ledger(&url).prefix("front").init();
        let in_front = in_front.connect().await.unwrap();
        in_front.ensure(Definition::new("n").strict()).await.unwrap();
        let refusal = take(&in_front.numbers("n").await.unwrap(), &pool).await.unwrap_err();
        assert!(refusal.to_string().contains("through Redis"), "{refusal}");

        client.recover_restored().await.unwrap();
        assert!(matches!(take(&t0, &pool).await, Err(Error::NeedsFloor { .. })));
        client.recover(invoices(), Some("t0"), idlease_client::Floor::serial(40)).await.unwrap();
        assert_eq!(take(&t0, &pool).await, Ok(41));
        client.recover_nothing_lost().await.unwrap();
        (client, pool)
    }};
}

/// What holds where the database locks single rows.
macro_rules! holds_up_no_other {
    ($client:expr, $pool:expr) => {{
        let definition = || Definition::new("rows").partitioned().strict();
        $client.create_new(definition()).await.unwrap();
        let numbers = $client.numbers("rows").await.unwrap();
        let take = async |partition| {
            let mut transaction = $pool.begin().await.unwrap();
            let numbers = numbers.partition(partition).await.unwrap();
            let serial = numbers.next_in(&mut transaction).await.unwrap().serial();
            (serial, transaction)
        };
        let (first, open) = take("m").await;
        let mut waiting = Box::pin(take("m"));
        assert!(timeout(Duration::from_millis(300), &mut waiting).await.is_err());
        for other in ["a", "n", "z"] {
            let (serial, transaction) = timeout(PATIENCE, take(other)).await.unwrap();
            transaction.commit().await.unwrap();
            let plain = numbers.partition(other).await.unwrap().next().await.unwrap();
            assert_eq!((serial, plain.serial()), (1, 2));
        }
        open.rollback().await.unwrap();
        let (second, open) = waiting.await;
        assert_eq!((first, second), (1, 1));
        open.commit().await.unwrap();

        // A call that is cancelled while it waits takes no number.
        let ((_, open), c) = (take("c").await, numbers.partition("c").await.unwrap());
        let mut second = $pool.begin().await.unwrap();
        assert!(timeout(Duration::from_millis(200), c.next_in(&mut second)).await.is_err());
        open.commit().await.unwrap();
        assert_eq!(c.next_in(&mut second).await.unwrap().serial(), 2);
        second.commit().await.unwrap();
        let mut read_only = $pool.begin_with("START TRANSACTION READ ONLY").await.unwrap();
        assert!(matches!(c.next_in(&mut read_only).await, Err(Error::Invalid(_))));
        drop(read_only);

        // A counter resumes from a doubt while a transaction holds its next number.
        let (held, open) = take("r").await;
        let recovery = idlease_client::Recovery::above(definition(), 0).all_partitions();
        $client.recover_restored().await.unwrap();
        $client.recover_with(recovery).await.unwrap();
        let late_commit = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            assert_eq!(numbers.next_for("a").await.unwrap().serial(), 3, "others go on meanwhile");
            open.commit().await.unwrap();
        };
        let ((), after) = tokio::join!(late_commit, numbers.next_for("r"));
        assert_eq!((held, after.unwrap().serial()), (1, 2));
        $client.recover_nothing_lost().await.unwrap();

        // A deletion waits for an open transaction, and so covers its number.
        $client.set_partition("rows", "m", 50).await.unwrap();
        let (last, open) = take("m").await;
        let mut deletion = Box::pin($client.delete("rows"));
        assert!((&mut deletion).now_or_never().is_none());
        tokio::time::sleep(Duration::from_millis(300)).await;
        open.commit().await.unwrap();
        deletion.await.unwrap();
        $client.create_new(definition()).await.unwrap();
        let again = $client.sequence("rows").await.unwrap().partition("m").await.unwrap();
        assert_eq!((last, again.next().await), (51, Ok(52)));
    }};
}

#[tokio::test(flavor = "multi_thread")]
async fn on_postgres() {
    let server = Postgres::start();
    let (client, pool) = holds_on!(PgPool, server.url(), server.create_database("other", ""));
    holds_up_no_other!(client, pool);
}

#[tokio::test(flavor = "multi_thread")]
async fn on_mariadb() {
    let server = MariaDb::start();
    let (client, pool) = holds_on!(MySqlPool, server.url(), server.create_database("other", ""));
    holds_up_no_other!(client, pool);
}

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite() {
    let (file, other) = (SqliteFile::new(), SqliteFile::new());
    holds_on!(SqlitePool, file.url(), other.url());
}
