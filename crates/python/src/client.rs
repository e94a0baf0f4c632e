//! `idlease.Client`.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use idlease_client::{Builder, Definition, Error, Floor, Prefetch, Result, jiff::Timestamp};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    connection::{Connection, Source},
    handles::{Numbers, Sequence},
    options,
    values::{FloorRequest, exception},
    waiting::{coroutine, wait},
};

/// A connection to a store. It is made on first use, and again in each forked child.
#[pyclass(module = "idlease", frozen)]
pub(crate) struct Client(Arc<Connection>);

#[pymethods]
impl Client {
    #[new]
    #[pyo3(signature = (url, *, ledger=None, prefix=None, init=false, deadline=None, step=None, floors=None))]
    fn new(
        url: &Bound<'_, pyo3::types::PyString>,
        ledger: Option<String>,
        prefix: Option<String>,
        init: bool,
        deadline: Option<f64>,
        step: Option<u64>,
        floors: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Client> {
        let (py, url) = (url.py(), url.to_string());
        let invalid = |reason: String| exception(py, &Error::Invalid(reason));
        let deadline = deadline.map(Duration::try_from_secs_f64).transpose();
        let deadline =
            deadline.map_err(|_| invalid("the deadline must be 0 seconds or more".into()))?;
        let floors = floors.map(|floors| py.get_type::<PyDict>().call1((floors,))?.extract());
        let hooks: HashMap<String, Py<PyAny>> = floors.transpose()?.unwrap_or_default();
        for (name, hook) in &hooks {
            let is_async = py.import("inspect")?.call_method1("iscoroutinefunction", (hook,))?;
            if !hook.bind(py).is_callable() || is_async.is_truthy()? {
                return Err(invalid(format!("the floor hook of {name:?} is not a plain function")));
            }
        }
        let hooks: Vec<_> = hooks.into_iter().map(|(name, hook)| (name, Arc::new(hook))).collect();

        let builder = move || {
            let mut builder = idlease_client::Client::builder(&url);
            builder = ledger.iter().fold(builder, Builder::ledger);
            builder = prefix.iter().fold(builder, Builder::prefix);
            builder = deadline.into_iter().fold(builder, Builder::deadline);
            builder = step.map(Prefetch::pinned).into_iter().fold(builder, Builder::prefetch);
            for (name, hook) in hooks.clone() {
                builder = builder.floor(name, move |request| ready(ask(&hook, request.into())));
            }
            if init { builder.init() } else { builder }
        };
        builder().broker().map_err(|error| exception(py, &error))?;
        Ok(Client(Connection::new(py, Source::Store(Box::new(builder)))))
    }

    /// A client with a store of its own in memory, for unit tests. Its IDs have no gaps, and its
    /// clock stands at 2020-01-01 00:00 UTC until it is set.
    #[staticmethod]
    fn in_memory(py: Python<'_>) -> Client {
        Client(Connection::new(py, Source::Memory(idlease_client::Client::in_memory())))
    }

    /// Sets the clock of a client from `in_memory()`.
    fn set_time(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        let invalid = |reason: &str| exception(time.py(), &Error::Invalid(reason.to_owned()));
        let Source::Memory(client) = &self.0.source else {
            return Err(invalid("only a client from in_memory() has a clock of its own"));
        };
        let seconds: f64 = time.call_method0("timestamp")?.extract()?;
        let moment = Timestamp::from_millisecond((seconds * 1000.0).round() as i64);
        client.memory().set_time(moment.map_err(|_| invalid("that time is out of range"))?);
        Ok(())
    }

    /// Reaches the store now, so that a wrong address shows at start-up.
    fn connect(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.connected())
    }

    fn aconnect<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.connected())
    }

    /// Makes sure that a sequence exists with this definition. It creates one only where the store
    /// or a floor hook can show that it is new, so it is safe in a service's start-up.
    #[pyo3(signature = (name, **definition))]
    fn ensure(
        &self,
        py: Python<'_>,
        name: &str,
        definition: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        wait(py, self.ensured(options::definition(name, definition)?))
    }

    #[pyo3(signature = (name, **definition))]
    fn aensure<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        definition: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.ensured(options::definition(name, definition)?))
    }

    /// Creates a sequence on your word that it is new. It is for migrations: in a service's
    /// start-up, it would restart a sequence that Redis has lost.
    #[pyo3(signature = (name, **definition))]
    fn create_new(
        &self,
        py: Python<'_>,
        name: &str,
        definition: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let definition = options::definition(name, definition)?;
        wait(py, async { self.0.client().await?.create_new(definition).await })
    }

    /// The handle of a sequence of plain IDs. It is opened on first use.
    fn sequence(&self, name: &str) -> Sequence {
        Sequence::of(&self.0, name)
    }

    /// The handle of a sequence of printed numbers. It is opened on first use.
    fn numbers(&self, name: &str) -> Numbers {
        Numbers::of(&self.0, name)
    }

    /// Gives unused IDs back, and ends all handles. It happens by itself at exit.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.closed())
    }

    fn aclose<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        coroutine(py, self.closed())
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        py: Python<'_>,
        _kind: Py<PyAny>,
        _error: Py<PyAny>,
        _traceback: Py<PyAny>,
    ) -> PyResult<()> {
        self.close(py)
    }
}

impl Client {
    fn connected(&self) -> impl Future<Output = Result<()>> + use<> {
        let connection = self.0.clone();
        async move { connection.client().await.map(drop) }
    }

    fn ensured(&self, definition: Definition) -> impl Future<Output = Result<()>> + use<> {
        let connection = self.0.clone();
        async move { connection.client().await?.ensure(definition).await }
    }

    fn closed(&self) -> impl Future<Output = Result<()>> + use<> {
        let connection = self.0.clone();
        async move {
            connection.close().await;
            Ok(())
        }
    }
}

/// Asks a floor hook, on a thread of the client's.
fn ask(hook: &Py<PyAny>, request: FloorRequest) -> Result<Floor, String> {
    let answer = Python::try_attach(|py| {
        let answer = hook.bind(py).call1((request,));
        answer.and_then(|answer| options::floor(&answer)).map_err(|error| error.to_string())
    });
    answer.unwrap_or_else(|| Err("Python is shutting down".to_owned()))
}
