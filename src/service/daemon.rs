//! The running device: its threads, its status and its answers.

use std::collections::BTreeMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::answer::{Answer, Code, Problem, in_milliseconds};
use super::cameras::Cameras;
use super::engine::{Engine, Method};
use super::request::Request;
use crate::config::{Config, Provider};
use crate::ingest::{self, CameraStatus, Indexer, Indexing, State};
use crate::model::{Bundle, Placement, Vision};
use crate::name::{Name, excerpt};
use crate::store::{self, Writer};
use crate::sync::{Stop, lock};
use crate::time::{BootTime, SystemClock, Time, Timeline, Wall};

const PROTOCOL: u32 = 1;
const HOUSEKEEPING: Duration = Duration::from_secs(5);
const SHUTDOWN: Duration = Duration::from_secs(3);

/// The payload of the `status` topic.
#[derive(Serialize)]
pub struct DeviceStatus<'a> {
    protocol: u32,
    version: &'static str,
    #[serde(serialize_with = "in_milliseconds")]
    updated_at: jiff::Timestamp,
    clock_synced: bool,
    model: &'a Name,
    provider: Provider,
    inference: BTreeMap<&'static str, &'a Placement>,
    pub cameras: BTreeMap<&'a Name, CameraStatus>,
}

pub struct Daemon {
    engine: Engine,
    vision: Arc<Vision>,
    timeline: Arc<Timeline>,
    started: BootTime,
    cameras: Arc<Cameras>,
    stop: Stop,
    threads: Mutex<Vec<JoinHandle<()>>>,
    _claim: File,
}

impl Daemon {
    /// Loads the models and opens the rings.
    fn open(config: &Config, bundle: &Bundle) -> Result<Self> {
        let claim = store::claim(&config.data_dir, false)?;
        let (engine, vision) = (Engine::load(config, bundle)?, Arc::new(Vision::load(config, bundle)?));
        let cameras = Arc::new(Cameras::open(config, bundle.space())?);
        let clock_log = config.data_dir.join("clock.log");
        let timeline = Arc::new(Timeline::open(&clock_log, Arc::new(SystemClock), &cameras.recorded())?);
        Ok(Self {
            engine,
            vision,
            started: timeline.mapping().current(),
            timeline,
            cameras,
            stop: Stop::default(),
            threads: Mutex::default(),
            _claim: claim,
        })
    }

    /// Starts the daemon: a thread for each camera, and one that expires footage.
    pub fn start(config: &Config) -> Result<Self> {
        let bundle = Bundle::load(None)?;
        let daemon = Self::open(config, &bundle)?;
        let rings: usize = daemon.cameras.configured.values().map(|camera| camera.rings.len()).sum();
        for (name, settings) in &config.cameras {
            let (camera, retention) = (&daemon.cameras.configured[name], config.retention(Some(settings)));
            let share = (config.retention(None).max_bytes / rings as u64)
                .min(retention.max_bytes / camera.rings.len() as u64);
            let status = camera.status.clone();
            let indexer = |Indexing { zone, view }| {
                let ring = camera.rings[&zone.as_ref().map(|zone| zone.name.clone())].clone();
                let writer =
                    Writer::new(ring, name.as_str(), bundle.space(), retention.segment_limits(share));
                Indexer::new(writer.for_zone(zone), daemon.vision.clone(), status.clone(), view)
            };
            let indexers = Indexing::of(Some(settings), retention).into_iter().map(indexer).collect();
            let (camera_name, settings, boot, stop) =
                (name.clone(), settings.clone(), daemon.started.boot, daemon.stop.clone());
            daemon.spawn(name.as_str(), move || {
                if catch_unwind(AssertUnwindSafe(|| {
                    ingest::record(&camera_name, &settings, indexers, boot, &stop)
                }))
                .is_err()
                {
                    status.enter(
                        State::Error,
                        Some("recording stopped on an internal error; restart momentd".into()),
                    );
                }
            })?;
        }
        let (cameras, timeline, stop) =
            (daemon.cameras.clone(), daemon.timeline.clone(), daemon.stop.clone());
        daemon.spawn("retention", move || {
            loop {
                if let Err(error) = cameras.expire(&timeline.mapping()) {
                    tracing::error!("cannot expire footage: {error:#}");
                }
                if !stop.sleep(HOUSEKEEPING) {
                    return;
                }
            }
        })?;
        Ok(daemon)
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        lock(&self.threads).push(thread::Builder::new().name(name.into()).spawn(work)?);
        Ok(())
    }

    /// Stops recording and flushes the rings. A camera that hangs while closing is not waited for.
    pub fn shut_down(&self) {
        self.stop.request();
        let asked = Instant::now();
        while asked.elapsed() < SHUTDOWN && !lock(&self.threads).iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn vision(&self) -> &Vision {
        &self.vision
    }

    pub fn now(&self) -> Time<Wall> {
        self.timeline.mapping().now()
    }

    pub fn status(&self) -> DeviceStatus<'_> {
        let mapping = self.timeline.mapping();
        DeviceStatus {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION"),
            updated_at: mapping.now().timestamp(),
            clock_synced: mapping.synced(),
            model: &self.engine.model,
            provider: self.vision.placement.chosen.provider,
            inference: [("vision", &self.vision.placement), ("text", self.engine.text_placement())].into(),
            cameras: self
                .cameras
                .configured
                .iter()
                .map(|(name, camera)| (name, camera.status.get()))
                .collect(),
        }
    }

    pub fn refuse(&self, id: Name, text: &str, problem: Problem) -> Answer {
        self.engine.blank(id, &excerpt(text)).failed(problem)
    }

    /// Spans such as `15m` count back from when the request was `received`.
    pub fn answer(&self, id: Name, request: &Request, received: Time<Wall>) -> Answer {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.search(id.clone(), request, received)));
        let outcome = outcome
            .unwrap_or_else(|_| Err(Problem::new(Code::Failed, "internal error; see the daemon's log")));
        outcome.unwrap_or_else(|problem| self.refuse(id, &request.text, problem))
    }

    fn search(&self, id: Name, request: &Request, received: Time<Wall>) -> Result<Answer, Problem> {
        request.check_fresh(received, self.now())?;
        let mut inquiry = self.engine.begin(id, request, Some(received), Method::Head)?;
        self.cameras.search(&mut inquiry, request, &self.timeline.mapping(), self.started)?;
        Ok(inquiry.finish())
    }
}
