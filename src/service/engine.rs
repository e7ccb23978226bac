//! Turns a request and some footage into an answer.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::answer::{Answer, Code, Gap, Moment, Problem, Searched, Stretch};
use super::footage::Footage;
use super::request::Request;
use crate::config::Config;
use crate::grounding::{self, Candidate, Found, Query, Wanted};
use crate::model::{Choice, Head, Identity, Text, TooManyTokens};
use crate::name::Name;
use crate::store::Space;
use crate::time::{Span, TICK, Time, Wall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// The TimePLE head, with calibrated confidence
    Head,
    /// The head with its learned part zeroed, and no calibration
    Zeroed,
    /// A threshold on the similarity to the query
    Baseline,
}

pub struct Engine {
    pub(super) device: Name,
    pub(super) base: Identity,
    pub(super) adapter: Option<Identity>,
    pub(super) space: Space,
    pub(super) time_zone: TimeZone,
    min_confidence: f64,
    pub(super) text: Arc<Text>,
    pub(super) head: Head,
    /// How the head, the judge or the adapter first failed on a query.
    pub(super) fault: OnceLock<String>,
}

/// An answer in the making. Cameras are added one at a time, so that only one is in memory.
pub(super) struct Inquiry<'a> {
    engine: &'a Engine,
    method: Method,
    query: Query,
    pub range: Span<Wall>,
    wanted: Wanted,
    keeps_all: bool,
    started: Instant,
    answer: Answer,
}

impl Engine {
    /// Shares the text encoder of `running`, if it is the same.
    pub fn load(config: &Config, choice: &Choice, running: Option<&Self>) -> Result<Self> {
        let Choice { base, site } = choice;
        Ok(Self {
            device: config.device.clone(),
            base: base.package.identity.clone(),
            adapter: site.as_ref().map(|site| site.package.identity.clone()),
            space: base.space(),
            time_zone: config.time_zone.clone(),
            min_confidence: base.manifest.thresholds.min_confidence,
            head: Head::load(config, choice)?,
            text: Text::load(config, base, running.map(|running| running.text.clone()))?,
            fault: OnceLock::new(),
        })
    }

    pub(super) fn noting_faults<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| drop(self.fault.set(format!("it failed on a query: {error:#}"))))
    }

    /// The confidence that a moment needs unless a request says otherwise.
    pub fn min_confidence(&self, method: Method) -> f64 {
        // The other methods pass one half exactly at their threshold.
        if method == Method::Head { self.min_confidence } else { 0.5 }
    }

    pub(super) fn blank(&self, id: Name, text: &str) -> Answer {
        Answer {
            device: Some(self.device.clone()),
            model: Some(self.base.name.clone()),
            adapter: self.adapter.as_ref().map(|adapter| adapter.name.clone()),
            text: text.trim().into(),
            ..Answer::blank(id)
        }
    }

    /// Fails as answering `request` about a file would, but before the file is indexed.
    pub fn check(&self, request: &Request) -> Result<(), Problem> {
        self.text.tokens(&self.subject(request)?).map(drop).map_err(text_problem)
    }

    /// What the model is given of a request about a file.
    pub fn subject(&self, request: &Request) -> Result<String, Problem> {
        Ok(request.read(None, &self.time_zone)?.subject)
    }

    pub(super) fn query(&self, subject: &str, method: Method) -> Result<Query, Problem> {
        let text = self.text.encode(subject).map_err(text_problem)?;
        Ok(if method == Method::Head {
            self.noting_faults(self.head.adapt(text))?
        } else {
            Query::plain(text)
        })
    }

    /// `now` is `None` for footage that has no date.
    pub(super) fn begin(
        &self,
        id: Name,
        request: &Request,
        now: Option<Time<Wall>>,
        method: Method,
    ) -> Result<Inquiry<'_>, Problem> {
        let (started, reading) = (Instant::now(), request.read(now, &self.time_zone)?);
        let bound = |time: Time<Wall>| (Time::MIN < time && time < Time::MAX).then(|| time.timestamp());
        let query = self.query(&reading.subject, method)?;
        let searched = Searched {
            text: reading.subject,
            since: bound(reading.range.start),
            until: bound(reading.range.end),
            time_zone: now.and(self.time_zone.iana_name()).map(Into::into),
        };
        Ok(Inquiry {
            engine: self,
            method,
            query,
            range: reading.range,
            wanted: Wanted {
                limit: request.limit(),
                min_confidence: request.min_confidence.unwrap_or(self.min_confidence(method)),
            },
            keeps_all: false,
            started,
            answer: Answer { searched: Some(searched), ..self.blank(id, &request.text) },
        })
    }
}

