//! Ranges of IDs, for callers that keep a buffer of their own.
//!
//! They come out of this server's buffer, so a recovery hears of them as it does of any other ID.

use std::sync::Arc;

use axum::{Json, extract::State};
use idlease_client::{Error, Numbers, Result};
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
const MAX_LEASE: u64 = 100_000_000;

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
/// Exactly `count` IDs, for the caller to hand out. A formatted or strict sequence is refused.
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
    caller.must(Role::Take, &name)?;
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
    let reason = match numbers.definition() {
        definition if definition.format.is_some() => {
            "has a format, so its bare serials are not IDs"
        }
        definition if definition.strict => "is strict, so its IDs must not wait in a buffer",
        _ => return Ok(numbers),
    };
    let reason = format!("{reason}; take them one request at a time, not as a segment");
    Err(Error::Conflict { name: name.to_owned(), reason })
}
