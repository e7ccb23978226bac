//! The OpenAPI document of the HTTP routes.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{OPEN_TO_MORE, Outline, Schemas, capitalised};
use crate::api::{Refusal, Role};
use crate::bundles::Report;
use crate::daemon::{DeviceStatus, OPERATIONS};
use crate::name::Name;
use crate::transport::http::{Health, Me};

fn as_json(schema: impl Serialize) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn responses(content: Value) -> Value {
    let refusal = json!({ "$ref": "#/components/responses/Refusal" });
    json!({ "200": { "description": "Done", "content": content }, "4XX": refusal, "5XX": refusal })
}

fn get(id: &str, summary: &str, content: Value) -> Value {
    json!({ "operationId": id, "summary": summary, "x-role": Role::Viewer, "responses": responses(content) })
}

/// For a route that needs no token.
fn open_get(id: &str, summary: &str, content: Value) -> Value {
    let mut operation = get(id, summary, content);
    operation["security"] = json!([]);
    operation.as_object_mut().expect("it is one").remove("x-role");
    operation
}

fn post(operation: &Outline, schemas: &mut Schemas) -> Value {
    let mut content = as_json(&operation.request);
    if operation.takes_text {
        content["text/plain"] = json!({ "schema": { "type": "string" } });
    }
    let mut responses = responses(as_json(&operation.reply));
    let plain = schemas.of::<Refusal>();
    if operation.refusal != plain {
        let refusal = json!({
            "description": "`error.code` says why. A request that was read gets its usual reply, with the status `error`.",
            "content": as_json(json!({ "anyOf": [operation.refusal, plain] })),
        });
        responses["4XX"] = refusal.clone();
        responses["5XX"] = refusal;
    }
    json!({
        "operationId": operation.id,
        "summary": operation.summary,
        "description": operation.description,
        "x-role": operation.role,
        "x-logged": operation.is_logged,
        "requestBody": { "required": !operation.takes_nothing, "content": content },
        "responses": responses,
    })
}

fn media(schemas: &mut Schemas) -> Value {
    let files = json!({ "image/jpeg": {}, "video/mp4": {}, "application/zip": {} });
    let mut media = open_get("getMedia", "Fetch a thumbnail, a clip or an export", files.clone());
    media["description"] =
        "Use a `thumbnail_url`, `clip_url` or `export_url` as it is given. It is signed, and expires. A player may add `as` and `from` to a clip's.".into();
    media["parameters"] = json!([
        { "name": "file", "in": "path", "required": true, "schema": { "enum": ["thumbnail.jpg", "clip.mp4", "export.zip"] } },
        { "name": "camera", "in": "query", "required": true, "schema": schemas.of::<Name>() },
        { "name": "zone", "in": "query", "schema": schemas.of::<Name>() },
        { "name": "start", "in": "query", "required": true, "schema": { "type": "integer" } },
        { "name": "end", "in": "query", "required": true, "schema": { "type": "integer" } },
        { "name": "expires", "in": "query", "required": true, "schema": { "type": "integer" } },
        { "name": "signature", "in": "query", "required": true, "schema": { "type": "string" } },
        { "name": "as", "in": "query", "schema": { "enum": ["original", "h264"] },
          "description": "Send the camera's own video whatever its codec, or encode it again. By default only H.265 is encoded again." },
        { "name": "from", "in": "query", "schema": { "type": "integer" },
          "description": "Begin at this time, in milliseconds since 1970. A clip of pictures is then sent as it is made." },
        { "name": "Range", "in": "header", "schema": { "type": "string" } },
    ]);
    media["responses"]["206"] = json!({ "description": "The range asked for", "content": files });
    media["responses"]["416"] = json!({ "description": "The range lies outside the file." });
    media
}

fn live(id: &str, summary: &str, content_type: &str, schemas: &mut Schemas) -> Value {
    let mut live = get(id, summary, json!({ content_type: {} }));
    live["parameters"] =
        json!([{ "name": "name", "in": "path", "required": true, "schema": schemas.of::<Name>() }]);
    live
}

/// The routes that are not operations.
fn other_routes(schemas: &mut Schemas) -> Vec<(&'static str, Value)> {
    let mut health = open_get("getHealth", "Check the device's health", as_json(schemas.of::<Health>()));
    health["responses"]["503"] =
        json!({ "description": "Something is failing now.", "content": as_json(schemas.of::<Health>()) });
    let status = as_json(schemas.of::<DeviceStatus>());
    let models = as_json(schemas.of::<Report>());
    let text = json!({ "text/plain": { "schema": { "type": "string" } } });
    let document = json!({ "application/json": {} });
    vec![
        ("/api/me", get("getMe", "Get the caller's name and role", as_json(schemas.of::<Me>()))),
        ("/api/status", get("getStatus", "Get the device's and the cameras' status", status)),
        ("/api/model/state", get("getModelState", "Get the installed models and trusted keys", models)),
        (
            "/api/live/{name}/picture",
            live(
                "getLivePicture",
                "Get a camera's newest picture, with its time in `Momentd-Time`",
                "image/jpeg",
                schemas,
            ),
        ),
        (
            "/api/live/{name}/video",
            live(
                "getLiveVideo",
                "Get a camera's own video as it comes, as a fragmented MP4",
                "video/mp4",
                schemas,
            ),
        ),
        ("/media/{file}", media(schemas)),
        ("/healthz", health),
        ("/metrics", get("getMetrics", "Get metrics for Prometheus", text)),
        ("/openapi.json", open_get("getOpenApi", "Get the OpenAPI document", document.clone())),
        ("/asyncapi.json", open_get("getAsyncApi", "Get the AsyncAPI document of the MQTT topics", document)),
        ("/", open_get("getConsole", "Open the web console", json!({ "text/html": {} }))),
    ]
}

pub fn openapi() -> Value {
    let mut schemas = Schemas::new();
    let mut paths = Map::new();
    for route in OPERATIONS.iter() {
        let operation = schemas.describe(route.as_ref());
        let mut path = json!({ "post": post(&operation, &mut schemas) });
        if route.lists() {
            let id = format!("get{}", capitalised(&operation.id));
            path["get"] = get(&id, &operation.summary, as_json(&operation.reply));
            path["get"]["x-role"] = json!(operation.role);
        }
        if route.topic().contains('+') {
            let name = schemas.of::<Name>();
            path["parameters"] = json!([{ "name": "name", "in": "path", "required": true, "schema": name }]);
        }
        paths.insert(format!("/api/{}", operation.topic), path);
    }
    for (path, operation) in other_routes(&mut schemas) {
        paths.insert(path.into(), json!({ "get": operation }));
    }
    let refusal =
        json!({ "description": "`error.code` says why.", "content": as_json(schemas.of::<Refusal>()) });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "momentd over HTTP",
            "version": "1",
            "license": { "name": env!("CARGO_PKG_LICENSE") },
            "description": format!(
                "Asks a device when something happened in its cameras' footage. {OPEN_TO_MORE} \
                 A request with an unknown field is refused. Closing a request cancels its job, if it has one. \
                 `x-role` is the least role that may use a route, and `x-logged` says that the audit log keeps it."
            ),
        },
        "servers": [{ "url": "." }],
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": {
                "type": "http",
                "scheme": "bearer",
                "description": "Needed if the device has `[users.NAME]` or an `http.token_file`. A role below a \
                                route's `x-role` gets 403. With no tokens, only root, the daemon's user and \
                                `allow_users` are served, as admins, and others get 403.",
            } },
            "responses": { "Refusal": refusal },
            "schemas": schemas.finish(),
        },
    })
}
