//! Reads a request from its bytes.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::problem::{Code, Problem};

pub const MOST_PAYLOAD_BYTES: usize = 16 * 1024;

pub fn unwrapped(payload: &[u8]) -> &[u8] {
    crate::files::without_bom(payload).trim_ascii()
}

/// The text of a payload that is within the limit.
pub fn payload_text(payload: &[u8]) -> Result<&str, Problem> {
    if payload.len() > MOST_PAYLOAD_BYTES {
        let message = format!(
            "the request is too large: it has {} bytes, and the limit is {MOST_PAYLOAD_BYTES}",
            payload.len()
        );
        return Err(Problem::new(Code::PayloadTooLarge, message));
    }
    let text = std::str::from_utf8(unwrapped(payload)).ok().filter(|text| !text.contains('\0'));
    text.ok_or(Problem::new(Code::InvalidRequest, "the request is not UTF-8 text"))
}

/// An error names the field.
pub fn from_object<T: DeserializeOwned>(object: Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let message =
            if error.path().iter().len() == 0 { error.inner().to_string() } else { error.to_string() };
        Problem::new(Code::InvalidRequest, message.chars().take(400).collect::<String>())
    })
}
