//! The routes, and the OpenAPI document that is generated from them.

mod health;
mod next;
mod numbers;
mod page;
mod partitions;
mod peers;
mod pools;
mod print;
mod room;
mod schema;
mod segments;
mod sequences;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    http::{HeaderValue, Request, header::CACHE_CONTROL},
    response::{IntoResponse, Response},
    routing::get,
};
use hyper::body::Incoming;
pub(crate) use next::{MAX_COUNT, Recent, check_count};
pub(crate) use page::Survey;
pub(crate) use segments::MAX_LEASE;
use tower_service::Service;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

use crate::{
    app::App,
    problem::{Kind, Problem},
};

/// Routes that describe themselves.
type Documented = OpenApiRouter<Arc<App>>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "idlease",
        description = "Unique IDs and business numbers. 64-bit values are strings."
    ),
    components(schemas(Problem)),
    security(("token" = []))
)]
struct Document;

pub(crate) struct Routes {
    app: Arc<App>,
    router: Router,
}

impl Routes {
    pub fn new(app: Arc<App>) -> Routes {
        let (router, mut document) = Documented::with_openapi(Document::openapi())
            .merge(next::routes())
            .merge(segments::routes())
            .merge(sequences::routes())
            .merge(numbers::routes())
            .merge(partitions::routes())
            .merge(pools::routes())
            .merge(health::routes())
            .split_for_parts();
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", bearer);
        if app.options.tokens.is_empty() {
            document.security = None;
        }
        let document = Arc::new(document);
        let router = router
            .route("/openapi.json", get(async move || Json(&*document).into_response()))
            .merge(page::routes())
            .merge(peers::routes())
            .fallback(async || Kind::NotFound.because("no such route; /openapi.json lists them"))
            .method_not_allowed_fallback(async || {
                Kind::WrongMethod.because("the Allow header names this route's methods")
            });
        Routes { router: router.with_state(app.clone()), app }
    }

    /// The usual request for IDs goes straight to its handler: the router would allocate several
    /// times, which costs more than the IDs do.
    pub async fn answer(&self, recent: &Recent, request: Request<Incoming>) -> Response {
        let mut response = match next::plain_name(&request) {
            Some(name) => next::direct(&self.app, recent, name, &request).await.into_response(),
            None => self.router.clone().call(request.map(Body::new)).await.into_response(),
        };
        if room::is_large(&response) {
            response = Box::pin(room::hold(&self.app, response)).await.into_response();
        }
        response
            .headers_mut()
            .insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        response
    }
}
