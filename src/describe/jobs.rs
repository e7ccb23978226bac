//! How far each description has come, and the means to cancel it.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Described;
use crate::api::{Code, Problem};
use crate::name::Name;
use crate::sync::{Stop, lock};
use crate::words::words;

const REPORT_EVERY: Duration = Duration::from_secs(1);

words! {
    Phase { Waiting = "waiting", Finding = "finding", Captioning = "captioning" }
}

/// It counts seconds of one view's footage while finding, and events while captioning.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    pub done: usize,
    pub total: usize,
}

pub struct Job {
    pub id: Name,
    pub stop: Stop,
    /// With when a step was last reported.
    step: Mutex<(Step, Instant)>,
    pub events: Mutex<Vec<Described>>,
    report: Box<dyn Fn(Step) + Send + Sync>,
}

impl Job {
    /// `report` is told of each phase and each caption, and otherwise at most once a second.
    pub fn new(id: Name, report: impl Fn(Step) + Send + Sync + 'static) -> Arc<Self> {
        let step = Mutex::new((Step { phase: Phase::Waiting, done: 0, total: 0 }, Instant::now()));
        Arc::new(Self { id, stop: Stop::default(), step, events: Mutex::default(), report: Box::new(report) })
    }

    pub fn check(&self) -> Result<(), Problem> {
        if self.stop.requested() { Err(Problem::new(Code::Cancelled, "it was cancelled")) } else { Ok(()) }
    }

    pub fn advance(&self, phase: Phase, done: usize, total: usize) {
        let (step, mut known) = (Step { phase, done, total }, lock(&self.step));
        let is_due =
            phase == Phase::Captioning || phase != known.0.phase || known.1.elapsed() >= REPORT_EVERY;
        *known = (step, if is_due { Instant::now() } else { known.1 });
        drop(known);
        if is_due {
            (self.report)(step);
        }
    }
}

/// Those that wait or run, the oldest first. One leaves the list when its request is dropped.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Weak<Job>>>);

impl Jobs {
    fn all(&self) -> Vec<Arc<Job>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }

    pub fn add(&self, job: &Arc<Job>) {
        let mut jobs = lock(&self.0);
        jobs.retain(|job| job.strong_count() > 0);
        jobs.push(Arc::downgrade(job));
    }

    pub fn list(&self) -> Vec<Value> {
        let describe = |job: Arc<Job>| {
            let mut value = json!(lock(&job.step).0);
            (value["id"], value["events"]) = (json!(job.id), json!(*lock(&job.events)));
            value
        };
        self.all().into_iter().map(describe).collect()
    }

    /// Cancels those with this id, or all. Says whether there were any.
    pub fn cancel(&self, id: Option<&Name>) -> bool {
        let mut jobs = self.all();
        jobs.retain(|job| id.is_none_or(|id| job.id == *id));
        jobs.iter().for_each(|job| job.stop.request());
        !jobs.is_empty()
    }
}
