//! `idlease serve`, and callers that each keep one connection to it.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use anyhow::{Context, Result, ensure};
use idlease_bench::{Contender, Place, Sink, Taken, Taker, repeat};
use idlease_rig::http::Connection;

use crate::command::Program;

/// Killed when it is dropped.
pub(super) struct Service {
    child: Child,
    port: u16,
}

impl Service {
    pub fn start(program: &Program, place: &Place) -> Result<Service> {
        let mut serve = program.at(place, &["serve", "--listen", "127.0.0.1:0"]);
        let child = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut service, mut line) = (Service { child, port: 0 }, String::new());
        BufReader::new(service.child.stdout.take().context("no pipe")?).read_line(&mut line)?;
        let port = line.trim().rsplit(':').next().and_then(|port| port.parse().ok());
        service.port = port.context("idlease serve did not start")?;
        Ok(service)
    }

    /// A connection that repeats a request, such as `GET /healthz`, for `size` IDs each time.
    pub fn caller(&self, request: String, size: u64) -> Caller {
        Caller { connection: Connection::to(self.port), request, size }
    }

    pub fn contender(&self, request: String, size: u64) -> Contender {
        let port = self.port;
        Contender::each(move || Caller {
            connection: Connection::to(port),
            request: request.clone(),
            size,
        })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) struct Caller {
    connection: Connection,
    request: String,
    size: u64,
}

impl Caller {
    pub fn call(&mut self) -> Result<String> {
        let reply = self.connection.ask(&self.request, &[], "");
        ensure!(reply.status == 200, "{}", reply.body);
        Ok(reply.body)
    }
}

impl Taker for Caller {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(calls, self.call(), |body| sink.id(body.len() as i64))
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn burst(&self) -> u32 {
        1
    }
}
