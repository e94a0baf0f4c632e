//! What all requests share.

use std::{collections::HashMap, sync::Arc};

use idlease_client::{Client, Error, Numbers, Result};
use idlease_pool::Pool;
use parking_lot::RwLock;

use crate::{
    Options, budget::Budget, catalog::Catalog, paced::Paced, problem::Problem, routes::Survey,
};

pub(crate) struct App {
    pub client: Client,
    pub options: Options,
    pub budget: Budget,
    pub catalog: Catalog,
    pub pools: RwLock<HashMap<String, Pool>>,
    pub has_only_lost_pools: Paced<bool>,
    pub survey: Paced<Result<Arc<Survey>>>,
}

impl App {
    pub fn new(client: Client, options: Options) -> Arc<App> {
        let (budget, catalog, pools, has_only_lost_pools, survey) = Default::default();
        Arc::new(App { client, options, budget, catalog, pools, has_only_lost_pools, survey })
    }

    /// Runs `work` on a sequence. All work on a name that a caller chose goes through here.
    pub fn on<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        self.catalog.with(&self.client, name, work)
    }

    /// The handle of a sequence or of one of its partitions. Once it is open, this does no I/O.
    pub async fn numbers(&self, name: &str, partition: Option<&str>) -> Result<Numbers> {
        let numbers = self.on(name, self.client.numbers(name)).await?;
        match partition {
            Some(partition) => numbers.partition(partition).await,
            None => Ok(numbers),
        }
    }

    /// The problem of a call for IDs. An exhausted period is worth a retry once it has ended.
    pub fn refusal(&self, name: &str, error: Error) -> Problem {
        let stats = matches!(error, Error::Exhausted { .. }).then(|| self.client.stats());
        let own = stats.into_iter().flatten().find(|stats| stats.sequence == name);
        let mut problem = Problem::from(error);
        if let Some(seconds) = own.and_then(|stats| stats.now.period_seconds) {
            problem.retry_after = Some(seconds as u64 + 1);
        }
        problem
    }
}
