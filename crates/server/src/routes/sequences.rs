//! Managing sequences.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use idlease_client::{Alteration, Error, Recovery};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Documented,
    schema::{Definition, InPath, Status, integer},
};
use crate::{
    app::App,
    caller::Caller,
    extract::{Body, Name, Nothing, Query},
    problem::Problem,
    tokens::{Part, Role},
};

pub(super) fn routes() -> Documented {
    Documented::new()
        .routes(routes!(list, create))
        .routes(routes!(show, alter, delete))
        .routes(routes!(recover))
}

#[derive(Serialize, ToSchema)]
struct Sequences {
    sequences: Vec<Definition>,
}

/// List the sequences that the caller may read
#[utoipa::path(
    get,
    path = "/v1/sequences",
    responses((status = OK, description = "Their definitions.", body = Sequences), Problem),
)]
async fn list(State(app): State<Arc<App>>, caller: Caller) -> Result<Json<Sequences>, Problem> {
    let all = app.client.list().await?.into_iter();
    let sequences =
        all.filter(|each| caller.has(Role::Read, &each.name, Part::Any)).map(Into::into).collect();
    Ok(Json(Sequences { sequences }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Creation {
    /// Accept an identical sequence, and create one only where the store can show that it is new.
    /// This is the form for a service's start-up.
    ensure: Option<bool>,
}

/// Create a sequence
///
/// Without `ensure`, this is the caller's word that the sequence is new.
#[utoipa::path(
    post,
    path = "/v1/sequences",
    params(Creation),
    request_body = Definition,
    responses(
        (status = CREATED, description = "It was created.", body = Status),
        (status = OK, description = "With `ensure`: it exists now.", body = Status),
        Problem,
    ),
)]
async fn create(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(Creation { ensure }): Query<Creation>,
    Body(definition): Body<Definition>,
) -> Result<(StatusCode, Json<Status>), Problem> {
    let name = definition.name.clone();
    caller.must(Role::Admin, &name)?;
    let code = match ensure {
        Some(true) => app.client.ensure(definition.try_into()?).await.map(|()| StatusCode::OK),
        _ => app.client.create_new(definition.try_into()?).await.map(|()| StatusCode::CREATED),
    };
    Ok((code?, Json(app.client.show(&name, None).await?.into())))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Which {
    /// One partition, in place of the fullest.
    partition: Option<String>,
}

/// Show a sequence, and how full it is
#[utoipa::path(
    get,
    path = "/v1/sequences/{name}",
    params(InPath, Which),
    responses((status = OK, description = "Its state.", body = Status), Problem),
)]
async fn show(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(Which { partition }): Query<Which>,
) -> Result<Json<Status>, Problem> {
    caller.must_in(&app, Role::Read, &name, partition.as_deref()).await?;
    Ok(Json(app.on(&name, app.client.show(&name, partition.as_deref())).await?.into()))
}

/// One change: the maximum, the width, or the format and the time zone.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// The new largest ID or serial; no lower than what was leased.
    #[schema(pattern = "^[0-9]{1,19}$")]
    max: Option<String>,
    /// The new width of the serial.
    width: Option<u8>,
    /// The new format. The serial restarts as often as before.
    format: Option<String>,
    /// The new IANA zone.
    timezone: Option<String>,
}

/// Alter a sequence
///
/// All but the maximum take effect from the next period, or at once if the serial never restarts.
/// A change that could repeat a number is refused.
#[utoipa::path(
    patch,
    path = "/v1/sequences/{name}",
    params(InPath),
    request_body = Change,
    responses((status = OK, description = "Its state afterwards.", body = Status), Problem),
)]
async fn alter(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    _: Query<Nothing>,
    Body(Change { max, width, format, timezone }): Body<Change>,
) -> Result<Json<Status>, Problem> {
    caller.must(Role::Admin, &name)?;
    let alteration = Alteration::from_settings(integer("max", max)?, width, format, timezone)?;
    let _ = app.on(&name, app.client.alter(&name, alteration)).await?;
    Ok(Json(app.client.show(&name, None).await?.into()))
}

/// Delete a sequence
///
/// Its IDs do not return if it is created again.
#[utoipa::path(
    delete,
    path = "/v1/sequences/{name}",
    params(InPath),
    responses((status = NO_CONTENT, description = "It is gone."), Problem),
)]
async fn delete(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    _: Query<Nothing>,
    _: Body<Nothing>,
) -> Result<StatusCode, Problem> {
    caller.must(Role::Admin, &name)?;
    app.on(&name, app.client.delete(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Floor {
    /// The highest ID or printed number in use, or "0" if none is.
    #[schema(example = "1000")]
    above: Option<String>,
    /// In place of `above`: every ID or number in use, one a line. Of each partition and period,
    /// the one with the highest serial is enough.
    from: Option<String>,
    /// The partition that it is for; by default the one that it prints.
    partition: Option<String>,
    /// Let every partition skip to its serial.
    all_partitions: Option<bool>,
}

/// Resume a sequence that needs a floor
///
/// Waits a few seconds for running clients to report, then skips past the floor and all reports.
/// It never lowers a counter.
#[utoipa::path(
    post,
    path = "/v1/sequences/{name}/recover",
    params(InPath),
    request_body = Floor,
    responses((status = OK, description = "Its state afterwards.", body = Status), Problem),
)]
async fn recover(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    _: Query<Nothing>,
    Body(Floor { above, from, partition, all_partitions }): Body<Floor>,
) -> Result<Json<Status>, Problem> {
    caller.must(Role::Admin, &name)?;
    let client = &app.client;
    let definition = app.on(&name, client.definition(&name)).await?;
    let recovery = match (above, from) {
        (Some(above), None) => Recovery::above(definition, above),
        (None, Some(lines)) => Recovery::listed(definition, lines),
        _ => return Err(Error::Invalid("give either `above` or `from`".to_owned()).into()),
    };
    let recovery = partition.into_iter().fold(recovery, Recovery::partition);
    let recovery = if all_partitions == Some(true) { recovery.all_partitions() } else { recovery };
    let partition = client.recover_with(recovery).await?.only_partition;
    Ok(Json(client.show(&name, partition.as_deref()).await?.into()))
}
