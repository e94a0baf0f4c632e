//! A question to the store that is asked at most once a second, however many want its answer.

use std::time::Duration;

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

pub(crate) const PACE: Duration = Duration::from_secs(1);

/// When the question was last asked, and the answer unless its asker gave up.
pub(crate) struct Paced<T>(Mutex<Option<(Instant, Option<T>)>>);

impl<T> Default for Paced<T> {
    fn default() -> Paced<T> {
        Paced(Mutex::new(None))
    }
}

impl<T: Clone> Paced<T> {
    /// An answer to a question that was asked no more than `age` before this call.
    pub async fn get(&self, age: Duration, ask: impl Future<Output = T>) -> T {
        let called = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((asked, Some(answer))) if *asked + age >= called => return answer.clone(),
            Some((asked, _)) => sleep_until(*asked + PACE).await,
            None => {}
        }
        let (_, answer) = last.insert((Instant::now(), None));
        answer.insert(ask.await).clone()
    }
}
