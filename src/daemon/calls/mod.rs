//! Every request that a daemon takes, whichever way it came.

mod dispatcher;
mod looking;

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use dispatcher::Dispatcher;

use super::{Daemon, guarded};
use crate::api::{Code, Problem, from_object, payload_text};
use crate::describe::{Description, Job, Step};
use crate::feedback::{MOST_ANSWERS, MOST_SAMPLES, sampling};
use crate::name::Name;
use crate::search::request::{MOST_MOMENTS, Request};
use crate::sync::Stop;
use crate::time::{Time, Wall};

const DEFAULT_LIMIT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Query,
    Feedback,
    SetWatch,
    Watches,
    Try,
    Events,
    Evidence,
    SetHold,
    Holds,
    SetCamera,
    Erase,
    Questions,
    Timeline,
    Distribution,
    Describe,
    Jobs,
    Cancel,
    Propose,
    Reviews,
    Review,
    Verdicts,
    Withdraw,
}

impl Kind {
    /// Each with its topic under the device's, which is also its route under `/api`. `+` is a name.
    pub const TOPICS: [(Self, &str); 22] = [
        (Self::Query, "query"),
        (Self::Feedback, "feedback"),
        (Self::SetWatch, "watch/+/set"),
        (Self::Watches, "watches"),
        (Self::Try, "try"),
        (Self::Events, "events"),
        (Self::Evidence, "evidence"),
        (Self::SetHold, "hold/+/set"),
        (Self::Holds, "holds"),
        (Self::SetCamera, "camera/+/set"),
        (Self::Erase, "erase"),
        (Self::Questions, "questions"),
        (Self::Timeline, "timeline"),
        (Self::Distribution, "distribution"),
        (Self::Describe, "describe"),
        (Self::Jobs, "jobs"),
        (Self::Cancel, "cancel"),
        (Self::Propose, "propose"),
        (Self::Reviews, "reviews"),
        (Self::Review, "review"),
        (Self::Verdicts, "verdicts"),
        (Self::Withdraw, "withdraw"),
    ];

    pub fn only_lists(self) -> bool {
        matches!(
            self,
            Self::Watches
                | Self::Events
                | Self::Holds
                | Self::Questions
                | Self::Jobs
                | Self::Reviews
                | Self::Verdicts
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Self::TOPICS[*self as usize].1.replace("/+/", "_"))
    }
}

pub struct Call {
    pub kind: Kind,
    pub id: Name,
    /// Whether a reply has anywhere to go that its sender knows of.
    pub expects_reply: bool,
    /// What stands for the `+` of its topic.
    name: String,
    payload: Result<Vec<u8>, Problem>,
    received: Time<Wall>,
    via: &'static str,
    /// Only a description is a job.
    job: Option<Arc<Job>>,
}

pub struct Reply {
    pub error: Option<Code>,
    pub json: Vec<u8>,
}

/// `None` for an empty payload. The `id` is taken off, as it belongs to the call.
fn object(payload: &[u8]) -> Result<Option<Map<String, Value>>, Problem> {
    let text = payload_text(payload)?;
    match serde_json::from_str(text) {
        Ok(Value::Object(mut fields)) => {
            fields.remove("id");
            Ok(Some(fields))
        }
        Ok(_) => Err(Problem::invalid("the request must be a JSON object")),
        Err(_) if text.is_empty() => Ok(None),
        Err(error) => Err(Problem::new(Code::InvalidJson, format!("malformed JSON: {error}"))),
    }
}

pub fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Problem> {
    from_object(object(payload)?.unwrap_or_default().into())
}

fn parse_unless_empty<T: DeserializeOwned>(payload: &[u8]) -> Result<Option<T>, Problem> {
    object(payload)?.map(|fields| from_object(fields.into())).transpose()
}

