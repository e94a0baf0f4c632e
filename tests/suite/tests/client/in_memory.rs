//! The client for users' own unit tests.

use std::time::Duration;

use idlease_client::{Client, Definition, Error};

#[tokio::test(start_paused = true)]
async fn it_is_isolated_repeatable_and_never_lets_paused_time_run() {
    for _ in 0..2 {
        let client = Client::in_memory();
        client.ensure(Definition::new("orders")).await.unwrap();
        let taken = tokio::time::timeout(Duration::from_millis(1), async {
            let orders = client.sequence("orders").await?;
            let batch = orders.take(100_000).await?.last().unwrap();
            let (shared, blocking) = (orders.next().await?, orders.next_blocking()?);
            Ok::<_, Error>([
                batch,
                shared,
                blocking,
                orders.try_next()?,
                orders.cursor().next().await?,
            ])
        });
        assert_eq!(taken.await.unwrap(), Ok([100_000, 100_001, 100_002, 100_003, 100_004]));
    }
}

#[tokio::test]
async fn injected_errors_reach_callers_and_consume_nothing() {
    let client = Client::in_memory();
    client.ensure(Definition::new("orders")).await.unwrap();
    let orders = client.sequence("orders").await.unwrap();
    let down = Error::Unavailable { store: "test".into(), cause: "down".into() };
    client.memory().fail_always(Some(down.clone()));
    assert_eq!((orders.next().await, client.list().await), (Err(down.clone()), Err(down)));
    client.memory().fail_always(None);
    assert_eq!(orders.next().await, Ok(1));
    client.close().await;
    assert_eq!(orders.next().await, Err(Error::Closed));
}
