//! The routes, and who may use each.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Extension, Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state, map_request_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use futures_util::StreamExt;
use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::Serialize;

use super::connections::Connection;
use super::guard::Guard;
use super::response::{JSON, internal_error, json, status_of};
use super::{health, live, media};
use crate::api::{Caller, Code, MOST_PAYLOAD_BYTES, Problem, Role};
use crate::daemon::{DeviceStatus, Dispatcher, Incoming};
use crate::transport::documents::{asyncapi, openapi};

static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub type Device = State<Arc<Dispatcher>>;

pub fn router(dispatcher: Arc<Dispatcher>, guard: Guard) -> Router {
    let guard = Arc::new(guard);
    // Every role may use these. An operation's own role is checked when it is submitted.
    let for_users = Router::new()
        .route("/api/status", get(status))
        .route("/api/me", get(me))
        .route("/api/model/state", get(async |device: Device| json(&device.daemon.bundles.report())))
        .route("/api/live/{name}/picture", get(live::picture))
        .route("/api/live/{name}/video", get(live::video))
        .route("/api/{*topic}", any(call))
        .route("/metrics", get(health::metrics))
        .method_not_allowed_fallback(async || not_found())
        .route_layer(from_fn_with_state(guard.clone(), check_caller));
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

/// Gives the request its [`Caller`].
async fn check_caller(
    State(guard): State<Arc<Guard>>,
    connection: Extension<Arc<Connection>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let headers = request.headers().clone();
    let caller = guard.identify(&headers, &connection).await?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await.map(|body| {
        if body.size_hint().exact().is_some() {
            return body;
        }
        // A stream, such as a live view, must not outlast its token.
        let is_allowed = move |_: &_| std::future::ready(guard.check_token(&headers).is_ok());
        Body::from_stream(body.into_data_stream().take_while(is_allowed))
    }))
}

async fn status(device: Device, caller: Extension<Caller>) -> Response {
    let status = DeviceStatus::of(&device.daemon);
    json(&if caller.role == Role::Admin { status } else { status.without_causes() })
}

/// Who the device takes the caller for.
#[derive(Serialize, JsonSchema)]
pub struct Me {
    /// As the audit log gives it.
    name: String,
    role: Role,
    /// False on a device that has no tokens, and knows the caller by their account on it.
    has_token: bool,
}

async fn me(device: Device, Extension(Caller { name, role, .. }): Extension<Caller>) -> Response {
    json(&Me { name, role, has_token: device.daemon.tokens.get().are_required })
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

/// Any operation of the table. It is found by its topic, so a bad name in a path is refused as it is over MQTT.
async fn call(
    device: Device,
    connection: Extension<Arc<Connection>>,
    Extension(caller): Extension<Caller>,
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
        Incoming::new(topic, body.as_deref().unwrap_or_default(), device.daemon.archive.now(), caller)
            .filter(|incoming| method == Method::POST || method == Method::GET && incoming.route.lists())
            .ok_or_else(not_found)?;
    incoming.call.expects_reply = true;
    if body.is_none() {
        let message =
            format!("the request is cut short or too large: the limit is {MOST_PAYLOAD_BYTES} bytes");
        incoming.body = Err(Problem::new(Code::PayloadTooLarge, message));
    }
    // A client that has gone away no longer wants its job.
    let _cancel = incoming.follow(drop).on_drop();
    let (done, reply) = tokio::sync::oneshot::channel();
    device.submit(incoming, |reply| drop(done.send(reply)));
    let reply = reply.await.map_err(internal_error)?;
    Ok((reply.error.map_or(StatusCode::OK, status_of), [(header::CONTENT_TYPE, JSON)], reply.json))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::config::Config;
    use crate::daemon::Tokens;
    use crate::sync::Current;
    use crate::transport::http::connections::{IDLE, serve};

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_stream_ends_when_its_token_is_revoked() {
        let (file, mut config) = (tempfile::NamedTempFile::new().unwrap(), Config::default());
        std::fs::write(&file, "0123456789abcdef").unwrap();
        config.http.token_file = Some(file.path().into());
        let tokens = Current::new(Arc::new(Tokens::read(&config).unwrap()));
        let (frames, waiting) = tokio::sync::watch::channel("before");
        let live = async move || {
            Body::from_stream(futures_util::stream::unfold(waiting, async |mut waiting| {
                waiting.changed().await.ok()?;
                let frame = *waiting.borrow_and_update();
                Some((Ok::<_, Problem>(frame), waiting))
            }))
        };
        frames.send("before").unwrap();
        let guard = Arc::new(Guard::new(&config, tokens.clone()));
        let router = Router::new().route("/", get(live)).route_layer(from_fn_with_state(guard, check_caller));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let request = ureq::get(format!("http://{}/", listener.local_addr().unwrap()));
        tokio::spawn(serve(listener, router, IDLE));

        let response = request.header("Authorization", "Bearer 0123456789abcdef").call().unwrap();
        let (mut body, mut first) = (response.into_body().into_reader(), [0; 6]);
        body.read_exact(&mut first).unwrap();
        tokens.set(Arc::new(tokens.get().reread(&Config::default())));
        frames.send("after").unwrap();
        assert_eq!((&first, body.read(&mut [0; 9]).unwrap()), (b"before", 0));
    }
}
