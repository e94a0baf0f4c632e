//! Waiting for the Rust client: on a thread, without the GIL, or on an event loop.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::AcqRel},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, FutureExt, MaybeDone, maybe_done};
use idlease_client::{Error, Result};
use pyo3::{prelude::*, sync::PyOnceLock};

use crate::values::{Value, exception};

/// How soon Ctrl-C ends a wait.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs `work` to its end while other threads have the GIL. A signal's exception ends it.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send,
) -> PyResult<T> {
    let (mut work, waker) = (pin!(work), Waker::from(Arc::new(Unparker(thread::current()))));
    loop {
        let outcome = py.detach(|| {
            let until = Instant::now() + SIGNAL_CHECK;
            loop {
                if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    return Some(outcome);
                }
                thread::park_timeout(until.checked_duration_since(Instant::now())?);
            }
        });
        match outcome {
            Some(outcome) => return outcome.map_err(|error| exception(py, &error)),
            None => py.check_signals()?,
        }
    }
}

/// A coroutine that runs `work` once it is awaited.
pub(crate) fn coroutine<T: Into<Value>>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<Bound<'_, PyAny>> {
    static FINISH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let work = maybe_done(work.map(|outcome| outcome.map(Into::into)).boxed());
    FINISH.import(py, "idlease._asyncio", "finish")?.call1((Call(Mutex::new(work)),))
}

/// A socket that becomes readable when any call that was polled with it can go on.
#[pyclass(name = "_Bell", module = "idlease._native", frozen)]
pub(crate) struct Bell {
    listener: UnixStream,
    clapper: Arc<Clapper>,
}

struct Clapper {
    socket: UnixStream,
    is_rung: AtomicBool,
}

impl Wake for Clapper {
    fn wake(self: Arc<Self>) {
        // AcqRel: pairs with the swap in `reset`, after which every call is polled.
        if !self.is_rung.swap(true, AcqRel) {
            let _ = (&self.socket).write(&[0]);
        }
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Bell> {
        let (listener, socket) = UnixStream::pair()?;
        listener.set_nonblocking(true)?;
        Ok(Bell { listener, clapper: Arc::new(Clapper { socket, is_rung: false.into() }) })
    }

    fn fileno(&self) -> i32 {
        self.listener.as_raw_fd()
    }

    fn reset(&self) {
        let _ = (&self.listener).read(&mut [0; 16]);
        self.clapper.is_rung.swap(false, AcqRel);
    }
}

/// A call of the Rust client, which a coroutine drives.
#[pyclass(name = "_Call", module = "idlease._native", frozen)]
pub(crate) struct Call(Mutex<MaybeDone<BoxFuture<'static, Result<Value>>>>);

#[pymethods]
impl Call {
    /// Goes on as far as it can without waiting, and returns whether it is done.
    fn poll(&self, bell: Option<&Bell>) -> bool {
        let waker = bell.map_or(Waker::noop().clone(), |bell| bell.clapper.clone().into());
        self.work().poll_unpin(&mut Context::from_waker(&waker)).is_ready()
    }

    fn result(&self, py: Python<'_>) -> PyResult<Value> {
        let outcome = std::pin::Pin::new(&mut *self.work()).take_output();
        outcome.unwrap_or(Err(Error::Closed)).map_err(|error| exception(py, &error))
    }

    fn withdraw(&self) {
        *self.work() = MaybeDone::Gone;
    }
}

impl Call {
    fn work(&self) -> std::sync::MutexGuard<'_, MaybeDone<BoxFuture<'static, Result<Value>>>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
