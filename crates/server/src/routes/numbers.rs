//! Looking at a number without taking one.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Documented, schema::InPath};
use crate::{
    app::App,
    caller::Caller,
    extract::{Name, Query},
    problem::Problem,
    tokens::{Part, Role},
};

pub(super) fn routes() -> Documented {
    Documented::new().routes(routes!(parse)).routes(routes!(peek))
}

/// The fields of a number.
#[derive(Serialize, ToSchema)]
struct Number {
    number: String,
    /// The partition, if the format prints it or the request names it.
    partition: Option<String>,
    /// The period, if the serial restarts.
    period: Option<String>,
    serial: String,
}

impl From<idlease_client::Number> for Number {
    fn from(number: idlease_client::Number) -> Number {
        Number {
            number: number.to_string(),
            partition: number.partition().map(str::to_owned),
            period: number.period().map(|period| period.to_string()),
            serial: number.serial().to_string(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Printed {
    /// A number of this sequence.
    #[param(example = "12")]
    number: String,
    /// Its partition, if it is scrambled and does not print that.
    partition: Option<String>,
}

/// Read a number back into its partition, period and serial
///
/// A scrambled number needs the role `admin`, since its serial shows what it is meant to hide.
#[utoipa::path(
    get,
    path = "/v1/sequences/{name}/parse",
    params(InPath, Printed),
    responses((status = OK, description = "Its fields.", body = Number), Problem),
)]
async fn parse(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(Printed { number, partition }): Query<Printed>,
) -> Result<Json<Number>, Problem> {
    caller.must_for(Role::Read, &name, Part::Any)?;
    let definition = app.on(&name, app.client.definition(&name)).await?;
    if definition.scrambled {
        caller.must(Role::Admin, &name)?;
    }
    let number = match &partition {
        Some(partition) => definition.parse_for(partition, &number),
        None => definition.parse(&number),
    };
    Ok(Json(number?.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// The partition of a partitioned sequence.
    partition: Option<String>,
}

/// Show the next number of a strict sequence
///
/// It takes nothing, so another caller may still get that number first.
#[utoipa::path(
    get,
    path = "/v1/sequences/{name}/peek",
    params(InPath, Whose),
    responses((status = OK, description = "The next number.", body = Number), Problem),
)]
async fn peek(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(Whose { partition }): Query<Whose>,
) -> Result<Json<Number>, Problem> {
    caller.must_in(&app, Role::Read, &name, partition.as_deref()).await?;
    Ok(Json(app.on(&name, app.client.peek(&name, partition.as_deref())).await?.into()))
}
