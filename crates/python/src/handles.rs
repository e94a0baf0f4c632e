//! `idlease.Sequence` and `idlease.Numbers`.

use std::sync::Arc;

use idlease_client::{self as rust, Result, jiff::civil::Date};
use pyo3::prelude::*;

use crate::{
    connection::Connection,
    latest::Latest,
    options,
    values::Number,
    waiting::{coroutine, wait},
};

/// A sequence or a partition, and its Rust handle in this process once that is open.
struct Place<Handle> {
    connection: Arc<Connection>,
    name: String,
    partition: Option<String>,
    opened: Latest<(Handle, rust::Client)>,
}

impl<Handle> Place<Handle> {
    fn new(connection: &Arc<Connection>, name: &str, partition: Option<&str>) -> Arc<Self> {
        let (connection, name) = (connection.clone(), name.to_owned());
        let partition = partition.map(str::to_owned);
        Arc::new(Place { connection, name, partition, opened: Latest::default() })
    }

    fn part(&self, partition: &str) -> Arc<Self> {
        Place::new(&self.connection, &self.name, Some(partition))
    }

    /// The handle, if one was opened. In a forked child it may be the parent's, which gives nothing.
    #[inline]
    fn last_opened(&self) -> Option<&Handle> {
        self.opened.get().map(|(handle, _)| handle)
    }

    fn describe(&self, kind: &str) -> String {
        let partition = self.partition.as_ref().map(|partition| format!("/{partition}"));
        format!("<idlease.{kind} {}{}>", self.name, partition.unwrap_or_default())
    }
}

/// Gives the places of one kind of handle the method that opens it.
macro_rules! opened_by {
    ($handle:ty, $method:ident) => {
        impl Place<$handle> {
            async fn open(&self) -> Result<&$handle> {
                let open = async {
                    let client = self.connection.client().await?;
                    let whole = client.$method(&self.name).await?;
                    match &self.partition {
                        Some(partition) => Ok((whole.partition(partition).await?, client.clone())),
                        None => Ok((whole, client.clone())),
                    }
                };
                let opened = self.opened.get_or_make(|(_, client)| !client.is_forked(), open);
                opened.await.map(|(handle, _)| handle)
            }
        }
    };
}
opened_by!(rust::Sequence, sequence);
opened_by!(rust::Numbers, numbers);

/// Hands out the IDs of one sequence. Threads and tasks can share it.
#[pyclass(module = "idlease", frozen)]
pub(crate) struct Sequence(Arc<Place<rust::Sequence>>);

impl Sequence {
    pub fn of(connection: &Arc<Connection>, name: &str) -> Sequence {
        Sequence(Place::new(connection, name, None))
    }

    fn one(&self) -> impl Future<Output = Result<i64>> + use<> {
        let place = self.0.clone();
        async move { place.open().await?.next().await }
    }

    fn many(&self, count: u64) -> impl Future<Output = Result<Vec<i64>>> + use<> {
        let place = self.0.clone();
        async move { Ok(place.open().await?.take(count).await?.collect()) }
    }
}

#[pymethods]
impl Sequence {
    /// The next ID.
    fn next(&self, py: Python<'_>) -> PyResult<i64> {
        match self.0.last_opened().map(rust::Sequence::try_next) {
            Some(Ok(id)) => Ok(id),
            _ => wait(py, self.one()),
        }
    }

    /// Exactly `count` IDs in rising order, or an error and none of them.
    fn take(&self, py: Python<'_>, count: i64) -> PyResult<Vec<i64>> {
        wait(py, self.many(options::count(py, count)?))
    }

    fn anext<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.one())
    }

    fn atake<'py>(&self, py: Python<'py>, count: i64) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.many(options::count(py, count)?))
    }

    /// The handle of one partition. It is opened on first use.
    fn partition(&self, partition: &str) -> Sequence {
        Sequence(self.0.part(partition))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<i64> {
        self.next(py)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.anext(py)
    }

    fn __repr__(&self) -> String {
        self.0.describe("Sequence")
    }
}

/// Hands out the numbers of one sequence, printed by its format. Threads and tasks can share it.
#[pyclass(module = "idlease", frozen)]
pub(crate) struct Numbers(Arc<Place<rust::Numbers>>);

impl Numbers {
    pub fn of(connection: &Arc<Connection>, name: &str) -> Numbers {
        Numbers(Place::new(connection, name, None))
    }

    fn one(&self, date: Option<Date>) -> impl Future<Output = Result<String>> + use<> {
        let place = self.0.clone();
        async move {
            let numbers = place.open().await?;
            let number = match date {
                Some(date) => numbers.next_on(date).await,
                None => numbers.next().await,
            };
            Ok(number?.to_string())
        }
    }

    fn many(
        &self,
        count: u64,
        date: Option<Date>,
    ) -> impl Future<Output = Result<Vec<String>>> + use<> {
        let place = self.0.clone();
        async move {
            let numbers = place.open().await?;
            let batch = match date {
                Some(date) => numbers.take_on(date, count).await,
                None => numbers.take(count).await,
            };
            Ok(batch?.map(|number| number.to_string()).collect())
        }
    }

    fn foreseen(&self) -> impl Future<Output = Result<String>> + use<> {
        let place = self.0.clone();
        async move {
            let client = place.connection.client().await?;
            Ok(client.peek(&place.name, place.partition.as_deref()).await?.to_string())
        }
    }

    fn parsed(&self, text: String) -> impl Future<Output = Result<Number>> + use<> {
        let place = self.0.clone();
        async move { Ok(place.open().await?.parse(&text)?.into()) }
    }
}

#[pymethods]
impl Numbers {
    /// The next number, or the next of the period of a document's `date`.
    #[pyo3(signature = (*, date=None))]
    fn next(&self, py: Python<'_>, date: Option<&Bound<'_, PyAny>>) -> PyResult<String> {
        match self.0.last_opened().filter(|_| date.is_none()).map(rust::Numbers::try_next) {
            Some(Ok(number)) => Ok(number.to_string()),
            _ => wait(py, self.one(options::date(date)?)),
        }
    }

    /// Exactly `count` numbers of one period, or an error and none of them.
    #[pyo3(signature = (count, *, date=None))]
    fn take(
        &self,
        py: Python<'_>,
        count: i64,
        date: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<String>> {
        wait(py, self.many(options::count(py, count)?, options::date(date)?))
    }

    /// The next number of a strict sequence. It takes nothing.
    fn peek(&self, py: Python<'_>) -> PyResult<String> {
        wait(py, self.foreseen())
    }

    /// Reads a number back into its partition, period and serial.
    fn parse(&self, py: Python<'_>, text: String) -> PyResult<Number> {
        wait(py, self.parsed(text))
    }

    #[pyo3(signature = (*, date=None))]
    fn anext<'py>(
        &self,
        py: Python<'py>,
        date: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.one(options::date(date)?))
    }

    #[pyo3(signature = (count, *, date=None))]
    fn atake<'py>(
        &self,
        py: Python<'py>,
        count: i64,
        date: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.many(options::count(py, count)?, options::date(date)?))
    }

    fn apeek<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.foreseen())
    }

    fn aparse<'py>(&self, py: Python<'py>, text: String) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.parsed(text))
    }

    /// The handle of one partition. It is opened on first use.
    fn partition(&self, partition: &str) -> Numbers {
        Numbers(self.0.part(partition))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<String> {
        self.next(py, None)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.anext(py, None)
    }

    fn __repr__(&self) -> String {
        self.0.describe("Numbers")
    }
}
