//! Times as requests give them and replies show them.

use jiff::Timestamp;
use serde::Serializer;

use super::problem::{Code, Problem};
use crate::time::{Span, Time, Wall};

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
