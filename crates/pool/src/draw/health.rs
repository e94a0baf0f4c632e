//! What the probes cannot see of pools: the broker knows their positions, but not their codes.

use idlease_client::{Client, Diagnosis, Error, POOL_PREFIX, Result};

use super::Pool;

/// [`Client::doctor`], which also tells of pools whose codes Redis has lost.
pub async fn doctor(client: &Client) -> Result<Diagnosis> {
    let mut diagnosis = client.doctor().await?;
    // What keeps the sequences from being listed is among the problems already.
    for definition in client.list().await.unwrap_or_default() {
        let Some(pool) = pool_of(client, &definition.name).await else { continue };
        let quoted = format!("\"{}\"", definition.name);
        for problem in &mut diagnosis.problems {
            if matches!(problem, Error::Exhausted { counter, .. } if counter.contains(&quoted)) {
                *problem = pool.reword(problem.clone());
            }
        }
        diagnosis.problems.extend(pool.loss().await);
    }
    Ok(diagnosis)
}

/// The error of a draw, if this is the sequence of a pool whose codes Redis has lost.
pub async fn lost_codes(client: &Client, sequence: &str) -> Option<Error> {
    pool_of(client, sequence).await?.loss().await
}

async fn pool_of(client: &Client, sequence: &str) -> Option<Pool> {
    Pool::new(client, sequence.strip_prefix(POOL_PREFIX)?).await.ok()
}

impl Pool {
    async fn loss(&self) -> Option<Error> {
        self.status().await.ok()?.needs_load.then(|| self.lost())
    }
}
