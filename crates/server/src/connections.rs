//! Accepting connections, bounding what each may cost, and draining them.

use std::{convert::Infallible, io::Write, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{OptionFuture, join},
};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use idlease_client::{Client, Error, Result};
use metrics::{describe_counter, describe_gauge, gauge};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;

use crate::{
    Options,
    app::App,
    problem::{self, Kind},
    resp,
    routes::{Recent, Routes},
};

/// The most bytes in a request's line and headers, or in a command.
pub(crate) const MAX_HEAD: usize = 32 * 1024;

/// How long requests in flight may take after a shutdown; longer than a wait for IDs.
const DRAIN: Duration = Duration::from_secs(15);

/// The pause after a failed `accept`, which usually means that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Serves until `shutdown` completes. It then stops listening, answers the requests in flight,
/// and closes `client`, which gives back its unused IDs.
///
/// # Errors
/// At once, if [`Options::check`] refuses a listener's address.
pub async fn serve(
    listener: TcpListener,
    client: Client,
    mut options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let unusable = |cause| Error::Setup { store: "the listener".to_owned(), cause };
    let resp_listener = options.resp.take();
    for each in [&listener].into_iter().chain(&resp_listener) {
        options.check(each.local_addr().map_err(|error| unusable(error.to_string()))?)?;
    }
    describe_counter!("idlease_http_errors_total", "Requests that failed, by the problem's code.");
    describe_gauge!("idlease_http_connections", "Open connections, of either protocol.");

    let Options { max_connections, peer_timeout, .. } = options;
    let app = App::new(client.clone(), options);
    let routes = Arc::new(Routes::new(app.clone()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(peer_timeout).max_buf_size(MAX_HEAD);
    let (graceful, draining, mut open) =
        (GracefulShutdown::new(), watch::Sender::new(()), JoinSet::new());
    let connections = gauge!("idlease_http_connections");
    let mut shutdown = pin!(shutdown);
    loop {
        let resp_accepted = OptionFuture::from(resp_listener.as_ref().map(TcpListener::accept));
        let (protocol, accepted) = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = open.join_next() => {
                connections.decrement(1);
                continue;
            }
            accepted = listener.accept() => (Protocol::Http, accepted),
            Some(accepted) = resp_accepted => (Protocol::Resp, accepted),
        };
        let stream = match accepted {
            Ok((stream, _)) if open.len() < max_connections => stream,
            Ok((stream, _)) => {
                turn_away(stream, protocol, max_connections);
                continue;
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        connections.increment(1);
        if protocol == Protocol::Resp {
            open.spawn(resp::serve(app.clone(), stream, draining.subscribe()));
            continue;
        }
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(peer_timeout));
        let own = Arc::new((routes.clone(), Recent::default()));
        let service = service_fn(move |request| {
            let own = own.clone();
            async move { Ok::<_, Infallible>(own.0.answer(&own.1, request).await) }
        });
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
        open.spawn(graceful.watch(connection).map(drop));
    }

    drop((listener, resp_listener));
    draining.send_replace(());
    if timeout(DRAIN, join(graceful.shutdown(), draining.closed())).await.is_err() {
        tracing::warn!("closing the connections that are still busy after {DRAIN:?}");
    }
    open.shutdown().await;
    client.close().await;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Http,
    Resp,
}

/// Answers without reading or waiting, so that a connection over the limit holds nothing.
fn turn_away(stream: TcpStream, protocol: Protocol, limit: usize) {
    let problem = Kind::Busy.because(format!("all {limit} connections are in use"));
    let body = problem.json();
    let reply = match protocol {
        Protocol::Resp => resp::error_line(&problem),
        Protocol::Http => format!(
            "HTTP/1.1 503 Service Unavailable\r\ncontent-type: {}\r\ncontent-length: {}\r\n\
             retry-after: 1\r\ncache-control: no-store\r\nconnection: close\r\n\r\n{body}",
            problem::MEDIA_TYPE,
            body.len()
        ),
    };
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(reply.as_bytes()));
}
