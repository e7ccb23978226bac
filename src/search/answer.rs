//! The one answer type that every transport gives.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::api::{Problem, in_milliseconds};
use crate::archive::coverage::{Gap, Stretch};
use crate::archive::store::SubjectId;
use crate::evidence::Mark;
use crate::grounding::subjects::{Asked, Kind};
use crate::name::Name;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerStatus {
    Ok,
    NoMatch,
    NoFootage,
    Error,
}

impl AnswerStatus {
    pub fn of(found: bool, coverage: &[Stretch]) -> Self {
        match (found, coverage.is_empty()) {
            (true, _) => Self::Ok,
            (false, false) => Self::NoMatch,
            (false, true) => Self::NoFootage,
        }
    }
}

fn bound<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => in_milliseconds(time, serializer),
        None => serializer.serialize_none(),
    }
}

/// How the question was understood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Searched {
    pub text: String,
    #[serde(serialize_with = "bound")]
    pub since: Option<Timestamp>,
    #[serde(serialize_with = "bound")]
    pub until: Option<Timestamp>,
    pub time_zone: Option<String>,
    #[serde(default)]
    pub understood: Understood,
    /// What could not be checked, in words.
    #[serde(default)]
    pub unchecked: Vec<String>,
}

/// What was checked of subjects, and the places that the question named.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Understood {
    #[serde(flatten)]
    pub asked: Asked,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cameras: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    #[serde(serialize_with = "in_milliseconds")]
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_s: Option<f64>,
    /// Left, top, right and bottom, as shares of the whole picture.
    #[serde(rename = "box")]
    pub rect: [f64; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    Unknown,
    #[serde(untagged)]
    Known(Kind),
}

impl From<Option<Kind>> for SubjectKind {
    fn from(kind: Option<Kind>) -> Self {
        kind.map_or(Self::Unknown, Self::Known)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub id: SubjectId,
    pub kind: SubjectKind,
    /// During the moment. It is never empty.
    pub path: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    #[serde(flatten)]
    pub stretch: Stretch,
    pub confidence: f64,
    /// The moment was already under way where the footage searched begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_start: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_end: bool,
    /// None if only the whole picture speaks for it.
    #[serde(default)]
    pub subjects: Vec<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thumbnail_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clip_url: Option<String>,
}

impl Moment {
    pub fn new(stretch: Stretch, confidence: f64, [open_start, open_end]: [bool; 2]) -> Self {
        Self {
            stretch,
            confidence,
            open_start,
            open_end,
            subjects: Vec::new(),
            thumbnail_url: None,
            clip_url: None,
        }
    }

    /// Its subjects when the first of them shows best: large, and clear of the picture's edge.
    pub fn mark(&self) -> Option<Mark> {
        let shows = |point: &&Point| {
            let [left, top, right, bottom] = point.rect;
            let margin = left.min(top).min(1.0 - right).min(1.0 - bottom);
            ((right - left) * (bottom - top) * (0.01 + margin.min(0.05)) * 1e9) as u64
        };
        let path = &self.subjects.first()?.path;
        let time = path[path.len() / 4..path.len() - path.len() / 4].iter().max_by_key(shows)?.time;
        let then =
            self.subjects.iter().filter_map(|subject| subject.path.iter().find(|point| point.time == time));
        let boxes = then.map(|point| point.rect.map(|side| (side * 1000.0).round() as u16)).collect();
        Some(Mark { time: Time::from_timestamp(time), boxes })
    }

    /// Rounded up, so that no moment shows less than the confidence asked for.
    pub fn rounded(self) -> Self {
        Self { confidence: (self.confidence * 1000.0).ceil() / 1000.0, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub id: Name,
    pub answer_id: Name,
    pub device: Option<Name>,
    pub text: String,
    pub searched: Option<Searched>,
    pub status: AnswerStatus,
    pub model: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<Name>,
    pub took_ms: u64,
    pub complete: bool,
    pub truncated: bool,
    /// How many subjects match, if the question asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    pub moments: Vec<Moment>,
    pub coverage: Vec<Stretch>,
    pub gaps: Vec<Gap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

impl Answer {
    /// An answer that has searched nothing yet.
    pub fn blank(id: Name) -> Self {
        Self {
            id,
            answer_id: Name::unique(),
            device: None,
            text: String::new(),
            searched: None,
            status: AnswerStatus::NoFootage,
            model: None,
            adapter: None,
            took_ms: 0,
            complete: false,
            truncated: false,
            count: None,
            moments: Vec::new(),
            coverage: Vec::new(),
            gaps: Vec::new(),
            error: None,
        }
    }

    /// Keeps the first `limit` moments, and sums up what was found and searched.
    pub fn conclude(&mut self, limit: usize) {
        self.truncated |= self.moments.len() > limit;
        self.moments.truncate(limit);
        self.status = AnswerStatus::of(!self.moments.is_empty(), &self.coverage);
        // A list that is full claims nothing about what is not in it.
        let is_unfinished = self.truncated && self.moments.len() < limit;
        self.complete = self.gaps.is_empty() && !self.coverage.is_empty() && !is_unfinished;
    }

    pub fn failed(self, problem: Problem) -> Self {
        Self { status: AnswerStatus::Error, error: Some(problem), ..self }
    }
}