fn text_problem(error: anyhow::Error) -> Problem {
    match error.downcast_ref::<TooManyTokens>() {
        Some(too_many) => Problem::new(Code::QueryTooLong, too_many.to_string()),
        None => error.into(),
    }
}

pub(super) fn moment(footage: &Footage, candidate: Candidate) -> Option<Moment> {
    let searched = grounding::extent(&footage.runs[candidate.run]).within(footage.range)?;
    let mut span = candidate.span.within(searched)?;
    // A moment that holds the first or last frame reaches the edge, and may go on beyond it.
    let (open_start, open_end) = (span.start - searched.start < TICK / 2, searched.end - span.end < TICK / 2);
    span.start = if open_start { searched.start } else { span.start };
    span.end = if open_end { searched.end } else { span.end };
    let stretch = Stretch::new(footage.camera, footage.zone, span, footage.file_starts[candidate.run]);
    Some(Moment::new(stretch, candidate.confidence, [open_start, open_end]))
}

/// Whether `weaker` is mostly `stronger` again, seen in a zone and in the whole picture.
pub(super) fn repeats(weaker: &Stretch, stronger: &Stretch) -> bool {
    let shared = weaker.end.min(stronger.end).duration_since(weaker.start.max(stronger.start));
    weaker.camera == stronger.camera
        && weaker.zone.is_none() != stronger.zone.is_none()
        && shared >= weaker.end.duration_since(weaker.start) / 2
}

impl Inquiry<'_> {
    /// Also gives the moments under the confidence asked for, without searching any further for them.
    pub fn keeping_all(self) -> Self {
        Self { keeps_all: true, ..self }
    }

    pub fn search(&mut self, footage: &Footage) -> Result<()> {
        let Found { candidates, cut_short } = match self.method {
            Method::Baseline => grounding::baseline(&footage.runs, &self.query.text),
            method => {
                let found =
                    self.engine.head.search(&footage.runs, &self.query, self.wanted, method == Method::Head);
                self.engine.noting_faults(found)?
            }
        };
        let matches =
            candidates.into_iter().filter(|c| self.keeps_all || c.confidence >= self.wanted.min_confidence);
        let (coverage, gaps) = footage.account();
        self.answer.moments.extend(matches.filter_map(|candidate| moment(footage, candidate)));
        self.answer.coverage.extend(coverage);
        self.answer.gaps.extend(gaps);
        self.answer.truncated |= cut_short;
        Ok(())
    }

    pub fn miss(&mut self, gaps: Vec<Gap>) {
        self.answer.gaps.extend(gaps);
    }

    pub fn finish(self) -> Answer {
        let mut answer = self.answer;
        let mut found = std::mem::take(&mut answer.moments);
        found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        for moment in found {
            if !answer.moments.iter().any(|kept| repeats(&moment.stretch, &kept.stretch)) {
                answer.moments.push(moment.rounded());
            }
            if answer.moments.len() > self.wanted.limit {
                break;
            }
        }
        answer.conclude(self.wanted.limit);
        answer.took_ms = self.started.elapsed().as_millis() as u64;
        answer
    }
}
