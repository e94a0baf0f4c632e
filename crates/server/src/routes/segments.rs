//! Ranges of IDs, for callers that keep a buffer of their own.
//!
//! They come out of this server's buffer. Their holders cannot report, so they need a store that
//! does not forget: SQL, or Redis with a ledger.

use std::sync::Arc;

use axum::{Json, extract::State};
use idlease_client::{Numbers, Result};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Documented, next::check_count, schema::InPath};
use crate::{
    app::App,
    caller::Caller,
    extract::{Body, Name, Nothing, Query},
    problem::Problem,
    tokens::Role,
};

/// The most IDs in one reply's segments.
pub(crate) const MAX_LEASE: u64 = 100_000_000;

pub(super) fn routes() -> Documented {
    Documented::new().routes(routes!(lease))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Size {
    /// How many IDs.
    #[param(minimum = 1, maximum = 100_000_000)]
    count: u64,
    /// The partition of a partitioned sequence.
    partition: Option<String>,
}

/// Ranges in rising order. There is one, unless the IDs span two of the server's own leases.
#[derive(Serialize, ToSchema)]
struct Segments {
    segments: Vec<Segment>,
}

/// The IDs `first`, `first + stride`, and so on up to and including `last`.
#[derive(Serialize, ToSchema)]
struct Segment {
    first: String,
    last: String,
    stride: i64,
}

/// Lease a segment
///
/// Exactly `count` IDs, for the caller to hand out. A formatted or strict sequence is refused, and
/// so is any on a Redis without a ledger.
#[utoipa::path(
    post,
    path = "/v1/sequences/{name}/segments",
    params(InPath, Size),
    responses((status = OK, description = "The IDs, as ranges.", body = Segments), Problem),
)]
async fn lease(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(size): Query<Size>,
    _: Body<Nothing>,
) -> Result<Json<Segments>, Problem> {
    caller.must_in(&app, Role::Take, &name, size.partition.as_deref()).await?;
    let count = check_count(size.count, MAX_LEASE)?;
    let batch = open(&app, &name, size.partition.as_deref()).await?.take(count).await?;
    let segments = batch.segments().map(|segment| Segment {
        first: segment.start().to_string(),
        last: segment.end().to_string(),
        stride: segment.stride(),
    });
    Ok(Json(Segments { segments: segments.collect() }))
}

/// Opens a sequence whose promises still hold when someone else hands its ranges out.
pub(super) async fn open(app: &App, name: &str, partition: Option<&str>) -> Result<Numbers> {
    let numbers = app.numbers(name, partition).await?;
    numbers.check_raw_segments().map(|()| numbers)
}
