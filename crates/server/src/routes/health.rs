//! Probes and metrics.

use std::sync::Arc;

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use idlease_client::Error;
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
/// It can while any sequence has some buffered, or can lease from the store and the ledger.
#[utoipa::path(
    get,
    path = "/readyz",
    security(()),
    responses((status = OK, description = "It can.", body = String), Problem),
)]
async fn readyz(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    // Anyone may ask, so no URL and no sequence is named.
    let cause = match app.client.check_ready().await {
        Ok(()) if has_only_lost_pools(&app).await => "Redis has lost the codes of each pool",
        Ok(()) => return Ok("ready\n"),
        Err(Error::Unavailable { store, .. }) if store == app.client.store_url() => {
            "the store does not answer, or refuses writes"
        }
        Err(Error::Unavailable { .. }) => "the ledger does not answer, or refuses writes",
        Err(Error::NeedsFloor { .. }) => "leasing has stopped until a floor arrives",
        Err(Error::Exhausted { .. }) => "the IDs are used up",
        Err(Error::Closed) => "the server is shutting down",
        Err(_) => "the store or the ledger is the wrong one, is set up wrongly, or is damaged",
    };
    Err(Kind::NotReady.because(format!("{cause}; the log and `idlease doctor` say more")))
}

/// Positions that can be leased are of no use without their codes.
async fn has_only_lost_pools(app: &App) -> bool {
    let look = async {
        let all = app.catalog.list(&app.client, PACE).await.unwrap_or_default();
        for each in all.iter() {
            if idlease_pool::lost_codes(&app.client, &each.name).await.is_none() {
                return false;
            }
        }
        !all.is_empty()
    };
    !app.catalog.knows_more_than_pools()
        && timeout(PACE, app.has_only_lost_pools.get(PACE, look)).await == Ok(true)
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
