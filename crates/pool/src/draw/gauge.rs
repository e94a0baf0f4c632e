//! Publishes how many codes remain, once a second, for as long as a process draws from a pool.
//!
//! No handle is kept: one that was made before the recorder was installed would stay a no-op.

use std::{sync::Arc, time::Duration};

use idlease_client::{BrokerHandle, Error, Result};
use metrics::{describe_gauge, gauge};

use super::Pool;

const REMAINING: &str = "idlease_pool_remaining_codes";
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn start(pool: &Pool) -> Result<()> {
    let (name, sequence) = (pool.name().to_owned(), pool.sequence.clone());
    let in_use = Arc::downgrade(&pool.drawing);
    let publish = move |level: f64| {
        describe_gauge!(REMAINING, "Codes of a pool that no process has leased.");
        gauge!(REMAINING, "pool" => name.clone()).set(level);
    };
    let watch = |broker: BrokerHandle| async move {
        while in_use.strong_count() > 0 {
            match broker.show(&sequence, None).await {
                Ok(status) => publish(status.left as f64),
                Err(Error::NotFound { .. }) => publish(f64::NAN),
                Err(_) => {}
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    let spawn = |broker| async move {
        tokio::spawn(watch(broker));
        Ok(())
    };
    pool.link.client.with_broker(spawn).await
}
