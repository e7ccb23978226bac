//! The running device: its cameras, their rings, and the answers drawn from them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::answer::{Answer, Code, Problem, in_milliseconds};
use super::engine::{Engine, Method};
use super::footage::{Footage, Tail};
use super::request::Request;
use crate::config::{Config, Provider, Source};
use crate::ingest::{self, CameraStatus, Indexer, State, Status};
use crate::model::{Bundle, Placement, Vision};
use crate::name::{Name, excerpt};
use crate::store::{self, Kept, Reason, Ring, Space, Writer};
use crate::sync::{Stop, lock};
use crate::time::{BootTime, Mapping, Nanos, SECOND, SystemClock, TICK, Time, Timeline, Wall};

const PROTOCOL: u32 = 1;
const HOUSEKEEPING: Duration = Duration::from_secs(5);
const SHUTDOWN: Duration = Duration::from_secs(3);
/// How far the ring of a healthy camera may trail the clock.
const IN_FLIGHT: Nanos = 6 * SECOND;

struct Camera {
    ring: Arc<Ring>,
    status: Status,
    /// A file that is indexed at full speed, and so is not tied to the clock.
    recording: bool,
}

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
    space: Space,
    timeline: Arc<Timeline>,
    started: BootTime,
    cameras: BTreeMap<Name, Camera>,
    stop: Stop,
    threads: Mutex<Vec<JoinHandle<()>>>,
    _claim: File,
}

/// The rings of the configured cameras, and of cameras since removed, whose footage must still expire.
fn open_rings(config: &Config) -> Result<BTreeMap<Name, Arc<Ring>>> {
    let folder = config.data_dir.join("rings");
    let stored = fs::read_dir(&folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<Name> = stored.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    names.retain(|name| !config.cameras.contains_key(name));
    let all = names.into_iter().chain(config.cameras.keys().cloned());
    all.map(|name| Ok((name.clone(), Ring::open(&folder.join(name.as_str()))?))).collect()
}

impl Daemon {
    /// Loads the models and opens the rings, which it also gives with their limits.
    fn open(config: &Config) -> Result<(Self, Vec<Kept>)> {
        let claim = store::claim(&config.data_dir, false)?;
        let bundle = Bundle::load(None)?;
        let (engine, vision) = (Engine::load(config, &bundle)?, Arc::new(Vision::load(config, &bundle)?));
        let rings = open_rings(config)?;
        let recorded: Vec<BootTime> =
            rings.values().flat_map(|ring| ring.segments()).filter_map(|s| s.recorded()).collect();
        let timeline =
            Arc::new(Timeline::open(&config.data_dir.join("clock.log"), Arc::new(SystemClock), &recorded)?);
        let camera = |(name, camera): (&Name, &crate::config::Camera)| {
            let recording = matches!(camera.source, Source::File { realtime: false, .. });
            (name.clone(), Camera { ring: rings[name].clone(), status: Status::default(), recording })
        };
        let daemon = Self {
            engine,
            vision,
            space: bundle.space(),
            started: timeline.mapping().current(),
            timeline,
            cameras: config.cameras.iter().map(camera).collect(),
            stop: Stop::default(),
            threads: Mutex::default(),
            _claim: claim,
        };
        Ok((
            daemon,
            rings
                .into_iter()
                .map(|(name, ring)| (ring, config.retention(config.cameras.get(&name))))
                .collect(),
        ))
    }

    /// Starts the daemon: a thread for each camera, and one that expires footage.
    pub fn start(config: &Config) -> Result<Self> {
        let (daemon, rings) = Self::open(config)?;
        let budget = config.retention(None).max_bytes;
        for (name, settings) in &config.cameras {
            let (camera, retention) = (&daemon.cameras[name], config.retention(Some(settings)));
            let limits = retention.segment_limits(budget / config.cameras.len() as u64);
            let writer = Writer::new(camera.ring.clone(), name.as_str(), daemon.space.clone(), limits);
            let status = camera.status.clone();
            let indexer = Indexer::new(
                writer,
                daemon.vision.clone(),
                status.clone(),
                settings.gate,
                retention.pictures > 0,
            );
            let (camera_name, settings, boot, stop) =
                (name.clone(), settings.clone(), daemon.started.boot, daemon.stop.clone());
            daemon.spawn(name.as_str(), move || {
                if catch_unwind(AssertUnwindSafe(|| {
                    ingest::record(&camera_name, &settings, indexer, boot, &stop)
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
        let (timeline, stop) = (daemon.timeline.clone(), daemon.stop.clone());
        daemon.spawn("retention", move || {
            loop {
                if let Err(error) = store::enforce(&rings, budget, &timeline.mapping()) {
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
            cameras: self.cameras.iter().map(|(name, camera)| (name, camera.status.get())).collect(),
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

    /// The cameras that `wanted` names; all of them if it names none.
    fn select(&self, wanted: &[String]) -> Result<Vec<(&Name, &Camera)>, Problem> {
        if let Some(unknown) =
            wanted.iter().find(|text| !self.cameras.keys().any(|name| name.as_str() == *text))
        {
            let known = self.cameras.keys().map(Name::as_str).collect::<Vec<_>>().join(", ");
            return Err(Problem::new(
                Code::UnknownCamera,
                format!("unknown camera {:?}; this device has: {known}", excerpt(unknown)),
            ));
        }
        Ok(self
            .cameras
            .iter()
            .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|text| text == name.as_str()))
            .collect())
    }

    fn search(&self, id: Name, request: &Request, received: Time<Wall>) -> Result<Answer, Problem> {
        request.check_fresh(received, self.now())?;
        let (range, cameras) =
            (request.range(received)?, self.select(request.cameras.as_deref().unwrap_or_default())?);
        let mut inquiry = self.engine.begin(id, request, Method::Head)?;
        let mapping = self.timeline.mapping();
        for (name, camera) in cameras {
            // The state first: a camera that has finished by now has all its ticks in the ring.
            let (state, segments) = (camera.status.get().state, camera.ring.segments());
            let mut footage =
                Footage::gather(name, &segments, &camera.ring.damaged(), &self.space, &mapping, range);
            if let Some(tail) = camera.tail(state, &mapping, footage.end()) {
                footage.finish(&tail, mapping.wall(self.started));
            }
            inquiry.search(&footage)?;
        }
        Ok(inquiry.finish())
    }
}

impl Camera {
    /// What is missing after the footage that ends at `end`.
    fn tail(&self, state: State, mapping: &Mapping, end: Option<Time<Wall>>) -> Option<Tail> {
        let (reason, in_flight) = match state {
            State::Finished => return None,
            State::Connecting | State::Streaming if self.recording => (Reason::Indexing, 0),
            State::Error if self.recording => (Reason::Unreadable, 0),
            State::Streaming => (Reason::NoFrames, IN_FLIGHT),
            State::Stalled => (Reason::Stalled, 0),
            State::Connecting | State::Error => (Reason::CameraDown, 0),
        };
        // A file is indexed faster than the clock runs, so the rest of it lies ahead of now.
        let ahead = end.filter(|_| self.recording).map(|end| end + self.status.get().remaining.max(TICK));
        Some(Tail { end: ahead.unwrap_or(mapping.now()), reason, in_flight })
    }
}
