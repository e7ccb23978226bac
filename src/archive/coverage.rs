//! How replies name some time on a camera.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::store::Reason;
use crate::api::{Stamp, in_milliseconds};
use crate::name::Name;
use crate::time::{Span, Time, Wall, nanos, seconds};

/// Seconds into the file, to the millisecond, if the footage is from one.
pub fn offset_in(file_start: Option<Time<Wall>>, time: Time<Wall>) -> Option<f64> {
    file_start.map(|start| (seconds(time - start) * 1000.0).round() / 1000.0)
}

/// Some time in one view of a camera.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub camera: Name,
    pub zone: Option<Name>,
    pub span: Span<Wall>,
}

/// Some time on one camera.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    /// Only in an answer that is merged from many devices.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub device: Option<Name>,
    pub camera: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    #[serde(serialize_with = "in_milliseconds")]
    #[schemars(with = "Stamp")]
    pub start: Timestamp,
    #[serde(serialize_with = "in_milliseconds")]
    #[schemars(with = "Stamp")]
    pub end: Timestamp,
    /// With `end_s`: the offset into the file, in seconds, if the footage is from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_s: Option<f64>,
}

impl Stretch {
    pub fn span(&self) -> Span<Wall> {
        Span { start: Time::from_timestamp(self.start), end: Time::from_timestamp(self.end) }
    }

    pub fn place(&self) -> Place {
        Place { camera: self.camera.clone(), zone: self.zone.clone(), span: self.span() }
    }

    /// When its file starts, if it is from one.
    pub fn file_start(&self) -> Option<Time<Wall>> {
        self.start_s.map(|offset| self.span().start - nanos(offset))
    }

    pub fn new(camera: &Name, zone: Option<&Name>, span: Span<Wall>, file_start: Option<Time<Wall>>) -> Self {
        let (start, end) = (span.start.timestamp(), span.end.timestamp());
        Self {
            device: None,
            camera: camera.clone(),
            zone: zone.cloned(),
            start,
            end,
            start_s: offset_in(file_start, span.start),
            end_s: offset_in(file_start, span.end),
        }
    }
}

/// Time that was not searched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    #[serde(flatten)]
    pub stretch: Stretch,
    pub reason: Reason,
}