fn limit(given: Option<usize>, most: usize) -> Result<usize, Problem> {
    Some(given.unwrap_or(DEFAULT_LIMIT))
        .filter(|limit| (1..=most).contains(limit))
        .ok_or(Problem::invalid(format!("limit must be from 1 to {most}")))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    after_seq: Option<u64>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pause {
    paused: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cancel {
    job: Name,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Withdraw {
    sample_id: Name,
}

impl Call {
    /// `None` if no request has this topic.
    pub fn new(topic: &str, payload: &[u8], received: Time<Wall>, via: &'static str) -> Option<Self> {
        let name_in = |pattern: &str| match pattern.split_once('+') {
            Some((before, after)) => topic.strip_prefix(before)?.strip_suffix(after),
            None => (topic == pattern).then_some(""),
        };
        let (kind, name) =
            Kind::TOPICS.into_iter().find_map(|(kind, pattern)| Some((kind, name_in(pattern)?)))?;
        let is_set = matches!(kind, Kind::SetWatch | Kind::SetHold | Kind::SetCamera);
        let (stated, checked) = (
            Request::stated_id(payload),
            if kind == Kind::Query { Request::parse(payload).map(drop) } else { object(payload).map(drop) },
        );
        Some(Self {
            kind,
            expects_reply: !is_set || stated.is_some(),
            id: stated.unwrap_or_else(Name::unique),
            name: name.into(),
            payload: checked.map(|()| payload.into()),
            received,
            via,
            job: None,
        })
    }

    /// If the call is a job, `report` is told how far it has come, and this gives the means to cancel it.
    pub fn follow(&mut self, report: impl Fn(Step) + Send + Sync + 'static) -> Option<Stop> {
        self.job = (self.kind == Kind::Describe).then(|| Job::new(self.id.clone(), report));
        self.job.as_ref().map(|job| job.stop.clone())
    }

    pub fn refused(self, problem: Problem) -> Self {
        Self { payload: Err(problem), ..self }
    }
}

impl Daemon {
    fn replay(&self, Replay { after_seq, limit: wanted }: Replay) -> Result<Value, Problem> {
        self.watches.journal.check_loaded()?;
        let (journal, most) = (&self.watches.journal, limit(wanted, MOST_MOMENTS)?);
        let (last_seq, after) =
            (journal.progress().last_seq, after_seq.map(|seq| seq.try_into().unwrap_or(u32::MAX)));
        let mut events = journal.after(after, most + usize::from(after.is_some()));
        let truncated = events.len() > most;
        events.truncate(most);
        let reached = events.last().map_or(0, |last| last.seq).max(if truncated { 0 } else { last_seq });
        let lost = after.is_some_and(|after| u64::from(after) + events.len() as u64 != u64::from(reached));
        let events = Vec::from_iter(events.into_iter().map(|event| self.announce(event)));
        Ok(
            json!({ "events": events, "truncated": truncated, "last_seq": last_seq.max(reached), "lost": lost }),
        )
    }

    fn obey(&self, call: &Call, payload: &[u8]) -> Result<Value, Problem> {
        let (device, name) = (&self.device, || call.name.parse::<Name>().map_err(Problem::invalid));
        let watches = || json!({ "watches": self.watch_states() });
        let holds = || Ok(json!({ "holds": self.holds.describe(&device.cameras, &device.clock_log)? }));
        match call.kind {
            Kind::Query => unreachable!("a query has an answer of its own"),
            Kind::Feedback => sampling::store(self, &parse(payload)?),
            Kind::Verdicts => {
                sampling::list(self, limit(parse::<Limit>(payload)?.limit, MOST_SAMPLES as usize)?)
            }
            Kind::Withdraw => sampling::withdraw(self, parse::<Withdraw>(payload)?.sample_id),
            Kind::SetWatch => {
                self.watches.set(device, &name()?, parse_unless_empty(payload)?).map(|()| watches())
            }
            Kind::Watches => parse(payload).map(|Nothing {}| watches()),
            Kind::Try => self.try_watch(parse(payload)?, call.received),
            Kind::Events => self.replay(parse(payload)?),
            Kind::Evidence => self.evidence(parse(payload)?, call.received),
            Kind::SetHold => {
                self.holds.set(device, &name()?, parse_unless_empty(payload)?).and_then(|()| holds())
            }
            Kind::Holds => parse(payload).and_then(|Nothing {}| holds()),
            Kind::SetCamera => {
                let Pause { paused } = parse(payload)?;
                self.recorders
                    .pause(device, &name()?, paused)
                    .map(|()| json!({ "camera": call.name, "paused": paused }))
            }
            Kind::Erase => self.erase(parse(payload)?, call.received),
            Kind::Questions => {
                let most = limit(parse::<Limit>(payload)?.limit, MOST_ANSWERS as usize)?;
                Ok(json!({ "questions": self.samples().questions(most as u32)? }))
            }
            Kind::Timeline => self.timeline(parse(payload)?, call.received),
            Kind::Distribution => self.distribution(parse(payload)?),
            Kind::Describe => {
                let job = call.job.clone().unwrap_or_else(|| Job::new(call.id.clone(), drop));
                Ok(json!(self.describe(&parse(payload)?, call.received, &job)?))
            }
            Kind::Jobs => parse(payload).map(|Nothing {}| json!({ "jobs": self.jobs.list() })),
            Kind::Cancel => {
                parse(payload).map(|Cancel { job }| json!({ "cancelled": self.jobs.cancel(Some(&job)) }))
            }
            Kind::Propose => self.propose(parse(payload)?, call.received),
            Kind::Reviews => self.reviews(limit(parse::<Limit>(payload)?.limit, MOST_MOMENTS)?),
            Kind::Review => self.review(parse(payload)?, call.received),
        }
    }

    fn reply(&self, call: &Call) -> Reply {
        let payload = call.payload.as_deref().map_err(Problem::clone);
        if call.kind == Kind::Query {
            let answer = match payload.and_then(Request::parse) {
                Ok(request) => self.answer(call.id.clone(), &request, call.received, call.via),
                Err(problem) => self.refuse(call.id.clone(), "", problem),
            };
            return Reply {
                error: answer.error.as_ref().map(|problem| problem.code),
                json: serde_json::to_vec(&answer).expect("plain data"),
            };
        }
        let outcome = payload.and_then(|payload| guarded(|| self.obey(call, payload)));
        let error = outcome.as_ref().err().map(|problem| problem.code);
        let mut reply = outcome.unwrap_or_else(|problem| {
            match call.name.parse() {
                Ok(name) if call.kind == Kind::SetWatch && !call.expects_reply => {
                    self.watches.refuse(&name, &problem)
                }
                _ if !call.expects_reply => tracing::warn!("refused a {} request: {problem}", call.kind),
                _ => {}
            }
            match call.kind {
                Kind::Describe => json!(Description::failed(problem)),
                _ => json!({ "status": "error", "error": problem }),
            }
        });
        (reply["id"], reply["device"]) = (json!(call.id), json!(self.device.models.config.device));
        if reply["status"].is_null() {
            reply["status"] = "ok".into();
        }
        Reply { error, json: reply.to_string().into() }
    }
}
