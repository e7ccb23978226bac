//! What operators have said about answers, kept as samples, and when to ask a workstation to learn from them.

mod answers;
mod conflict;
mod finding;
mod proposals;
mod refresh;
mod review;
mod reviews;
mod sample;
mod samples;
mod sampling;
mod store;
#[cfg(test)]
mod tests;
mod traces;
mod verdicts;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use answers::ListQuestions;
use conflict::Said;
pub use proposals::Propose;
pub use refresh::RefreshRequest;
pub use review::{Decide, ListReviews};
pub use reviews::{Cut, Label, Opinion, Review};
pub use sample::{LabelledBy, Rows, Sample, Verdict};
pub use samples::{Claim, Entry, Full, MOST_SAMPLES};
pub use store::Store;
pub use verdicts::{GiveVerdict, ListVerdicts, Withdraw};

use crate::api::Problem;
use crate::archive::Archive;
use crate::bundles::Models;
use crate::evidence::Evidence;
use crate::search::Request;

pub struct Feedback {
    pub archive: Arc<Archive>,
    pub models: Arc<Models>,
    pub evidence: Arc<Evidence>,
    pub store: Arc<Store>,
}

impl Feedback {
    /// What the workstation should be told now.
    pub fn refresh_request(&self) -> Result<RefreshRequest> {
        let engine = self.models.engine.get();
        self.store
            .request(&self.archive.config().refresh, &engine.base, &engine.space, self.archive.now())
            .context("cannot read the samples")
    }

    /// Tries the file again if it could not be used, as its disk may have room by now.
    pub fn recover(&self) {
        if self.store.fault().is_some() && self.store.examine().is_ok() {
            tracing::info!("feedback.sqlite can be used again");
        }
    }

    /// A sample's text must be one that a query could have.
    fn checked_text(&self, text: &Option<String>) -> Result<Option<String>, Problem> {
        let check = |text| {
            Request { text, verbatim: Some(true), ..Request::default() }.subject(&self.models.engine.get())
        };
        text.clone().map(check).transpose()
    }
}
