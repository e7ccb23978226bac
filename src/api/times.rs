//! Times as requests give them and replies show them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::problem::{Code, Problem};
use crate::time::{Span, Time, Wall};

/// An RFC 3339 time in UTC, with three decimals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Time", extend("format" = "date-time"))]
pub struct Stamp(
    #[serde(serialize_with = "in_milliseconds")]
    #[schemars(with = "String")]
    pub Timestamp,
);

impl From<Time<Wall>> for Stamp {
    fn from(time: Time<Wall>) -> Self {
        Self(time.timestamp())
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

// Requests keep these as text until they are served, as a span counts back from their arrival.
/// An RFC 3339 time, or a span ago such as `15m`.
#[derive(JsonSchema)]
pub struct When(#[expect(dead_code)] String);

/// Always with three decimals, so that times sort as text.
pub fn in_milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

/// From the fields `start` and `end`.
pub fn range(start: &str, end: &str, now: Time<Wall>) -> Result<Span<Wall>, Problem> {
    let read = |field, text: &str| Ok::<_, Problem>(time(field, &Some(text.into()), now)?.unwrap_or(now));
    let span = Span { start: read("start", start)?, end: read("end", end)? };
    Some(span)
        .filter(|span| span.start < span.end)
        .ok_or(Problem::new(Code::InvalidTime, "start must be before end"))
}

pub fn time(field: &str, text: &Option<String>, now: Time<Wall>) -> Result<Option<Time<Wall>>, Problem> {
    let parse = |text| {
        Time::parse(text, now).map_err(|error| Problem::new(Code::InvalidTime, format!("{field}: {error}")))
    };
    text.as_deref().map(parse).transpose()
}
