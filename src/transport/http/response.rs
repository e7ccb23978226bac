//! What all responses share: their headers, and the form of a refusal.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::api::{Code, Problem, Refusal};

pub const JSON: &str = "application/json";

/// Adds the headers that keep other pages out, unless the response has its own.
pub async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        ("cache-control", "no-store"),
        (
            "content-security-policy",
            "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
        ),
        ("cross-origin-resource-policy", "same-origin"),
        // With no referrer at all, a browser would give the console's own origin as null.
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn json(body: &impl Serialize) -> Response {
    ([(header::CONTENT_TYPE, JSON)], serde_json::to_vec(body).expect("plain data")).into_response()
}

/// For work that ended with a panic, which has been logged.
pub fn internal_error(_: impl std::error::Error) -> Problem {
    Problem::new(Code::Failed, "internal error; see the daemon's log")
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

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.code == Code::Unauthorized).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status_of(self.code), challenge, json(&Refusal::from(self))).into_response()
    }
}
