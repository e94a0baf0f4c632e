//! Errors as `application/problem+json` (RFC 9457).

use std::collections::BTreeMap;

use axum::{
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use idlease_client::Error;
use serde::Serialize;
use utoipa::{
    IntoResponses, ToSchema,
    openapi::{self, Content, Ref, RefOr, ResponseBuilder},
};

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request failed.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// The name of the HTTP status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// The kind of failure, for programs: `not_found`, `exhausted`, `needs_floor` and so on.
    pub code: &'static str,
    /// The cause, and the way out.
    pub detail: String,
    /// Seconds, where waiting helps.
    #[serde(skip)]
    pub retry_after: Option<u64>,
}

/// Failures that arise in the server. The client's become problems through `From`.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Malformed,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    TooSlow,
    TooLarge,
    Busy,
    NotReady,
    /// A command of Redis's that would lower, restart or expire a counter.
    Refused,
}

impl Kind {
    pub fn because(self, detail: impl Into<String>) -> Problem {
        let (status, code) = match self {
            Kind::Malformed => (StatusCode::BAD_REQUEST, "malformed"),
            Kind::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Kind::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            Kind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Kind::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "wrong_method"),
            Kind::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            Kind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Kind::Refused => (StatusCode::CONFLICT, "refused"),
            Kind::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            Kind::NotReady => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        Problem::new(status, code, detail.into(), matches!(self, Kind::Busy | Kind::NotReady))
    }
}

impl Problem {
    /// Each is counted where it is made, since Leaf's and TinyID's routes never send it as it is.
    fn new(status: StatusCode, code: &'static str, detail: String, may_pass: bool) -> Problem {
        metrics::counter!("idlease_http_errors_total", "code" => code).increment(1);
        let title = status.canonical_reason().unwrap_or_default();
        Problem { title, status: status.as_u16(), code, detail, retry_after: may_pass.then_some(1) }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status, 401 | 403)
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a problem has only string keys")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        let status = match &error {
            // Neither the store nor a similar name, which may lie outside the caller's scope.
            Error::NotFound { name, .. } => {
                return Kind::NotFound
                    .because(format!("no sequence \"{name}\"{}", error.warning_of_loss()));
            }
            Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Conflict { .. } | Error::Exhausted { .. } => StatusCode::CONFLICT,
            Error::NeedsFloor { .. } | Error::Unavailable { .. } | Error::Dry | Error::Closed => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let may_pass = error.is_retryable() || error == Error::Closed;
        Problem::new(status, error.code(), error.to_string(), may_pass)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], self.json()).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"idlease\""));
        }
        response
    }
}

/// Lets a route name all its failures at once: `responses(…, Problem)`.
impl IntoResponses for Problem {
    fn responses() -> BTreeMap<String, RefOr<openapi::Response>> {
        let describe = |(status, meaning): (&str, &str)| {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(meaning).content(MEDIA_TYPE, content);
            (status.to_owned(), response.build().into())
        };
        BTreeMap::from(
            [
                ("400", "The request does not fit this document."),
                ("401", "The token is missing or unknown."),
                ("403", "The token does not cover this, or a browser asked."),
                ("404", "There is no such name."),
                ("408", "The body did not arrive in time."),
                ("409", "The name is taken, the sequence is of another kind, or it is exhausted."),
                ("413", "The body is too large."),
                ("422", "A value does not suit the sequence."),
                ("500", "The store is set up wrongly, or holds damaged data."),
                ("503", "The store is away or needs a floor. Retry-After is set if waiting helps."),
            ]
            .map(describe),
        )
    }
}
