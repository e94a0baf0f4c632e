//! The status page. It is rendered here; its script only fetches it again each second.

mod view;

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE},
    },
    response::{Html, IntoResponse, Response},
    routing::get,
};
use futures_util::{StreamExt, stream};
use idlease_client::{Diagnosis, Result, Status};
use tokio::time::timeout;

use self::view::Row;
use crate::{
    app::App,
    caller::Caller,
    problem::Problem,
    tokens::{Part, Role},
};

/// The most sequences that are read from the store for the page, and the most that it shows.
const MAX_ROWS: usize = 500;

/// How old the store's side of the page may be.
const SURVEY_AGE: Duration = Duration::from_secs(3);

/// How long the page waits for the store.
const PATIENCE: Duration = Duration::from_secs(2);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
                      connect-src 'self'; img-src data:; frame-ancestors 'none'";

const SCRIPT: &str = r#"for (;;) {
  await new Promise((wake) => setTimeout(wake, 1000));
  const reply = await fetch(location.origin + location.pathname).catch(() => null);
  const text = reply?.ok ? await reply.text().catch(() => "") : "";
  const main = new DOMParser().parseFromString(text, "text/html").querySelector("main");
  if (main) document.querySelector("main").replaceWith(main);
  document.querySelector(".stale").hidden = !!main;
}"#;

pub(super) fn routes() -> Router<Arc<App>> {
    let asset = |kind, text| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(page))
        .route("/status.js", asset("text/javascript", SCRIPT))
        .route("/status.css", asset("text/css", include_str!("status.css")))
}

/// What the store says of itself and of its sequences.
pub(crate) struct Survey {
    diagnosis: Diagnosis,
    sequences: Vec<(String, Option<Status>)>,
}

async fn survey(app: &App) -> Result<Arc<Survey>> {
    let definitions = app.catalog.list(&app.client, SURVEY_AGE).await?;
    let names: Vec<_> = definitions.iter().map(|each| each.name.clone()).collect();
    let sequences = stream::iter(names).enumerate().map(|(index, name)| async move {
        let status = if index < MAX_ROWS { app.client.show(&name, None).await.ok() } else { None };
        (name, status)
    });
    let sequences = sequences.buffered(16).collect().await;
    let diagnosis = app.client.with_broker(|broker| async move { broker.describe_setup().await });
    Ok(Arc::new(Survey { diagnosis: diagnosis.await?, sequences }))
}

/// Gives up on a store that is slow, sooner than a call for IDs would.
async fn promptly<T>(app: &App, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    match timeout(PATIENCE, &mut work).await {
        Ok(outcome) => outcome,
        Err(_) => Err(app
            .client
            .with_broker(|broker| async move { Ok(broker.overdue(None, PATIENCE)) })
            .await?),
    }
}

async fn page(State(app): State<Arc<App>>, caller: Result<Caller, Problem>) -> Response {
    let caller = match caller {
        Ok(caller) => caller,
        Err(problem) => return ask_for_login(problem.into_response()),
    };
    let survey = app.survey.get(SURVEY_AGE, promptly(&app, survey(&app))).await;
    let stats = app.client.stats();
    let mut rows = BTreeMap::<&str, Row>::new();
    for (name, status) in survey.iter().flat_map(|survey| &survey.sequences) {
        rows.entry(name).or_default().status = status.as_ref();
    }
    for stats in &stats {
        rows.entry(&stats.sequence).or_default().stats = Some(stats);
    }
    let mut rows: Vec<_> =
        rows.into_iter().filter(|(name, _)| caller.has(Role::Read, name, Part::Whole)).collect();
    // A row of which nothing is known must not push out one that says something.
    let is_blank = |row: &Row| row.status.is_none() && row.stats.is_none();
    rows.sort_by_key(|(_, row)| (is_blank(row), row.safety().0, row.stats.is_none()));
    let hidden = rows.drain(rows.len().min(MAX_ROWS)..).count();
    let page = view::page(survey.as_ref().map(|survey| &survey.diagnosis), &rows, hidden);
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html(page.into_string())).into_response()
}

/// Makes a browser show its login box, where the token is the password.
fn ask_for_login(mut refusal: Response) -> Response {
    if refusal.status() == StatusCode::UNAUTHORIZED {
        let basic = HeaderValue::from_static("Basic realm=\"idlease\"");
        refusal.headers_mut().append(WWW_AUTHENTICATE, basic);
    }
    refusal
}
