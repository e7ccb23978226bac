//! Queues calls, so that none waits behind a slower kind and none is taken without room for it.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use prometheus::{HistogramOpts, HistogramVec};

use super::{Call, Kind, Reply, parse};
use crate::api::{Code, Problem};
use crate::daemon::Daemon;
use crate::describe::Describe;
use crate::watchdog::Task;

const MOST_WAITING: usize = 64;
const LANES: [&str; 5] = ["searches", "slow calls", "quick calls", "intervals", "descriptions"];

struct Job {
    call: Call,
    arrived: Instant,
    done: Box<dyn FnOnce(Reply) + Send>,
}

pub struct Dispatcher {
    pub daemon: Arc<Daemon>,
    pub durations: HistogramVec,
    lanes: Vec<SyncSender<Job>>,
}

impl Job {
    fn run(self, daemon: &Daemon, durations: &HistogramVec) {
        // A description may rightly take hours, so it answers to the watchdog step by step.
        let _task = (self.call.kind != Kind::Describe).then(|| Task::long("answering a request"));
        let reply = daemon.reply(&self.call);
        let outcome = reply
            .error
            .map_or("ok".into(), |code| serde_json::json!(code).as_str().unwrap_or_default().to_owned());
        durations
            .with_label_values(&[self.call.kind.to_string(), outcome])
            .observe(self.arrived.elapsed().as_secs_f64());
        // First, so that a job which has been answered is no longer listed.
        drop(self.call);
        (self.done)(reply);
    }
}

impl Dispatcher {
    pub fn open(daemon: Arc<Daemon>) -> Result<Arc<Self>> {
        let options = HistogramOpts::new("request_seconds", "The time from a request's arrival to its reply");
        let durations = HistogramVec::new(
            options.buckets(vec![0.01, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0]),
            &["request", "outcome"],
        )?;
        let mut lanes = Vec::new();
        for name in LANES {
            let ((lane, queue), daemon, durations) =
                (mpsc::sync_channel::<Job>(MOST_WAITING), daemon.clone(), durations.clone());
            thread::Builder::new()
                .name(name.into())
                .spawn(move || queue.iter().for_each(|job| job.run(&daemon, &durations)))?;
            lanes.push(lane);
        }
        Ok(Arc::new(Self { daemon, durations, lanes }))
    }

    /// Never waits. `done` is given the reply, at once if the call is refused.
    pub fn submit(&self, call: Call, done: impl FnOnce(Reply) + Send + 'static) {
        let lane = match call.kind {
            Kind::Query
            | Kind::Feedback
            | Kind::Withdraw
            | Kind::Review
            | Kind::Timeline
            | Kind::Distribution => 0,
            Kind::Try | Kind::Evidence | Kind::Erase | Kind::Propose => 1,
            Kind::Describe => {
                let describe =
                    call.payload.as_deref().ok().and_then(|payload| parse::<Describe>(payload).ok());
                3 + usize::from(describe.is_some_and(|describe| describe.wants_captions()))
            }
            _ => 2,
        };
        call.job.iter().for_each(|job| self.daemon.jobs.add(job));
        // A refused change to a watch shows in its state, so it must keep its place among the others.
        let is_refused = call.payload.is_err() && call.kind != Kind::SetWatch;
        let job = Job { call, arrived: Instant::now(), done: Box::new(done) };
        if is_refused {
            job.run(&self.daemon, &self.durations);
        } else if let Err(TrySendError::Full(job) | TrySendError::Disconnected(job)) =
            self.lanes[lane].try_send(job)
        {
            let busy = Problem::new(
                Code::Busy,
                format!("{MOST_WAITING} requests are waiting already; try again soon"),
            );
            Job { call: job.call.refused(busy), ..job }.run(&self.daemon, &self.durations);
        }
    }
}
