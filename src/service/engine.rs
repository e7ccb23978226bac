//! Turns a request and some footage into an answer.

use std::time::Instant;

use anyhow::Result;

use super::answer::{Answer, AnswerStatus, Code, Moment, Problem, Stretch};
use super::footage::Footage;
use super::request::Request;
use crate::config::Config;
use crate::grounding::{self, Candidate, Found, Settings};
use crate::model::{Bundle, Head, Placement, Text, TooManyTokens};
use crate::name::Name;
use crate::time::{Span, TICK};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// The TimePLE head
    Head,
    /// The head with its learned part zeroed
    Zeroed,
    /// A threshold on the similarity to the query
    Baseline,
}

pub struct Engine {
    pub(super) device: Name,
    pub(super) model: Name,
    pub min_confidence: f64,
    settings: Settings,
    text: Text,
    head: Head,
}

/// An answer in the making. Cameras are added one at a time, so that only one is in memory.
pub(super) struct Inquiry<'a> {
    engine: &'a Engine,
    method: Method,
    query: Vec<f32>,
    limit: usize,
    min_confidence: f64,
    started: Instant,
    answer: Answer,
}

impl Engine {
    pub fn load(config: &Config, bundle: &Bundle) -> Result<Self> {
        Ok(Self {
            device: config.device.clone(),
            model: bundle.manifest.name.clone(),
            min_confidence: bundle.manifest.thresholds.min_confidence,
            settings: bundle.settings(),
            head: Head::load(config, bundle)?,
            text: Text::load(config, bundle)?,
        })
    }

    pub(super) fn text_placement(&self) -> &Placement {
        &self.text.placement
    }

    pub(super) fn blank(&self, id: Name, text: &str) -> Answer {
        Answer {
            device: Some(self.device.clone()),
            model: Some(self.model.clone()),
            text: text.trim().into(),
            ..Answer::blank(id)
        }
    }

    /// Fails as answering `request` would, but without needing footage.
    pub fn check(&self, request: &Request) -> Result<(), Problem> {
        request.check()?;
        self.text.tokens(&request.text).map(drop).map_err(|error| {
            match error.downcast_ref::<TooManyTokens>() {
                Some(too_many) => Problem::new(Code::QueryTooLong, too_many.to_string()),
                None => error.into(),
            }
        })
    }

    pub(super) fn begin(&self, id: Name, request: &Request, method: Method) -> Result<Inquiry<'_>, Problem> {
        let started = Instant::now();
        self.check(request)?;
        Ok(Inquiry {
            engine: self,
            method,
            query: self.text.encode(&request.text)?,
            limit: request.limit(),
            min_confidence: request.min_confidence.unwrap_or(self.min_confidence),
            started,
            answer: self.blank(id, &request.text),
        })
    }
}

fn moment(footage: &Footage, candidate: Candidate) -> Option<Moment> {
    let run = &footage.runs[candidate.run];
    let searched =
        Span { start: run[0].span.start, end: run[run.len() - 1].span.end }.within(footage.range)?;
    let mut span = candidate.span.within(searched)?;
    // A moment that holds the first or last frame reaches the edge, and may go on beyond it.
    let (open_start, open_end) = (span.start - searched.start < TICK / 2, searched.end - span.end < TICK / 2);
    span.start = if open_start { searched.start } else { span.start };
    span.end = if open_end { searched.end } else { span.end };
    let stretch = Stretch::new(footage.camera, span, footage.file_starts[candidate.run]);
    Some(Moment { stretch, confidence: candidate.confidence, open_start, open_end })
}

impl Inquiry<'_> {
    pub fn search(&mut self, footage: &Footage) -> Result<()> {
        let Found { candidates, cut_short } = match self.method {
            Method::Baseline => grounding::baseline(&footage.runs, &self.query),
            method => {
                let head = |window: &grounding::Window| self.engine.head.run(window, method == Method::Head);
                grounding::search(
                    &footage.runs,
                    &self.query,
                    self.engine.settings,
                    self.limit,
                    self.min_confidence,
                    head,
                )?
            }
        };
        let matches = candidates.into_iter().filter(|candidate| candidate.confidence >= self.min_confidence);
        let (coverage, gaps) = footage.account();
        self.answer.moments.extend(matches.filter_map(|candidate| moment(footage, candidate)));
        self.answer.coverage.extend(coverage);
        self.answer.gaps.extend(gaps);
        self.answer.truncated |= cut_short;
        Ok(())
    }

    pub fn finish(self) -> Answer {
        let mut answer = self.answer;
        answer.moments.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        answer.truncated |= answer.moments.len() > self.limit;
        answer.moments.truncate(self.limit);
        // Rounded up, so that no moment shows less than the confidence asked for.
        answer
            .moments
            .iter_mut()
            .for_each(|moment| moment.confidence = (moment.confidence * 1000.0).ceil() / 1000.0);
        answer.status = match (answer.moments.is_empty(), answer.coverage.is_empty()) {
            (false, _) => AnswerStatus::Ok,
            (true, false) => AnswerStatus::NoMatch,
            (true, true) => AnswerStatus::NoFootage,
        };
        answer.complete = answer.gaps.is_empty() && !answer.coverage.is_empty();
        answer.took_ms = self.started.elapsed().as_millis() as u64;
        answer
    }
}
