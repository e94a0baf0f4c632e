//! Accepting connections, bounding what each may cost, and draining them.

use std::{convert::Infallible, io::Write, pin::pin, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use idlease_client::{Client, Error, Result};
use metrics::{describe_counter, describe_gauge, gauge};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;

use crate::{
    Options,
    app::App,
    problem::{self, Kind},
    routes::{Recent, Routes},
};

/// The most bytes in a request's line and headers.
const MAX_HEAD: usize = 32 * 1024;

/// How long requests in flight may take after a shutdown; longer than a wait for IDs.
const DRAIN: Duration = Duration::from_secs(15);

/// The pause after a failed `accept`, which usually means that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Serves until `shutdown` completes. It then stops listening, answers the requests in flight,
/// and closes `client`, which gives back its unused IDs.
///
/// # Errors
/// At once, if [`Options::check`] refuses the listener's address.
pub async fn serve(
    listener: TcpListener,
    client: Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let unusable = |cause| Error::Setup { store: "the listener".to_owned(), cause };
    options.check(listener.local_addr().map_err(|error| unusable(error.to_string()))?)?;
    describe_counter!("idlease_http_errors_total", "Requests that failed, by the problem's code.");
    describe_gauge!("idlease_http_connections", "Open HTTP connections.");

    let Options { max_connections, peer_timeout, .. } = options;
    let routes = Arc::new(Routes::new(App::new(client.clone(), options)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(peer_timeout).max_buf_size(MAX_HEAD);
    let (graceful, mut open) = (GracefulShutdown::new(), JoinSet::new());
    let connections = gauge!("idlease_http_connections");
    let mut shutdown = pin!(shutdown);
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = open.join_next() => {
                connections.decrement(1);
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, _)) if open.len() >= max_connections => turn_away(stream, max_connections),
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                let mut stream = TimeoutWriter::new(stream);
                stream.set_timeout(Some(peer_timeout));
                let own = Arc::new((routes.clone(), Recent::default()));
                let service = service_fn(move |request| {
                    let own = own.clone();
                    async move { Ok::<_, Infallible>(own.0.answer(&own.1, request).await) }
                });
                let stream = TokioIo::new(Box::pin(stream));
                connections.increment(1);
                open.spawn(graceful.watch(http.serve_connection(stream, service)));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }

    drop(listener);
    if timeout(DRAIN, graceful.shutdown()).await.is_err() {
        tracing::warn!("closing the connections that are still busy after {DRAIN:?}");
    }
    open.shutdown().await;
    client.close().await;
    Ok(())
}

/// Answers without reading or waiting, so that a connection over the limit holds nothing.
fn turn_away(stream: TcpStream, limit: usize) {
    let body = Kind::Busy.because(format!("all {limit} connections are in use")).json();
    let reply = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: {}\r\ncontent-length: {}\r\n\
         retry-after: 1\r\ncache-control: no-store\r\nconnection: close\r\n\r\n{body}",
        problem::MEDIA_TYPE,
        body.len()
    );
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(reply.as_bytes()));
}
