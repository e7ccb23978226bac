//! A sample, as it is stored and as a workstation gets it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::archive::store::Space;
use crate::name::Name;
use crate::time::{Span, Time, Wall, nanos};
use crate::words::words;

words! {
    Verdict { Right = "right", Wrong = "wrong", Absent = "absent", Corrected = "corrected", Missed = "missed" }
}

words! {
    LabelledBy { Operator = "operator", Model = "model" }
}

/// The distinct embeddings of a sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    codes: String,
    scales: Vec<f32>,
}

impl Rows {
    pub fn new<'a>(rows: impl IntoIterator<Item = (&'a [i8], f32)>) -> Self {
        let (codes, scales): (Vec<&[i8]>, _) = rows.into_iter().unzip();
        Self { codes: BASE64_STANDARD.encode(bytemuck::cast_slice::<i8, u8>(&codes.concat())), scales }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub format: u32,
    pub id: Name,
    pub created: Timestamp,
    pub text: String,
    pub verdict: Verdict,
    pub labelled_by: LabelledBy,
    pub camera: Name,
    pub zone: Option<Name>,
    pub space: Space,
    pub start: Timestamp,
    pub step_s: f64,
    /// For each frame, its row.
    pub frames: Vec<usize>,
    #[serde(flatten)]
    pub rows: Rows,
    /// In seconds from `start`.
    pub events: Vec<[f64; 2]>,
    pub unsure: Vec<[f64; 2]>,
}

impl Sample {
    pub const FORMAT: u32 = 1;
    pub const MOST_FRAMES: usize = 200;

    /// The time that its frames cover.
    pub fn extent(&self) -> Span<Wall> {
        let start = Time::from_timestamp(self.start);
        Span { start, end: start + nanos(self.step_s * self.frames.len() as f64) }
    }
}
