//! Probes and metrics.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use idlease_client::{Error, Result};
use tokio::time::timeout;
use utoipa_axum::routes;

use super::Documented;
use crate::{
    app::App,
    caller::Caller,
    paced::PACE,
    problem::{Kind, Problem},
    tokens::Role,
};

/// How long a probe or the status page waits for the store.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn routes() -> Documented {
    Documented::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Whether the process runs
#[utoipa::path(
    get,
    path = "/healthz",
    security(()),
    responses((status = OK, description = "It does.", body = String)),
)]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the server can hand out IDs
///
/// It can while any sequence has some buffered, or the store answers.
#[utoipa::path(
    get,
    path = "/readyz",
    security(()),
    responses((status = OK, description = "It can.", body = String), Problem),
)]
async fn readyz(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    let pulse = app.client.with_broker(|broker| async move { broker.pulse().await.map(drop) });
    if app.client.stats().iter().any(|stats| stats.now.buffered > 0)
        || app.pulse.get(PACE, promptly(&app, pulse)).await.is_ok()
    {
        return Ok("ready\n");
    }
    // Anyone may ask, so the store is not named.
    let cause = "it does not answer, and no IDs are buffered".to_owned();
    Err(Error::Unavailable { store: "the store".to_owned(), cause }.into())
}

/// Prometheus metrics
///
/// They name every sequence, so a token needs the role `read` on `*`.
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = OK, description = "The text format.", body = String), Problem),
)]
async fn metrics(
    State(app): State<Arc<App>>,
    caller: Caller,
) -> Result<impl IntoResponse, Problem> {
    caller.must(Role::Read, "")?;
    let absent = || Kind::NotFound.because("this server was given no recorder");
    let text = app.options.metrics.as_ref().ok_or_else(absent)?.render();
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Gives up on a store that is slow, sooner than a call for IDs would.
pub(super) async fn promptly<T>(app: &App, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| Error::Unavailable {
        store: app.client.store_url().to_owned(),
        cause: format!("no answer in {PATIENCE:?}"),
    })?
}
