//! Responses, each with the headers that keep other pages out.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use serde::Serialize;

use crate::api::{Code, Problem};

pub const JSON: &str = "application/json";

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        (
            "content-security-policy",
            "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
        ),
        ("cross-origin-resource-policy", "same-origin"),
        // With no referrer at all, a browser would give the console's own origin as null.
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    respond(status, JSON, serde_json::to_vec(body).expect("plain data"))
}

pub fn status_of(code: Code) -> StatusCode {
    match code {
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound
        | Code::UnknownCamera
        | Code::UnknownZone
        | Code::UnknownAnswer
        | Code::NoFootage
        | Code::NoPictures => StatusCode::NOT_FOUND,
        Code::Held | Code::Full | Code::Cancelled => StatusCode::CONFLICT,
        Code::PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Busy => StatusCode::SERVICE_UNAVAILABLE,
        Code::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}

pub fn refusal(problem: &Problem) -> Response {
    let mut response =
        json(status_of(problem.code), &serde_json::json!({ "status": "error", "error": problem }));
    if problem.code == Code::Unauthorized {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
