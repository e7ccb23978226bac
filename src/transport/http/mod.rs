//! The console, and the same requests as MQTT takes.

mod connections;
mod guard;
mod health;
mod media;
mod response;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Extension, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use include_dir::{Dir, include_dir};
use tokio::sync::Semaphore;

use super::control::Users;
use crate::api::{Code, MOST_PAYLOAD_BYTES, Problem};
use crate::config::Config;
use crate::daemon::{DeviceStatus, Dispatcher, Incoming};
use crate::sync::Stop;
use connections::Connection;
use guard::Guard;
use response::{JSON, json, refusal, respond, status_of};

const DEFAULT_ADDRESS: ([u8; 4], u16) = ([127, 0, 0, 1], 8484);
static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub struct Server {
    listener: TcpListener,
    guard: Guard,
}

struct Site {
    dispatcher: Arc<Dispatcher>,
    guard: Guard,
    /// For thumbnails, and for clips.
    media: [Arc<Semaphore>; 2],
}

/// A client that has gone away no longer wants its job.
struct CancelOnDrop(Stop);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

impl Server {
    /// `None` if HTTP is off, or if its default address is taken.
    pub fn bind(config: &Config) -> Result<Option<Self>> {
        if !config.http.enabled {
            return Ok(None);
        }
        let (guard, address) = (
            Guard::new(&config.http, Users::new(config))?,
            config.http.listen.unwrap_or(SocketAddr::from(DEFAULT_ADDRESS)),
        );
        match TcpListener::bind(address).with_context(|| format!("cannot serve HTTP on {address}")) {
            Err(error) if config.http.listen.is_none() => {
                tracing::warn!(
                    "there is no console, and answers have no links, until http.listen is set: {error:#}"
                );
                Ok(None)
            }
            listener => Ok(Some(Self { listener: listener?, guard })),
        }
    }

    /// Serves until the runtime ends.
    pub fn start(self, config: &Config, dispatcher: Arc<Dispatcher>) -> Result<()> {
        let address = self.listener.local_addr()?;
        let own = if address.ip().is_unspecified() {
            format!("{}:{}", guard::host_name(), address.port())
        } else {
            address.to_string()
        };
        let base = config.http.public_url.as_ref().map_or(format!("http://{own}"), ToString::to_string);
        dispatcher.daemon.evidence.start_linking(&base)?;
        self.listener.set_nonblocking(true)?;
        let site = Arc::new(Site { dispatcher, guard: self.guard, media: media::limits() });
        tokio::spawn(connections::serve(
            tokio::net::TcpListener::from_std(self.listener)?,
            Router::new().fallback(handle).with_state(site),
            connections::IDLE,
        ));
        tracing::info!("the console is at {base}");
        Ok(())
    }
}

fn not_found() -> Problem {
    Problem::new(Code::NotFound, "there is nothing here for that method: see /openapi.json")
}

fn file(path: &str) -> Result<Response, Problem> {
    let name = if path.is_empty() { "index.html" } else { path };
    let bytes: &[u8] = match name {
        "openapi.json" => include_bytes!("../../../docs/openapi.json"),
        "asyncapi.json" => include_bytes!("../../../docs/asyncapi.json"),
        name => CONSOLE.get_file(name).ok_or_else(not_found)?.contents(),
    };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => JSON,
    };
    Ok(respond(StatusCode::OK, content_type, bytes))
}

async fn call(
    site: &Site,
    connection: &Connection,
    topic: &str,
    request: Request,
) -> Result<Response, Problem> {
    let (daemon, reads, posts) =
        (&site.dispatcher.daemon, request.method() == Method::GET, request.method() == Method::POST);
    match topic {
        "status" if reads => return Ok(json(StatusCode::OK, &DeviceStatus::of(daemon))),
        "model/state" if reads => return Ok(json(StatusCode::OK, &daemon.bundles.report())),
        _ if request.uri().query().is_some() => {
            return Err(Problem::new(
                Code::InvalidRequest,
                "give the fields as JSON in a POST, and not in the address",
            ));
        }
        _ => {}
    }
    let body = connection.read(request.into_body(), MOST_PAYLOAD_BYTES).await?;
    let call = Incoming::new(topic, body.as_deref().unwrap_or_default(), daemon.archive.now(), "http");
    let mut call = call.filter(|call| posts || reads && call.route.lists()).ok_or_else(not_found)?;
    call.call.expects_reply = true;
    if body.is_none() {
        call.body = Err(Problem::new(
            Code::PayloadTooLarge,
            format!("the request is cut short or too large: the limit is {MOST_PAYLOAD_BYTES} bytes"),
        ));
    }
    let _cancel = CancelOnDrop(call.follow(drop));
    let (done, reply) = tokio::sync::oneshot::channel();
    site.dispatcher.submit(call, |reply| drop(done.send(reply)));
    let reply =
        reply.await.map_err(|_| Problem::new(Code::Failed, "internal error; see the daemon's log"))?;
    Ok(respond(reply.error.map_or(StatusCode::OK, status_of), JSON, reply.json))
}

async fn route(site: &Site, connection: &Connection, request: Request) -> Result<Response, Problem> {
    site.guard.check_host(request.headers())?;
    let path = request.uri().path().trim_start_matches('/').to_owned();
    if path.starts_with("api/") || path == "metrics" {
        site.guard.check_caller(request.headers())?;
        site.guard.check_user(connection).await?;
    }
    match path.strip_prefix("api/") {
        Some(topic) => call(site, connection, topic, request).await,
        None if ![Method::GET, Method::HEAD].contains(request.method()) => Err(not_found()),
        None if path.starts_with("media/") => media::serve(site, request.into_parts().0).await,
        None if path == "healthz" => Ok(health::check(&site.dispatcher.daemon)),
        None if path == "metrics" => Ok(health::metrics(&site.dispatcher)?),
        None => file(&path),
    }
}

async fn handle(
    State(site): State<Arc<Site>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
) -> Response {
    route(&site, &connection, request).await.unwrap_or_else(|problem| refusal(&problem))
}
