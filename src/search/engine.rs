//! Turns a request and some footage into an answer.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::answer::{Answer, Searched, Understood};
use super::draft::{Draft, Target};
use super::question::{Description, Places, Reading};
use super::request::Request;
use super::subjects::Sought;
use crate::api::{Code, Problem};
use crate::archive::store::Space;
use crate::config::Config;
use crate::grounding::subjects::{Appearance, Asked, Movement};
use crate::grounding::{Query, Wanted};
use crate::inference::{Choice, Head, Identity, SubjectHead, Text, TooManyTokens};
use crate::name::Name;
use crate::time::{Span, Time, Wall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// The TimePLE heads, on subjects and the whole picture, with calibrated confidence
    Head,
    /// The head that reads the whole picture, alone
    Picture,
    /// That head with its learned part zeroed, and no calibration
    Zeroed,
    /// A threshold on the similarity to the query
    Baseline,
}

pub struct Engine {
    pub device: Name,
    pub base: Identity,
    pub adapter: Option<Identity>,
    pub space: Space,
    pub time_zone: TimeZone,
    min_confidence: f64,
    pub text: Arc<Text>,
    pub head: Head,
    /// `None` if it does not fit the encoder.
    pub subject_head: Option<SubjectHead>,
    /// How the head, the judge or the adapter first failed on a query.
    pub fault: OnceLock<String>,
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
            subject_head: SubjectHead::load(&base.space())?,
            text: Text::load(config, base, running.map(|running| running.text.clone()))?,
            fault: OnceLock::new(),
        })
    }

    pub fn noting_faults<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| drop(self.fault.set(format!("it failed on a query: {error:#}"))))
    }

    /// The confidence that a moment needs unless a request says otherwise.
    pub fn min_confidence(&self, method: Method) -> f64 {
        // The other methods pass one half exactly at their threshold.
        if matches!(method, Method::Head | Method::Picture) { self.min_confidence } else { 0.5 }
    }

    pub fn blank(&self, id: Name, text: &str) -> Answer {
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

    pub fn query(&self, subject: &str, method: Method) -> Result<Query, Problem> {
        let text = self.text.encode(subject).map_err(text_problem)?;
        Ok(if matches!(method, Method::Head | Method::Picture) {
            self.noting_faults(self.head.adapt(text))?
        } else {
            Query::plain(text)
        })
    }

    /// What to seek among subjects, unless the whole picture is to answer alone. That is then noted in `searched`.
    fn sought(
        &self,
        description: Description,
        query: &Query,
        counts: bool,
        searched: &mut Searched,
    ) -> Result<Option<Sought>, Problem> {
        let Description { asked, look, unchecked } = description;
        // What a site has taught is about the whole picture, and its operators' word stands.
        let is_taught =
            query.motion.is_some() || query.look.iter().zip(&query.text).any(|(a, b)| (a - b).abs() > 1e-4);
        if is_taught && !counts && asked.longer_than_s.is_none() {
            return Ok(None);
        }
        searched.unchecked.extend(unchecked);
        if self.subject_head.is_none() {
            let lost = counts || asked.needs_paths() || asked.longer_than_s.is_some();
            let why =
                "paths, counts and lengths: this model's encoder is not the one that subjects are named with";
            searched.unchecked.extend(lost.then(|| why.into()));
            return Ok(None);
        }
        let look = Some(look).filter(|look| !look.is_empty()).unwrap_or_else(|| searched.text.clone());
        let embedding = self.text.encode(&look).map_err(text_problem)?;
        (searched.understood.asked, searched.understood.look) = (asked.clone(), Some(look.clone()));
        Ok(Some(Sought { asked, words: look, look: embedding }))
    }

    fn searched(&self, text: String, range: Span<Wall>, is_dated: bool) -> Searched {
        let bound = |time: Time<Wall>| (Time::MIN < time && time < Time::MAX).then(|| time.timestamp());
        Searched {
            text,
            since: bound(range.start),
            until: bound(range.end),
            time_zone: self.time_zone.iana_name().filter(|_| is_dated).map(Into::into),
            understood: Understood::default(),
            unchecked: Vec::new(),
        }
    }

    fn draft(
        &self,
        id: Name,
        request: &Request,
        target: Target,
        searched: Searched,
        range: Span<Wall>,
    ) -> Draft<'_> {
        let method = if let Target::Text(method, ..) = target { method } else { Method::Head };
        let min_confidence = request.min_confidence.unwrap_or(self.min_confidence(method));
        Draft {
            engine: self,
            target,
            range,
            wanted: Wanted { limit: request.limit(), min_confidence },
            keeps_all: false,
            in_zones: request.zones.iter().flatten().next().is_some()
                || !searched.understood.zones.is_empty(),
            counted: None,
            outshone: Vec::new(),
            started: Instant::now(),
            answer: Answer { searched: Some(searched), ..self.blank(id, &request.text) },
        }
    }

    /// `now` is `None` for footage that has no date. The question may name any of `places`.
    pub fn begin(
        &self,
        id: Name,
        request: &Request,
        (now, places): (Option<Time<Wall>>, &Places),
        method: Method,
    ) -> Result<Draft<'_>, Problem> {
        let (started, reading) = (Instant::now(), request.read(now, &self.time_zone)?);
        let Reading { ref subject, range, how_many, .. } = reading;
        let (query, mut searched) =
            (self.query(subject, method)?, self.searched(subject.clone(), range, now.is_some()));
        let (description, Places { cameras, zones }, unchecked) = request.understand(&reading, places);
        (searched.understood.cameras, searched.understood.zones, searched.unchecked) =
            (cameras, zones, unchecked);
        let counts = how_many && description.asked.kind.is_some();
        if how_many {
            searched.unchecked.extend(uncounted(&description.asked).map(Into::into));
        }
        let sought = if method == Method::Head {
            self.sought(description, &query, counts, &mut searched)?
        } else {
            None
        };
        let counted = (counts && sought.is_some()).then(BTreeSet::new);
        Ok(Draft {
            counted,
            started,
            ..self.draft(id, request, Target::Text(method, query, sought), searched, range)
        })
    }

    /// For the subjects that look like `appearance`.
    pub fn begin_like(
        &self,
        id: Name,
        request: &Request,
        now: Time<Wall>,
        appearance: Appearance,
    ) -> Result<Draft<'_>, Problem> {
        let (like, range) =
            (request.like.map_or("the picture".into(), |id| format!("subject {id}")), request.range(now)?);
        Ok(self.draft(
            id,
            request,
            Target::Like(appearance),
            self.searched(format!("like {like}"), range, true),
            range,
        ))
    }
}

/// What a count of such subjects leaves out.
fn uncounted(asked: &Asked) -> Option<&'static str> {
    if asked.kind.is_none() {
        Some("the count: only people, vehicles, animals and bags are counted")
    } else if asked.movements.iter().all(|movement| *movement == Movement::StaysStill) {
        Some(
            "the count is of all who came and went, and not of those there at one time: what never moves is left out",
        )
    } else {
        None
    }
}

fn text_problem(error: anyhow::Error) -> Problem {
    match error.downcast_ref::<TooManyTokens>() {
        Some(too_many) => Problem::new(Code::QueryTooLong, too_many.to_string()),
        None => error.into(),
    }
}
