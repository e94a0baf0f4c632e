//! Drawing from pools. A token's scope names a pool by its sequence, `pool:NAME`.

use std::sync::Arc;

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use idlease_client::{Error, Result};
use idlease_pool::{MAX_CODE, Pool, PoolStatus, sequence_name};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Documented, next::check_count, print::Style, room::Room, schema::InPath};
use crate::{
    app::App,
    caller::Caller,
    extract::{Body, Name, Query},
    problem::Problem,
    tokens::Role,
};

/// The most codes in one reply, which keeps it to about 10 MB however long they are.
const MAX_CODES: u64 = 10_000;

pub(super) fn routes() -> Documented {
    Documented::new().routes(routes!(draw)).routes(routes!(show))
}

/// What to draw. If the query and the body both have a count, the query's holds.
#[derive(Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Draw {
    /// How many; 1 by default.
    #[param(minimum = 1, maximum = 10_000)]
    #[schema(minimum = 1, maximum = 10_000)]
    count: Option<u64>,
}

/// Codes that no one else has had.
#[derive(Serialize, ToSchema)]
struct Codes {
    codes: Vec<String>,
}

/// How full a pool is.
#[derive(Serialize, ToSchema)]
struct Fill {
    name: String,
    /// All codes that were loaded, drawn or not.
    length: usize,
    /// Codes that no process has leased.
    remaining: usize,
    /// Whether Redis has lost some of those, so that they must be loaded again.
    needs_load: bool,
    /// Why leasing has stopped, if it has.
    needs_floor: Option<&'static str>,
}

/// Draw codes from a pool
///
/// All of them, or none. `Accept: text/plain` gives one a line.
#[utoipa::path(
    post,
    path = "/v1/pools/{name}/draw",
    params(InPath, Draw),
    request_body = Option<Draw>,
    responses(
        (status = OK, description = "The codes.", content(
            (Codes = "application/json"),
            (String = "text/plain"),
        )),
        Problem,
    ),
)]
async fn draw(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(query): Query<Draw>,
    headers: HeaderMap,
    Body(body): Body<Draw>,
) -> Result<Response, Problem> {
    let sequence = sequence_name(&name)?;
    caller.must(Role::Take, &sequence)?;
    body.count.map(|count| check_count(count, MAX_CODES)).transpose()?;
    let count = check_count(query.count.or(body.count).unwrap_or(1), MAX_CODES)? as usize;
    let room = Room::reserve(&app, count * MAX_CODE)?;
    let take = async {
        let taken = kept(&app, &name).await?.take(count).await;
        if let Err(Error::NotFound { .. }) = taken {
            app.pools.write().remove(&name);
        }
        taken
    };
    let codes = app.on(&sequence, take).await?;
    Ok(match Style::accepted(&headers) {
        Style::Json => room.around(Json(Codes { codes })),
        Style::Lines => room.around(codes.join("\n") + "\n"),
    })
}

/// Show how many codes remain in a pool
#[utoipa::path(
    get,
    path = "/v1/pools/{name}",
    operation_id = "show_pool",
    params(InPath),
    responses((status = OK, description = "The pool.", body = Fill), Problem),
)]
async fn show(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
) -> Result<Json<Fill>, Problem> {
    let sequence = sequence_name(&name)?;
    caller.must(Role::Read, &sequence)?;
    let status = async { Pool::new(&app.client, &name).await?.status().await };
    let PoolStatus { name, length, remaining, needs_load, needs_floor, .. } =
        app.on(&sequence, status).await?;
    let needs_floor = needs_floor.map(|cause| cause.code());
    Ok(Json(Fill { name, length, remaining, needs_load, needs_floor }))
}

/// The one handle of a pool, which holds its index and its present chunks.
async fn kept(app: &App, name: &str) -> Result<Pool> {
    if let Some(pool) = app.pools.read().get(name) {
        return Ok(pool.clone());
    }
    let pool = Pool::new(&app.client, name).await?;
    Ok(app.pools.write().entry(name.to_owned()).or_insert(pool).clone())
}
