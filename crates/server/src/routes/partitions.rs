//! Listing, starting and deleting partitions.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Documented,
    schema::{InPath, Status},
};
use crate::{
    app::App,
    caller::Caller,
    extract::{Body, Name, Nothing, Path, Query},
    problem::{Kind, Problem},
    tokens::Role,
};

/// How many partitions a page has, unless the caller says.
const PAGE: usize = 100;

pub(super) fn routes() -> Documented {
    Documented::new()
        .routes(routes!(list_partitions))
        .routes(routes!(set_partition, delete_partition))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next` of the page before.
    after: Option<String>,
    /// How many; 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// Some of the partitions that were used in the present period.
#[derive(Serialize, ToSchema)]
struct Partitions {
    /// The period, if the serial restarts.
    period: Option<String>,
    /// In an order that stays the same from page to page.
    partitions: Vec<Partition>,
    /// What to pass as `after` for the next page, unless this is the last.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Partition {
    name: String,
    /// The last value leased or skipped, if any was.
    counter: Option<String>,
}

/// List partitions, each with its counter
#[utoipa::path(
    get,
    path = "/v1/sequences/{name}/partitions",
    params(InPath, Paging),
    responses((status = OK, description = "One page.", body = Partitions), Problem),
)]
async fn list_partitions(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(Paging { after, limit }): Query<Paging>,
) -> Result<Json<Partitions>, Problem> {
    caller.must(Role::Read, &name)?;
    let page = app.client.list_partitions(&name, after.as_deref(), limit.unwrap_or(PAGE));
    let page = app.on(&name, page).await?;
    let partitions = page.partitions.into_iter().map(|each| Partition {
        name: each.name,
        counter: each.counter.map(|counter| counter.to_string()),
    });
    let period = page.period.map(|period| period.to_string());
    Ok(Json(Partitions { period, partitions: partitions.collect(), next: page.next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Named {
    /// The sequence.
    #[param(min_length = 1, max_length = 128, example = "invoice")]
    name: String,
    /// The partition.
    #[param(min_length = 1, max_length = 128, example = "acme")]
    partition: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// An ID, a printed number, or a bare serial of the present period.
    #[schema(example = "1000")]
    above: String,
}

/// Make one partition continue above a number
///
/// It never lowers a counter. It returns at once for a partition that is new.
#[utoipa::path(
    put,
    path = "/v1/sequences/{name}/partitions/{partition}",
    params(Named),
    request_body = Start,
    responses((status = OK, description = "Its state afterwards.", body = Status), Problem),
)]
async fn set_partition(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(Named { name, partition }): Path<Named>,
    _: Query<Nothing>,
    Body(Start { above }): Body<Start>,
) -> Result<Json<Status>, Problem> {
    caller.must_in(&app, Role::Admin, &name, Some(&partition)).await?;
    app.on(&name, app.client.set_partition(&name, &partition, above)).await?;
    Ok(Json(app.client.show(&name, Some(&partition)).await?.into()))
}

/// Take a partition off the list
///
/// Its numbers do not return if it is used again.
#[utoipa::path(
    delete,
    path = "/v1/sequences/{name}/partitions/{partition}",
    params(Named),
    responses((status = NO_CONTENT, description = "It is gone."), Problem),
)]
async fn delete_partition(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(Named { name, partition }): Path<Named>,
    _: Query<Nothing>,
    _: Body<Nothing>,
) -> Result<StatusCode, Problem> {
    caller.must_in(&app, Role::Admin, &name, Some(&partition)).await?;
    match app.on(&name, app.client.delete_partition(&name, &partition)).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Kind::NotFound.because(format!("no partition {partition:?} in this period"))),
    }
}
