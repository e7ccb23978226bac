//! The routes, and who may use each.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::map_request_with_state;
use axum::response::IntoResponse;
use axum::routing::{any, get};
use include_dir::{Dir, include_dir};

use super::connections::Connection;
use super::guard::Guard;
use super::response::{JSON, internal_error, json, status_of};
use super::{health, media};
use crate::api::{Code, MOST_PAYLOAD_BYTES, Problem};
use crate::daemon::{DeviceStatus, Dispatcher, Incoming};
use crate::sync::Stop;
use crate::transport::documents::{asyncapi, openapi};

static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub type Device = State<Arc<Dispatcher>>;

pub fn router(dispatcher: Arc<Dispatcher>, guard: Guard) -> Router {
    let guard = Arc::new(guard);
    let for_users = Router::new()
        .route("/api/status", get(async |device: Device| json(&DeviceStatus::of(&device.daemon))))
        .route("/api/model/state", get(async |device: Device| json(&device.daemon.bundles.report())))
        .route("/api/{*topic}", any(call))
        .route("/metrics", get(health::metrics))
        .method_not_allowed_fallback(async || not_found())
        .route_layer(map_request_with_state(guard.clone(), check_caller));
    Router::new()
        .route("/media/{*file}", get(media::serve))
        .route("/healthz", get(health::check))
        .route("/openapi.json", get(async || json(&openapi())))
        .route("/asyncapi.json", get(async || json(&asyncapi())))
        .method_not_allowed_fallback(async || not_found())
        .merge(for_users)
        .fallback(console)
        .layer(map_request_with_state(guard, check_host))
        .with_state(dispatcher)
}

fn not_found() -> Problem {
    Problem::new(Code::NotFound, "there is nothing here for that method: see /openapi.json")
}

async fn check_host(guard: State<Arc<Guard>>, request: Request) -> Result<Request, Problem> {
    guard.check_host(request.headers())?;
    Ok(request)
}

async fn check_caller(
    guard: State<Arc<Guard>>,
    connection: Extension<Arc<Connection>>,
    request: Request,
) -> Result<Request, Problem> {
    guard.check_caller(request.headers())?;
    guard.check_user(&connection).await?;
    Ok(request)
}

async fn console(method: Method, uri: Uri) -> Result<impl IntoResponse, Problem> {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let is_read = method == Method::GET || method == Method::HEAD;
    let file = CONSOLE.get_file(name).filter(|_| is_read).ok_or_else(not_found)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => JSON,
    };
    Ok(([(header::CONTENT_TYPE, content_type)], file.contents()))
}

/// A client that has gone away no longer wants its job.
struct CancelOnDrop(Stop);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// Any operation of the table. It is found by its topic, so a bad name in a path is refused as it is over MQTT.
async fn call(
    device: Device,
    connection: Extension<Arc<Connection>>,
    method: Method,
    uri: Uri,
    request: Request,
) -> Result<impl IntoResponse, Problem> {
    if uri.query().is_some() {
        return Err(Problem::invalid("give the fields as JSON in a POST, and not in the address"));
    }
    let body = connection.read(request.into_body(), MOST_PAYLOAD_BYTES).await?;
    let topic = uri.path().strip_prefix("/api/").unwrap_or_default();
    let mut incoming =
        Incoming::new(topic, body.as_deref().unwrap_or_default(), device.daemon.archive.now(), "http")
            .filter(|incoming| method == Method::POST || method == Method::GET && incoming.route.lists())
            .ok_or_else(not_found)?;
    incoming.call.expects_reply = true;
    if body.is_none() {
        let message =
            format!("the request is cut short or too large: the limit is {MOST_PAYLOAD_BYTES} bytes");
        incoming.body = Err(Problem::new(Code::PayloadTooLarge, message));
    }
    let _cancel = CancelOnDrop(incoming.follow(drop));
    let (done, reply) = tokio::sync::oneshot::channel();
    device.submit(incoming, |reply| drop(done.send(reply)));
    let reply = reply.await.map_err(internal_error)?;
    Ok((reply.error.map_or(StatusCode::OK, status_of), [(header::CONTENT_TYPE, JSON)], reply.json))
}
