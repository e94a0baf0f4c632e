//! Reading a request's path, query and body, with a [`Problem`] for whatever is wrong.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    http::{Uri, header::CONTENT_TYPE, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::percent_decode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::time::timeout;

use crate::{
    app::App,
    problem::{Kind, Problem},
};

/// The largest body, in bytes.
const MAX_BODY: usize = 16 * 1024;

/// The `{name}` of the path.
pub(crate) struct Name(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Name, Problem> {
        Path::from_request_parts(parts, state).await.map(|Path(name)| Name(name))
    }
}

/// The fields of the path.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Path<T>, Problem> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0)).map_err(|error| Kind::Malformed.because(error.body_text()))
    }
}

/// A query or a body that must be empty. A `partition` that was ignored would widen the request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

/// The query string.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    pub fn of(uri: &Uri) -> Result<T, Problem> {
        fields(uri.query().unwrap_or_default().as_bytes())
    }
}

/// Reads the fields of a query or a form.
fn fields<T: DeserializeOwned>(text: &[u8]) -> Result<T, Problem> {
    // The parser would put U+FFFD in place of each bad byte, and so merge partitions.
    if percent_decode(text).decode_utf8().is_err() {
        return Err(Kind::Malformed.because("the query is not percent-encoded UTF-8"));
    }
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text));
    serde_path_to_error::deserialize(fields)
        .map_err(|error| Kind::Malformed.because(format!("the query: {error}")))
}

/// The fields of the query, and of the body if that is a form.
pub(crate) async fn query_and_form<T: DeserializeOwned>(
    app: &App,
    head: &Parts,
    body: axum::body::Body,
) -> Result<T, Problem> {
    let mut text = head.uri.query().unwrap_or_default().as_bytes().to_vec();
    let media_type = head.headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    if media_type.is_some_and(|name| name.starts_with(b"application/x-www-form-urlencoded")) {
        text.push(b'&');
        text.extend_from_slice(&read_body(app, body).await?);
    }
    fields(&text)
}

async fn read_body(app: &App, body: axum::body::Body) -> Result<Bytes, Problem> {
    let patience = app.options.peer_timeout;
    let body = timeout(patience, Limited::new(body, MAX_BODY).collect()).await;
    let body = body.map_err(|_| Kind::TooSlow.because(format!("no body in {patience:?}")))?;
    body.map(|body| body.to_bytes()).map_err(|error| match error.is::<LengthLimitError>() {
        true => Kind::TooLarge.because(format!("the body is over {MAX_BODY} bytes long")),
        false => Kind::Malformed.because(error.to_string()),
    })
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Query<T>, Problem> {
        Query::of(&parts.uri).map(Query)
    }
}

/// A JSON object, whatever its `Content-Type`. No body counts as `{}`.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Body<T>, Problem> {
        let body = read_body(app, request.into_body()).await?;
        // By way of a map, since serde would also fill a struct from an array.
        let object = match &body[..] {
            b"" | b"null" => Ok(Map::new()),
            json => serde_json::from_slice(json),
        };
        let value = object.and_then(|object| {
            serde_json::from_value(
                object.into_iter().map(|(key, each)| (key, whole(each))).collect(),
            )
        });
        value.map(Body).map_err(|error| Kind::Malformed.because(format!("the JSON body: {error}")))
    }
}

/// JSON Schema counts `2.0` as an integer, and serde does not.
fn whole(value: Value) -> Value {
    let integer = value.as_f64().filter(|&float| float == f64::from(float as i32));
    integer.map_or(value, |float| (float as i32).into())
}
