//! Reads a request from its bytes, once.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::problem::{Code, Problem};
use crate::name::Name;

pub const MOST_PAYLOAD_BYTES: usize = 16 * 1024;

pub struct Payload {
    /// The id to answer it under, even if the rest of it is wrong.
    pub id: Option<Name>,
    pub body: Result<Body, Problem>,
}

pub enum Body {
    Empty,
    /// Without the `id`, which belongs to the call.
    Fields(Map<String, Value>),
    /// With the refusal of an operation that takes only fields.
    Text(String, Problem),
}

/// An id that is of no use is replaced, and not refused.
fn usable_id(id: Value) -> Option<Name> {
    match id {
        Value::String(text) => text.try_into().ok(),
        number => number.as_i64()?.to_string().try_into().ok(),
    }
}

/// Finds the id of a payload that is too large or too deep to read, and builds nothing else of it.
fn id_alone(bytes: &[u8]) -> Option<Name> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
    }
    let object = Some(bytes).filter(|bytes| bytes.starts_with(b"{"))?;
    let Envelope { id } = serde_json::from_slice(object).ok()?;
    usable_id(serde_json::from_str(id.get()).ok()?)
}

fn body(bytes: &[u8]) -> Result<Body, Problem> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or(Problem::invalid("the request is not UTF-8 text"))?;
    let no_object = || Problem::invalid("the request must be a JSON object");
    match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => Ok(Body::Fields(fields)),
        Ok(Value::Array(_) | Value::Null) => Err(no_object()),
        Ok(Value::String(quoted)) => Ok(Body::Text(quoted, no_object())),
        Ok(_) => Ok(Body::Text(text.into(), no_object())),
        Err(_) if text.is_empty() => Ok(Body::Empty),
        Err(error) => {
            let malformed = Problem::new(Code::InvalidJson, format!("malformed JSON: {error}"));
            if text.starts_with(['{', '[']) { Err(malformed) } else { Ok(Body::Text(text.into(), malformed)) }
        }
    }
}

impl Payload {
    pub fn read(payload: &[u8]) -> Self {
        let bytes = crate::files::without_bom(payload).trim_ascii();
        let mut body = match payload.len() {
            ..=MOST_PAYLOAD_BYTES => body(bytes),
            size => Err(Problem::new(
                Code::PayloadTooLarge,
                format!(
                    "the request is too large: it has {size} bytes, and the limit is {MOST_PAYLOAD_BYTES}"
                ),
            )),
        };
        let id = match &mut body {
            Ok(Body::Fields(fields)) => fields.remove("id").and_then(usable_id),
            Ok(_) => None,
            Err(_) => id_alone(bytes),
        };
        Self { id, body }
    }
}

impl Body {
    /// An empty payload has none.
    pub fn fields(self) -> Result<Map<String, Value>, Problem> {
        match self {
            Self::Empty => Ok(Map::new()),
            Self::Fields(fields) => Ok(fields),
            Self::Text(_, refusal) => Err(refusal),
        }
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, Problem> {
        from_object(self.fields()?)
    }

    /// For a request that sets something, and removes it when the payload is empty.
    pub fn parse_unless_empty<T: DeserializeOwned>(self) -> Result<Option<T>, Problem> {
        if matches!(self, Self::Empty) { Ok(None) } else { self.parse().map(Some) }
    }
}

/// An error names the field.
pub fn from_object<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, Problem> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let message =
            if error.path().iter().len() == 0 { error.inner().to_string() } else { error.to_string() };
        Problem::invalid(message.chars().take(400).collect::<String>())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_usable_id_survives_a_bad_request_and_no_other_reaches_a_topic() {
        let id = |payload: &str| Payload::read(payload.as_bytes()).id.map(|id| id.to_string());
        let large = format!(r#"{{"id": "q1", "text": "{}"}}"#, "x".repeat(MOST_PAYLOAD_BYTES));
        assert_eq!(id(r#"{"id": "q1", "bogus": 1}"#).unwrap(), "q1");
        assert_eq!(id(&large).unwrap(), "q1");
        assert_eq!(id(r#"{"id": 7}"#).unwrap(), "7");
        for payload in [r#"{"id": "a/#"}"#, r#"{"id": ""}"#, r#"{"id": null}"#, r#"["q1"]"#, "text"] {
            assert_eq!(id(payload), None, "{payload}");
        }
    }
}
