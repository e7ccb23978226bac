//! The descriptions that wait or run, and the operations that list and cancel them.

use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Described, Descriptions};
use crate::api::{Call, Job, Lane, Operation, Problem, Step};
use crate::name::Name;
use crate::sync::lock;

/// A job's events so far.
pub type Found = Arc<Mutex<Vec<Described>>>;

/// The oldest first. One leaves the list when its call is dropped.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<(Weak<Job>, Found)>>);

impl Jobs {
    fn all(&self) -> Vec<(Arc<Job>, Found)> {
        lock(&self.0).iter().filter_map(|(job, found)| Some((job.upgrade()?, found.clone()))).collect()
    }

    /// Lists a job, unless it is listed already.
    pub fn enter(&self, job: &Arc<Job>) -> Found {
        let mut jobs = lock(&self.0);
        jobs.retain(|(job, _)| job.strong_count() > 0);
        if let Some((_, found)) = jobs.iter().find(|(other, _)| other.as_ptr() == Arc::as_ptr(job)) {
            return found.clone();
        }
        let found = Found::default();
        jobs.push((Arc::downgrade(job), found.clone()));
        found
    }

    /// Says whether any was `meant`.
    pub fn cancel(&self, meant: impl Fn(&Job) -> bool) -> bool {
        let mut jobs = self.all();
        jobs.retain(|(job, _)| meant(job));
        jobs.iter().for_each(|(job, _)| job.stop.request());
        !jobs.is_empty()
    }
}

/// List the descriptions that wait or run.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobList {
    /// The oldest first.
    jobs: Vec<ListedJob>,
}

/// A description that waits or runs. It counts as a `Step` does.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Job")]
struct ListedJob {
    /// That of its `describe` request.
    id: Name,
    #[serde(flatten)]
    step: Step,
    /// Those so far. There are none until `captioning`.
    events: Vec<Described>,
}

impl Operation for ListJobs {
    type Owner = Descriptions;
    type Reply = JobList;
    const TOPIC: &str = "jobs";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;

    fn serve(&self, descriptions: &Descriptions, _: &Call) -> Result<JobList, Problem> {
        let listed = |(job, found): (Arc<Job>, Found)| ListedJob {
            id: job.id.clone(),
            step: job.step(),
            events: lock(&found).clone(),
        };
        Ok(JobList { jobs: descriptions.jobs.all().into_iter().map(listed).collect() })
    }
}

/// Stop a description, which then replies with what it has. Only an admin can stop another caller's.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// The `id` of a `describe` request.
    pub job: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Cancelled {
    /// False if no such job waits or runs, or if it is not yours to stop.
    cancelled: bool,
}

impl Operation for Cancel {
    type Owner = Descriptions;
    type Reply = Cancelled;
    const TOPIC: &str = "cancel";
    const LANE: Lane = Lane::Quick;

    fn serve(&self, descriptions: &Descriptions, call: &Call) -> Result<Cancelled, Problem> {
        let meant = |job: &Job| job.id == self.job && job.may_be_cancelled_by(&call.caller);
        Ok(Cancelled { cancelled: descriptions.jobs.cancel(meant) })
    }
}
