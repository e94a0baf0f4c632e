//! `POST /v1/sequences/{name}/next`.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderMap, Method, Request},
    response::Response,
};
use hyper::body::{Body as _, Incoming};
use idlease_client::{Error, NumberBatch, Numbers, jiff::civil::Date, parse_date};
use parking_lot::Mutex;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Documented,
    print::{Ids, Style},
    room::Room,
    schema::InPath,
};
use crate::{
    app::App,
    caller::Caller,
    extract::{Body, Name, Query},
    problem::Problem,
    tokens::Role,
};

/// The most IDs in one reply.
pub(crate) const MAX_COUNT: u64 = 100_000;

/// So few numbers make a small reply, whatever their format.
const FEW: u64 = 16;

/// The longest ID, with its punctuation.
pub(super) const ID_LENGTH: usize = 22;

pub(super) fn routes() -> Documented {
    Documented::new().routes(routes!(next))
}

/// What to take. Where the query and the body both have a field, the query's counts.
#[derive(Default, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// How many; 1 by default. All lie in one period.
    #[param(minimum = 1, maximum = 100_000)]
    #[schema(minimum = 1, maximum = 100_000)]
    count: Option<u64>,
    /// The partition of a partitioned sequence.
    partition: Option<String>,
    /// A document's date, as YYYY-MM-DD. The numbers continue that date's period.
    date: Option<String>,
}

/// Take IDs or numbers
///
/// All of them, or none. `Accept: text/plain` gives one a line.
#[utoipa::path(
    post,
    path = "/v1/sequences/{name}/next",
    params(InPath, Wanted),
    request_body = Option<Wanted>,
    responses(
        (status = OK, description = "The IDs, in rising order unless they are scrambled.", content(
            (Ids = "application/json"),
            (String = "text/plain"),
        )),
        Problem,
    ),
)]
async fn next(
    State(app): State<Arc<App>>,
    caller: Caller,
    Name(name): Name,
    Query(query): Query<Wanted>,
    headers: HeaderMap,
    Body(body): Body<Wanted>,
) -> Result<Response, Problem> {
    body.count.map(|count| check_count(count, MAX_COUNT)).transpose()?;
    let wanted = Wanted {
        count: query.count.or(body.count),
        partition: query.partition.or(body.partition),
        date: query.date.or(body.date),
    };
    take(&app, &Recent::default(), &caller, &name, wanted, &headers).await
}

/// The name in a request for this route that has no body, and nothing to decode in its path.
pub(super) fn plain_name(request: &Request<Incoming>) -> Option<&str> {
    let name = request.uri().path().strip_prefix("/v1/sequences/")?.strip_suffix("/next")?;
    let is_plain = !name.bytes().any(|byte| matches!(byte, b'/' | b'%'));
    (is_plain && request.method() == Method::POST && request.body().is_end_stream()).then_some(name)
}

pub(super) async fn direct(
    app: &App,
    recent: &Recent,
    name: &str,
    request: &Request<Incoming>,
) -> Result<Response, Problem> {
    let (uri, headers) = (request.uri(), request.headers());
    let caller = Caller::new(&app.options, headers, None)?;
    let wanted = if uri.query().is_some() { Query::of(uri)? } else { Wanted::default() };
    take(app, recent, &caller, name, wanted, headers).await
}

async fn take(
    app: &App,
    recent: &Recent,
    caller: &Caller,
    name: &str,
    Wanted { count, partition, date }: Wanted,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let partition = partition.as_deref();
    caller.must_in(app, Role::Take, name, partition).await?;
    let count = check_count(count.unwrap_or(1), MAX_COUNT)?;
    let room = match count > FEW {
        true => Box::pin(reserve(app, recent, name, partition, count)).await?,
        false => Room::default(),
    };
    let taken = match date {
        None => recent.take(app, name, partition, count).await,
        Some(date) => Box::pin(take_on(app, name, partition, parse_date(&date)?, count)).await,
    };
    let batch = taken.map_err(|error| app.refusal(name, error))?;
    Ok(room.around(Style::accepted(headers).reply(batch, partition)))
}

async fn reserve(
    app: &App,
    recent: &Recent,
    name: &str,
    partition: Option<&str>,
    count: u64,
) -> Result<Room, Problem> {
    let numbers = match recent.of(name) {
        Some(numbers) => numbers,
        None => app.numbers(name, None).await?,
    };
    let format = numbers.definition().format.as_deref();
    let text = format.map_or(0, |format| format.len() + partition.map_or(0, str::len));
    Room::reserve(app, count as usize * (text + ID_LENGTH))
}

async fn take_on(
    app: &App,
    name: &str,
    partition: Option<&str>,
    date: Date,
    count: u64,
) -> Result<NumberBatch, Error> {
    app.numbers(name, partition).await?.take_on(date, count).await
}

/// The handle that a connection used last. Opening one anew writes to counts that all cores share.
#[derive(Default)]
pub(crate) struct Recent(Mutex<Option<Numbers>>);

impl Recent {
    fn of(&self, name: &str) -> Option<Numbers> {
        self.0.lock().clone().filter(|last| last.definition().name == name)
    }

    async fn take(
        &self,
        app: &App,
        name: &str,
        partition: Option<&str>,
        count: u64,
    ) -> Result<NumberBatch, Error> {
        let take = async |numbers: &Numbers| match partition {
            Some(partition) => numbers.take_for(partition, count).await,
            None => numbers.take(count).await,
        };
        if let Some(last) = self.of(name) {
            match take(&last).await {
                // The sequence was deleted, and its name may be in use again.
                Err(Error::NotFound { .. } | Error::Conflict { .. }) => {}
                batch => return batch,
            }
        }
        let numbers = Box::pin(app.numbers(name, None)).await?;
        let batch = take(&numbers).await?;
        *self.0.lock() = Some(numbers);
        Ok(batch)
    }
}

pub(crate) fn check_count(count: u64, limit: u64) -> Result<u64, Error> {
    if !(1..=limit).contains(&count) {
        return Err(Error::Invalid(format!("the count is {count}; it must be from 1 to {limit}")));
    }
    Ok(count)
}
