//! "What happened?": the events of a range, each with its interval and a caption.

mod chain;
mod jobs;
mod sources;

use serde::{Deserialize, Serialize};

use crate::api::Problem;
use crate::archive::coverage::{Gap, Stretch};
use crate::name::Name;
use crate::search::answer::{AnswerStatus, Moment};
use crate::search::request::Request;
use crate::words::words;
pub use chain::Chain;
pub use jobs::Jobs;
pub use jobs::{Job, Phase, Step};

const DEFAULT_EVENTS: usize = 100;

words! {
    /// Which step of the chain follows the count.
    Order { TimesFirst = "times-first", CaptionsFirst = "captions-first" }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Describe {
    pub cameras: Option<Vec<String>>,
    pub zones: Option<Vec<String>>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub limit: Option<usize>,
    pub min_confidence: Option<f64>,
    pub expires_at: Option<String>,
    pub order: Option<Order>,
    pub captions: Option<bool>,
}

impl Describe {
    /// What it has in common with a query, checked.
    pub fn request(&self) -> Result<Request, Problem> {
        let Self { cameras, zones, since, until, limit, min_confidence, expires_at, .. } = self.clone();
        let limit = limit.or(Some(DEFAULT_EVENTS));
        let request =
            Request { cameras, zones, since, until, limit, min_confidence, expires_at, ..Request::default() };
        request.check_numbers().map(|()| request)
    }

    pub fn wants_captions(&self) -> bool {
        self.captions.unwrap_or(true)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Described {
    #[serde(flatten)]
    pub moment: Moment,
    pub caption: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub id: Name,
    pub device: Option<Name>,
    pub status: AnswerStatus,
    /// The captioner bundle, whose head found the events.
    pub model: Option<Name>,
    /// The model that wrote the captions.
    pub captioner: Option<String>,
    pub took_ms: u64,
    pub complete: bool,
    pub truncated: bool,
    /// In time order.
    pub events: Vec<Described>,
    pub coverage: Vec<Stretch>,
    pub gaps: Vec<Gap>,
    /// Why some or all of the events have no caption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caption_error: Option<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

impl Default for Description {
    fn default() -> Self {
        Self {
            id: Name::unique(),
            device: None,
            status: AnswerStatus::NoFootage,
            model: None,
            captioner: None,
            took_ms: 0,
            complete: false,
            truncated: false,
            events: Vec::new(),
            coverage: Vec::new(),
            gaps: Vec::new(),
            caption_error: None,
            error: None,
        }
    }
}

impl Description {
    pub fn failed(problem: Problem) -> Self {
        Self { status: AnswerStatus::Error, error: Some(problem), ..Self::default() }
    }
}
