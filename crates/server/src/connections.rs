//! Accepting connections, bounding what each may cost, and draining them.

use std::{convert::Infallible, io::Write, pin::pin, sync::Arc, time::Duration};

use axum::{
    http::{HeaderValue, Request, header::CACHE_CONTROL},
    response::IntoResponse,
};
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
    problem::{self, Kind, Problem},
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
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    serve_once_connected(listener, async { Ok(client) }, options, shutdown).await
}

/// The same for a store that may not be up yet. Until `connecting` gives the client, `/healthz`
/// answers 200, and all else 503.
///
/// # Errors
/// As for [`serve`], and that of `connecting`.
pub async fn serve_once_connected(
    listener: TcpListener,
    connecting: impl Future<Output = Result<Client>>,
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
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(peer_timeout).max_buf_size(MAX_HEAD);
    let listeners = (&listener, resp_listener.as_ref());
    let mut shutdown = pin!(shutdown);
    let client = tokio::select! {
        biased;
        client = connecting => client?,
        () = &mut shutdown => return Ok(()),
        never = answer_unready(listeners, http.clone(), max_connections) => match never {},
    };

    let app = App::new(client.clone(), options);
    let routes = Arc::new(Routes::new(app.clone()));
    let (graceful, draining, mut open) =
        (GracefulShutdown::new(), watch::Sender::new(()), JoinSet::new());
    let connections = gauge!("idlease_http_connections");
    loop {
        let (protocol, stream) = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = open.join_next() => {
                connections.decrement(1);
                continue;
            }
            accepted = accept(listeners) => accepted,
        };
        if open.len() >= max_connections {
            let problem =
                Kind::Busy.because(format!("all {max_connections} connections are in use"));
            turn_away(stream, protocol, &problem);
            continue;
        }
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

/// The one for HTTP, and the one for the Redis protocol.
type Listeners<'a> = (&'a TcpListener, Option<&'a TcpListener>);

async fn accept((http, resp): Listeners<'_>) -> (Protocol, TcpStream) {
    loop {
        let (protocol, accepted) = tokio::select! {
            accepted = http.accept() => (Protocol::Http, accepted),
            Some(accepted) = OptionFuture::from(resp.map(TcpListener::accept)) => (Protocol::Resp, accepted),
        };
        match accepted {
            Ok((stream, _)) => return (protocol, stream),
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(ACCEPT_PAUSE).await;
    }
}

/// Answers one request of each connection, while there is no client yet.
async fn answer_unready(
    listeners: Listeners<'_>,
    mut http: http1::Builder,
    limit: usize,
) -> Infallible {
    let problem = || Kind::NotReady.because("the server is waiting for its store");
    let answer = move |request: Request<_>| async move {
        let mut response = match request.uri().path() {
            "/healthz" => "ok\n".into_response(),
            _ => problem().into_response(),
        };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok::<_, Infallible>(response)
    };
    http.keep_alive(false);
    // Each task holds a clone. They outlive this future, so no request goes unanswered.
    let open = Arc::new(());
    loop {
        match accept(listeners).await {
            (Protocol::Http, stream) if Arc::strong_count(&open) <= limit => {
                let (connection, open) =
                    (http.serve_connection(TokioIo::new(stream), service_fn(answer)), open.clone());
                tokio::spawn(connection.map(|_| drop(open)));
            }
            (protocol, stream) => turn_away(stream, protocol, &problem()),
        }
    }
}

/// Answers without reading or waiting, so that the connection holds nothing.
fn turn_away(stream: TcpStream, protocol: Protocol, problem: &Problem) {
    let body = problem.json();
    let reply = match protocol {
        Protocol::Resp => resp::error_line(problem),
        Protocol::Http => format!(
            "HTTP/1.1 503 Service Unavailable\r\ncontent-type: {}\r\ncontent-length: {}\r\n\
             retry-after: 1\r\ncache-control: no-store\r\nconnection: close\r\n\r\n{body}",
            problem::MEDIA_TYPE,
            body.len()
        ),
    };
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(reply.as_bytes()));
}
