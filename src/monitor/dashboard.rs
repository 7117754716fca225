//! The dashboard's files, and the data that its page asks for.

use std::time::Duration;

use anyhow::Result;
use axum::{
    Router,
    extract::{Path, Query, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use libdeflater::{CompressionLvl, Compressor};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::{
    daemon::{Changes, Cursor, LEVELS, Picture, Snapshot, TOP_DB, Window},
    plot::{GAP, Map},
    signal::Timestamp,
};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/words.js", SCRIPT, include_str!("page/words.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/timeline.js", SCRIPT, include_str!("page/timeline.js")),
    ("/health.js", SCRIPT, include_str!("page/health.js")),
    ("/events.js", SCRIPT, include_str!("page/events.js")),
];
/// The page runs its own files and nothing else, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";
const EVENTS_PER_PAGE: u32 = 50;
/// A request for a picture waits this many times this long, which is less than a connection may be idle.
const PICTURE_PATIENCE: (usize, Duration) = (40, Duration::from_millis(100));

/// However many people look, they take this many threads at most, and none of those that carry data and alerts.
static WORKERS: Semaphore = Semaphore::const_new(2);

pub fn routes(window: Window) -> Router {
    let file = |routes: Router<Window>, (path, kind, text): (&str, &'static str, &'static str)| {
        let policy = [(header::CONTENT_SECURITY_POLICY, POLICY)];
        routes.route(
            path,
            get(async move |asked: HeaderMap| (policy, answer(move || Ok(packed(&asked, kind, text.into()))).await)),
        )
    };
    (FILES.into_iter().fold(Router::new(), file))
        .route("/live", get(live))
        .route("/events", get(events))
        .route("/events/{id}", get(event))
        .route("/events/{id}/picture.png", get(picture))
        .layer(middleware::from_fn(guard))
        .with_state(window)
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn answer(work: impl FnOnce() -> Result<Response> + Send + 'static) -> Response {
    let turn = WORKERS.acquire().await;
    let outcome = tokio::task::spawn_blocking(move || (work(), turn).0).await.unwrap_or_else(|error| Err(error.into()));
    outcome.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response())
}

/// Compressed, if the client takes that.
fn packed(asked: &HeaderMap, kind: &'static str, body: Vec<u8>) -> Response {
    let takes_gzip = asked
        .get(header::ACCEPT_ENCODING)
        .and_then(|list| list.to_str().ok())
        .is_some_and(|list| list.contains("gzip"));
    let gzip = || {
        let mut compressor = Compressor::new(CompressionLvl::default());
        let mut out = vec![0; compressor.gzip_compress_bound(body.len())];
        let length = compressor.gzip_compress(&body, &mut out).ok()?;
        out.truncate(length);
        Some(out)
    };
    match takes_gzip.then(gzip).flatten() {
        Some(out) => ([(header::CONTENT_TYPE, kind), (header::CONTENT_ENCODING, "gzip")], out).into_response(),
        None => ([(header::CONTENT_TYPE, kind)], body).into_response(),
    }
}

fn json(asked: &HeaderMap, value: &impl Serialize) -> Result<Response> {
    Ok(packed(asked, "application/json", serde_json::to_vec(value)?))
}

#[derive(Serialize)]
struct Live {
    #[serde(flatten)]
    changes: Changes,
    status: Snapshot,
    /// The daemon's clock, as a phone's may be wrong.
    now: Timestamp,
    file_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<serde_json::Value>,
}

async fn live(State(window): State<Window>, Query(cursor): Query<Cursor>, asked: HeaderMap) -> Response {
    answer(move || {
        let changes = window.changes(&cursor);
        let program = changes.start.is_some().then(|| {
            json!({ "version": env!("CARGO_PKG_VERSION"), "colours": Map::Glow.colours(LEVELS), "gap": GAP, "top_db": TOP_DB })
        });
        json(&asked, &Live { changes, status: window.status(), now: Timestamp::now(), file_s: window.file_s(), program })
    })
    .await
}

#[derive(Deserialize)]
struct Page {
    before: Option<Timestamp>,
    #[serde(default)]
    rejected: bool,
}

async fn events(State(window): State<Window>, Query(page): Query<Page>, asked: HeaderMap) -> Response {
    answer(move || {
        let events = window.events(page.before.unwrap_or(Timestamp::MAX), EVENTS_PER_PAGE, page.rejected)?;
        json(&asked, &json!({ "has_more": events.len() == EVENTS_PER_PAGE as usize, "events": events }))
    })
    .await
}

fn no_such_event() -> Response {
    (StatusCode::NOT_FOUND, "there is no such event").into_response()
}

async fn event(State(window): State<Window>, Path(id): Path<String>, asked: HeaderMap) -> Response {
    answer(move || window.event(&id)?.map_or_else(|| Ok(no_such_event()), |event| json(&asked, &event))).await
}

async fn picture(State(window): State<Window>, Path(id): Path<String>) -> Response {
    for _ in 0..PICTURE_PATIENCE.0 {
        let (window, id) = (window.clone(), id.clone());
        let look = move || {
            Ok(match window.event(&id)?.map(|event| window.picture(&event)) {
                Some(Picture::Ready(png)) => ([(header::CONTENT_TYPE, "image/png")], png.to_vec()).into_response(),
                Some(Picture::Partial(png)) => {
                    ([("content-type", "image/png"), ("x-partial", "true")], png.to_vec()).into_response()
                }
                Some(Picture::Pending) => StatusCode::ACCEPTED.into_response(),
                Some(Picture::Missing(cause)) => (StatusCode::NOT_FOUND, cause).into_response(),
                None => no_such_event(),
            })
        };
        let response = answer(look).await;
        if response.status() != StatusCode::ACCEPTED {
            return response;
        }
        tokio::time::sleep(PICTURE_PATIENCE.1).await;
    }
    (StatusCode::ACCEPTED, "the picture is being drawn; ask again").into_response()
}
