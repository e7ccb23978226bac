//! The table of operations. MQTT's subscriptions, HTTP's routes and the API documents all come from it.

use std::sync::LazyLock;

use schemars::{Schema, SchemaGenerator};
use serde::Serialize;

use super::Daemon;
use crate::api::{Body, Call, Code, Done, Lane, Operation, Problem, Refusal, guarded};
use crate::archive::{Erase, ListHolds, SetHold};
use crate::describe::{Cancel, Describe, ListJobs};
use crate::evidence::GetEvidence;
use crate::feedback::{Decide, GiveVerdict, ListQuestions, ListReviews, ListVerdicts, Propose, Withdraw};
use crate::ingest::SetCamera;
use crate::search::{self, GetDistribution, GetTimeline};
use crate::watches::{ListEvents, ListWatches, SetWatch, TryWatch};

/// Each line names a request, and the capability that serves it.
pub static OPERATIONS: LazyLock<Vec<Box<dyn Route>>> = LazyLock::new(|| {
    vec![
        route::<search::Request>(|daemon| &daemon.search),
        route::<GetTimeline>(|daemon| &daemon.search),
        route::<GetDistribution>(|daemon| &daemon.search),
        route::<GetEvidence>(|daemon| &daemon.evidence),
        route::<SetWatch>(|daemon| &daemon.watches),
        route::<ListWatches>(|daemon| &daemon.watches),
        route::<TryWatch>(|daemon| &daemon.watches),
        route::<ListEvents>(|daemon| &daemon.watches),
        route::<Describe>(|daemon| &daemon.descriptions),
        route::<ListJobs>(|daemon| &daemon.descriptions),
        route::<Cancel>(|daemon| &daemon.descriptions),
        route::<GiveVerdict>(|daemon| &daemon.feedback),
        route::<ListVerdicts>(|daemon| &daemon.feedback),
        route::<Withdraw>(|daemon| &daemon.feedback),
        route::<ListQuestions>(|daemon| &daemon.feedback),
        route::<Propose>(|daemon| &daemon.feedback),
        route::<ListReviews>(|daemon| &daemon.feedback),
        route::<Decide>(|daemon| &daemon.feedback),
        route::<SetHold>(|daemon| &daemon.archive),
        route::<ListHolds>(|daemon| &daemon.archive),
        route::<Erase>(|daemon| &daemon.upkeep),
        route::<SetCamera>(|daemon| &daemon.recorders),
    ]
});

/// The operation on a topic, and what stands for its `+`.
pub fn find(topic: &str) -> Option<(&'static dyn Route, &str)> {
    OPERATIONS.iter().find_map(|route| {
        let name = match route.topic().split_once('+') {
            Some((before, after)) => topic.strip_prefix(before)?.strip_suffix(after),
            None => (topic == route.topic()).then_some(""),
        };
        Some((route.as_ref(), name?))
    })
}

pub struct Reply {
    pub error: Option<Code>,
    pub json: Vec<u8>,
}

/// An operation with its types erased.
pub trait Route: Send + Sync {
    fn topic(&self) -> &'static str;
    fn lane(&self) -> Lane;
    fn lists(&self) -> bool;
    fn can_read(&self, body: Body) -> bool;
    fn request_schema(&self, generator: &mut SchemaGenerator) -> Schema;
    /// Of its reply, and of its refusal.
    fn reply_schemas(&self, generator: &mut SchemaGenerator) -> (Schema, Schema);
    /// Reads the request, and says where it is to wait.
    fn admit(&self, daemon: &Daemon, call: &Call, body: Body) -> Result<(Lane, Work), Problem>;
    fn refuse(&self, daemon: &Daemon, call: &Call, why: Problem) -> Reply;
}

/// A request that has been read, and is ready to be served.
pub type Work = Box<dyn FnOnce(&Daemon, &Call) -> Reply + Send>;

struct Typed<O: Operation> {
    owner: fn(&Daemon) -> &O::Owner,
}

fn route<O: Operation>(owner: fn(&Daemon) -> &O::Owner) -> Box<dyn Route> {
    Box::new(Typed::<O> { owner })
}

fn json(reply: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&reply).expect("plain data")
}

impl<O: Operation> Typed<O> {
    fn serve(&self, request: &O, daemon: &Daemon, call: &Call) -> Reply {
        match guarded(|| request.serve((self.owner)(daemon), call)) {
            Ok(reply) if O::HAS_OWN_ENVELOPE => Reply { error: None, json: json(reply) },
            Ok(reply) => Reply { error: None, json: json(Done::new(call, &daemon.config().device, reply)) },
            Err(why) => self.refusal(Some(request), daemon, call, why),
        }
    }

    fn refusal(&self, request: Option<&O>, daemon: &Daemon, call: &Call, why: Problem) -> Reply {
        if !call.expects_reply {
            tracing::warn!("refused a request on {}: {why}", O::TOPIC);
        }
        let error = Some(why.code);
        match O::refuse(request, (self.owner)(daemon), call, &why) {
            Some(own) => Reply { error, json: json(own) },
            None => Reply { error, json: json(Refusal::new(call, &daemon.config().device, why)) },
        }
    }
}

impl<O: Operation> Route for Typed<O> {
    fn topic(&self) -> &'static str {
        O::TOPIC
    }

    fn lane(&self) -> Lane {
        O::LANE
    }

    fn lists(&self) -> bool {
        O::LISTS
    }

    fn can_read(&self, body: Body) -> bool {
        O::read(body).is_ok()
    }

    fn request_schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<O>()
    }

    fn reply_schemas(&self, generator: &mut SchemaGenerator) -> (Schema, Schema) {
        if O::HAS_OWN_ENVELOPE {
            (generator.subschema_for::<O::Reply>(), generator.subschema_for::<O::Reply>())
        } else {
            (generator.subschema_for::<Done<O::Reply>>(), generator.subschema_for::<Refusal>())
        }
    }

    fn admit(&self, daemon: &Daemon, call: &Call, body: Body) -> Result<(Lane, Work), Problem> {
        let request = O::read(body)?;
        let lane = request.admit((self.owner)(daemon), call);
        let route = Self { owner: self.owner };
        Ok((lane, Box::new(move |daemon, call| route.serve(&request, daemon, call))))
    }

    fn refuse(&self, daemon: &Daemon, call: &Call, why: Problem) -> Reply {
        self.refusal(None, daemon, call, why)
    }
}
