//! The Rust client of this process: made on first use, again after a fork, and closed at exit.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join_all;
use idlease_client::{Builder, Client, Error, Result};
use pyo3::prelude::*;

use crate::{latest::Latest, waiting::wait};

/// Every connection, to close at exit. Only a thread that has the GIL locks it, and so no fork can
/// find it locked.
static ALL: Mutex<Vec<Weak<Connection>>> = Mutex::new(Vec::new());

type MakeBuilder = Box<dyn Fn() -> Builder + Send + Sync>;

pub(crate) enum Source {
    Store(MakeBuilder),
    /// A store in memory, which a child cannot connect to again.
    Memory(Client),
}

pub(crate) struct Connection {
    pub source: Source,
    client: Latest<Client>,
    is_closed: AtomicBool,
}

impl Connection {
    pub fn new(_has_gil: Python<'_>, source: Source) -> Arc<Connection> {
        let connection =
            Arc::new(Connection { source, client: Latest::default(), is_closed: false.into() });
        let mut all = ALL.lock().expect("nothing panics while it is locked");
        all.retain(|each| each.strong_count() > 0);
        all.push(Arc::downgrade(&connection));
        connection
    }

    pub async fn client(&self) -> Result<&Client> {
        match &self.source {
            _ if self.is_closed.load(Relaxed) => Err(Error::Closed),
            Source::Memory(client) => Ok(client),
            Source::Store(builder) => {
                let connect = async { builder().connect().await };
                self.client.get_or_make(|client| !client.is_forked(), connect).await
            }
        }
    }

    pub async fn close(&self) {
        self.is_closed.store(true, Relaxed);
        let client = match &self.source {
            Source::Memory(client) => Some(client),
            Source::Store(_) => self.client.get(),
        };
        if let Some(client) = client {
            client.close().await;
        }
    }
}

/// Gives unused IDs back now. The program may end before the client's thread would have.
impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(client) = self.client.get().filter(|_| !self.is_closed.load(Relaxed)) {
            Python::try_attach(|py| py.detach(|| pollster::block_on(client.close())));
        }
    }
}

/// Closes every client, which gives its unused IDs back.
#[pyfunction(name = "_close_all")]
pub(crate) fn close_all(py: Python<'_>) -> PyResult<()> {
    let all = std::mem::take(&mut *ALL.lock().expect("nothing panics while it is locked"));
    let all: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
    wait(py, async {
        join_all(all.iter().map(|each| each.close())).await;
        Ok(())
    })
}
