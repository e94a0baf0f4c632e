//! The routes of Meituan Leaf and Didi TinyID, byte for byte as their clients expect them.
//!
//! Both take any method and have their own ways to fail, so they are not in the OpenAPI document.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequest, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::any,
};
use idlease_client::{Definition, Error, Result, jiff::Timestamp};
use serde::{Deserialize, Serialize};

use super::{next::MAX_COUNT, segments};
use crate::{
    app::App,
    caller::Caller,
    extract::{Name, query_and_form},
    problem::{Kind, Problem},
    tokens::Role,
};

/// How many IDs a TinyID client gets at once, unless that is over 1/200 of the sequence.
const TINYID_STEP: i64 = 100_000;

type Shared = State<Arc<App>>;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/segment/get/{name}", any(leaf))
        .route("/tinyid/id/nextId", any(async |app, query| enveloped(next_ids(app, query).await)))
        .route(
            "/tinyid/id/nextIdSimple",
            any(async |app, query| commas(&next_ids(app, query).await.unwrap_or_default())),
        )
        .route(
            "/tinyid/id/nextSegmentId",
            any(async |app, query| enveloped(next_segment(app, query).await)),
        )
        .route(
            "/tinyid/id/nextSegmentIdSimple",
            any(async |app, query| {
                let segment = next_segment(app, query).await;
                segment.map_or(String::new(), |each| {
                    commas(&[
                        each.current_id,
                        each.loading_id,
                        each.max_id,
                        each.delta,
                        each.remainder,
                    ])
                })
            }),
        )
}

async fn leaf(
    State(app): Shared,
    caller: Result<Caller, Problem>,
    name: Result<Name, Problem>,
) -> Response {
    let id = async {
        let Name(name) = name?;
        caller?.must(Role::Take, &name)?;
        Ok::<_, Problem>(commas(&integers(&app, &name, 1).await?))
    };
    id.await.map_err(|problem| (StatusCode::INTERNAL_SERVER_ERROR, problem.detail)).into_response()
}

/// Both systems' clients read 64-bit integers, so a format must print nothing but such.
async fn integers(app: &App, name: &str, count: u64) -> Result<Vec<i64>> {
    let numbers = app.numbers(name, None).await?;
    let definition = numbers.definition();
    if definition.format.is_none() {
        return Ok(numbers.take(count).await?.segments().flatten().collect());
    }
    let Definition { start, stride, offset, .. } = *definition;
    let first = start + (offset - start).rem_euclid(stride);
    definition.render(Timestamp::now(), None, first)?.as_i64()?;
    numbers.take(count).await?.map(|number| number.as_i64()).collect()
}

fn commas(integers: &[i64]) -> String {
    let array = serde_json::to_string(integers).expect("integers are JSON");
    array.trim_matches(['[', ']']).to_owned()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TinyQuery {
    #[serde(default)]
    biz_type: String,
    token: Option<String>,
    batch_size: Option<String>,
}

/// A request's parameters, from its query or its form, if its sender may take what they name.
type Asked = Result<TinyQuery, Problem>;

impl FromRequest<Arc<App>> for TinyQuery {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Asked {
        let (head, body) = request.into_parts();
        let query: TinyQuery = query_and_form(app, &head, body).await?;
        let caller = Caller::new(&app.options, &head.headers, query.token.as_deref())?;
        caller.must(Role::Take, &query.biz_type)?;
        Ok(query)
    }
}

async fn next_ids(State(app): Shared, query: Asked) -> Result<Vec<i64>, Problem> {
    let query = query?;
    let size = query.batch_size.filter(|size| !size.is_empty()).map(|size| size.parse::<i64>());
    let size = size.transpose().map_err(|_| Kind::Malformed.because("batchSize is no integer"))?;
    let count = size.unwrap_or(1).clamp(0, MAX_COUNT as i64);
    Ok(integers(&app, &query.biz_type, count as u64).await?)
}

/// Every x with `current_id` < x ≤ `max_id` that leaves `remainder` when divided by `delta`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TinySegment {
    max_id: i64,
    loading_id: i64,
    current_id: i64,
    delta: i64,
    remainder: i64,
}

async fn next_segment(State(app): Shared, query: Asked) -> Result<TinySegment, Problem> {
    let query = query?;
    let numbers = segments::open(&app, &query.biz_type, None).await?;
    let Definition { start, max, stride, offset, .. } = *numbers.definition();
    let step = ((max - start) / stride / 200).clamp(1, TINYID_STEP);
    let batch = match numbers.take(step as u64).await {
        Err(Error::Exhausted { left, .. }) => numbers.take(left.max(1)).await?,
        batch => batch?,
    };
    // The reply has room for one range. A shorter one beside it becomes a gap.
    let segment = batch.segments().max_by_key(|segment| segment.size()).ok_or(Error::Dry)?;
    let (current_id, max_id) = (segment.start() - 1, segment.end());
    let loading_id = current_id + (max_id - current_id) / 5;
    Ok(TinySegment { max_id, loading_id, current_id, delta: stride, remainder: offset })
}

#[derive(Serialize)]
struct Envelope<T> {
    data: Option<T>,
    code: u16,
    message: String,
}

fn enveloped<T>(outcome: Result<T, Problem>) -> Json<Envelope<T>> {
    let (data, code, message) = match outcome {
        Ok(data) => (Some(data), 200, String::new()),
        Err(problem) if problem.is_denial() => (None, 5, "token is error".to_owned()),
        Err(problem) => (None, 6, problem.detail),
    };
    Json(Envelope { data, code, message })
}
