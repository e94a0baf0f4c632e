//! The commands that concern a sequence.

use idlease_client::{Error, NumberBatch, Numbers, jiff::Timestamp};

use super::command::Key;
use crate::{
    app::App,
    caller::Caller,
    problem::{Kind, Problem},
    routes::{MAX_COUNT, MAX_LEASE, check_count},
    tokens::Role,
};

/// One logged-in caller's way to the sequences.
pub(super) struct Counters<'a> {
    app: &'a App,
    caller: Caller,
    /// The key that it took from last, which it most likely takes from again.
    last: Option<Opened>,
}

struct Opened {
    key: Box<[u8]>,
    numbers: Numbers,
    /// Whether nothing has been asked of it yet.
    is_new: bool,
    /// Whether its numbers were found to be integers.
    has_integers: bool,
    /// The last integer that this caller was given.
    latest: Option<i64>,
}

impl Opened {
    async fn integers(&mut self, count: u64) -> Result<NumberBatch, Error> {
        if !self.has_integers {
            Box::pin(self.numbers.check_integers()).await.map_err(advise_next)?;
            self.has_integers = true;
        }
        self.numbers.take(count).await
    }
}

impl<'a> Counters<'a> {
    pub fn new(app: &'a App, caller: Caller) -> Counters<'a> {
        Counters { app, caller, last: None }
    }

    pub fn has_outdated_rights(&self) -> bool {
        self.caller.is_outdated(&self.app.options)
    }

    /// Takes `count` numbers that are integers.
    pub async fn integers(&mut self, key: Key<'_>, count: u64) -> Result<NumberBatch, Problem> {
        loop {
            let taken = self.open(key).await?.integers(count).await;
            if !self.must_open_again(&taken) {
                return Ok(taken?);
            }
        }
    }

    /// Takes note of the last integer that [`Counters::integers`] gave, or that it gave none.
    pub fn note_latest(&mut self, latest: Option<i64>) {
        if let Some(opened) = &mut self.last {
            (opened.latest, opened.has_integers) = (latest, latest.is_some());
        }
    }

    /// Takes `count` consecutive integers, and returns the last.
    pub async fn range(&mut self, key: Key<'_>, count: u64) -> Result<i64, Problem> {
        let count = check_count(count, MAX_LEASE)?;
        loop {
            let taken = Box::pin(self.open(key).await?.numbers.take_consecutive(count)).await;
            if !self.must_open_again(&taken) {
                let last = *taken.map_err(advise_next)?.end();
                self.note_latest(Some(last));
                return Ok(last);
            }
        }
    }

    pub async fn numbers(&mut self, key: Key<'_>, count: u64) -> Result<NumberBatch, Problem> {
        let count = check_count(count, MAX_COUNT)?;
        loop {
            let taken = self.open(key).await?.numbers.take(count).await;
            if !self.must_open_again(&taken) {
                return Ok(taken?);
            }
        }
    }

    /// The last ID that this caller took. Before it has, the last that anyone has leased, or 0.
    pub async fn value(&self, key: Key<'_>) -> Result<String, Problem> {
        let own = self.last.as_ref().filter(|last| *last.key == *key).and_then(|last| last.latest);
        if let Some(latest) = own {
            return Ok(latest.to_string());
        }
        let (name, partition) = self.allowed(Role::Read, key).await?;
        let status = self.app.on(name, self.app.client.show(name, partition)).await?;
        let now = Timestamp::now();
        let printed = status.counter.and_then(|serial| {
            status.definition.render(now, status.partition.as_deref(), serial).ok()
        });
        Ok(printed.map_or("0".to_owned(), |number| number.to_string()))
    }

    /// Fails unless the sequence exists.
    pub async fn find(&self, key: Key<'_>) -> Result<(), Problem> {
        if self.last.as_ref().is_some_and(|last| *last.key == *key) {
            return Ok(());
        }
        let (name, _) = self.allowed(Role::Read, key).await?;
        Ok(self.app.on(name, self.app.client.definition(name)).await.map(drop)?)
    }

    async fn open(&mut self, key: Key<'_>) -> Result<&mut Opened, Problem> {
        if self.last.as_ref().is_none_or(|last| *last.key != *key) {
            let (name, partition) = self.allowed(Role::Take, key).await?;
            let numbers = Box::pin(self.app.numbers(name, partition)).await?;
            let key = key.into();
            let opened = Opened { key, numbers, is_new: true, has_integers: false, latest: None };
            self.last = Some(opened);
        }
        Ok(self.last.as_mut().expect("it was opened above"))
    }

    /// Whether `taken` failed because the sequence was deleted since it was opened. Its name may
    /// be in use again.
    fn must_open_again<T>(&mut self, taken: &Result<T, Error>) -> bool {
        let was_new = self.last.as_mut().is_some_and(|last| std::mem::take(&mut last.is_new));
        let is_gone = matches!(taken, Err(Error::NotFound { .. } | Error::Conflict { .. }));
        self.last.take_if(|_| is_gone && !was_new).is_some()
    }

    /// The name and the partition in a key, if the caller may act on them in `role`.
    async fn allowed<'k>(
        &self,
        role: Role,
        key: Key<'k>,
    ) -> Result<(&'k str, Option<&'k str>), Problem> {
        let key = str::from_utf8(key).map_err(|_| {
            Kind::Malformed.because("the key is not text; with Spring, give the template a StringRedisSerializer for keys")
        })?;
        let (name, partition) =
            key.split_once('/').map_or((key, None), |(name, of)| (name, Some(of)));
        self.caller.must_in(self.app, role, name, partition).await?;
        Ok((name, partition))
    }
}

fn advise_next(error: Error) -> Error {
    match error {
        Error::Conflict { name, reason } if reason.starts_with("has n") => Error::Conflict {
            reason: format!("{reason}; take them with NEXT and the same key"),
            name,
        },
        other => other,
    }
}
